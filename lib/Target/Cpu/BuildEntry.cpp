// Replaces @model by the functions that the runtime calls.

#include "Emitter.h"
#include "rnnc/Support/Signature.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

namespace rnnc {
#define GEN_PASS_DEF_BUILDENTRYPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

static SmallVector<Int> loadSizes(Emitter &e, const Signature &signature,
                                  Value sizes) {
  SmallVector<Int> values;
  for (int64_t i = 0; i < std::ssize(signature.sizes); ++i)
    values.push_back(e.toInt(e.load(e.getI64Type(), sizes, i)));
  return values;
}

/// The size after the last one in `expr`.
static int64_t sizesNeededBy(AffineExpr expr) {
  int64_t count = 0;
  expr.walk([&](AffineExpr part) {
    if (auto size = dyn_cast<AffineSymbolExpr>(part))
      count = std::max<int64_t>(count, size.getPosition() + 1);
  });
  return count;
}

/// Its second parameter counts the sizes that are known, and no guesses.
static void defineRefusal(Emitter &e, const Signature &signature) {
  e.define("rnnc_refusal", {e.pointerType(), e.getI64Type()},
           [&](ValueRange arguments) {
             SmallVector<Int> sizes = loadSizes(e, signature, arguments[0]);
             Value message = e.null();
             for (const auto &[slack, text] :
                  llvm::reverse(signature.requirements)) {
               Int room =
                   e.choose(less(e.toInt(arguments[1]), sizesNeededBy(slack)),
                            0, e.evaluate(slack, {}, sizes));
               message = e.select(less(room, 0), e.string(text), message);
             }
             return message;
           });
}

/// Puts each found size's work first. Nothing then runs on a guess, and a call
/// that starts again repeats little.
static LogicalResult findSizesFirst(Block &model, const Signature &signature) {
  auto finds = llvm::to_vector(model.getOps<rnn::FindSizeOp>());
  llvm::sort(finds, [](rnn::FindSizeOp a, rnn::FindSizeOp b) {
    return a.getIndex() < b.getIndex();
  });
  SetVector<Operation *> needed;
  Block::iterator place = model.begin();
  for (rnn::FindSizeOp find : finds) {
    size_t first = needed.size();
    needed.insert(find);
    bool needsGuess = false;
    for (size_t i = first; i < needed.size(); ++i) {
      needed[i]->walk([&](Operation *user) {
        for (Value operand : user->getOperands()) {
          if (operand.getParentBlock() != &model)
            continue;
          if (auto argument = dyn_cast<BlockArgument>(operand))
            needsGuess |= argument.getArgNumber() >= find.getIndex() &&
                          argument.getArgNumber() < signature.sizes.size();
          else
            needed.insert(operand.getDefiningOp());
        }
      });
    }
    if (needsGuess)
      return find.emitOpError("needs its own size, or a later one");
    SmallVector<Operation *> ops(needed.getArrayRef().drop_front(first));
    llvm::sort(ops, std::mem_fn(&Operation::isBeforeInBlock));
    for (Operation *op : ops) {
      if (op == &*place)
        ++place;
      else
        op->moveBefore(&model, place);
    }
  }
  return success();
}

static void defineShape(Emitter &e, const Signature &signature) {
  e.define("rnnc_shape", {e.pointerType(), e.getI64Type(), e.pointerType()},
           [&](ValueRange arguments) {
             SmallVector<Int> sizes = loadSizes(e, signature, arguments[0]);
             int64_t slot = 0;
             for (unsigned index : signature.callOrder())
               e.ifThen(equal(e.toInt(arguments[1]), slot++), [&] {
                 int64_t axis = 0;
                 for (AffineExpr extent : signature.tensor(index).shape)
                   e.store(e.evaluate(extent, {}, sizes), arguments[2], axis++);
               });
             return Value();
           });
}

/// The op that allocates `tensor`, and its open extents. No op if it is
/// unknown, or if another tensor might come to share that memory.
static std::pair<Operation *, SmallVector<Value>> findAllocation(Value tensor) {
  while (auto writer = tensor.getDefiningOp<DestinationStyleOpInterface>()) {
    tensor = writer.getTiedOpOperand(cast<OpResult>(tensor))->get();
    if (!tensor.hasOneUse())
      return {};
  }
  if (auto empty = tensor.getDefiningOp<tensor::EmptyOp>())
    return {empty, empty.getDynamicSizes()};
  auto system = tensor.getDefiningOp<kern::SystemOp>();
  SmallVector<Value> open;
  if (system) {
    auto final = system.getYielded()[cast<OpResult>(tensor).getResultNumber()]
                     .getDefiningOp<kern::FinalOp>();
    if (final && final.getEvery())
      return {};
    ArrayRef<int64_t> shape =
        cast<ShapedType>(tensor.getType()).getShape().drop_back();
    for (auto [size, extent] :
         llvm::zip(shape, system.getOperands()
                              .take_front(system.getNumAxes() + 1)
                              .take_back(shape.size())))
      if (ShapedType::isDynamic(size))
        open.push_back(extent);
  }
  return {system, open};
}

/// Looks through reshapes, so that a result can be computed in the caller's
/// buffer.
static void storeResult(Emitter &e, Value result, Value pointer, Value buffer) {
  Value source = result;
  while (isa_and_present<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(
      source.getDefiningOp()))
    source = source.getDefiningOp()->getOperand(0);
  auto [allocation, open] = findAllocation(source);
  if (allocation && source != result) {
    OpBuilder::InsertionGuard guard(e);
    e.setInsertionPoint(allocation);
    auto type = cast<RankedTensorType>(source.getType());
    buffer = e.memrefAt(
        pointer, MemRefType::get(type.getShape(), type.getElementType()), open);
    result = source;
  }
  bufferization::MaterializeInDestinationOp::create(
      e, Type(), result, buffer, /*restrict=*/allocation != nullptr,
      /*writable=*/true);
}

static void defineMain(Emitter &e, const Signature &signature, Block &model) {
  SmallVector<Type> parameters(ThreadsArg, e.pointerType());
  parameters.push_back(e.getI64Type());
  e.define(mainName, parameters, [&](ValueRange arguments) {
    SmallVector<Int> sizes = loadSizes(e, signature, arguments[SizesArg]);
    for (auto [argument, size] : llvm::zip(model.getArguments(), sizes))
      argument.replaceAllUsesWith(e.toIndex(size));

    SmallVector<Value> buffers(signature.inputs.size() +
                               signature.outputs.size());
    SmallVector<Value> pointers = buffers;
    int64_t slot = 0;
    for (unsigned index : signature.callOrder()) {
      const Signature::Tensor &tensor = signature.tensor(index);
      SmallVector<Value> open;
      for (AffineExpr extent : tensor.shape)
        if (!constantOf(extent))
          open.push_back(e.toIndex(e.evaluate(extent, {}, sizes)));
      RankedTensorType type = tensor.toMlir(e.getContext());
      pointers[index] = e.load(e.pointerType(), arguments[TensorsArg], slot++);
      buffers[index] = e.memrefAt(
          pointers[index],
          MemRefType::get(type.getShape(), type.getElementType()), open);
    }
    int64_t numWeights = 0;
    for (auto [argument, input, buffer] :
         llvm::zip(model.getArguments().drop_front(sizes.size()),
                   signature.inputs, buffers)) {
      auto tensor = bufferization::ToTensorOp::create(
          e, argument.getType(), buffer, /*restrict=*/true,
          /*writable=*/input.isInPlace);
      argument.replaceAllUsesWith(tensor);
      if (input.isWeight)
        tensor->setAttr(Signature::weightAttr,
                        e.getI64IntegerAttr(numWeights++));
      if (input.isInPlace)
        buffers[signature.inputs.size() + *input.carriedFrom] = buffer;
    }

    Block *body = e.getInsertionBlock();
    body->getOperations().splice(body->end(), model.getOperations(),
                                 model.begin(), std::prev(model.end()));
    size_t index = signature.inputs.size();
    for (Value result : model.back().getOperands()) {
      storeResult(e, result, pointers[index], buffers[index]);
      ++index;
    }
    return Value();
  });
}

namespace {
struct BuildEntry : rnnc::impl::BuildEntryPassBase<BuildEntry> {
  void runOnOperation() override {
    FailureOr<Signature> signature = Signature::read(getOperation());
    if (failed(signature))
      return signalPassFailure();
    func::FuncOp model = Signature::findFunction(getOperation());
    if (failed(findSizesFirst(model.front(), *signature)))
      return signalPassFailure();
    Emitter e(getOperation());
    defineRefusal(e, *signature);
    defineShape(e, *signature);
    defineMain(e, *signature, model.front());
    model.erase();
  }
};
} // namespace

// Reverse-mode differentiation of @model. The forward function gains results
// that save what the backward one needs; that one goes in a module @backward.

#include "Gradients.h"
#include "LoopNests.h"
#include "Slopes.h"
#include "rnnc/Passes.h"
#include "rnnc/Support/Error.h"
#include "rnnc/Support/Signature.h"
#include <deque>

using namespace mlir;
using namespace rnnc;
using namespace rnnc::autodiff;

namespace rnnc {
#define GEN_PASS_DEF_DIFFERENTIATEPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

static Activity findActivity(ArrayRef<Value> wanted) {
  Activity active;
  SmallVector<Value> pending(wanted);
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    // Outside the cells, whole numbers stop a gradient.
    if ((!isa<FloatType, rnn::SequenceType>(getElementTypeOrSelf(value)) &&
         !isa<rnn::CellOp>(value.getParentBlock()->getParentOp())) ||
        !active.insert(value).second)
      continue;
    for (OpOperand &use : value.getUses()) {
      Operation *user = use.getOwner();
      if (auto custom = dyn_cast<rnn::WithGradientOp>(user);
          custom && !llvm::is_contained(custom.getTargets(), value))
        continue;
      if (auto cell = dyn_cast<rnn::CellOp>(user))
        pending.push_back(cell.getBody()->getArgument(use.getOperandNumber()));
      else if (isa<rnn::YieldOp>(user))
        pending.push_back(
            user->getParentOp()->getResult(use.getOperandNumber()));
      else if (user->hasTrait<OpTrait::IsTerminator>())
        llvm::append_range(pending, user->getParentOp()->getResults());
      else
        llvm::append_range(pending, user->getResults());
    }
  }
  return active;
}

static void checkForm(func::FuncOp function, const Signature &signature) {
  for (auto system : function.getOps<rnn::SystemOp>()) {
    if (system.getBeams() > 1 || system.getStopCondition())
      refuse("a stage with 'beams' or 'stop' has no gradients");
    if (system.getPlan())
      refuse("a model cannot be differentiated once it has its plans");
  }
  if (signature.numStates() > 0 || signature.numFoundSizes > 0)
    refuse("a model with {0} has no gradients",
           signature.numStates() > 0 ? "carried state"
                                     : "sizes that depend on data");
}

namespace {
/// A sequence or a value in a cell, at each step or at one end of each block.
struct Saved {
  Value value;
  std::optional<rnn::End> end;
};
} // namespace

static void saveInForward(func::FuncOp function, rnn::SystemOp system,
                          ArrayRef<Saved> all) {
  rnnc::Builder builder(system.getLoc(), &system.getBody()->back());
  SmallVector<Value> stores;
  llvm::MapVector<Operation *, SmallVector<Operation *>> inCells;
  for (auto [value, end] : all) {
    stores.push_back(
        end ? buildBlockEnds(builder, value, *end, replayedSteps)
            : rnn::CollectOp::create(
                  builder, collectedType(system, rnn::widthOf(value)), value,
                  /*unpadded=*/true));
    if (!isa<rnn::SequenceType>(value.getType()))
      inCells[value.getParentBlock()->getParentOp()].push_back(
          stores.back().getDefiningOp());
  }
  for (auto &[cell, collects] : inCells) {
    auto vectors = llvm::map_to_vector(
        collects, [](Operation *collect) { return collect->getOperand(0); });
    for (auto [collect, sequence] :
         llvm::zip(collects, addResults(cast<rnn::CellOp>(cell), vectors)))
      collect->setOperand(0, sequence);
  }
  cast<func::ReturnOp>(function.front().back())
      .getOperandsMutable()
      .append(addResults(system, stores));
}

namespace {
/// Builds @backward's function, system by system from the last.
class Differentiation {
public:
  Differentiation(ModuleOp module, Signature signature, ArrayRef<Value> wanted);
  void run();

private:
  Value addInput(const Signature::Tensor &tensor);
  /// A further output of the forward function, and input of this one.
  Value addSaved(rnn::SystemOp system, ArrayRef<int64_t> shape,
                 int64_t every = 1);
  void bringOutsideValues();
  Value denseGradientOf(Value tensor);
  Value passBack(Operation *op, Value tensor, Value total);
  void addAdjointOf(rnn::SystemOp system);
  void addOutputs(const Signature::Tensor &input, Value argument);

  func::FuncOp forward, function;
  Signature signature, adjoint;
  ArrayRef<Value> wanted;
  Activity active;
  rnnc::Builder builder;
  IRMapping outside;
  llvm::DenseMap<Value, SmallVector<Value>> outputGradients;
  llvm::DenseMap<Value, Value> denseGradients;
  std::deque<Gradients> gradients;
  std::deque<SmallVector<Value>> resultGradients;
  llvm::MapVector<Operation *, SmallVector<Saved>> saved;
  size_t numSaved = 0;
  SmallVector<Value> results;
};
} // namespace

Differentiation::Differentiation(ModuleOp module, Signature signature,
                                 ArrayRef<Value> wanted)
    : forward(Signature::findFunction(module)), signature(signature),
      adjoint{signature.sizes, signature.inputs, {}, signature.requirements},
      wanted(wanted), active(findActivity(wanted)),
      builder(rnnc::Builder::atBlockEnd(forward.getLoc(), module.getBody())) {
  builder.setInsertionPointToEnd(
      ModuleOp::create(builder, Signature::backwardName).getBody());
  function = func::FuncOp::create(
      builder, Signature::functionName,
      builder.getFunctionType(forward.getArgumentTypes(), {}));
  builder.setInsertionPointToEnd(function.addEntryBlock());
  outside.map(forward.getArguments(), function.getArguments());
}

Value Differentiation::addInput(const Signature::Tensor &tensor) {
  adjoint.inputs.push_back(tensor);
  return function.front().addArgument(tensor.toMlir(builder.getContext()),
                                      builder.getLoc());
}

Value Differentiation::addSaved(rnn::SystemOp system, ArrayRef<int64_t> shape,
                                int64_t every) {
  Signature::Tensor tensor{
      Signature::savedPrefix.str() + std::to_string(numSaved++), float32};
  for (Value extent : system.getOperands()
                          .take_front(system.getNumAxes() + 1)
                          .take_back(shape.size() - 1))
    tensor.shape.push_back(expressionOf(extent));
  tensor.shape[0] = tensor.shape[0].ceilDiv(every);
  tensor.shape.push_back(builder.getAffineConstantExpr(shape.back()));
  signature.outputs.push_back(tensor);
  return addInput(tensor);
}

/// The forward values that the gradients of the ops after them need.
static DenseSet<Value> findNeeded(func::FuncOp forward,
                                  const Activity &active) {
  DenseSet<Value> needed;
  for (Operation &op : llvm::reverse(forward.front())) {
    if (llvm::any_of(op.getResults(), [&](Value result) {
          return isa<rnn::SystemOp>(op) || needed.contains(result) ||
                 (active.contains(result) && !isa<tensor::ExpandShapeOp>(op));
        }))
      op.walk(
          [&](Operation *inner) { needed.insert_range(inner->getOperands()); });
  }
  return needed;
}

/// The systems' results are saved, and the rest is computed again.
void Differentiation::bringOutsideValues() {
  auto end = cast<func::ReturnOp>(forward.front().back());
  for (auto [output, value] : llvm::zip(signature.outputs, end.getOperands()))
    if (output.type->kind == ElementType::Float)
      outputGradients[value].push_back(
          addInput({"grad/" + output.name, output.type, output.shape}));
  DenseSet<Value> needed = findNeeded(forward, active);
  for (Operation &op : forward.front().without_terminator()) {
    if (auto system = dyn_cast<rnn::SystemOp>(op)) {
      for (Value result : system.getResults()) {
        if (!needed.contains(result))
          continue;
        outside.map(result, addSaved(system, rnn::shapeOf(result)));
        end.getOperandsMutable().append(result);
      }
    } else if (llvm::any_of(op.getResults(), [&](Value result) {
                 return needed.contains(result) ||
                        (active.contains(result) && isa<linalg::GenericOp>(op));
               })) {
      builder.clone(op, outside);
    }
  }
}

/// Adds to `total`, which may be null, what `op` passes back to `tensor`.
Value Differentiation::passBack(Operation *op, Value tensor, Value total) {
  auto gradientsOfResults =
      llvm::map_to_vector(op->getResults(), [&](Value result) {
        return active.contains(result) ? denseGradientOf(result) : nullptr;
      });
  if (llvm::all_of(gradientsOfResults, std::logical_not()))
    return total;
  Value gradient = gradientsOfResults[0];
  if (auto nest = dyn_cast<linalg::GenericOp>(op))
    return addNestGradient(
        builder, nest, outside, gradient, tensor,
        total ? total : buildZerosLike(builder, outside.lookup(tensor)));
  auto mapped = [&](SmallVector<OpFoldResult> numbers) {
    for (OpFoldResult &number : numbers)
      if (auto value = dyn_cast<Value>(number))
        number = outside.lookup(value);
    return numbers;
  };
  auto add = [&](Value term) {
    return total ? accumulate(builder, term, total) : term;
  };
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](tensor::CollapseShapeOp flat) {
        return add(tensor::ExpandShapeOp::create(
            builder, tensor.getType(), gradient, flat.getReassociationIndices(),
            tensor::getMixedSizes(builder, builder.getLoc(),
                                  outside.lookup(tensor))));
      })
      .Case([&](tensor::ExpandShapeOp shaped) {
        return add(
            tensor::CollapseShapeOp::create(builder, tensor.getType(), gradient,
                                            shaped.getReassociationIndices()));
      })
      .Case([&](tensor::CastOp) {
        return add(tensor::CastOp::create(builder, tensor.getType(), gradient));
      })
      .Case([&](tensor::InsertSliceOp insert) {
        auto offsets = mapped(insert.getMixedOffsets()),
             sizes = mapped(insert.getMixedSizes()),
             strides = mapped(insert.getMixedStrides());
        if (insert.getSource() == tensor)
          total = add(tensor::ExtractSliceOp::create(
              builder, insert.getSourceType(), gradient, offsets, sizes,
              strides));
        if (insert.getDest() == tensor)
          total = add(tensor::InsertSliceOp::create(
              builder,
              buildZerosLike(builder,
                             outside.lookup(Value(insert.getSource()))),
              gradient, offsets, sizes, strides));
        return total;
      })
      .Default([&](Operation *) -> Value {
        refuseGradient(op, isa<rnn::DecodeOp>(op) ? "a search through a graph"
                                                  : "this operator");
      });
}

Value Differentiation::denseGradientOf(Value tensor) {
  if (denseGradients.contains(tensor))
    return denseGradients[tensor];
  Value total;
  for (Gradients &reader : gradients)
    total = reader.addTo(total, tensor);
  for (Value term : outputGradients[tensor])
    total = total ? accumulate(builder, term, total) : term;
  SetVector<Operation *> readers;
  for (Operation *user : tensor.getUsers())
    readers.insert(forward.front().findAncestorOpInBlock(*user));
  for (Operation *reader : readers)
    if (!isa<rnn::SystemOp>(reader))
      total = passBack(reader, tensor, total);
  return denseGradients[tensor] = total;
}

void Differentiation::addAdjointOf(rnn::SystemOp system) {
  resultGradients.push_back(
      llvm::map_to_vector(system.getResults(), [&](Value result) {
        return denseGradientOf(result);
      }));
  auto save = [&](Value value) {
    saved[system].push_back({value});
    return addSaved(system,
                    collectedType(system, rnn::widthOf(value)).getShape());
  };
  auto checkpoint = [&](Value sequence, rnn::End end) {
    saved[system].push_back({sequence, end});
    return addSaved(system,
                    collectedType(system, rnn::widthOf(sequence)).getShape(),
                    replayedSteps);
  };
  gradients.emplace_back(builder, system, active,
                         Backward::Tensors{outside, builder,
                                           resultGradients.back(), save,
                                           checkpoint});
}

void Differentiation::addOutputs(const Signature::Tensor &input,
                                 Value argument) {
  int lookups = 0;
  for (Gradients &reader : gradients) {
    for (auto [table, rows, values] : reader.sparse) {
      if (table != argument)
        continue;
      std::string suffix = std::to_string(lookups++) + "/" + input.name;
      auto shape = llvm::map_to_vector(reader.extents(), expressionOf);
      adjoint.outputs.push_back({"rows/" + suffix, int32, shape});
      shape.push_back(input.shape.back());
      adjoint.outputs.push_back({"values/" + suffix, float32, shape});
      results.append({rows, values});
    }
  }
  Value dense = denseGradientOf(argument);
  if (!dense && lookups > 0)
    return;
  if (!dense) {
    SmallVector<Value> open;
    for (AffineExpr extent : input.shape)
      if (auto size = dyn_cast<AffineSymbolExpr>(extent))
        open.push_back(function.getArgument(size.getPosition()));
    dense = buildZeros(builder, input.toMlir(builder.getContext()), open);
  }
  adjoint.outputs.push_back({"grad/" + input.name, float32, input.shape});
  results.push_back(dense);
}

void Differentiation::run() {
  bringOutsideValues();
  auto systems = llvm::to_vector(forward.getOps<rnn::SystemOp>());
  for (rnn::SystemOp system : llvm::reverse(systems))
    addAdjointOf(system);
  for (Value argument : wanted)
    addOutputs(signature.inputs[cast<BlockArgument>(argument).getArgNumber() -
                                signature.sizes.size()],
               argument);
  func::ReturnOp::create(builder, results);
  adjoint.write(function);
  for (auto &[system, values] : saved)
    saveInForward(forward, cast<rnn::SystemOp>(system), values);
  signature.write(forward);
}

static void differentiate(ModuleOp module, const Signature &signature,
                          ArrayRef<std::string> frozen) {
  func::FuncOp forward = Signature::findFunction(module);
  for (const std::string &name : frozen)
    if (llvm::none_of(signature.inputs, [&](const Signature::Tensor &input) {
          return input.name == name;
        }))
      refuse("--freeze names '{0}', which is no input or parameter", name);
  SmallVector<Value> wanted;
  for (auto [input, argument] :
       llvm::zip(signature.inputs,
                 forward.getArguments().drop_front(signature.sizes.size())))
    if (input.type == float32 && !llvm::is_contained(frozen, input.name))
      wanted.push_back(argument);
  if (wanted.empty())
    return;
  checkForm(forward, signature);
  Activity active = findActivity(wanted);
  for (auto system : forward.getOps<rnn::SystemOp>())
    copyMappedInputs(system, active);
  Differentiation(module, signature, wanted).run();
}

namespace {
struct Differentiate : rnnc::impl::DifferentiatePassBase<Differentiate> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<Signature> signature = Signature::read(getOperation());
    if (failed(signature))
      return signalPassFailure();
    try {
      differentiate(getOperation(), *signature, llvm::to_vector(frozen));
    } catch (const Refusal &refusal) {
      emitError(getOperation().getLoc(), refusal.what());
      signalPassFailure();
    }
  }
};
} // namespace

// Replaces @model by the functions that Runtime/Context.cpp calls.

#include "Emitter.h"
#include "rnnc/Support/Signature.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::codegen;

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

static void defineRefusal(Emitter &e, const Signature &signature) {
  e.define("rnnc_refusal", e.pointerType(), [&](ValueRange arguments) {
    SmallVector<Int> sizes = loadSizes(e, signature, arguments[0]);
    Value message = e.null();
    for (const auto &requirement : llvm::reverse(signature.requirements)) {
      Value broken = less(e.evaluate(requirement.nonNegative, {}, sizes), 0);
      message = e.select(broken, e.string(requirement.message), message);
    }
    return message;
  });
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

static void defineMain(Emitter &e, const Signature &signature, Block &model) {
  SmallVector<Type> parameters(ThreadsArg, e.pointerType());
  parameters.push_back(e.getI64Type());
  e.define(mainName, parameters, [&](ValueRange arguments) {
    SmallVector<Int> sizes = loadSizes(e, signature, arguments[SizesArg]);
    for (auto [argument, size] : llvm::zip(model.getArguments(), sizes))
      argument.replaceAllUsesWith(e.toIndex(size));

    SmallVector<Value> buffers(signature.inputs.size() + signature.outputs.size());
    int64_t slot = 0;
    for (unsigned index : signature.callOrder()) {
      const Signature::Tensor &tensor = signature.tensor(index);
      SmallVector<Value> open;
      for (AffineExpr extent : tensor.shape)
        if (!constantOf(extent))
          open.push_back(e.toIndex(e.evaluate(extent, {}, sizes)));
      RankedTensorType type = tensor.toMlir(e.getContext());
      buffers[index] =
          e.memrefAt(e.load(e.pointerType(), arguments[TensorsArg], slot++),
                     MemRefType::get(type.getShape(), type.getElementType()), open);
    }
    for (auto [argument, buffer] :
         llvm::zip(model.getArguments().drop_front(sizes.size()), buffers))
      argument.replaceAllUsesWith(bufferization::ToTensorOp::create(
          e, argument.getType(), buffer, /*restrict=*/true, /*writable=*/false));

    Block *body = e.getInsertionBlock();
    body->getOperations().splice(body->end(), model.getOperations(), model.begin(),
                                 std::prev(model.end()));
    for (auto [result, buffer] :
         llvm::zip(model.back().getOperands(),
                   ArrayRef(buffers).drop_front(signature.inputs.size())))
      bufferization::MaterializeInDestinationOp::create(
          e, Type(), result, buffer, /*restrict=*/true, /*writable=*/true);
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
    Emitter e(getOperation());
    defineRefusal(e, *signature);
    defineShape(e, *signature);
    defineMain(e, *signature, model.front());
    model.erase();
  }
};
} // namespace

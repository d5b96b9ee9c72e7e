#include "Statements.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::kernel;

namespace rnnc {
#define GEN_PASS_DEF_ENCODEWEIGHTSPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

static LogicalResult narrow(const AppliedKernel &kernel,
                            kern::ContractOp product, Type element) {
  kern::WeightsType type = product.getWeights().getType();
  if (type.isWhole() ||
      (element.isInteger() && type.getDepth() > kern::deepestInt8))
    return success();
  type = kern::WeightsType::getChecked(
      [&] { return emitError(kernel.op->getParentOp()->getLoc()); },
      type.getContext(), type.getGates(), type.getWidth(), type.getDepths(),
      element, type.getProvider());
  if (type &&
      llvm::all_of(kernel.operandsFor(product.getWeights()), [](Value weights) {
        return weights.getDefiningOp<kern::PackOp>().isConstant();
      }))
    kernel.retype(product, type);
  return success(bool(type));
}

namespace {
struct EncodeWeights : rnnc::impl::EncodeWeightsPassBase<EncodeWeights> {
  using Base::Base;

  void runOnOperation() override {
    if (weightBytes == 4)
      return;
    if (weightBytes != 1 && weightBytes != 2) {
      emitError(getOperation().getLoc(), "a weight has 4, 2 or 1 bytes");
      return signalPassFailure();
    }
    mlir::Builder builder(&getContext());
    Type element =
        weightBytes == 2 ? Type(builder.getF16Type()) : builder.getI8Type();
    for (const AppliedKernel &kernel : findKernels(getOperation()))
      for (kern::ContractOp product : productsOf(kernel.op))
        if (failed(narrow(kernel, product, element)))
          return signalPassFailure();
  }
};
} // namespace

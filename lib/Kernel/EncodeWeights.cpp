#include "Statements.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::kernel;

namespace rnnc {
#define GEN_PASS_DEF_ENCODEWEIGHTSPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

static LogicalResult narrow(const AppliedKernel &kernel, Type element,
                            kern::Provider provider) {
  auto products = productsOf(kernel.op);
  auto canNarrow = [&](kern::ContractOp product) {
    kern::WeightsType type = product.getWeights().getType();
    return !type.isWhole() &&
           !(element.isInteger() && type.getDepth() > kern::deepestInt8) &&
           llvm::all_of(
               kernel.operandsFor(product.getWeights()), [](Value weights) {
                 return weights.getDefiningOp<kern::PackOp>().isConstant();
               });
  };
  if (llvm::none_of(products, canNarrow))
    return success();
  for (kern::ContractOp product : products) {
    kern::WeightsType type = product.getWeights().getType();
    bool narrows = canNarrow(product);
    // Inline products are f32, and a kernel has only such or none.
    if (!narrows && !type.isInline())
      continue;
    type = kern::WeightsType::getChecked(
        [&] { return emitError(kernel.op->getParentOp()->getLoc()); },
        type.getContext(), type.getGates(), type.getWidth(), type.getDepths(),
        narrows ? element : type.getElementType(),
        type.isForOneDnn() ? kern::Provider::OneDnn
        : narrows          ? provider
                           : kern::Provider::Native);
    if (!type)
      return failure();
    kernel.retype(product, type);
  }
  return success();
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
    Type element = weightBytes == 1 ? Type(builder.getI8Type())
                   : isBfloat       ? builder.getBF16Type()
                                    : builder.getF16Type();
    kern::Provider provider = element.isBF16() && hasBfloatDot
                                  ? kern::Provider::BfloatDot
                                  : kern::Provider::Native;
    for (const AppliedKernel &kernel : findKernels(getOperation()))
      if (failed(narrow(kernel, element, provider)))
        return signalPassFailure();
  }
};
} // namespace

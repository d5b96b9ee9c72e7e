#include "Statements.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::kernel;

namespace rnnc {
#define GEN_PASS_DEF_CHOOSEPROVIDERSPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

namespace {
struct ChooseProviders : rnnc::impl::ChooseProvidersPassBase<ChooseProviders> {
  using Base::Base;

  void runOnOperation() override {
    // Its sgemm packs the weights in every call, so it never wins by itself.
    if (!oneDnn)
      return;
    for (const AppliedKernel &kernel : findKernels(getOperation())) {
      for (kern::ContractOp product : productsOf(kernel.op)) {
        kern::WeightsType type = product.getWeights().getType();
        if (type.isWhole())
          continue;
        type = kern::WeightsType::getChecked(
            [&] { return emitError(product.getLoc()); }, &getContext(),
            type.getGates(), type.getWidth(), type.getDepths(),
            type.getElementType(), kern::Provider::OneDnn);
        if (!type)
          return signalPassFailure();
        kernel.retype(product, type);
      }
    }
    getOperation().walk(
        [](kern::OuterSumOp sum) { sum.setProvider(kern::Provider::OneDnn); });
  }
};
} // namespace

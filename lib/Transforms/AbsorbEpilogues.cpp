// Activations, residuals and norms become systems on the steps and rows of the
// product before them. Once they are fused, they find its results in the cache,
// and the next product need not wait for all of them.

#include "Frames.h"
#include "Reads.h"

namespace rnnc {
#define GEN_PASS_DEF_ABSORBEPILOGUESPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

using namespace mlir;
using namespace rnnc;

namespace {
struct AbsorbEpilogues : rnnc::impl::AbsorbEpiloguesPassBase<AbsorbEpilogues> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      SmallVector<linalg::GenericOp> idleCopies;
      for (auto nest :
           llvm::make_early_inc_range(function.getOps<linalg::GenericOp>()))
        idleCopies.append(raiseEpilogue(nest));
      if (!idleCopies.empty())
        connectSystems(function, idleCopies);
    }
  }
};
} // namespace

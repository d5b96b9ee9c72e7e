// Upstream simplifies only affine expressions reliably, and lets an open size
// of zero divide.

#include "Emitter.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

namespace rnnc {
#define GEN_PASS_DEF_EXPANDINDICESPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

namespace {
struct ExpandIndices : rnnc::impl::ExpandIndicesPassBase<ExpandIndices> {
  void runOnOperation() override {
    Emitter e(getOperation());
    getOperation().walk([&](affine::AffineApplyOp apply) {
      AffineExpr index = apply.getMap().getResult(0);
      if (index.isPureAffine())
        return;
      e.setInsertionPoint(apply);
      e.setLoc(apply.getLoc());
      auto toInts = [&](ValueRange values) {
        return llvm::map_to_vector(values,
                                   [&](Value one) { return e.toInt(one); });
      };
      SmallVector<Int> dims = toInts(apply.getDimOperands());
      SmallVector<Int> symbols = toInts(apply.getSymbolOperands());
      apply.replaceAllUsesWith(e.toIndex(e.evaluate(index, dims, symbols)));
      apply.erase();
    });
  }
};
} // namespace

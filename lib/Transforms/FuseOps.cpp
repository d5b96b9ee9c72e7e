// Fuses the elementwise ops around the systems, with upstream's patterns.

#include "rnnc/Passes.h"

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;
using namespace rnnc;

namespace rnnc {
#define GEN_PASS_DEF_FUSEOPSPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

/// Fusing must not compute an element more than once.
static bool isWorthFusing(OpOperand *use) {
  auto consumer = cast<linalg::LinalgOp>(use->getOwner());
  return use->get().hasOneUse() &&
         consumer.getMatchingIndexingMap(use).isPermutation();
}

/// An op with a fresh tensor of its own can be given its final place instead.
template <typename Fresh> static void unshare(func::FuncOp function) {
  for (Operation *fresh : llvm::to_vector(function.getOps<Fresh>())) {
    for (OpOperand &use : llvm::make_early_inc_range(fresh->getUses())) {
      Operation *user =
          fresh->getBlock()->findAncestorOpInBlock(*use.getOwner());
      use.set(OpBuilder(user).clone(*fresh)->getResult(0));
    }
    fresh->erase();
  }
}

namespace {
struct FuseOps : rnnc::impl::FuseOpsPassBase<FuseOps> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    linalg::populateElementwiseOpsFusionPatterns(patterns, isWorthFusing);
    SmallVector<Operation *> ops;
    for (auto function : getOperation().getOps<func::FuncOp>())
      for (Operation &op : function.getOps())
        if (!isa<rnn::SystemOp>(op))
          ops.push_back(&op);
    if (failed(applyOpPatternsGreedily(ops, std::move(patterns))))
      signalPassFailure();
    getOperation().walk(unshare<linalg::FillOp>);
    getOperation().walk(unshare<tensor::EmptyOp>);
  }
};
} // namespace

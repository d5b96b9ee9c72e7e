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
  // Each fusion copies both bodies, so a chain without a bound is quadratic.
  constexpr size_t mostOps = 64;
  auto opsOf = [](Operation *op) {
    return op->getRegion(0).front().getOperations().size();
  };
  auto producer = use->get().getDefiningOp<linalg::LinalgOp>();
  return producer && opsOf(producer) + opsOf(consumer) <= mostOps &&
         use->get().hasOneUse() &&
         use->get().getParentBlock() == consumer->getBlock() &&
         consumer.getMatchingIndexingMap(use).isPermutation();
}

/// An op with a fresh tensor of its own can be given its final place instead.
template <typename Fresh> static void unshare(func::FuncOp function) {
  SmallVector<Operation *> all;
  function.walk([&](Fresh fresh) { all.push_back(fresh); });
  for (Operation *fresh : all) {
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
    getOperation().walk([&](Operation *op) {
      if (isa_and_present<func::FuncOp, scf::IfOp>(op->getParentOp()) &&
          !isa<rnn::SystemOp, kern::SystemOp, scf::IfOp>(op) &&
          !op->getParentOfType<sched::PlanOp>())
        ops.push_back(op);
    });
    (void)applyOpPatternsGreedily(ops, std::move(patterns));
    getOperation().walk(unshare<linalg::FillOp>);
    getOperation().walk(unshare<tensor::EmptyOp>);
  }
};
} // namespace

#include "rnnc/Passes.h"

#include "mlir/IR/Iterators.h"

using namespace mlir;
using namespace rnnc;

namespace rnnc {
#define GEN_PASS_DEF_DROPGRADIENTSPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

namespace {
struct DropGradients : rnnc::impl::DropGradientsPassBase<DropGradients> {
  void runOnOperation() override {
    getOperation().walk<WalkOrder::PostOrder, ReverseIterator>(
        [](Operation *op) {
          if (auto custom = dyn_cast<rnn::WithGradientOp>(op))
            custom.replaceAllUsesWith(custom.getValue());
          if (isa_and_present<rnn::CellOp>(op->getParentOp()) &&
              isOpTriviallyDead(op))
            op->erase();
        });
  }
};
} // namespace

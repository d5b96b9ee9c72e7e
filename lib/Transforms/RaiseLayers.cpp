// A layer with a matrix state spends most of its time around the recurrence, in
// projections, norms, gates and short convolutions. Here they become systems on
// the recurrence's steps and rows, which read each other step for step.

#include "Frames.h"
#include "OpGraph.h"
#include "Reads.h"
#include "rnnc/Passes.h"

namespace rnnc {
#define GEN_PASS_DEF_RAISELAYERSPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

using namespace mlir;
using namespace rnnc;

static void raiseLayers(func::FuncOp function) {
  auto recurrence =
      llvm::find_if(function.getOps<rnn::SystemOp>(), [](rnn::SystemOp system) {
        return !system.getPlan() && system.getNumAxes() == 1 &&
               system.getLengths().empty() && !system.getStopCondition() &&
               !isOneInteger(system.getSteps()[0]) &&
               !system.getOps<rnn::ShiftOp>().empty() && isShaped(system);
      });
  if (recurrence == function.getOps<rnn::SystemOp>().end())
    return;
  StepFrame frame(*recurrence);
  // The sizes have to be known before all else.
  for (Value size : frame.sizes) {
    Operation *op = size.getDefiningOp();
    if (op && !llvm::all_of(op->getOperands(), llvm::IsaPred<BlockArgument>))
      return;
    if (op)
      op->moveBefore(&function.front().front());
  }
  for (Operation &op : llvm::make_early_inc_range(function.front())) {
    if (auto nest = dyn_cast<linalg::GenericOp>(op))
      raiseLoopNest(frame, nest);
    else if (auto system = dyn_cast<rnn::SystemOp>(op))
      turnSystem(frame, system);
  }
  connectSystems(function, frame.idleCopies);
}

namespace {
struct RaiseLayers : rnnc::impl::RaiseLayersPassBase<RaiseLayers> {
  void runOnOperation() override {
    llvm::for_each(getOperation().getOps<func::FuncOp>(), raiseLayers);
  }
};
} // namespace

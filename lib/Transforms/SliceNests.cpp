#include "rnn/Loops.h"
#include "rnnc/Passes.h"
#include "rnnc/Target/Description.h"
#include "sched/SchedOps.h"

namespace rnnc {
#define GEN_PASS_DEF_SLICENESTSPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

using namespace mlir;
using namespace rnnc;

static int64_t chooseSlices(const target::Blocking &blocking,
                            rnn::CellOp nest) {
  int64_t widest = 1, limit = INT64_MAX;
  for (Operation &op : nest.getBody()->without_terminator()) {
    // Slices of the innermost loop have to fill some vectors.
    if (std::optional<rnn::Loops> loops = rnn::Loops::of(&op);
        loops && loops->extents.size() > 1 &&
        loops->slicedLoop(rnn::widthOf(op.getResult(0))) ==
            loops->extents.size() - 1 &&
        loops->layouts[0].strides.back() == 1)
      limit =
          std::min(limit, loops->extents.back() / (2 * sched::channelGrain));
    widest = std::max(widest, rnn::widthOf(op.getResult(0)));
    for (OpOperand &use : op.getOpOperands())
      if (rnn::takesInOrder(use))
        widest = std::max(widest, rnn::widthOf(use.get()));
  }
  int64_t most = rnn::mostSlices(
      *nest.getBody(),
      nest.getSweeps() ? rnn::carriedArgumentsOf(nest) : SmallVector<Value>());
  int64_t slices = 1;
  for (int64_t count = 2;
       count <= std::min({most, limit, widest / blocking.leastSliceFloats});
       ++count)
    if (most % count == 0 && (slices < blocking.slices ||
                              widest / slices > blocking.mostSliceFloats))
      slices = count;
  return slices;
}

namespace {
struct SliceNests : rnnc::impl::SliceNestsPassBase<SliceNests> {
  using Base::Base;

  void runOnOperation() override {
    const auto *described =
        target::Description::find(cpu, getOperation().getLoc());
    if (!described)
      return signalPassFailure();
    getOperation().walk([&](rnn::CellOp cell) {
      if (cell.getSlices() == 1 && !cell.getParentOp().getPlan())
        cell.setSlices(chooseSlices(described->blocking, cell));
    });
  }
};
} // namespace

#include "Activities.h"
#include "Frame.h"
#include "Team.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::codegen;

static std::string nameOf(Location loc) {
  auto named = loc->findInstanceOf<NameLoc>();
  return named ? named.getName().str() + ": " : "";
}

static void checkAndSortLengths(Emitter &e, const Frame &frame) {
  Value message =
      e.string(nameOf(frame.system->getLoc()) +
               "a row's length is negative, or above the number of steps");
  for (size_t axis = 0; axis < frame.lengths.size(); ++axis) {
    Value longest =
        e.callExternal("rnnc_check_lengths",
                       {frame.context, frame.givenLengths[axis], frame.rows,
                        frame.steps[axis], frame.lengths[axis], message},
                       e.getI64Type());
    if (axis == 0)
      e.store(longest, frame.longest);
  }
  e.callExternal("rnnc_sort_rows", {frame.lengths[0], frame.rows, frame.order});
}

static void zeroPadding(Emitter &e, const Frame &frame, Value result,
                        int64_t width) {
  SmallVector<Int> step;
  auto overAxes = [&](auto &self) -> void {
    if (step.size() < frame.steps.size()) {
      e.forLoop(0, frame.steps[step.size()], 1, [&](Int index) {
        step.push_back(index);
        self(self);
      });
      return;
    }
    e.forLoop(0, frame.rows, 1, [&](Int row) {
      Value inside = e.boolean(true);
      for (auto [axis, index] : llvm::enumerate(step))
        inside = e.both(inside, less(index, frame.lengthOf(e, axis, row)));
      // Any step may turn out to lie past a stop.
      if (frame.stopFlags)
        inside = e.boolean(false);
      e.ifThen(
          inside, [] {},
          [&] {
            e.zeroBytes(
                e.floatsAfter(result, frame.positionOf(step, row) * width),
                4 * width);
          });
    });
  };
  overAxes(overAxes);
}

static void finishEmptyRows(Emitter &e, const Frame &frame, rnn::FinalOp final,
                            Value result) {
  int64_t width = rnn::widthOf(final.getSource());
  e.forLoop(0, frame.rows, 1, [&](Int row) {
    Int shortest = frame.lengthOf(e, 0, row);
    if (frame.steps.size() == 2)
      shortest = min(shortest, frame.lengthOf(e, 1, row));
    e.ifThen(equal(shortest, 0), [&] {
      Value vector = e.floatsAfter(result, row * (frame.beams * width));
      if (!final.getFallback())
        return e.zeroBytes(vector, 4 * frame.beams * width);
      Value fallback =
          frame.inputs.at(final.getFallback())
              .locate(e, SmallVector(frame.steps.size(), e(0)), row, vector);
      e.forLoop(fallback == vector ? 1 : 0, frame.beams, 1, [&](Int copy) {
        e.copyFloats(e.floatsAfter(vector, copy * width), fallback, width);
      });
    });
  });
}

Emitter::Values codegen::packArguments(Emitter &e, Value to, Value from,
                                       const Packing &p) {
  return {to,
          from,
          e(p.rows),
          e(p.depth),
          e(p.rowStride),
          e(p.columnStride),
          e(p.panelStride),
          e(p.laneStride),
          e(p.depthStride)};
}

static void packWeights(Emitter &e, const Frame &frame) {
  SmallVector<Emitter::Values> calls;
  int64_t bytes = 0, threads = 1;
  for (const Statement &statement : llvm::make_second_range(frame.statements)) {
    for (auto [group, place] :
         llvm::zip(statement.kernel.groups, statement.weights)) {
      if (place.first)
        continue;
      bytes += group.packedBytes();
      threads = statement.kernel.target.threads;
      for (const PackJob &job :
           packJobs(group, statement.kernel.target.oneDnn)) {
        calls.push_back(packArguments(
            e, e.bytesAfter(frame.packed, place.second + 4 * job.packedOffset),
            e.floatsAfter(e.pointerTo(bufferOf(e, job.matrix)),
                          job.windowOffset),
            job.packing));
      }
    }
  }
  if (calls.empty())
    return;
  constexpr int64_t bytesForAThread = 128 << 10;
  threads = std::min({threads, bytes / bytesForAThread, std::ssize(calls)});
  Int granted = e.toInt(
      frame.system->getParentOfType<func::FuncOp>().getArgument(ThreadsArg));
  emitForTeam(e, "pack", threads > 1 ? min(granted, threads) : e(1),
              [&](Int thread, Int team) {
                markActivity(e, frame.context, thread, "packing",
                             frame.system->getLoc());
                for (auto [index, arguments] : llvm::enumerate(calls))
                  e.ifThen(equal(static_cast<int64_t>(index) % team, thread),
                           [&] { e.callExternal("rnnc_pack", arguments); });
              });
}

void codegen::emitPreparation(Emitter &e, const Frame &frame) {
  packWeights(e, frame);
  markActivity(e, frame.context, 0, "preparation", frame.system->getLoc());
  if (frame.counterBytes > 0)
    e.zeroBytes(frame.counters, frame.counterBytes);
  if (!frame.lengths.empty())
    e.outline("sort_rows", [&] { checkAndSortLengths(e, frame); });
  for (auto [store, result] :
       llvm::zip(rnn::SystemOp(frame.system).getYielded(), frame.results)) {
    if (auto final = store.getDefiningOp<rnn::FinalOp>()) {
      if (!frame.lengths.empty() || llvm::any_of(frame.steps, [](Int size) {
            return size.constant() <= 0;
          }))
        e.outline("finish_empty_rows",
                  [&] { finishEmptyRows(e, frame, final, result); });
    } else if (!frame.lengths.empty() &&
               !store.getDefiningOp<rnn::CollectOp>().getUnpadded()) {
      e.outline("zero_padding", [&] {
        zeroPadding(e, frame, result,
                    cast<ShapedType>(store.getType()).getShape().back());
      });
    }
  }
}

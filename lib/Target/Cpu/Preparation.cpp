#include "Preparation.h"
#include "Activities.h"
#include "Team.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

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
  if (frame.firstTokens)
    e.callExternal("rnnc_count_tokens",
                   {frame.lengths[0], frame.rows, frame.firstTokens});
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

static void finishEmptyRows(Emitter &e, const Frame &frame, kern::FinalOp final,
                            Value result) {
  int64_t width = kern::elementsOf(final.getBuffer());
  e.forLoop(0, frame.rows, 1, [&](Int row) {
    Int shortest = frame.lengthOf(e, 0, row);
    if (frame.steps.size() == 2)
      shortest = min(shortest, frame.lengthOf(e, 1, row));
    e.ifThen(equal(shortest, 0), [&] {
      Value vector = e.floatsAfter(result, row * (frame.beams * width));
      if (!final.getFallback())
        return e.zeroBytes(vector, 4 * frame.beams * width);
      Value fallback =
          frame.views.at(final.getFallback())
              .locate(e, SmallVector(frame.steps.size(), e(0)), row, vector);
      e.forLoop(fallback == vector ? 1 : 0, frame.beams, 1, [&](Int copy) {
        e.copyFloats(e.floatsAfter(vector, copy * width), fallback, width);
      });
    });
  });
}

static Emitter::Values packArguments(Emitter &e, Value weights,
                                     const PackJob &job) {
  const Packing &p = job.packing;
  return {e.floatsAfter(weights, job.packedOffset),
          e.floatsAfter(bindTensor(e, job.matrix).data, job.windowOffset),
          e(p.rows),
          e(p.depth),
          e(p.rowStride),
          e(p.columnStride),
          e(p.panelStride),
          e(p.depthStride)};
}

static void packWeights(Lowering &lowering, const Frame &frame) {
  Emitter &e = lowering.e;
  SmallVector<Emitter::Values> calls;
  for (auto pack : kern::SystemOp(frame.system).getOps<kern::PackOp>())
    if (!WeightPool::takes(pack))
      for (const PackJob &job : packJobs(pack))
        calls.push_back(packArguments(e, frame.weightsOf(e, pack), job));
  if (calls.empty())
    return;
  int64_t threads =
      std::min({lowering.threads, std::ssize(calls),
                frame.packedInCall / lowering.cpu.blocking.sharedPackingBytes});
  emitForTeam(e, "pack", threads > 1 ? min(frame.threads, threads) : e(1),
              [&](Int thread, Int team) {
                markActivity(e, frame.context, thread, "packing",
                             frame.system->getLoc());
                for (auto [index, arguments] : llvm::enumerate(calls))
                  e.ifThen(equal(static_cast<int64_t>(index) % team, thread),
                           [&] { e.callExternal("rnnc_pack", arguments); });
              });
}

void cpu::emitPreparation(Lowering &lowering, const Frame &frame) {
  Emitter &e = lowering.e;
  packWeights(lowering, frame);
  markActivity(e, frame.context, 0, "preparation", frame.system->getLoc());
  for (auto pack : kern::SystemOp(frame.system).getOps<kern::PackOp>())
    if (pack.getType().isForOneDnn() && !WeightPool::takes(pack))
      e.outline("reorder", [&] {
        e.callExternal("rnnc_onednn_reorder",
                       {frame.forKernel(e, pack), frame.weightsOf(e, pack)});
      });
  if (frame.counterBytes > 0)
    e.zeroBytes(frame.counters, frame.counterBytes);
  if (!frame.lengths.empty())
    e.outline("sort_rows", [&] { checkAndSortLengths(e, frame); });
  for (Value store : kern::SystemOp(frame.system).getYielded()) {
    Value result = frame.tensors.at(store).data;
    auto final = store.getDefiningOp<kern::FinalOp>();
    if (final && final.getEvery()) {
      if (!frame.lengths.empty())
        e.zeroBytes(result,
                    divideUp(frame.steps[0], int64_t(*final.getEvery())) *
                        frame.rows * (4 * rnn::shapeOf(store).back()));
    } else if (final) {
      if (!frame.lengths.empty() || llvm::any_of(frame.steps, [](Int size) {
            return size.constant() <= 0;
          }))
        e.outline("finish_empty_rows",
                  [&] { finishEmptyRows(e, frame, final, result); });
    } else if (!frame.lengths.empty() &&
               !store.getDefiningOp<kern::CollectOp>().getUnpadded()) {
      e.outline("zero_padding", [&] {
        zeroPadding(e, frame, result,
                    cast<ShapedType>(store.getType()).getShape().back());
      });
    }
  }
}

// Scores are formed twice rather than stored, since their number is open.

#include "Attention.h"
#include "Activities.h"
#include "Team.h"
#include "Vectors.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

/// A length out of range has already made the call fail.
static Int lengthOf(Emitter &e, Value lengths, Int row, Int steps) {
  return lengths ? min(e.toInt(e.load(e.getI32Type(), lengths, row)), steps)
                 : steps;
}

AttentionMemory::AttentionMemory(Value keys, Value values, Value lengths,
                                 function_ref<BoundTensor(Value)> bind)
    : values(bind(values).data), lengths(bind(lengths).data),
      keyWidth(rnn::shapeOf(keys)[2]), valueWidth(rnn::shapeOf(values)[2]) {
  BoundTensor bound = bind(keys);
  this->keys = bound.data;
  steps = bound.shape[0];
  rows = bound.shape[1];
}

void AttentionMemory::forEachKey(
    Emitter &e, Int row, Value query, Value gradient,
    function_ref<void(Int, Value, Value)> visit) const {
  Int stride = rows;
  Int end = lengthOf(e, lengths, row, steps) * stride;
  Value zero = number(e, e.getF32Type(), 0);
  auto scoreAt = [&](Int place) {
    return emitDot(e, query, e.floatsAfter(keys, place * keyWidth), keyWidth);
  };
  auto slopeAt = [&](Int place) {
    return emitDot(e, gradient, e.floatsAfter(values, place * valueWidth),
                   valueWidth);
  };
  Emitter::Values start = LogSum(e, e.getF32Type()).carried();
  start.push_back(zero);
  Emitter::Values totals =
      e.forLoop(row, end, stride, start, [&](Int place, ValueRange carried) {
        LogSum sums(carried);
        Value score = scoreAt(place), shrinking = sums.add(e, score);
        Value slopes = zero;
        if (gradient)
          slopes = arith::AddFOp::create(
              e, arith::MulFOp::create(e, carried[2], shrinking),
              arith::MulFOp::create(e, sums.relative(e, score),
                                    slopeAt(place)));
        return Emitter::Values{sums.largest, sums.sum, slopes};
      });
  LogSum sums(totals);
  Value mean = arith::DivFOp::create(e, totals[2], sums.sum);
  e.forLoop(row, end, stride, [&](Int place) {
    Value weight =
        arith::DivFOp::create(e, sums.relative(e, scoreAt(place)), sums.sum);
    Value slope;
    if (gradient)
      slope = arith::MulFOp::create(
          e, weight, arith::SubFOp::create(e, slopeAt(place), mean));
    visit(place, weight, slope);
  });
}

void AttentionMemory::attend(Emitter &e, Int row, Value query, Value gradient,
                             Value result) const {
  int64_t width = gradient ? keyWidth : valueWidth;
  e.zeroBytes(result, 4 * width);
  forEachKey(
      e, row, query, gradient, [&](Int place, Value weight, Value slope) {
        emitAddScaled(e, result, gradient ? slope : weight,
                      e.floatsAfter(gradient ? keys : values, place * width),
                      width);
      });
}

void cpu::lowerMemoryGradients(Emitter &e, rnn::MemoryGradientsOp op,
                               bool isParallel) {
  auto bind = [&](Value tensor) { return bindTensor(e, tensor); };
  AttentionMemory memory(op.getKeys(), op.getValues(), op.getLengths(), bind);
  AttentionMemory asking(op.getQueries(), op.getGradients(),
                         op.getQueryLengths(), bind);
  Int steps = memory.steps, rows = memory.rows;
  int64_t widths[] = {memory.keyWidth, memory.valueWidth};
  Emitter::Values buffers, sums;
  for (Value result : op.getResults())
    sums.push_back(
        e.pointerTo(buffers.emplace_back(bufferFor(e, result, {steps, rows}))));
  auto sumAt = [&](int side, Int place) {
    return e.floatsAfter(sums[side], place * widths[side]);
  };

  auto emitRow = [&](Int row) {
    e.forLoop(row, steps * rows, rows, [&](Int place) {
      for (int side : {0, 1})
        e.zeroBytes(sumAt(side, place), 4 * widths[side]);
    });
    Int length = lengthOf(e, asking.lengths, row, asking.steps);
    e.forLoop(row, length * rows, rows, [&](Int own) {
      Value query = e.floatsAfter(asking.keys, own * widths[0]);
      Value gradient = e.floatsAfter(asking.values, own * widths[1]);
      memory.forEachKey(
          e, row, query, gradient, [&](Int place, Value weight, Value slope) {
            emitAddScaled(e, sumAt(0, place), slope, query, widths[0]);
            emitAddScaled(e, sumAt(1, place), weight, gradient, widths[1]);
          });
    });
  };
  ValueRange main = op->getParentOfType<func::FuncOp>().getArguments();
  Int wanted = max(min(e.toInt(main[ThreadsArg]), rows), 1);
  emitForTeam(e, "memory_gradients", isParallel ? wanted : e(1),
              [&](Int thread, Int team) {
                markActivity(e, main[ContextArg], thread, "memory_gradients",
                             op.getLoc());
                e.forLoop(thread, rows, team, emitRow);
              });
  for (auto [result, buffer] : llvm::zip(op.getResults(), buffers))
    result.replaceAllUsesWith(tensorOf(e, buffer));
}

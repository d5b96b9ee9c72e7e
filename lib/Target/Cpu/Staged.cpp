#include "Staged.h"
#include "Attention.h"
#include "Vectors.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

static void emit(const TableLine &row, rnn::ScatterOp op, Value result) {
  Emitter &e = row.e;
  Type f32 = e.getF32Type();
  e.zeroBytes(result, 4 * rnn::widthOf(op));
  e.forLoop(0, rnn::widthOf(op.getValues()), 1, [&](Int i) {
    Int index = e.toInt(
        emitCheckedIndex(e, e.load(f32, row[op.getIndices()], i),
                         rnn::widthOf(op), row.call.context, op.getLoc()));
    e.store(arith::AddFOp::create(e, e.load(f32, result, index),
                                  e.load(f32, row[op.getValues()], i)),
            result, index);
  });
}

static void emit(const TableLine &row, rnn::TopKOp op, Value result) {
  Emitter &e = row.e;
  int64_t k = rnn::widthOf(op) / 2;
  Value logits = row[op.getLogits()];
  // Few blocks have anything that beats the list's last.
  auto offer = [&](Int first, int64_t count, Value largest) {
    Value last =
        splat(e, largest.getType(), e.load(e.getF32Type(), result, k - 1));
    Value beats = vector::ReductionOp::create(
        e, vector::CombiningKind::OR,
        arith::CmpFOp::create(e, arith::CmpFPredicate::UGT, largest, last));
    e.ifThen(beats, [&] {
      e.callExternal(
          "rnnc_keep_best",
          {result, e(k), e.floatsAfter(logits, first), e(count), first});
    });
  };
  // Until the list is full, everything beats its last.
  e.store(number(e, e.getF32Type(), NAN), result, k - 1);
  LogSum sums = emitLogSumExp(e, logits, rnn::widthOf(op.getLogits()), offer);
  Value excess = math::LogOp::create(e, sums.sum);
  e.forLoop(0, k, 1, [&](Int i) {
    Value centred = arith::SubFOp::create(e, e.load(e.getF32Type(), result, i),
                                          sums.largest);
    e.store(arith::SubFOp::create(e, centred, excess), result, i);
  });
}

static void emit(const TableLine &row, rnn::RankOp op, Value result) {
  Emitter &e = row.e;
  Type f32 = e.getF32Type();
  int64_t beams = row.kernel.beams, offers = rnn::widthOf(op.getScores());
  Value best = e.floatsAfter(result, rnn::widthOf(op));
  e.forLoop(0, beams, 1, [&](Int other) {
    e.callExternal("rnnc_keep_best",
                   {best, e(beams), row.sibling(other)[op.getScores()],
                    e(offers), other * offers});
  });
  Int chosen = e.toInt(arith::FPToSIOp::create(
      e, e.getI64Type(), e.load(f32, best, row.hypothesis() + beams)));
  Int offerer = chosen / offers;
  e.store(e.load(f32, best, row.hypothesis()), result, 0);
  e.store(arith::SIToFPOp::create(e, f32, offerer), result, 1);
  e.store(e.load(f32, row.sibling(offerer)[op.getLabels()], chosen % offers),
          result, 2);
}

template <typename Op>
static AttentionMemory memoryOf(const TableLine &row, Op op) {
  return {op.getKeys(), op.getValues(), op.getLengths(),
          [&](Value tensor) { return row.call.shared.lookup(tensor); }};
}

static void emit(const TableLine &row, rnn::AttendOp op, Value result) {
  memoryOf(row, op).attend(row.e, row.number(), row[op.getQuery()], nullptr,
                           result);
}

static void emit(const TableLine &row, rnn::QueryGradientOp op, Value result) {
  memoryOf(row, op).attend(row.e, row.number(), row[op.getQuery()],
                           row[op.getGradient()], result);
}

void cpu::emitStagedOps(Emitter &e, const KernelLayout &kernel,
                        const KernelCall &call) {
  for (Operation *op : llvm::make_first_range(kernel.staged))
    e.forLoop(0, call.rows, 1, [&](Int line) {
      TableLine row(e, kernel, call, line);
      llvm::TypeSwitch<Operation *>(op)
          .Case<rnn::ScatterOp, rnn::TopKOp, rnn::RankOp, rnn::AttendOp,
                rnn::QueryGradientOp>(
              [&](auto staged) { emit(row, staged, row.stagedResult(op)); });
    });
}

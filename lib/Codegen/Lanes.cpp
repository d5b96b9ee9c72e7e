#include "Lanes.h"
#include "Semiring.h"
#include "Staged.h"
#include "Vectors.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::codegen;

Lanes::Lanes(const Row &row, Int channel, int64_t count)
    : e(row.e), row(row), channel(channel), type(floatVector(e, count)) {}

Value Lanes::reduce(rnn::ReduceOp op) {
  Value source = row[op.getSource()];
  int64_t width = rnn::widthOf(op.getSource());
  auto fold = [&](vector::CombiningKind kind) {
    return foldChannels(e, kind, width, [&](Int first, VectorType part) {
      return e.load(part, source, first);
    });
  };
  switch (op.getKind()) {
  case rnn::Reduction::Sum:
    return fold(vector::CombiningKind::ADD);
  case rnn::Reduction::Max:
    return fold(vector::CombiningKind::MAXIMUMF);
  case rnn::Reduction::Min:
    return fold(vector::CombiningKind::MINIMUMF);
  case rnn::Reduction::LogSumExp:
    return emitLogSumExp(e, source, width).total(e);
  case rnn::Reduction::Pivot:
    return emitPivot(e, source, width);
  case rnn::Reduction::Excess:
    return math::LogOp::create(e, emitLogSumExp(e, source, width).sum);
  default:
    return emitArgMax(e, source, width);
  }
}

Value Lanes::mixChannels(Operation *op) {
  Value table = row.kernel.tables.lookup(op);
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](rnn::BroadcastOp broadcast) {
        return splat(e, type,
                     e.load(e.getF32Type(), row[broadcast.getSource()]));
      })
      .Case([&](rnn::ReduceOp all) { return splat(e, type, reduce(all)); })
      .Case([&](rnn::LookupOp lookup) {
        ArrayRef<int64_t> shape = rnn::shapeOf(lookup.getTable());
        return e.load(type, table,
                      row.indexIn(lookup.getIndex(), shape[0], op) * shape[1] +
                          channel);
      })
      .Case([&](rnn::TakeOp take) {
        Value indices = emitCheckedIndex(
            e, e.load(type, row[take.getIndices()], channel),
            rnn::widthOf(take.getSource()), row.call.context, op->getLoc());
        return emitGather(e, row[take.getSource()], indices);
      })
      .Case<rnn::SemiringProductOp, rnn::SparseProductOp>([&](auto product) {
        return emitProduct(e, product, table, row[product.getVector()], channel,
                           type);
      })
      .Case([&](rnn::HypothesisOp) {
        return splat(
            e, type,
            arith::SIToFPOp::create(e, e.getF32Type(), row.hypothesis()));
      })
      .Case([&](rnn::FollowOp follow) {
        Int other = row.indexIn(follow.getHypothesis(), row.kernel.beams(), op);
        return e.load(type, row.sibling(other)[follow.getSource()], channel);
      })
      .Default([&](Operation *) {
        return e.load(type, stagedResult(row, op), channel);
      });
}

Value Lanes::computeAnew(Value value) {
  if (auto [gate, sums] = gates.lookup(value); gate) {
    Value sum = e.load(type, sums);
    for (Value term : gate->otherTerms)
      sum = arith::AddFOp::create(e, sum, compute(term));
    return sum;
  }
  Operation *op = value.getDefiningOp();
  if (!op || isa<tensor::ExtractSliceOp>(op))
    return e.load(type, row[value], channel);
  if (mixesChannels(op))
    return mixChannels(op);

  VectorType resultType = type.clone(getElementTypeOrSelf(value));
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return arith::ConstantOp::create(
        e,
        cast<SplatElementsAttr>(constant.getValue()).resizeSplat(resultType));
  IRMapping operands;
  for (Value operand : op->getOperands())
    operands.map(operand, compute(operand));
  Value result = e.clone(*op, operands)->getResult(0);
  result.setType(resultType);
  return result;
}

Value Lanes::compute(Value value) {
  if (!computed.contains(value)) {
    Value result = computeAnew(value);
    computed[value] = result;
  }
  return computed[value];
}

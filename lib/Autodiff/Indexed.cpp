// The adjoints of lookups, attention, and products in other semirings.

#include "Adjoint.h"
#include "rnnc/Support/Error.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::autodiff;

Value CellAdjoint::differentiateSemiring(Value result, Value g, Value vector,
                                         rnn::Semiring semiring, Value rows,
                                         Value columns, Value weights) {
  auto take = [&](Value source, Value indices) -> Value {
    return rnn::TakeOp::create(builder, indices.getType(), source, indices);
  };
  Value terms = buildSum(builder, weights, take(primal(vector), columns));
  Value totals = take(primal(result), rows), shares;
  if (semiring == rnn::Semiring::LogSumExp) {
    shares = buildShare(builder, terms, totals);
  } else {
    Value hits = buildHits(builder, terms, totals);
    Value ties = rnn::ScatterOp::create(builder, g.getType(), hits, rows);
    shares = arith::DivFOp::create(builder, hits, take(ties, rows));
  }
  Value entries = arith::MulFOp::create(builder, shares, take(g, rows));
  add(vector, [&] {
    return rnn::ScatterOp::create(builder, vector.getType(), entries, columns);
  });
  return entries;
}

void CellAdjoint::differentiateIndexed(Operation *op, Value g) {
  Value result = op->getResult(0);
  auto constant = [&](auto elements) {
    return buildVector(function, std::ssize(elements),
                       [&](int64_t i) { return elements[i]; });
  };
  if (auto lookup = dyn_cast<rnn::LookupOp>(op)) {
    if (active.contains(lookup.getTable()))
      tensorReads.push_back(op);
  } else if (auto take = dyn_cast<rnn::TakeOp>(op)) {
    Type type = take.getSource().getType();
    add(take.getSource(), [&]() -> Value {
      Value indices = primal(take.getIndices());
      if (rnn::widthOf(indices) > 1)
        return rnn::ScatterOp::create(builder, type, g, indices);
      // In this form it joins the elementwise work around it.
      Value numbers = buildVector(function, rnn::widthOf(take.getSource()),
                                  [](int64_t i) { return double(i); });
      Value hits = buildHits(builder, numbers,
                             rnn::BroadcastOp::create(builder, type, indices));
      return arith::MulFOp::create(builder, hits,
                                   rnn::BroadcastOp::create(builder, type, g));
    });
  } else if (auto attend = dyn_cast<rnn::AttendOp>(op)) {
    add(attend.getQuery(), [&] {
      return rnn::QueryGradientOp::create(
          builder, attend.getQuery().getType(), primal(attend.getQuery()), g,
          primal(attend.getKeys()), primal(attend.getValues()),
          outside.lookupOrNull(Value(attend.getLengths())));
    });
    if (active.contains(attend.getKeys()) ||
        active.contains(attend.getValues()))
      tensorReads.push_back(op);
  } else if (auto sparse = dyn_cast<rnn::SparseProductOp>(op)) {
    differentiateSemiring(result, g, sparse.getVector(), sparse.getSemiring(),
                          constant(sparse.getRows()),
                          constant(sparse.getColumns()),
                          constant(sparse.getWeights()));
  } else if (auto dense = dyn_cast<rnn::SemiringProductOp>(op)) {
    int64_t count = dense.getMatrix().getType().getNumElements();
    int64_t width = rnn::shapeOf(dense.getMatrix())[1];
    if (count > rnn::maxWidth)
      refuse("maxplus, logplus and a lookup in a transpose have gradients only "
             "for a "
             "matrix of at most {0} entries",
             rnn::maxWidth);
    Value rows = buildVector(function, count, [&](int64_t i) {
      return double(llvm::divideFloorSigned(i, width));
    });
    Value columns = buildVector(function, count,
                                [&](int64_t i) { return double(i % width); });
    if (dense.getTransposed())
      std::swap(rows, columns);
    Value weights =
        tensor::CollapseShapeOp::create(function, primal(dense.getMatrix()),
                                        ArrayRef<ReassociationIndices>{{0, 1}});
    Value entries =
        differentiateSemiring(result, g, dense.getVector(), dense.getSemiring(),
                              rows, columns, weights);
    add(dense.getMatrix(), [&] { return entries; });
  } else {
    refuse("'{0}' has no derivative in rnnc", op->getName().getStringRef());
  }
}

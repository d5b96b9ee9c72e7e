// The verifiers of the ops on vectors, and of the sums of their gradients.

#include "rnn/RnnOps.h"

using namespace mlir;
using namespace rnnc::rnn;

LogicalResult MatvecOp::verify() {
  ArrayRef<int64_t> shape = getMatrix().getType().getShape();
  int64_t row = getRow(), column = getColumn();
  if (row < 0 || column < 0 ||
      row > shape[getTransposed()] - widthOf(getResult()) ||
      column > shape[!getTransposed()] - widthOf(getVector()))
    return emitOpError("has a window outside its matrix");
  return success();
}

LogicalResult ReduceOp::verify() {
  return widthOf(getResult()) == 1 ? success()
                                   : emitOpError("gives one channel");
}

LogicalResult BroadcastOp::verify() {
  return widthOf(getSource()) == 1 ? success()
                                   : emitOpError("takes one channel");
}

LogicalResult rnnc::rnn::verifyOuterSum(Operation *op, ValueRange left,
                                        ValueRange right, ValueRange lengths) {
  bool agrees = !left.empty() && !right.empty();
  ValueRange sides[] = {left, right};
  for (auto [side, extent] : llvm::zip(sides, shapeOf(op->getResult(0)))) {
    int64_t width = 0;
    for (Value part : side) {
      ArrayRef<int64_t> shape = shapeOf(part),
                        first = shapeOf(op->getOperand(0));
      agrees = agrees && shape.size() >= 3 && shape.size() <= 4 &&
               shape.back() > 0 && shape.drop_back() == first.drop_back() &&
               (lengths.empty() || lengths.size() == shape.size() - 2);
      width += agrees ? shape.back() : 0;
    }
    agrees &= width == extent;
  }
  return agrees ? success()
                : op->emitOpError("takes [steps..., rows, m] and [steps..., "
                                  "rows, n] to [m, n]");
}

LogicalResult OuterSumOp::verify() {
  return verifyOuterSum(*this, getLeft(), getRight(), getLengths());
}

static LogicalResult require(Operation *op, bool holds, const Twine &rule) {
  return holds ? success() : op->emitOpError(rule);
}

LogicalResult LookupOp::verify() {
  return require(*this,
                 widthOf(getIndex()) == 1 && widthOf(getTable()) > 0 &&
                     widthOf(getResult()) == shapeOf(getTable())[1],
                 "takes one index, and gives one row");
}

LogicalResult TakeOp::verify() {
  return require(*this, getType() == getIndices().getType(),
                 "gives one channel for each index");
}

LogicalResult ScatterOp::verify() {
  return require(*this, getValues().getType() == getIndices().getType(),
                 "takes one value for each index");
}

LogicalResult SemiringProductOp::verify() {
  ArrayRef<int64_t> shape = shapeOf(getMatrix());
  return require(*this,
                 shape[getTransposed()] == widthOf(getResult()) &&
                     shape[!getTransposed()] == widthOf(getVector()),
                 "has a matrix that does not fit its vectors");
}

LogicalResult SparseProductOp::verify() {
  auto fits = [&](ArrayRef<int32_t> indices, Value vector) {
    return indices.size() == getWeights().size() &&
           llvm::all_of(indices, [&](int32_t index) {
             return index >= 0 && index < widthOf(vector);
           });
  };
  return require(
      *this, fits(getRows(), getResult()) && fits(getColumns(), getVector()),
      "needs a row and a column in range for each weight");
}

LogicalResult TopKOp::verify() {
  int64_t width = widthOf(getResult());
  return require(*this, width % 2 == 0 && width / 2 <= widthOf(getLogits()),
                 "gives two channels for each of at most all logits");
}

LogicalResult HypothesisOp::verify() {
  return require(*this, widthOf(getResult()) == 1, "gives one channel");
}

LogicalResult FollowOp::verify() {
  return require(*this,
                 getType() == getSource().getType() &&
                     widthOf(getHypothesis()) == 1,
                 "takes one index, and keeps its source's width");
}

LogicalResult RankOp::verify() {
  return require(*this,
                 getScores().getType() == getLabels().getType() &&
                     widthOf(getResult()) == 3 &&
                     widthOf(getScores()) <= maxWidth / maxBeams,
                 "takes a label for each of at most 16384 scores, and gives "
                 "three channels");
}

LogicalResult WithGradientOp::verify() {
  return require(*this,
                 getNumOperands() % 2 == 1 &&
                     getTargets().getTypes() == getGradients().getTypes(),
                 "needs a gradient of each target's width");
}

LogicalResult GradientOp::verify() {
  llvm::SetVector<Value> reached;
  reached.insert(getResult());
  for (size_t i = 0; i < reached.size(); ++i) {
    for (OpOperand &use : reached[i].getUses()) {
      auto owner = dyn_cast<WithGradientOp>(use.getOwner());
      if (!owner && !isa<YieldOp>(use.getOwner()))
        reached.insert_range(use.getOwner()->getResults());
      else if (!owner || use.getOperandNumber() <= owner.getTargets().size() ||
               owner.getType() != getType())
        return emitOpError("may lead only to the gradients of an "
                           "rnn.with_gradient of its own width");
    }
  }
  return success();
}

/// `queries` and `results` are vectors, or tensors of them.
static LogicalResult verifyMemory(Operation *op, Value queries, Value results,
                                  Value keys, Value values) {
  return require(
      op,
      shapeOf(keys).drop_back() == shapeOf(values).drop_back() &&
          shapeOf(queries).drop_back() == shapeOf(results).drop_back() &&
          shapeOf(keys)[2] > 0 && shapeOf(values)[2] > 0 &&
          shapeOf(keys)[2] == shapeOf(queries).back() &&
          shapeOf(values)[2] == shapeOf(results).back(),
      "needs keys as wide as a query, and values as wide as a result");
}

LogicalResult AttendOp::verify() {
  return verifyMemory(*this, getQuery(), getResult(), getKeys(), getValues());
}

LogicalResult QueryGradientOp::verify() {
  if (getType() != getQuery().getType())
    return emitOpError("keeps its query's width");
  return verifyMemory(*this, getQuery(), getGradient(), getKeys(), getValues());
}

LogicalResult MemoryGradientsOp::verify() {
  return verifyMemory(*this, getQueries(), getGradients(), getKeys(),
                      getValues());
}

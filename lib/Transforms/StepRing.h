#ifndef RNNC_TRANSFORMS_STEPRING_H
#define RNNC_TRANSFORMS_STEPRING_H

#include "StreamStates.h"

namespace rnnc {

/// The last `lag` steps of a stream, of which a call touches only as many as
/// its chunk has. They are one half of a ring; a call writes into the other
/// half, and then moves on.
class StepRing {
public:
  /// Gives a tensor's element, from its step and its other indices.
  using Step = llvm::function_ref<mlir::Value(mlir::Value, mlir::ValueRange)>;

  /// `shape` is that of one step. If rows differ in length, its first axis is
  /// theirs. The chunk has `steps` steps.
  StepRing(StreamStates &states, int64_t lag,
           llvm::ArrayRef<mlir::AffineExpr> shape, mlir::Type element,
           mlir::Value steps, mlir::Value lengths);

  /// An element of the history, whose oldest step is 0. Before the stream's
  /// start it is `first`, or else zero.
  mlir::Value read(mlir::Value step, mlir::ValueRange indices, Step first);
  /// The steps of the chunk that `append` keeps, and that reach into history.
  mlir::Value reach() const { return touched; }
  void append(Step chunk);

private:
  mlir::Value number(int64_t value);
  mlir::Value lengthOf(mlir::ValueRange indices);
  mlir::Value positionOf(mlir::ValueRange row);
  llvm::SmallVector<mlir::Value> placeOf(mlir::Value step,
                                         mlir::ValueRange indices);

  StreamStates &states;
  Builder &builder;
  int64_t lag;
  llvm::SmallVector<mlir::AffineExpr> shape;
  mlir::Value steps, lengths, touched;
  StreamStates::Rows rows;
  /// The position counts the steps that were written, for each row.
  StreamStates::Carried ring, position;
};

} // namespace rnnc

#endif

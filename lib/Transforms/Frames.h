// Moves the work around a system onto its steps and rows, where it can join it.

#ifndef RNNC_TRANSFORMS_FRAMES_H
#define RNNC_TRANSFORMS_FRAMES_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "rnnc/Support/Cells.h"

namespace rnnc {

/// The steps and rows of a system.
struct StepFrame {
  explicit StepFrame(rnn::SystemOp system)
      : sizes(system.getOperands().take_front(system.getNumAxes() + 1)) {}

  /// Which of `extents` are the steps of one axis and the rows; -1 for a single
  /// row.
  std::optional<std::array<int64_t, 2>>
  find(llvm::ArrayRef<mlir::OpFoldResult> extents) const;
  mlir::Value collect(Builder &builder, mlir::ValueRange sequences) const;
  /// Replaces `old` by a copy of `collected`, whose element it has at `index`.
  /// If both lie alike in memory, the copy can become a reshape.
  void replace(Builder &builder, mlir::Value old,
               llvm::ArrayRef<mlir::OpFoldResult> oldSizes,
               mlir::Value collected, llvm::ArrayRef<mlir::AffineExpr> index,
               bool liesAlike);

  /// The steps on each axis, then the rows.
  llvm::SmallVector<mlir::Value> sizes;
  llvm::SmallVector<mlir::linalg::GenericOp> idleCopies;
};

/// Each leaves the op as it is if it does not fit the frame.
void raiseLoopNest(StepFrame &frame, mlir::linalg::GenericOp nest);
void turnSystem(StepFrame &frame, rnn::SystemOp system);

/// Raises a nest that works on the vectors which systems have collected, each
/// for itself. Gives the copy that stands for its result, if it can be a
/// reshape.
llvm::SmallVector<mlir::linalg::GenericOp>
raiseEpilogue(mlir::linalg::GenericOp nest);

/// The op, if `tensor` is a copy of a system's result.
mlir::linalg::GenericOp copyOfSystem(mlir::Value tensor);

/// The `tensor.empty` that gave a tensor its shape, if one did.
mlir::tensor::EmptyOp allocationOf(mlir::Value tensor);
/// The number that fills a tensor, if one does.
std::optional<double> fillingOf(mlir::Value tensor);
bool areEqualSizes(mlir::OpFoldResult a, mlir::OpFoldResult b);

} // namespace rnnc

#endif

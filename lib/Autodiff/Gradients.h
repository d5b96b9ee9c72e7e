#ifndef RNNC_AUTODIFF_GRADIENTS_H
#define RNNC_AUTODIFF_GRADIENTS_H

#include "Backward.h"

namespace rnnc::autodiff {

/// Builds the adjoint system and the sums after it, which take its sequences to
/// the gradients of the forward system's tensors.
class Gradients {
public:
  Gradients(Builder &builder, rnn::SystemOp forward, const Activity &active,
            Backward::Tensors tensors);
  /// Adds the dense part of the gradient of `tensor`, which the forward system
  /// reads, to `total`. Null stands for zeros.
  mlir::Value addTo(mlir::Value total, mlir::Value tensor);
  /// What one lookup adds to its table's gradient: at each step a row's number,
  /// or -1, and a vector.
  struct Sparse {
    mlir::Value table, rows, values;
  };
  llvm::SmallVector<Sparse> sparse;
  /// The adjoint system's steps, then its rows.
  mlir::ValueRange extents() {
    return system.getOperands().take_front(system.getNumAxes() + 1);
  }

private:
  /// Gives a tensor once the system stands.
  using Later = std::function<mlir::Value()>;
  struct Piece {
    Later value;
    llvm::SmallVector<int64_t> offsets;
  };

  Later store(mlir::Operation *op);
  Later collect(mlir::ValueRange sequences, bool needsPadding);
  Later final(rnn::End end, mlir::Value sequence, mlir::Value fallback);
  Later sumOverSteps(mlir::Value sequence);
  void addParameterTerms();
  /// Returns what remains to be done once the system stands.
  std::function<void()> addTensorTerm(const TensorTerm &term);
  void addInput(rnn::InputOp input);
  mlir::Value
  applyPerRow(llvm::ArrayRef<std::pair<Later, rnn::MatvecOp>> terms);
  mlir::Value zerosLike(mlir::Value tensor, unsigned dropped = 0);
  mlir::Value sumLeading(mlir::Value tensor, unsigned count);

  Builder &builder;
  rnn::SystemOp forward, system;
  Backward::Tensors tensors;
  std::unique_ptr<mlir::Block> body = std::make_unique<mlir::Block>();
  Builder inside;
  std::optional<Backward> backward;
  llvm::SmallVector<mlir::Value> yielded;
  llvm::DenseMap<mlir::Value, std::vector<Piece>> pieces;
};

mlir::Value buildZeros(Builder &builder, mlir::RankedTensorType type,
                       mlir::ValueRange extents);
mlir::Value buildZerosLike(Builder &builder, mlir::Value tensor);
/// Adds `source` to `sums`, along the leading axes that `sums` lacks.
mlir::Value accumulate(Builder &builder, mlir::Value source, mlir::Value sums);
/// The type of a tensor of [steps..., rows, `width`].
mlir::RankedTensorType collectedType(rnn::SystemOp system, int64_t width);

} // namespace rnnc::autodiff

#endif

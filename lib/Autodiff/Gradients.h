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
  /// Zeros if nothing depends on `tensor`, an argument of the forward function.
  mlir::Value of(mlir::Value tensor);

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

/// The type of a tensor of [steps..., rows, `width`].
mlir::RankedTensorType collectedType(rnn::SystemOp system, int64_t width);

} // namespace rnnc::autodiff

#endif

#ifndef RNNC_AUTODIFF_BACKWARD_H
#define RNNC_AUTODIFF_BACKWARD_H

#include "Adjoint.h"

namespace rnnc::autodiff {

/// A matrix state is saved once in so many steps, and computed again between.
constexpr int64_t replayedSteps = 16;

/// A cell whose reads are added as its body needs them.
class CellDraft {
public:
  explicit CellDraft(Builder &system);
  mlir::Value read(mlir::Value sequence);
  mlir::ValueRange finish(const llvm::Twine &name, mlir::ValueRange yielded);

  Builder builder;

private:
  Builder &system;
  std::unique_ptr<mlir::Block> body = std::make_unique<mlir::Block>();
  llvm::MapVector<mlir::Value, mlir::Value> arguments;
};

/// The gradient of a window of a parameter: the sum over all steps and rows of
/// the outer product of two sequences. A vector's has no `left`.
struct ParameterTerm {
  mlir::Value parameter;
  int64_t row, column;
  mlir::Value left, right;
};

/// The gradient of a wide parameter vector, which is summed as the steps go
/// rather than stored for each. It is complete at one end of `sums`.
struct RunningTerm {
  mlir::Value parameter;
  int64_t offset;
  mlir::Value sums;
  rnn::End end;
};

/// A lookup or an attention, with the sequences of its index or query and of
/// its result's gradient.
struct TensorTerm {
  mlir::Operation *op;
  mlir::Value operand, adjoint;
};

/// The body of the adjoint of a system: the same reads, with offsets negated.
class Backward {
public:
  struct Tensors {
    /// From the forward function's values to the backward function's.
    const mlir::IRMapping &outside;
    /// Builds before the adjoint system.
    Builder &function;
    /// The gradient of each of the system's results, or null.
    llvm::ArrayRef<mlir::Value> resultGradients;
    /// Gives a forward sequence, or a value in a cell, as a saved tensor.
    llvm::function_ref<mlir::Value(mlir::Value)> saved;
    /// The same for one end of each block of `replayedSteps`.
    llvm::function_ref<mlir::Value(mlir::Value, rnn::End)> checkpoints;
  };

  Backward(Builder &builder, rnn::SystemOp forward, const Activity &active,
           Tensors tensors);

  /// A sequence with the gradient of `input` where cells and stores read it at
  /// existing steps; null if none does.
  mlir::Value gradientOfReads(rnn::InputOp input);

  /// What an init's gradient sums over the steps whose read falls outside.
  struct InitTerm {
    mlir::Value sequence;
    /// Null, or the product whose transpose is applied after the sum.
    rnn::MatvecOp product;
    llvm::ArrayRef<int64_t> offsets;
  };
  llvm::SmallVector<InitTerm> termsOfInit(rnn::InputOp init);
  /// `sequence` where a read at `offsets` falls outside the row, and else zero.
  mlir::Value keepOutside(mlir::Value sequence,
                          llvm::ArrayRef<int64_t> offsets);

  mlir::Value readTensor(mlir::Value tensor, int64_t firstChannel,
                         int64_t width);
  mlir::Value uniform(int64_t width, int number);
  /// Comes after all else.
  void resolveReplays();

  llvm::SmallVector<ParameterTerm> parameterTerms;
  llvm::SmallVector<RunningTerm> runningTerms;
  llvm::SmallVector<TensorTerm> tensorTerms;

private:
  mlir::Value shift(mlir::Value sequence, llvm::ArrayRef<int64_t> offsets,
                    int sign, mlir::Value init = nullptr);
  mlir::Value forwardSequence(mlir::Value sequence);
  mlir::Value recall(CellDraft &draft, rnn::CellOp cell, mlir::Value value);
  bool isReplayed(mlir::Value sequence);
  mlir::Value replay(mlir::Value sequence);
  void addRunningTerm(rnn::CellOp cell, const ParameterTerm &term,
                      mlir::Value sequence);
  void forEachTerm(mlir::OpOperand &read,
                   llvm::function_ref<void(mlir::Value, rnn::MatvecOp)> visit);
  mlir::Value gatherFinal(CellDraft &draft, rnn::FinalOp final,
                          mlir::Value gradient);
  mlir::Value gather(CellDraft &draft, mlir::Value sequence);
  void addAdjointOf(rnn::CellOp cell);

  Builder &builder;
  rnn::SystemOp forward;
  const Activity &active;
  Tensors tensors;
  /// The sequences that hold the adjoints of cells' arguments and products.
  llvm::DenseMap<mlir::Value, mlir::Value> adjoints;
  llvm::DenseMap<mlir::Value, mlir::Value> forwardSequences;
  /// Placeholders, and the sequences that they stand for.
  llvm::SmallVector<std::pair<mlir::Value, mlir::Value>> replays;
  llvm::DenseMap<std::pair<int64_t, int>, mlir::Value> uniforms;
};

} // namespace rnnc::autodiff

#endif

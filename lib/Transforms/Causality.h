#ifndef RNNC_TRANSFORMS_CAUSALITY_H
#define RNNC_TRANSFORMS_CAUSALITY_H

#include "rnn/RnnOps.h"
#include "rnnc/Support/Signature.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <set>

namespace rnnc {

/// Finds what a model computes alike whether a sequence comes whole or in
/// chunks, provided that recurrences and padding are given their history.
class Causality {
public:
  /// `time` is the size that counts a chunk's steps.
  Causality(mlir::func::FuncOp function, const Signature &signature,
            mlir::AffineExpr time);

  /// Reports why `output` cannot be streamed.
  mlir::LogicalResult check(mlir::Value output,
                            const Signature::Tensor &tensor) const;
  llvm::ArrayRef<mlir::AffineExpr> shapeOf(mlir::Value tensor) const {
    return facts.find(tensor)->second.shape;
  }
  /// The axis whose extent depends on time.
  std::optional<unsigned>
  timeAxisOf(llvm::ArrayRef<mlir::AffineExpr> shape) const;

  /// The offsets at which each step reads a padded sequence, and last the
  /// padding's length. Empty unless the reads are known, and miss most of it.
  llvm::SmallVector<int64_t>
  sparseTapsOf(mlir::tensor::InsertSliceOp padding) const;

  /// The ops that need history: recurrences over time, and padding in front.
  llvm::SmallVector<rnn::SystemOp> recurrences;
  llvm::SmallVector<mlir::tensor::InsertSliceOp> paddings;

private:
  static constexpr int64_t unchanging = int64_t(1) << 40;

  struct Fact {
    void include(const Fact &source);
    void fail(mlir::Operation *op, llvm::StringRef why);

    llvm::SmallVector<mlir::AffineExpr> shape;
    /// A chunk of T steps agrees with the whole in its first T + `lead` places.
    int64_t lead = unchanging;
    /// Whether it describes the end of the sequence so far.
    bool isSummary = false;
    /// The length of a head that still waits for the sequence to follow it.
    int64_t awaitedOffset = 0;
    mlir::Operation *culprit = nullptr;
    llvm::StringRef reason;
  };

  bool hasTime(mlir::AffineExpr expr) const;
  void addRead(Fact &fact, mlir::Operation *op,
               llvm::ArrayRef<mlir::AffineExpr> loops, mlir::Value tensor,
               llvm::ArrayRef<mlir::AffineExpr> index);
  void addTaps(mlir::Value tensor, mlir::AffineExpr offset,
               llvm::ArrayRef<mlir::AffineExpr> loops);
  void addReadsWithin(Fact &fact, mlir::Operation *op,
                      llvm::ArrayRef<mlir::AffineExpr> loops);
  void visitUpdates(mlir::scf::ForOp outer);
  void visitLoops(mlir::Operation *op);
  void visitSystem(rnn::SystemOp system);
  void visitInsertion(mlir::tensor::InsertSliceOp insert);
  void visitReshape(mlir::Operation *op);
  void visitOther(mlir::Operation *op);

  mlir::AffineExpr time;
  llvm::DenseMap<mlir::Value, Fact> facts;
  /// For each tensor: how many of its uses read it at known offsets from their
  /// own step, and those offsets.
  llvm::DenseMap<mlir::Value, std::pair<unsigned, std::set<int64_t>>> taps;
};

} // namespace rnnc

#endif

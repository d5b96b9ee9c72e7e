#ifndef RNNC_AUTODIFF_ADJOINT_H
#define RNNC_AUTODIFF_ADJOINT_H

#include "rnnc/Support/Cells.h"

#include "mlir/IR/IRMapping.h"

#include <map>

namespace rnnc::autodiff {

/// The values that depend on a tensor whose gradient is wanted.
using Activity = llvm::DenseSet<mlir::Value>;

/// Differentiates one cell's body, into the body of its adjoint cell.
class CellAdjoint {
public:
  /// Gives a forward value that is read back instead of computed again: an
  /// argument of the cell, or the result of one of its ops.
  using Recall = llvm::function_ref<mlir::Value(mlir::Value)>;

  /// `outside` maps the tensors that the cell captures. `function` builds
  /// before the adjoint system.
  CellAdjoint(Builder &builder, Builder &function, rnn::CellOp cell,
              const Activity &active, const mlir::IRMapping &outside,
              Recall recall)
      : builder(builder), function(function), cell(cell), active(active),
        outside(outside), recall(recall) {}

  /// Starts from the adjoints of the cell's results, of which any may be null.
  void run(mlir::ValueRange resultAdjoints);
  /// Null if nothing flows to it. An argument's leaves out `isDeferred`
  /// products.
  mlir::Value adjointOf(mlir::Value value);
  /// A forward value, in the adjoint cell.
  mlir::Value primal(mlir::Value value);

  /// Whether a product's operand is a whole read. Its transpose then belongs to
  /// that read's writer, so that it can leave the recurrence as a product does
  /// in the forward system.
  static bool isDeferred(rnn::MatvecOp product) {
    return mlir::isa<mlir::BlockArgument>(product.getVector()) &&
           product.getVector().getParentBlock() == product->getBlock();
  }

  /// The gradient of some channels of a parameter vector, or of all of a matrix
  /// row after row, at one step.
  struct VectorTerm {
    mlir::Value parameter;
    int64_t offset;
    mlir::Value adjoint;
  };
  llvm::SmallVector<VectorTerm> vectorTerms;
  /// The lookups and attentions whose tensors need a gradient.
  llvm::SmallVector<mlir::Operation *> tensorReads;

private:
  bool isCheapAgain(mlir::Value value);
  void add(mlir::Value value, llvm::function_ref<mlir::Value()> term,
           int64_t offset = 0);
  void differentiate(mlir::Operation *op, mlir::Value adjoint);
  void differentiateReduction(rnn::ReduceOp op, mlir::Value adjoint);
  void passOnGradient(rnn::WithGradientOp op, mlir::Value adjoint);
  void differentiateLoops(mlir::Operation *op, mlir::Value adjoint);
  void differentiateIndexed(mlir::Operation *op, mlir::Value adjoint);
  /// Takes a product as a list of entries, and returns their gradients.
  mlir::Value differentiateSemiring(mlir::Value result, mlir::Value adjoint,
                                    mlir::Value vector, rnn::Semiring semiring,
                                    mlir::Value rows, mlir::Value columns,
                                    mlir::Value weights);
  void differentiateElementwise(mlir::Operation *op, mlir::Value adjoint);

  Builder &builder, &function;
  rnn::CellOp cell;
  const Activity &active;
  const mlir::IRMapping &outside;
  Recall recall;
  mlir::IRMapping primals;
  llvm::DenseMap<mlir::Value, bool> cheap;
  /// By the offset and the width of the channels that they cover.
  llvm::DenseMap<mlir::Value,
                 std::map<std::pair<int64_t, int64_t>, mlir::Value>>
      terms;
};

/// Whether a vector or a sequence is elementwise work on narrower values, which
/// views spread out, on parameters and on its own earlier steps. A matrix state
/// is, so it is cheaper to compute again than to store.
bool isExpanded(mlir::Value value);
/// Either may be null.
mlir::Value buildSum(Builder &builder, mlir::Value a, mlir::Value b);
/// 1 where they are equal, and else 0.
mlir::Value buildHits(Builder &builder, mlir::Value a, mlir::Value b);
/// exp(term - total), which is 0 where both are impossible.
mlir::Value buildShare(Builder &builder, mlir::Value term, mlir::Value total);
/// The transpose of `product`, whose matrix is now `matrix`, times `adjoint`.
mlir::Value buildTransposed(Builder &builder, rnn::MatvecOp product,
                            mlir::Value matrix, mlir::Value adjoint);

} // namespace rnnc::autodiff

#endif

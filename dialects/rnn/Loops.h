// Views and folds as loop nests, and the slices into which a nest falls.

#ifndef RNNC_DIALECTS_RNN_LOOPS_H
#define RNNC_DIALECTS_RNN_LOOPS_H

#include "rnn/RnnOps.h"

namespace rnnc::rnn {

using Extents = llvm::SmallVector<int64_t, 4>;

/// Takes the indices of some loops to an element of a vector.
struct Layout {
  static Layout rowMajor(llvm::ArrayRef<int64_t> extents);
  mlir::StridedLayoutAttr toAttribute(mlir::MLIRContext *context) const {
    return mlir::StridedLayoutAttr::get(context, offset, strides);
  }
  bool operator==(const Layout &) const = default;

  Extents strides;
  int64_t offset = 0;
};

struct Loops {
  /// Of a view, a fold, a broadcast, or a sum, maximum or minimum.
  static std::optional<Loops> of(mlir::Operation *op);
  int64_t size() const { return llvm::product_of(extents); }
  const Layout &result() const { return layouts.back(); }
  /// Whether the loops visit each of `width` elements once, in order.
  bool isDense(const Layout &layout, int64_t width) const;
  /// The order of the loops in which they would, leaving out those that
  /// `layout` ignores.
  std::optional<Extents> denseOrder(const Layout &layout, int64_t width) const;
  /// Whether equal parts of one loop keep to equal parts of `width` elements.
  bool partitions(size_t loop, const Layout &layout, int64_t width) const;
  /// The loop that partitions the result.
  std::optional<size_t> slicedLoop(int64_t resultWidth) const;
  void reorder(llvm::ArrayRef<int64_t> order);
  /// Drops the loops of one iteration, and merges those that run on.
  void simplify();

  Extents extents;
  /// The operands', then the result's.
  llvm::SmallVector<Layout, 3> layouts;
};

/// The most iterations of a fold, and the most loops of a view or a fold.
constexpr int64_t maxIterations = int64_t(1) << 36, maxLoops = 24;

/// A fold or a reduction, rather than a view or a broadcast.
inline bool reduces(mlir::Operation *op) {
  return mlir::isa<FoldOp, ReduceOp>(op);
}
/// Whether an op takes each element of this operand once and in order, so that
/// the operand need not be in memory.
bool takesInOrder(mlir::OpOperand &use);
bool fitsNest(mlir::Operation *op);
/// Any number that divides this one can be the slices of `ops`. They must keep
/// to their own slice of a value that `isOwn`, and may read all of any other.
int64_t mostSlices(llvm::ArrayRef<mlir::Operation *> ops,
                   llvm::function_ref<bool(mlir::Value)> isOwn);
/// The same for the body of a cell or a kernel. Its results are its own, and so
/// are the arguments in `carried`.
int64_t mostSlices(mlir::Block &body, mlir::ValueRange carried = {});
mlir::LogicalResult verifyNest(mlir::Operation *nest, int64_t slices,
                               mlir::ValueRange carried = {});

} // namespace rnnc::rnn

#endif

#ifndef RNNC_IMPORT_ONNX_ROWSPLIT_H
#define RNNC_IMPORT_ONNX_ROWSPLIT_H

#include "Tensor.h"
#include "rnn/Loops.h"

namespace rnnc::importer {

/// Takes a loop's rows out of a shape, and leaves the tensor of one row.
struct RowSplit {
  /// A static shape in which `rows` do not show has one row.
  static std::optional<RowSplit> find(const Shape &shape, AffineExpr rows);
  /// Gives [rows, inner...].
  Tensor apart(const Tensor &tensor) const;
  /// From [rows, elements], or with steps in front of both.
  Tensor together(const Tensor &matrix) const;
  bool holdsRows(int64_t axis) const { return first <= axis && axis < end; }
  /// The split of the same shape with another extent on an axis without rows.
  RowSplit with(int64_t axis, int64_t extent) const;

  Shape shape;
  AffineExpr rows;
  /// An extent for each axis. The last of those that hold the rows keeps what
  /// they have besides.
  rnn::Extents inner;
  int64_t first = 0, end = 0;
};

/// `place` as a function of the indices within `extents`, if it is linear.
std::optional<rnn::Layout> linearLayoutOf(AffineExpr place,
                                          llvm::ArrayRef<int64_t> extents);
/// Loops that visit just these places, in their order, if there are any.
std::optional<rnn::Loops> loopsThrough(std::vector<int64_t> places);

} // namespace rnnc::importer

#endif

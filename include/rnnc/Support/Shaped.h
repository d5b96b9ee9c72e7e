// Tensors within a cell, and NumPy's operations on them, as views and folds.
// These check nothing but limits, and throw Refusal.

#ifndef RNNC_SUPPORT_SHAPED_H
#define RNNC_SUPPORT_SHAPED_H

#include "rnn/Loops.h"
#include "rnnc/Support/Cells.h"

namespace rnnc {

/// Both give the simplest ops that mean the same.
mlir::Value buildView(Builder &builder, mlir::Value source,
                      llvm::ArrayRef<int64_t> extents,
                      const rnn::Layout &layout);
mlir::Value buildFold(Builder &builder, rnn::Reduction kind,
                      mlir::ValueRange sources, rnn::Loops loops,
                      int64_t width);

/// The elements of `shape`, if one step may have so many.
int64_t checkedWidth(llvm::ArrayRef<int64_t> shape);

/// A vector that holds a tensor in row-major order.
struct Shaped {
  mlir::Value broadcast(Builder &builder, llvm::ArrayRef<int64_t> to) const;
  Shaped transpose(Builder &builder, llvm::ArrayRef<int64_t> order) const;
  mlir::Value slice(Builder &builder, size_t axis, int64_t first,
                    int64_t count) const;
  /// `kind` is a sum, a maximum or a minimum.
  mlir::Value reduce(Builder &builder, rnn::Reduction kind,
                     llvm::ArrayRef<int64_t> axes) const;
  /// The index of the first largest element, or of the first NaN.
  mlir::Value argMax(Builder &builder, size_t axis, mlir::Value range) const;
  /// Sets it into zeros of the shape `whole`, from `first` on, `spreads` apart.
  mlir::Value pad(Builder &builder, llvm::ArrayRef<int64_t> whole,
                  llvm::ArrayRef<int64_t> first,
                  llvm::ArrayRef<int64_t> spreads) const;
  static mlir::Value concatenate(Builder &builder, llvm::ArrayRef<Shaped> parts,
                                 size_t axis);

  mlir::Value vector;
  rnn::Extents shape;
};

} // namespace rnnc

#endif

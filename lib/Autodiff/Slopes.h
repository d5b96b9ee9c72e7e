// The derivatives of elementwise ops, on vectors or on scalars.

#ifndef RNNC_AUTODIFF_SLOPES_H
#define RNNC_AUTODIFF_SLOPES_H

#include "rnnc/Support/Cells.h"

namespace rnnc::autodiff {

/// Comparisons, roundings and whole numbers have none.
bool hasSlope(mlir::Operation *op);

/// The part of `g`, the gradient of the op's result, that goes to operand `i`.
/// `primal` gives a forward value where `builder` stands.
mlir::Value buildSlope(Builder &builder, mlir::Operation *op, unsigned i,
                       mlir::Value g,
                       llvm::function_ref<mlir::Value(mlir::Value)> primal);

/// Names the model's node or line that `op` comes from, if it is known.
[[noreturn]] void refuseGradient(mlir::Operation *op, const llvm::Twine &what);

} // namespace rnnc::autodiff

#endif

// The gradients of the linalg ops that stand around the systems.

#ifndef RNNC_AUTODIFF_LOOPNESTS_H
#define RNNC_AUTODIFF_LOOPNESTS_H

#include "Adjoint.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace rnnc::autodiff {

/// Adds to `total` what `op` passes back to `tensor`, which it reads as an
/// operand or in its body. `gradient` is that of its result, and `outside` has
/// the forward values where `builder` stands.
mlir::Value addNestGradient(Builder &builder, mlir::linalg::GenericOp op,
                            const mlir::IRMapping &outside,
                            mlir::Value gradient, mlir::Value tensor,
                            mlir::Value total);

/// Gives each input of a system that needs a gradient a tensor of its own
/// steps, rows and channels to read, as far as it varies along them.
void copyMappedInputs(rnn::SystemOp system, const Activity &active);

} // namespace rnnc::autodiff

#endif

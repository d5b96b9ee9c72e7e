#ifndef RNNC_TRANSFORMS_LINEARITY_H
#define RNNC_TRANSFORMS_LINEARITY_H

#include "mlir/IR/BuiltinOps.h"

namespace rnnc {

/// A line for each recurrence of the unplanned systems: whether it is linear in
/// its state, and if it cannot be scanned, why not. It leaves `module` as it
/// is.
std::string describeLinearity(mlir::ModuleOp module);

} // namespace rnnc

#endif

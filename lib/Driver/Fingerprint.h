#ifndef RNNC_DRIVER_FINGERPRINT_H
#define RNNC_DRIVER_FINGERPRINT_H

#include "mlir/IR/BuiltinOps.h"

namespace rnnc::driver {

/// A hash of what a model computes and of its weights, but not of its places
/// in a file. The module keeps it, so that it outlasts scheduling and a file.
uint64_t recordFingerprint(mlir::ModuleOp module);

} // namespace rnnc::driver

#endif

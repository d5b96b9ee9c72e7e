#ifndef RNNC_POLYHEDRAL_SIZEDSYSTEMS_H
#define RNNC_POLYHEDRAL_SIZEDSYSTEMS_H

#include "Simulator.h"

namespace rnnc::polyhedral {

/// Visits the systems of a call with `sizes`, which are those of the model's
/// signature. An extent that does not follow from them is 0.
mlir::LogicalResult
forEachSystemAt(mlir::ModuleOp module, llvm::ArrayRef<int64_t> sizes,
                llvm::function_ref<void(const Problem &, Sizes)> visit);

} // namespace rnnc::polyhedral

#endif

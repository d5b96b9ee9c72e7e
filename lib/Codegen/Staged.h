// The ops that give all of their channels at once. A kernel runs them first,
// and its lanes then load their results.

#ifndef RNNC_CODEGEN_STAGED_H
#define RNNC_CODEGEN_STAGED_H

#include "Kernel.h"

namespace rnnc::codegen {

/// In floats.
int64_t stagedPerRow(const Kernel &kernel);
mlir::Value stagedResult(const Row &row, mlir::Operation *op);
void emitStagedOps(Emitter &e, const Kernel &kernel, const Kernel::Call &call);

} // namespace rnnc::codegen

#endif

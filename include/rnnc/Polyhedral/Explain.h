#ifndef RNNC_POLYHEDRAL_EXPLAIN_H
#define RNNC_POLYHEDRAL_EXPLAIN_H

#include "rnnc/Passes.h"

namespace rnnc {

struct Explanation {
  std::string text, svg;
};

/// Simulates the schedules that `options` would give a module's plans, at
/// `sizes`, which are those of its signature.
mlir::FailureOr<Explanation> explain(mlir::ModuleOp module,
                                     const SchedulePassOptions &options,
                                     llvm::ArrayRef<int64_t> sizes);

} // namespace rnnc

#endif

// The schedules that --tune chooses from.

#ifndef RNNC_POLYHEDRAL_CANDIDATES_H
#define RNNC_POLYHEDRAL_CANDIDATES_H

#include "rnnc/Passes.h"

namespace rnnc {

/// Tells sched-schedule which of its candidates serves some sizes.
struct Pin {
  static constexpr llvm::StringLiteral attribute = "sched.pinned";
  void applyTo(mlir::ModuleOp module) const;

  std::string plan;
  int64_t steps, rows, candidate;
};

struct Candidate {
  Pin pin;
  /// The same for those that differ only in their chunks.
  std::string family;
  int64_t chunk;
  /// As simulated.
  double seconds;
};

/// For each system that runs at `sizes` and has no schedule yet: the one that
/// it would get, and then the others from the most promising on.
mlir::FailureOr<std::vector<std::vector<Candidate>>>
listCandidates(mlir::ModuleOp module, const SchedulePassOptions &options,
               llvm::ArrayRef<int64_t> sizes);

} // namespace rnnc

#endif

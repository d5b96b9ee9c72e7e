// Finds the ops that can take a shaped recurrence through many steps at once.

#ifndef RNNC_TRANSFORMS_SWEEPS_H
#define RNNC_TRANSFORMS_SWEEPS_H

#include "OpGraph.h"

namespace rnnc {

struct Sweep {
  llvm::BitVector members;
  /// The members, and the ops before them that it repeats rather than reads.
  llvm::BitVector computed;
  /// Of the shifts between its members.
  int64_t offset = 0, period = 1;
  /// Of its widest state.
  int64_t width = 0;
  int64_t mostSlices = 0;
};

/// No op is a member of two, and no two need each other.
std::vector<Sweep> findSweeps(OpGraph &graph);

} // namespace rnnc

#endif

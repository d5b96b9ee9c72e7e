#ifndef RNNC_POLYHEDRAL_SLICES_H
#define RNNC_POLYHEDRAL_SLICES_H

#include "Problem.h"

namespace rnnc::polyhedral {

/// How one coordinate falls into slices.
struct AxisSlices {
  static constexpr int64_t unlimited = 0;

  /// From a coordinate to the first one of its slice.
  std::string firstOfSlice;
  /// Coordinates that differ modulo this share no slice. 1 says nothing;
  /// `unlimited` says that no two coordinates do.
  int64_t period = 1;
  bool exact = false;
};

/// Groups that dependences connect, and the slices within them.
struct Component {
  llvm::SmallVector<unsigned> groups;
  AxisSlices steps, rows, channels;
};

std::vector<Component> findSlices(const Problem &problem);

} // namespace rnnc::polyhedral

#endif

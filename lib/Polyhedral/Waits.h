#ifndef RNNC_POLYHEDRAL_WAITS_H
#define RNNC_POLYHEDRAL_WAITS_H

#include "Tiling.h"

namespace rnnc::polyhedral {

/// The point-to-point synchronisation of a schedule. The tiles of one statement
/// with one r, p and worker form a stream, whose counter only ever rises.
struct Waits {
  explicit Waits(const Tiling &tiling);

  /// For each statement, from a tile to [counter, progress...].
  std::vector<isl::map> before, after;
  int64_t numCounters = 0;
};

/// A statement's time, extended so that no two tiles tie.
isl::map totalOrder(const Tiling &tiling, unsigned statement);

} // namespace rnnc::polyhedral

#endif

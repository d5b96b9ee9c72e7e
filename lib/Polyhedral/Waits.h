#ifndef RNNC_POLYHEDRAL_WAITS_H
#define RNNC_POLYHEDRAL_WAITS_H

#include "Tiling.h"

namespace rnnc::polyhedral {

/// The point-to-point synchronisation of a schedule. The tiles of one statement
/// with one r, p and worker form a stream, whose counter only ever rises.
struct Waits {
  explicit Waits(const Tiling &tiling);

  /// From a tile to [counter, progress...], in counters from `firstCounter` on.
  struct Signals {
    int64_t firstCounter;
    isl::map points;
  };

  /// For each statement.
  std::vector<llvm::SmallVector<Signals, 1>> before, after;
  int64_t numCounters = 0;
};

/// A time, extended so that no two tiles tie.
isl::map breakTies(const Problem &problem, const isl::map &time,
                   unsigned statement);
isl::map totalOrder(const Tiling &tiling, unsigned statement);

} // namespace rnnc::polyhedral

#endif

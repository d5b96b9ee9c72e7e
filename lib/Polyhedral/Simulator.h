// The cost model: plays a strategy through, chunk by chunk.

#ifndef RNNC_POLYHEDRAL_SIMULATOR_H
#define RNNC_POLYHEDRAL_SIMULATOR_H

#include "Strategy.h"
#include "rnnc/Passes.h"

namespace rnnc::polyhedral {

struct Machine {
  /// With the caches of the machine that compiles.
  explicit Machine(const SchedulePassOptions &options);

  /// Turns cycles into times for people; no decision depends on it.
  static constexpr double cyclesPerSecond = 3e9;
  /// In cycles.
  static constexpr double handOff = 700, forkAndJoin = 7000;
  double macsPerCycle, weightBytes, coreCacheBytes, sharedCacheBytes;
};

struct Sizes {
  int64_t steps, minorSteps, rows;
};

/// One worker's share of one chunk of a group, in cycles.
struct Span {
  unsigned group;
  int64_t worker;
  double begin, end;
};

struct Timeline {
  double cycles = 0;
  /// The longest chain of dependent chunks, however many workers there were.
  double criticalPath = 0;
};

/// For a tile of so many steps, of a statement that `strategy` splits.
double cyclesOfTile(const Problem &problem, const Strategy &strategy,
                    const Machine &machine, unsigned statement, Sizes tile);

Timeline simulate(const Problem &problem, const Strategy &strategy,
                  const Machine &machine, Sizes sizes,
                  std::vector<Span> *spans = nullptr);

} // namespace rnnc::polyhedral

#endif

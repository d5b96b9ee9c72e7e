// The cost model: plays a strategy through, chunk by chunk.

#ifndef RNNC_POLYHEDRAL_SIMULATOR_H
#define RNNC_POLYHEDRAL_SIMULATOR_H

#include "Strategy.h"
#include "rnnc/Passes.h"
#include "rnnc/Target/Description.h"

namespace rnnc::polyhedral {

struct CostModel {
  CostModel(const target::Description &cpu, const SchedulePassOptions &options)
      : cpu(cpu),
        macsPerCycle(options.macsPerCycle ? options.macsPerCycle
                                          : static_cast<int>(cpu.macsPerCycle)),
        weightBytes(options.weightBytes) {}
  double seconds(double cycles) const {
    return cycles / cpu.costs.cyclesPerSecond;
  }

  const target::Description &cpu;
  double macsPerCycle, weightBytes;
};

struct Sizes {
  int64_t steps, minorSteps, rows;
};

/// One worker's share of one chunk of a group, in cycles.
struct BusySpan {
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
                    const CostModel &model, unsigned statement, Sizes tile);

Timeline simulate(const Problem &problem, const Strategy &strategy,
                  const CostModel &model, Sizes sizes,
                  std::vector<BusySpan> *spans = nullptr);

} // namespace rnnc::polyhedral

#endif

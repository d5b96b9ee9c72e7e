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

/// One chunk of one group.
struct ChunkJob {
  std::array<int64_t, 3> time;
  unsigned group;
  int64_t chunk;
};

/// In order of time. They serve any number of rows.
std::vector<ChunkJob> listChunks(const Order &order, int64_t steps);

Timeline simulate(const Problem &problem, const Strategy &strategy,
                  const CostModel &model, Sizes sizes,
                  llvm::ArrayRef<ChunkJob> jobs,
                  std::vector<BusySpan> *spans = nullptr);
inline Timeline simulate(const Problem &problem, const Strategy &strategy,
                         const CostModel &model, Sizes sizes,
                         std::vector<BusySpan> *spans = nullptr) {
  return simulate(problem, strategy, model, sizes,
                  listChunks(strategy.order, sizes.steps), spans);
}

} // namespace rnnc::polyhedral

#endif

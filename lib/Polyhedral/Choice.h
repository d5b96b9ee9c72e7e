#ifndef RNNC_POLYHEDRAL_CHOICE_H
#define RNNC_POLYHEDRAL_CHOICE_H

#include "Simulator.h"
#include "rnnc/Passes.h"

namespace rnnc::polyhedral {

/// The few strategies that a library carries for one system, and when each
/// runs. Open sizes are sampled in ranges, and every candidate is simulated.
class Choice {
public:
  Choice(const Problem &problem, const target::Description &cpu,
         const SchedulePassOptions &options);

  /// Whether the kind that was asked for found anything to run in parallel.
  bool exploits() const { return hasParallelism; }
  const std::vector<Strategy> &candidates() const { return strategies; }
  const Strategy &chosenFor(Sizes sizes) const;
  void buildSchedules() const;

private:
  /// The sizes from `first` up to the next range's.
  struct Range {
    int64_t first, sample;
  };

  size_t pointOf(size_t stepRange, size_t rowRange) const {
    return stepRange * rowRanges.size() + rowRange;
  }
  size_t pointOf(Sizes sizes) const;
  void followPin();
  void select(const std::vector<std::vector<double>> &logCycles, bool isAuto);

  const Problem &problem;
  bool hasParallelism;
  std::vector<Strategy> strategies;
  llvm::SmallVector<Range> stepRanges, rowRanges;
  llvm::SmallVector<size_t> variants, variantAt;
  /// What a team of one runs, if that is chosen apart.
  std::optional<size_t> alone;
};

/// For sizes that a model leaves open, when nothing else is known.
constexpr int64_t typicalMinorSteps = 32;

} // namespace rnnc::polyhedral

#endif

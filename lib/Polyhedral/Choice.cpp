#include "Choice.h"
#include "rnnc/Polyhedral/Candidates.h"

#include <cmath>

using namespace mlir;
using namespace rnnc;
using namespace rnnc::polyhedral;

namespace rnnc {
#define GEN_PASS_DEF_SCHEDULEPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

Choice::Choice(const Problem &problem, const target::Description &cpu,
               const SchedulePassOptions &options)
    : problem(problem) {
  Proposer proposer(problem, cpu, options.threads, options.chunk);
  strategies = proposer.propose(options.kind);
  hasParallelism = !strategies.empty();
  if (!hasParallelism)
    strategies = proposer.propose("sequential");

  stepRanges = {{0, 1}, {2, 4}, {8, 20}, {40, 90}, {200, 400}};
  rowRanges = {{0, 1}, {2, 2}, {3, 3},   {4, 4},
               {5, 5}, {6, 8}, {14, 16}, {28, 48}};
  if (problem.period() > 1)
    stepRanges.push_back({2048, 8192});
  // Longer runs repeat themselves, and only take longer to simulate.
  int64_t longestSample = problem.period() > 1 ? 8192 : 1024;
  if (problem.sizes.front() >= 0)
    stepRanges = {{0, std::clamp<int64_t>(problem.sizes[0], 1, longestSample)}};
  if (problem.sizes.back() >= 0)
    rowRanges = {{0, std::max<int64_t>(problem.sizes.back(), 1)}};
  int64_t minorSteps = problem.numAxes == 1   ? 1
                       : problem.sizes[1] > 0 ? problem.sizes[1]
                                              : typicalMinorSteps;

  CostModel model(cpu, options);
  std::vector<std::vector<double>> logCycles(strategies.size());
  for (auto [strategy, row] : llvm::zip(strategies, logCycles)) {
    for (Range steps : stepRanges) {
      std::vector<ChunkJob> jobs = listChunks(strategy.order, steps.sample);
      for (Range rows : rowRanges)
        row.push_back(
            std::log(1 + simulate(problem, strategy, model,
                                  {steps.sample, minorSteps, rows.sample}, jobs)
                             .cycles));
    }
  }
  select(logCycles, options.kind == "auto");
  followPin();
  llvm::erase_if(variants, [&](size_t variant) {
    return variant != alone && !llvm::is_contained(variantAt, variant);
  });
}

void Choice::followPin() {
  auto pin = problem.plan->getAttrOfType<DenseI64ArrayAttr>(Pin::attribute);
  if (!pin)
    return;
  if (pin.size() != 3 || size_t(pin[2]) >= strategies.size())
    throw LocatedRefusal(problem.plan->getLoc(),
                         Pin::attribute +
                             " needs steps, rows and a candidate below " +
                             Twine(strategies.size()));
  size_t pinned = variantAt[pointOf({pin[0], 1, pin[1]})] = pin[2];
  if (!llvm::is_contained(variants, pinned))
    variants.push_back(pinned);
}

/// Greedily adds the variant that helps most, while that is worth its code.
void Choice::select(const std::vector<std::vector<double>> &logCycles,
                    bool isAuto) {
  constexpr size_t mostVariants = 5;
  constexpr double leastGain = 0.04, unserved = 1000;
  std::vector<double> best(logCycles[0].size(), unserved);
  variantAt.resize(best.size());
  while (variants.size() < mostVariants) {
    // A team of one must always have something to run.
    bool forOneThread = isAuto && variants.empty();
    size_t winner = 0;
    double winnerTotal = 0, winnerLargest = 0;
    for (auto [index, row] : llvm::enumerate(logCycles)) {
      double total = 0, largest = 0;
      for (auto [known, own] : llvm::zip(best, row)) {
        total += std::max(known - own, 0.0);
        largest = std::max(largest, known - own);
      }
      if (total > winnerTotal + 1e-9 &&
          (!forOneThread || strategies[index].workers == 1))
        std::tie(winner, winnerTotal, winnerLargest) =
            std::tuple(index, total, largest);
    }
    if (winnerLargest < leastGain)
      break;
    for (auto [known, own, variant] :
         llvm::zip(best, logCycles[winner], variantAt)) {
      if (own < known)
        std::tie(known, variant) = std::tuple(own, winner);
    }
    variants.push_back(winner);
    if (forOneThread)
      alone = winner;
  }
}

size_t Choice::pointOf(Sizes sizes) const {
  auto rangeOf = [](ArrayRef<Range> ranges, int64_t size) {
    return llvm::count_if(ranges.drop_front(),
                          [&](Range range) { return range.first <= size; });
  };
  return pointOf(rangeOf(stepRanges, sizes.steps),
                 rangeOf(rowRanges, sizes.rows));
}

const Strategy &Choice::chosenFor(Sizes sizes) const {
  return strategies[variantAt[pointOf(sizes)]];
}

void Choice::buildSchedules() const {
  auto bounds = [](ArrayRef<Range> ranges, size_t index, StringRef name) {
    std::string text = llvm::formatv("{0} <= {1}", ranges[index].first, name);
    if (index + 1 < ranges.size())
      text += " < " + std::to_string(ranges[index + 1].first);
    return text;
  };
  // The first variant is the one for any sizes and team, so it comes last.
  for (size_t variant : llvm::reverse(ArrayRef(variants).drop_front())) {
    auto when = parse<isl::set>(problem.ctx, "{{ : false }");
    for (size_t steps = 0; steps < stepRanges.size(); ++steps)
      for (size_t rows = 0; rows < rowRanges.size(); ++rows)
        if (variantAt[pointOf(steps, rows)] == variant)
          when = when.unite(parse<isl::set>(
              problem.ctx, "{{ : {0} and {1} and P > {2} }",
              bounds(stepRanges, steps, "T"), bounds(rowRanges, rows, "N"),
              alone && strategies[variant].workers > 1 ? 1 : 0));
    when = when.coalesce().gist(
        parse<isl::set>(problem.ctx, "{{ : T >= 0 and N >= 0 and P > 0 }"));
    buildSchedule(problem, strategies[variant],
                  print(call(isl_set_drop_unused_params, when)));
  }
  buildSchedule(problem, strategies[variants.front()], "");
}

namespace {
struct Schedule : rnnc::impl::SchedulePassBase<Schedule> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (!llvm::is_contained(scheduleKinds, kind) || threads < 1 ||
        threads > 1024 || chunk < 0 || macsPerCycle < 0) {
      emitError(module.getLoc(), "sched-schedule has an invalid option");
      return signalPassFailure();
    }
    const auto *described = target::Description::find(cpu, module.getLoc());
    if (!described)
      return signalPassFailure();
    bool scheduledAny = false, exploitedAny = false;
    if (failed(forEachProblem(module, [&](Problem &problem) {
          if (!problem.plan.getOps<sched::ScheduleOp>().empty())
            return;
          Choice choice(problem, *described,
                        {kind, threads, chunk, macsPerCycle, weightBytes});
          choice.buildSchedules();
          problem.plan->removeAttr(Pin::attribute);
          scheduledAny = true;
          exploitedAny |= choice.exploits();
        })))
      return signalPassFailure();
    if (scheduledAny && !exploitedAny)
      emitRemark(module.getLoc(), "the ")
          << kind << " schedule finds nothing to exploit here; the model runs "
          << "on one thread";
  }
};
} // namespace

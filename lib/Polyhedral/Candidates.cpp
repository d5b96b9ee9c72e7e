#include "rnnc/Polyhedral/Candidates.h"

#include "Choice.h"
#include "SizedSystems.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::polyhedral;

void Pin::applyTo(ModuleOp module) const {
  module.lookupSymbol(plan)->setAttr(
      attribute,
      DenseI64ArrayAttr::get(module.getContext(), {steps, rows, candidate}));
}

static std::vector<Candidate> candidatesOf(const Problem &problem,
                                           const target::Description &cpu,
                                           const SchedulePassOptions &options,
                                           Sizes sizes) {
  Choice choice(problem, cpu, options);
  CostModel model(cpu, options);
  // Longer runs repeat themselves, and only take longer to simulate.
  constexpr int64_t longestSample = 8192;
  Sizes sample = sizes;
  sample.steps = std::min(sizes.steps, longestSample);
  std::vector<Candidate> all;
  for (auto [index, strategy] : llvm::enumerate(choice.candidates()))
    all.push_back(
        {{sched::PlanOp(problem.plan).getName().str(), sizes.steps, sizes.rows,
          int64_t(index)},
         strategy.kind + ": " + strategy.summary,
         strategy.order.chunk,
         model.seconds(simulate(problem, strategy, model, sample).cycles) *
             double(sizes.steps) / double(sample.steps)});
  std::swap(all[0], all[&choice.chosenFor(sizes) - choice.candidates().data()]);
  llvm::stable_sort(llvm::drop_begin(all),
                    [](const Candidate &a, const Candidate &b) {
                      return a.seconds < b.seconds;
                    });
  return all;
}

FailureOr<std::vector<std::vector<Candidate>>>
rnnc::listCandidates(ModuleOp module, const SchedulePassOptions &options,
                     ArrayRef<int64_t> sizes) {
  const auto *cpu = target::Description::find(options.cpu, module.getLoc());
  std::vector<std::vector<Candidate>> lists;
  if (!cpu ||
      failed(forEachSystemAt(
          module, sizes, [&](const Problem &problem, Sizes own) {
            if (sched::PlanOp(problem.plan)
                    .getOps<sched::ScheduleOp>()
                    .empty() &&
                std::min({own.steps, own.minorSteps, own.rows}) > 0)
              lists.push_back(candidatesOf(problem, *cpu, options, own));
          })))
    return failure();
  return lists;
}

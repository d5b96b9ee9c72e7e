// Sizes ring buffers from liveness under a schedule.

#include "Tiling.h"
#include "rnnc/Passes.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::polyhedral;

namespace rnnc {
#define GEN_PASS_DEF_STORAGEPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

/// From a step on the first axis to the times at which it runs.
static isl::map timesOfSteps(const TiledStatement &tiled) {
  isl::map times = keepDomain(tiled.tileOf.apply_range(tiled.time), 0, 1);
  return dropParameter(times, "N").coalesce();
}

/// How many steps the writer may be ahead when a step is used.
static std::optional<int64_t> lead(const isl::map &useTimes,
                                   const isl::map &writeTimes, int direction) {
  isl::map written = call(isl_map_lex_ge_map, useTimes, writeTimes);
  isl::set distances = (direction > 0 ? written : written.reverse())
                           .project_out_all_params()
                           .deltas();
  return distances.is_empty() ? 0 : largest(distances, 0);
}

static void addRings(Tiling &tiling) {
  if (!tiling.schedule.getOps<sched::RingOp>().empty())
    return;
  const Problem &problem = tiling.problem;
  if (problem.sizes[0] == 1)
    return;
  auto builder = OpBuilder::atBlockEnd(tiling.schedule.getBody());
  auto times = llvm::map_to_vector(tiling.statements, timesOfSteps);
  for (auto [index, statement] : llvm::enumerate(problem.statements)) {
    int direction = 1;
    std::optional<int64_t> ownLead =
        lead(times[index], times[index], direction);
    if (!ownLead)
      ownLead = lead(times[index], times[index], direction = -1);
    if (!ownLead)
      continue;

    constexpr int64_t whole = int64_t(1) << 24;
    llvm::StringMap<int64_t> steps;
    for (const Flow &flow : problem.flows) {
      if (flow.writer != index)
        continue;
      isl::map readTimes = times[flow.reader].apply_domain(parse<isl::map>(
          problem.ctx, "{{ [t] -> [t + {0}] }", flow.offsets[0]));
      int64_t needed =
          lead(readTimes, times[index], direction).value_or(whole) + 1;
      // Room for a writer on another thread to run ahead of its reader.
      if (tiling.schedule.getTasks() ||
          !tiling
               .acrossWorkers(
                   tiling.constrain(index, flow.reader, flow.relation))
               .is_empty())
        needed *= 2;
      for (const std::string &variable : flow.variables)
        steps[variable] = std::max(steps[variable], needed);
    }
    sched::StatementOp op = statement.op;
    for (StringRef variable : op.getWrites().getAsValueRange<StringAttr>()) {
      // A slot then stays with one residue, and its reuse needs no wait.
      int64_t size =
          llvm::alignTo(std::max(steps.lookup(variable), *ownLead + 1),
                        tiling.statements[index].op.getResidues());
      if (steps.contains(variable) &&
          size < (problem.sizes[0] < 0 ? whole : problem.sizes[0]))
        sched::RingOp::create(builder, op.getLoc(), variable, size,
                              direction < 0);
    }
  }
}

namespace {
struct AddRings : rnnc::impl::StoragePassBase<AddRings> {
  void runOnOperation() override {
    if (failed(forEachTiling(getOperation(), addRings)))
      signalPassFailure();
  }
};
} // namespace

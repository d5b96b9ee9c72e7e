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
static isl::map timesOfSteps(const TiledStatement &tiled,
                             ArrayRef<int64_t> offsets) {
  isl::map times = tiled.tileOf.apply_range(shifted(tiled.pattern, offsets));
  return dropParameter(keepDomain(times, 0, 1), "N").coalesce();
}

/// How many steps `writer` may be ahead when `user` takes the step at `offset`
/// from its own.
static std::optional<int64_t> lead(const Problem &problem,
                                   const TiledStatement &user, int64_t offset,
                                   const TiledStatement &writer,
                                   int direction) {
  Offsets offsets = user.offsetsFrom(writer);
  std::tuple keys(user.tileOf, user.pattern, offsets, offset, writer.tileOf,
                  writer.pattern, direction);
  return problem.once(keys, [&] {
    isl::map useTimes = timesOfSteps(user, offsets)
                            .apply_domain(parse<isl::map>(
                                problem.ctx, "{{ [t] -> [t + {0}] }", offset));
    isl::map written =
        call(isl_map_lex_ge_map, useTimes, timesOfSteps(writer, {}));
    isl::set distances = (direction > 0 ? written : written.reverse())
                             .project_out_all_params()
                             .deltas();
    return distances.is_empty() ? 0 : largest(distances, 0);
  });
}

static void addRings(Tiling &tiling) {
  if (!tiling.schedule.getOps<sched::RingOp>().empty())
    return;
  const Problem &problem = tiling.problem;
  if (problem.sizes[0] == 1)
    return;
  auto builder = OpBuilder::atBlockEnd(tiling.schedule.getBody());
  for (auto [index, statement] : llvm::enumerate(problem.statements)) {
    const TiledStatement &tiled = tiling.statements[index];
    int direction = 1;
    std::optional<int64_t> ownLead = lead(problem, tiled, 0, tiled, direction);
    if (!ownLead)
      ownLead = lead(problem, tiled, 0, tiled, direction = -1);
    if (!ownLead)
      continue;

    constexpr int64_t whole = int64_t(1) << 24;
    llvm::StringMap<int64_t> steps;
    // The slots that a sweep needs for itself.
    llvm::StringMap<int64_t> ownSteps;
    for (const Flow &flow : problem.flows) {
      if (flow.writer != index)
        continue;
      if (flow.reader == index && statement.sweeps != 0) {
        for (const std::string &variable : flow.variables)
          ownSteps[variable] = flow.keepsChannel ? 1 : 2;
        continue;
      }
      int64_t needed = lead(problem, tiling.statements[flow.reader],
                            flow.offsets[0], tiled, direction)
                           .value_or(whole) +
                       1;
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
    sched::TileOp tile = tiled.op;
    int64_t turn =
        tiling.schedule.getKind() == "scan"
            ? tile.getSteps()[0] * int64_t(tiling.schedule.getWorkers())
            : int64_t(tile.getResidues()) * statement.period;
    for (StringRef variable : op.getWrites().getAsValueRange<StringAttr>()) {
      if (!steps.contains(variable) && ownSteps.contains(variable))
        sched::RingOp::create(builder, op.getLoc(), variable,
                              ownSteps.at(variable), statement.sweeps < 0);
      // A slot then stays with one worker, and its reuse needs no wait.
      int64_t size =
          llvm::alignTo(std::max({steps.lookup(variable),
                                  ownSteps.lookup(variable), *ownLead + 1}),
                        turn);
      if ((steps.contains(variable) || statement.period > 1) &&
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

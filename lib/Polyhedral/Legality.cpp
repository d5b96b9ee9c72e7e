// One check for every schedule, whoever wrote it.

#include "Tiling.h"
#include "rnnc/Passes.h"

#include <set>

using namespace mlir;
using namespace rnnc;
using namespace rnnc::polyhedral;

namespace rnnc {
#define GEN_PASS_DEF_VERIFYSCHEDULEPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

static std::string describeViolation(const Tiling &tiling,
                                     const Constraint &constraint,
                                     const isl::map &tiles) {
  isl::map instances = constraint.instances.intersect(
      tiles.apply_domain(tiling.statements[constraint.first].tileOf.reverse())
          .apply_range(tiling.statements[constraint.second].tileOf.reverse()));
  isl::multi_val pair = instances.project_out_all_params()
                            .wrap()
                            .flatten()
                            .lexmin()
                            .sample_point()
                            .multi_val();
  unsigned rank = instances.domain_tuple_dim();
  auto instance = [&](unsigned statement, unsigned first) {
    std::string text = tiling.problem.statements[statement].name + "[";
    for (unsigned i = 0; i < rank; ++i)
      text += (i ? ", " : "") + print(pair.at(static_cast<int>(first + i)));
    return text + "]";
  };
  return "illegal schedule: " + instance(constraint.first, 0) +
         " must run before " + instance(constraint.second, rank) +
         (constraint.ring.empty()
              ? ", which reads its result"
              : ", which reuses its slot in the ring of " + constraint.ring);
}

static void checkLegality(const Tiling &tiling) {
  for (const Constraint &constraint : tiling.constraints()) {
    const TiledStatement &first = tiling.statements[constraint.first],
                         &second = tiling.statements[constraint.second];
    Offsets offsets = first.offsetsFrom(second);
    isl::map violated = tiling.problem.once(
        std::tuple(constraint.tiles, first.pattern, offsets, second.pattern),
        [&] {
          return constraint.tiles.intersect(
              call(isl_map_lex_ge_map, shifted(first.pattern, offsets),
                   second.pattern));
        });
    if (!violated.is_empty())
      throw LocatedRefusal(second.op->getLoc(),
                           describeViolation(tiling, constraint, violated));
  }
}

/// The schedules are legal only for the reads that the plan states.
static void checkReads(const Problem &problem, kern::SystemOp system,
                       SymbolTable &symbols) {
  std::set<std::tuple<size_t, std::string, std::array<int64_t, 2>>> stated;
  for (const Flow &flow : problem.flows)
    for (const std::string &variable : flow.variables)
      stated.emplace(flow.reader, variable, flow.offsets);
  llvm::StringMap<std::pair<int64_t, size_t>> periods;
  for (auto [index, statement] : llvm::enumerate(problem.statements))
    for (StringRef variable : sched::StatementOp(statement.op)
                                  .getWrites()
                                  .getAsValueRange<StringAttr>())
      periods[variable] = {statement.period, index};
  for (auto [index, statement] :
       llvm::enumerate(system.getOps<kern::StatementOp>())) {
    auto kernel = symbols.lookup<kern::KernelOp>(statement.getKernel());
    for (auto [operand, argument] :
         llvm::zip(statement.getReads(), kernel.getBody()->getArguments())) {
      kern::ShiftedBuffer read(operand);
      auto buffer = read.source.getDefiningOp<kern::BufferOp>();
      // See sched.statement for the reads within a block.
      if (buffer && read.period > 1 &&
          periods.lookup(buffer.getName()).first == read.period) {
        if (periods.lookup(buffer.getName()).second == index)
          continue;
        read.offsets[0] = 0;
      }
      if (buffer && !argument.use_empty() &&
          !stated.contains({index, buffer.getName().str(), read.offsets}))
        throw LocatedRefusal(statement.getLoc(),
                             "the plan does not state this read of " +
                                 buffer.getName());
    }
  }
}

namespace {
struct VerifySchedule : rnnc::impl::VerifySchedulePassBase<VerifySchedule> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    DenseMap<Operation *, SmallVector<kern::SystemOp>> systems;
    getOperation().walk([&](kern::SystemOp system) {
      systems[symbols.lookup(system.getPlan())].push_back(system);
    });
    if (failed(forEachProblem(getOperation(), [&](Problem &problem) {
          for (kern::SystemOp system : systems.lookup(problem.plan))
            checkReads(problem, system, symbols);
          for (auto schedule : problem.plan.getOps<sched::ScheduleOp>())
            checkLegality(Tiling(problem, schedule));
        })))
      signalPassFailure();
  }
};
} // namespace

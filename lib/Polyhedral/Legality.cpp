// One check for every schedule, whoever wrote it.

#include "Tiling.h"
#include "rnnc/Passes.h"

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

static void checkLegality(Tiling &tiling) {
  for (const Constraint &constraint : tiling.constraints()) {
    const TiledStatement &second = tiling.statements[constraint.second];
    isl::map violated = constraint.tiles.intersect(
        call(isl_map_lex_ge_map, tiling.statements[constraint.first].time,
             second.time));
    if (!violated.is_empty())
      throw LocatedRefusal(second.op->getLoc(),
                           describeViolation(tiling, constraint, violated));
  }
}

namespace {
struct VerifySchedule : rnnc::impl::VerifySchedulePassBase<VerifySchedule> {
  void runOnOperation() override {
    if (failed(forEachTiling(getOperation(), checkLegality)))
      signalPassFailure();
  }
};
} // namespace

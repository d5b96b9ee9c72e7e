// Iteration-space slicing, after TRACO: a slice is a connected component of
// the dependence graph, found through transitive closures.
//
// Connected statements are collapsed into one, and each coordinate is sliced
// apart. Both can only merge slices, which is safe, and they keep the closures
// small however deep the stack is.

#include "Slices.h"

#include "rnnc/Passes.h"

#include "llvm/ADT/IntEqClasses.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::polyhedral;

namespace rnnc {
#define GEN_PASS_DEF_SLICESPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

static isl::map reflexiveClosure(const isl::map &relation, const isl::set &all,
                                 bool &exact) {
  isl_bool isExact = isl_bool_false;
  isl::map closure = call(isl_map_transitive_closure, relation, &isExact);
  exact &= isExact == isl_bool_true;
  return closure.unite(all.identity()).coalesce();
}

static AxisSlices sliceAxis(const isl::map &relation, const isl::set &all) {
  AxisSlices slices{"{ [i] -> [0] }"};
  withinQuota(all.ctx(), 1'000'000, [&] {
    // Closing R with its inverse takes minutes. Connection ignores direction,
    // so turn every edge forwards, then join the sources that meet.
    isl::map forward = relation.unite(relation.reverse())
                           .intersect(call(isl_set_lex_lt_set, all, all))
                           .coalesce();
    bool exact = true;
    isl::set sources = all.subtract(forward.range());
    isl::map reach =
        reflexiveClosure(forward, all, exact).intersect_domain(sources);
    isl::map meet = reach.apply_range(reach.reverse()).coalesce();
    isl::map first = reach.reverse()
                         .apply_range(reflexiveClosure(meet, sources, exact))
                         .lexmin()
                         .coalesce();
    isl::set distances = first.apply_range(first.reverse()).deltas();
    int64_t period = onlyValue(distances, 0) ? AxisSlices::unlimited
                                             : distances.stride(0).num_si();
    slices = {print(first.gist_domain(all).coalesce()), period, exact};
  });
  return slices;
}

std::vector<Component> polyhedral::findSlices(const Problem &problem) {
  llvm::IntEqClasses classes(problem.groups.size());
  for (unsigned flow = 0; flow < problem.flows.size(); ++flow)
    classes.join(problem.writerGroup(flow), problem.readerGroup(flow));
  classes.compress();
  std::vector<Component> components(classes.getNumClasses());
  for (unsigned group = 0; group < problem.groups.size(); ++group)
    components[classes[group]].groups.push_back(group);

  for (auto [index, component] : llvm::enumerate(components)) {
    auto slice = [&](unsigned axis) {
      isl::map relation(problem.ctx, "{ [i] -> [j] : false }");
      isl::set all(problem.ctx, "{ [i] : false }");
      for (const Statement &statement : problem.statements)
        if (classes[statement.group] == index)
          all = all.unite(keepRange(statement.domain.identity(), axis, 1)
                              .range()
                              .project_out_all_params())
                    .coalesce();
      for (const Flow &flow : problem.flows)
        if (classes[problem.statements[flow.reader].group] == index)
          relation =
              relation
                  .unite(keepDomain(keepRange(flow.relation, axis, 1), axis, 1)
                             .project_out_all_params())
                  .coalesce();
      return sliceAxis(relation, all);
    };
    component.steps = slice(0);
    component.rows = slice(problem.numAxes);
    component.channels = slice(problem.numAxes + 1);
  }
  return components;
}

static void showSlices(Problem &problem) {
  auto builder = OpBuilder::atBlockEnd(problem.plan.getBody());
  for (const Component &component : findSlices(problem)) {
    SmallVector<StringRef> names;
    for (unsigned group : component.groups)
      for (unsigned member : problem.groups[group].members)
        names.push_back(problem.statements[member].name);
    sched::SlicesOp::create(
        builder, problem.plan.getLoc(), builder.getStrArrayAttr(names),
        component.steps.firstOfSlice, component.rows.firstOfSlice,
        component.channels.firstOfSlice,
        component.steps.exact && component.rows.exact &&
            component.channels.exact);
  }
}

namespace {
struct Slices : rnnc::impl::SlicesPassBase<Slices> {
  void runOnOperation() override {
    getOperation().walk([](sched::SlicesOp old) { old.erase(); });
    if (failed(forEachProblem(getOperation(), showSlices)))
      signalPassFailure();
  }
};
} // namespace

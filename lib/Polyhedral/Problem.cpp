#include "Problem.h"

#include "rnn/Recurrence.h"
#include "rnnc/Passes.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::polyhedral;

namespace rnnc {
#define GEN_PASS_DEF_DEPENDENCESPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

static LocatedRefusal notARead(const Statement &reader, StringRef text) {
  return {reader.op->getLoc(),
          "\"" + text + "\" is not a read of a written variable"};
}

/// Each element is written once, by the instance with its coordinates, so a
/// read's inverse is an exact flow dependence.
static Flow analyseRead(const Problem &problem, const Statement &writer,
                        const Statement &reader, StringRef variable,
                        StringRef text) {
  auto access = parseGiven<isl::map>(problem.ctx, reader.op->getLoc(), text);
  unsigned rank = problem.numAxes + 2;
  if (!access.has_range_tuple_id() ||
      access.range_tuple_id().name() != variable ||
      access.domain_tuple_dim() != rank || access.range_tuple_dim() != rank)
    throw notARead(reader, text);
  Flow flow{};
  flow.relation =
      call(isl_map_reset_tuple_id,
           call(isl_map_reset_tuple_id, access, isl_dim_out), isl_dim_in)
          .reverse()
          .intersect_domain(writer.domain)
          .intersect_range(reader.domain);
  isl::set distances = flow.relation.deltas().project_out_all_params();
  for (unsigned axis = 0; axis < problem.numAxes; ++axis) {
    std::optional<int64_t> distance = onlyValue(distances, axis);
    if (!distance)
      throw LocatedRefusal(reader.op->getLoc(),
                           "\"" + text + "\" has no constant offset");
    flow.offsets[axis] = -*distance;
  }
  flow.keepsChannel = onlyValue(distances, problem.numAxes + 1) == 0;
  return flow;
}

static void addFlow(Problem &problem, unsigned reader, StringRef text,
                    const llvm::StringMap<unsigned> &writers) {
  const Statement &own = problem.statements[reader];
  // Reads that differ only in the variable's name are analysed once.
  auto [head, range] = text.rsplit("->");
  auto [name, tail] = range.split('[');
  std::string variable = name.trim().str();
  if (!writers.contains(variable)) {
    parseGiven<isl::map>(problem.ctx, own.op->getLoc(), text);
    throw notARead(own, text);
  }
  const Statement &writer = problem.statements[writers.lookup(variable)];
  Flow flow =
      problem.once(std::tuple(head, tail, writer.domain, own.domain), [&] {
        return analyseRead(problem, writer, own, variable, text);
      });
  flow.writer = writers.lookup(variable);
  flow.reader = reader;
  flow.variables = {variable};

  for (Flow &known : llvm::reverse(problem.flows)) {
    if (known.reader != reader)
      break;
    if (known.writer == flow.writer && known.offsets == flow.offsets) {
      known.relation =
          problem.once(std::tuple(known.relation, flow.relation), [&] {
            return known.relation.unite(flow.relation).coalesce();
          });
      known.keepsChannel &= flow.keepsChannel;
      if (!llvm::is_contained(known.variables, variable))
        known.variables.push_back(variable);
      return;
    }
  }
  problem.flows.push_back(flow);
}

static void findGroups(Problem &problem) {
  auto arcs = llvm::map_to_vector(problem.flows, [](const Flow &flow) {
    return rnn::Arc{flow.writer, flow.reader, flow.offsets};
  });
  for (const rnn::Recurrence &recurrence :
       rnn::findRecurrences(problem.statements.size(), arcs)) {
    if (!recurrence.conflicts.empty())
      refuse("no order of steps satisfies the cycle through {0}",
             problem.statements[recurrence.members[0]].name);
    for (auto [member, shifts] :
         llvm::zip(recurrence.members, recurrence.shifts)) {
      problem.statements[member].group = problem.groups.size();
      problem.statements[member].shifts = shifts;
    }
    problem.groups.push_back({recurrence.members, recurrence.directions});
    problem.groups.back().sweeps =
        recurrence.members.size() == 1 &&
        problem.statements[recurrence.members[0]].sweeps != 0;
  }
  for (auto [index, flow] : llvm::enumerate(problem.flows)) {
    Group &writer = problem.groups[problem.writerGroup(index)];
    Group &reader = problem.groups[problem.readerGroup(index)];
    if (&writer == &reader) {
      reader.mixesChannels |= !flow.keepsChannel;
      const Statement &own = problem.statements[flow.reader];
      if (own.sweeps != 0 && flow.writer == flow.reader &&
          flow.offsets[0] != -own.sweeps)
        throw LocatedRefusal(own.op->getLoc(),
                             "a sweep reads of itself only the step before");
    } else {
      writer.outgoing.push_back(index);
      reader.incoming.push_back(index);
    }
  }
}

Problem::Problem(isl::ctx ctx, sched::PlanOp plan)
    : ctx(ctx), plan(plan), numAxes(plan.getNumAxes()), sizes(plan.getSizes()) {
  llvm::StringMap<unsigned> writers;
  for (auto op : plan.getOps<sched::StatementOp>()) {
    for (StringRef variable : op.getWrites().getAsValueRange<StringAttr>())
      writers[variable] = statements.size();
    auto domain = once(std::tuple(op.getWidth()), [&] {
      return parse<isl::set>(
          ctx,
          "{{ [{0}, n, c] : 0 <= t < T{1} and 0 <= n < N and 0 <= c < {2} }",
          steps(), numAxes == 2 ? " and 0 <= u < U" : "", op.getWidth());
    });
    statements.push_back({op, op.getName().str(), int64_t(op.getWidth()),
                          int64_t(op.getMacs()), int64_t(op.getWork()),
                          int64_t(op.getWrites().size()), domain});
    statements.back().sweeps = op.getSweeps();
    statements.back().period = int64_t(op.getPeriod());
  }
  for (auto [reader, statement] : llvm::enumerate(statements))
    for (StringRef read : statement.op.getReads().getAsValueRange<StringAttr>())
      addFlow(*this, reader, read, writers);
  findGroups(*this);
}

int64_t Problem::period() const {
  int64_t steps = 1;
  for (const Statement &statement : statements)
    steps = std::min<int64_t>(std::lcm(steps, statement.period), 1 << 24);
  return steps;
}

std::string Problem::describe(const Flow &flow) const {
  const Statement &writer = statements[flow.writer];
  const Statement &reader = statements[flow.reader];
  // Without the domains' bounds, which are the same everywhere.
  isl::map bare = flow.relation.gist(
      call(isl_map_from_domain_and_range, writer.domain, reader.domain));
  bare = call(isl_map_drop_unused_params, bare);
  for (unsigned i = 0; i < numAxes + 2; ++i) {
    std::string name(1, (numAxes == 2 ? "tunc" : "tnc")[i]);
    bare = call(isl_map_set_dim_name, bare, isl_dim_in, i, name.c_str());
    bare = call(isl_map_set_dim_name, bare, isl_dim_out, i, name.c_str());
  }
  return print(bare.set_domain_tuple(writer.name).set_range_tuple(reader.name));
}

LogicalResult polyhedral::forEachProblem(ModuleOp module,
                                         function_ref<void(Problem &)> body) {
  for (auto plan : module.getOps<sched::PlanOp>())
    if (failed(withIsl(plan.getLoc(), [&](isl::ctx ctx) {
          Problem problem(ctx, plan);
          body(problem);
        })))
      return failure();
  return success();
}

namespace {
struct Dependences : rnnc::impl::DependencesPassBase<Dependences> {
  void runOnOperation() override {
    getOperation().walk([](sched::DependenceOp old) { old.erase(); });
    if (failed(forEachProblem(getOperation(), [](Problem &problem) {
          OpBuilder builder(problem.plan);
          for (const Flow &flow : problem.flows) {
            if (&flow == problem.flows.data())
              builder.setInsertionPointAfter(problem.statements.back().op);
            sched::DependenceOp::create(builder, problem.plan.getLoc(),
                                        problem.describe(flow));
          }
        })))
      signalPassFailure();
  }
};
} // namespace

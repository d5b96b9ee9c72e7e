#include "Tiling.h"

#include "llvm/Support/Regex.h"

#include <set>

using namespace mlir;
using namespace rnnc;
using namespace rnnc::polyhedral;

isl::map polyhedral::shifted(const isl::map &times, ArrayRef<int64_t> offsets) {
  auto translation = isl::multi_aff::identity_on_domain(times.space().range());
  for (auto [index, offset] : llvm::enumerate(offsets))
    translation = translation.set_at(
        int(index), translation.at(int(index)).add_constant(-offset));
  return times.preimage_range(translation);
}

Offsets TiledStatement::offsetsFrom(const TiledStatement &other) const {
  Offsets own = offsets;
  for (auto [offset, base] : llvm::zip(own, other.offsets))
    offset -= base;
  return own;
}

/// Moves the numbers that end the coordinates of a plain list of times to
/// `offsets`. Any other time stays as it is.
static std::string takeOffsets(StringRef time, Offsets &offsets) {
  static const llvm::Regex plain(
      R"(^(\{ \[[a-z, ]*\] -> \[)([^]:;=[]*)\] \}$)"),
      endsInNumber(R"(^( ?|.*[a-zA-Z)] [-+] )([0-9]{1,9})$)");
  SmallVector<StringRef> parts;
  if (!plain.match(time, &parts))
    return time.str();
  SmallVector<std::string> coordinates;
  std::string open;
  for (StringRef piece : llvm::split(parts[2], ',')) {
    StringRef coordinate = open += piece;
    if (coordinate.count('(') != coordinate.count(')')) {
      open += ",";
      continue;
    }
    SmallVector<StringRef> found;
    int64_t &offset = offsets.emplace_back();
    if (endsInNumber.match(coordinate, &found)) {
      offset = std::stoi(found[2].str()) * (found[1].ends_with("- ") ? -1 : 1);
      open = found[1].str() + "0";
    }
    coordinates.push_back(std::exchange(open, ""));
  }
  return (parts[1] + llvm::join(coordinates, ",") + open + "] }").str();
}

static isl::map parseFunction(const TiledStatement &tiled, StringRef what,
                              StringRef text) {
  Location loc = tiled.op->getLoc();
  auto map = parseGiven<isl::map>(tiled.tiles.ctx(), loc, text);
  for (const char *name : {"N", "P"}) {
    int position = isl_map_find_dim_by_name(map.get(), isl_dim_param, name);
    if (isl_map_involves_dims(map.get(), isl_dim_param, position, 1))
      throw LocatedRefusal(loc, "the " + what + " cannot depend on " + name);
    map = dropParameter(map, name);
  }
  if (map.has_domain_tuple_id() || map.has_range_tuple_id() ||
      map.domain_tuple_dim() != tiled.tiles.tuple_dim() ||
      !tiled.tiles.is_subset(map.domain()) ||
      !map.intersect_domain(tiled.tiles).is_single_valued())
    throw LocatedRefusal(loc, "each tile needs exactly one " + what);
  return map.intersect_domain(tiled.tiles);
}

/// Loops count in 64 bits.
static void checkMagnitude(const TiledStatement &tiled, const isl::map &time) {
  constexpr int64_t limit = int64_t(1) << 61;
  isl::set times =
      time.range()
          .intersect_params(parse<isl::set>(time.ctx(), "{{ : T, U <= 1024 }"))
          .project_out_all_params();
  for (int axis = 0; axis < int(times.tuple_dim()); ++axis)
    if (times.dim_max_val(axis).gt(limit) || times.dim_min_val(axis).lt(-limit))
      throw LocatedRefusal(tiled.op->getLoc(),
                           "a time is beyond the limit of 2^61");
}

static TiledStatement readTile(const Problem &problem,
                               const Statement &statement, sched::TileOp op) {
  int64_t rows = op.getRows(), residues = op.getResidues();
  TiledStatement tiled{
      op, rows * residues,
      llvm::divideCeilSigned(statement.width, int64_t(op.getChannels()))};
  std::string steps = llvm::formatv("floor(t/{0})", op.getSteps()[0]);
  if (problem.numAxes == 2)
    steps += llvm::formatv(", floor(u/{0})", op.getSteps()[1]);
  std::string channels =
      tiled.channelParts == 1
          ? "0"
          : llvm::formatv("floor(c/{0})", op.getChannels()).str();
  std::string tileOf = llvm::formatv(
      "{{ [{0}, n, c] -> [{1}, {2} * (t mod {3}) + (n mod {2}), {4}] }",
      problem.steps(), steps, rows, residues, channels);
  tiled.tileOf = problem.once(std::tuple(tileOf, statement.domain), [&] {
    return parse<isl::map>(problem.ctx, "{0}", tileOf)
        .intersect_domain(statement.domain);
  });
  tiled.tiles = problem.once(std::tuple(tiled.tileOf), [&] {
    return dropParameter(dropParameter(tiled.tileOf, "N"), "P")
        .range()
        .detect_equalities()
        .coalesce();
  });
  tiled.pattern = problem.once(
      std::tuple(tiled.tiles, takeOffsets(op.getTime(), tiled.offsets)), [&] {
        Offsets back = llvm::map_to_vector(tiled.offsets, std::negate());
        isl::map time = parseFunction(tiled, "time", op.getTime());
        checkMagnitude(tiled, time);
        return shifted(time, back);
      });
  tiled.offsets.resize(tiled.pattern.range_tuple_dim());
  tiled.worker = problem.once(std::tuple(tiled.tiles, op.getWorker()), [&] {
    return parseFunction(tiled, "worker", op.getWorker());
  });
  return tiled;
}

Tiling::Tiling(const Problem &problem, sched::ScheduleOp schedule)
    : problem(problem), schedule(schedule) {
  llvm::StringMap<sched::TileOp> ops;
  for (auto op : schedule.getOps<sched::TileOp>())
    ops[op.getStatement()] = op;
  auto team = parse<isl::set>(problem.ctx, "{{ [w] : 0 <= w < {0} }",
                              schedule.getWorkers());
  for (const Statement &statement : problem.statements) {
    const TiledStatement &tiled = statements.emplace_back(
        readTile(problem, statement, ops[statement.name]));
    if (tiled.offsets.size() != statements[0].offsets.size())
      throw LocatedRefusal(tiled.op->getLoc(),
                           "all times need the same number of coordinates");
    if (tiled.worker.range_tuple_dim() != 1 ||
        !problem.once(std::tuple(tiled.worker, team),
                      [&] { return tiled.worker.range().is_subset(team); }))
      throw LocatedRefusal(tiled.op->getLoc(),
                           "workers are numbered from 0 to " +
                               Twine(schedule.getWorkers() - 1));
  }
}

Constraint Tiling::constrain(unsigned first, unsigned second,
                             const isl::map &instances) const {
  const isl::map &from = statements[first].tileOf,
                 &to = statements[second].tileOf;
  isl::map tiles = problem.once(std::tuple(instances, from, to), [&] {
    isl::map pairs = instances.apply_domain(from).apply_range(to);
    return dropParameter(dropParameter(pairs, "N"), "P")
        .detect_equalities()
        .coalesce();
  });
  // Within a tile, a sweep keeps its own order.
  if (first == second && problem.statements[first].sweeps != 0)
    tiles = problem.once(std::tuple(tiles, statements[first].tiles), [&] {
      return tiles.subtract(statements[first].tiles.identity()).coalesce();
    });
  return {first, second, instances, tiles};
}

isl::map Tiling::acrossWorkers(const Constraint &constraint) const {
  const isl::map &first = statements[constraint.first].worker;
  const isl::map &second = statements[constraint.second].worker;
  return problem.once(std::tuple(constraint.tiles, first, second), [&] {
    return constraint.tiles.intersect(call(isl_map_lex_lt_map, first, second))
        .unite(constraint.tiles.intersect(
            call(isl_map_lex_gt_map, first, second)));
  });
}

std::vector<Constraint> Tiling::constraints() const {
  std::vector<Constraint> all;
  all.reserve(problem.flows.size());
  for (const Flow &flow : problem.flows)
    all.push_back(constrain(flow.writer, flow.reader, flow.relation));

  llvm::StringMap<int64_t> turns;
  for (auto ring : sched::ScheduleOp(schedule).getOps<sched::RingOp>())
    turns[ring.getVariable()] =
        (ring.getDescending() ? -1 : 1) * int64_t(ring.getSteps());
  // A slot is written again one turn later, after its readers and its writer.
  auto addReuse = [&](unsigned user, unsigned writer, const isl::map &read,
                      auto variables, bool isInOrder) {
    std::set<int64_t> seen;
    for (StringRef variable : variables) {
      int64_t turn = turns.lookup(variable);
      if (turn == 0 || !seen.insert(turn).second)
        continue;
      const isl::set &domain = problem.statements[writer].domain;
      isl::map reuse = problem.once(std::tuple(read, turn, domain), [&] {
        auto later = parse<isl::map>(
            problem.ctx, "{{ [{0}, n, c] -> [t + {1}, {2}n, c] }",
            problem.steps(), turn, problem.numAxes == 2 ? "u, " : "");
        return read.reverse().apply_range(later).intersect_range(domain);
      });
      // A step would overwrite channels that it has yet to read.
      if (user == writer && !isInOrder && std::abs(turn) == 1 &&
          problem.statements[writer].sweeps != 0)
        throw LocatedRefusal(statements[writer].op->getLoc(),
                             "illegal schedule: this sweep mixes channels, so "
                             "the ring of " +
                                 variable + " needs two steps");
      all.push_back(constrain(user, writer, reuse));
      all.back().ring = variable;
    }
  };
  for (const Flow &flow : problem.flows)
    addReuse(flow.reader, flow.writer, flow.relation, flow.variables,
             flow.keepsChannel);
  for (auto [index, statement] : llvm::enumerate(problem.statements))
    addReuse(index, index,
             problem.once(std::tuple(statement.domain),
                          [&] { return statement.domain.identity(); }),
             sched::StatementOp(statement.op)
                 .getWrites()
                 .getAsValueRange<StringAttr>(),
             /*isInOrder=*/true);
  return all;
}

LogicalResult polyhedral::forEachTiling(ModuleOp module,
                                        function_ref<void(Tiling &)> body) {
  return forEachProblem(module, [&](Problem &problem) {
    for (auto schedule : problem.plan.getOps<sched::ScheduleOp>()) {
      Tiling tiling(problem, schedule);
      body(tiling);
    }
  });
}

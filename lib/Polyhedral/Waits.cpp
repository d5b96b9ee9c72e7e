#include "Waits.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::polyhedral;

isl::map polyhedral::totalOrder(const Tiling &tiling, unsigned statement) {
  auto ties = parse<isl::map>(tiling.problem.ctx,
                              "{{ [{0}, r, p] -> [{1}, {0}, r, p] }",
                              tiling.problem.steps(), statement);
  return call(isl_map_flat_range_product, tiling.statements[statement].time,
              dropParameter(dropParameter(ties, "N"), "P"));
}

/// From a tile to [counter, progress...]. Progress is the tile's position on
/// each axis, negated where its stream descends.
static isl::map progressOf(const Tiling &tiling, unsigned statement,
                           int64_t &numCounters) {
  const TiledStatement &tiled = tiling.statements[statement];
  const Problem &problem = tiling.problem;
  isl::ctx ctx = problem.ctx;
  unsigned numAxes = problem.numAxes;
  bool hasOneWorker = keepDomain(tiled.worker, numAxes, 2)
                          .project_out_all_params()
                          .is_single_valued();
  int64_t workers =
      hasOneWorker ? 1
                   : int64_t(sched::ScheduleOp(tiling.schedule).getWorkers());
  isl::map counter =
      call(isl_map_flat_range_product, tiled.tiles.identity(), tiled.worker)
          .apply_range(isl::map(
              ctx,
              llvm::formatv("{{ [{0}, r, p, w] -> [{1} + {2}r + {3}p + {4}w] }",
                            problem.steps(), numCounters,
                            tiled.channelParts * workers, workers,
                            hasOneWorker ? 0 : 1)));
  numCounters += tiled.rowParts * tiled.channelParts * workers;

  isl::map order = totalOrder(tiling, statement);
  isl::map inOrder = counter.apply_range(counter.reverse())
                         .intersect(call(isl_map_lex_lt_map, order, order));
  isl::map progress = counter;
  for (unsigned axis = 0; axis < numAxes; ++axis) {
    auto streamsWith = [&](auto *compare) {
      return call(compare, inOrder, isl_dim_in, axis, isl_dim_out, axis)
          .domain()
          .apply(counter)
          .project_out_all_params();
    };
    isl::set descending = streamsWith(isl_map_order_gt);
    if (!descending.is_disjoint(streamsWith(isl_map_order_lt)))
      throw LocatedRefusal(tiled.op->getLoc(),
                           "a worker that others wait for must run this "
                           "statement's tiles in one direction");
    isl::map position = keepRange(tiled.tiles.identity(), axis, 1);
    isl::set negated = counter.intersect_range(descending).domain();
    progress =
        call(isl_map_flat_range_product, progress,
             call(isl_map_subtract_domain, position, negated)
                 .unite(call(isl_map_neg, position.intersect_domain(negated))));
    inOrder =
        call(isl_map_equate, inOrder, isl_dim_in, axis, isl_dim_out, axis);
  }
  return progress.coalesce();
}

/// Keeps, for each tile and counter, only the furthest progress.
static isl::map furthest(const isl::map &waits) {
  unsigned rank = waits.domain_tuple_dim();
  isl::map byCounter = call(isl_map_move_dims, waits.coalesce(), isl_dim_in,
                            rank, isl_dim_out, 0, 1);
  return call(isl_map_move_dims, byCounter.lexmax(), isl_dim_out, 0, isl_dim_in,
              rank, 1)
      .coalesce();
}

Waits::Waits(const Tiling &tiling) {
  const Problem &problem = tiling.problem;
  size_t size = tiling.statements.size();
  isl::map none(
      problem.ctx,
      llvm::formatv("{{ [{0}, r, p] -> [i, {0}] : false }", problem.steps()));
  before.assign(size, none);
  after.assign(size, none);
  if (sched::ScheduleOp(tiling.schedule).getWorkers() == 1)
    return;

  std::map<std::pair<unsigned, unsigned>, isl::map> sources;
  for (const Constraint &constraint : tiling.constraints()) {
    isl::map crossing = tiling.acrossWorkers(constraint).reverse();
    if (crossing.is_empty())
      continue;
    isl::map &known = sources[{constraint.first, constraint.second}];
    known = known.is_null() ? crossing : known.unite(crossing);
  }
  std::vector<isl::map> progress(size);
  for (auto &[pair, tiles] : sources) {
    auto [first, second] = pair;
    if (progress[first].is_null())
      progress[first] = progressOf(tiling, first, numCounters);
    isl::map waits = furthest(tiles.apply_range(progress[first]));
    before[second] = before[second].unite(waits);
    // A post that nobody waits for would only take the line from a spinner.
    after[first] = after[first]
                       .unite(progress[first].intersect_range(waits.range()))
                       .coalesce();
  }
}

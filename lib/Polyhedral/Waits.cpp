#include "Waits.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::polyhedral;

isl::map polyhedral::breakTies(const Problem &problem, const isl::map &time,
                               unsigned statement) {
  isl::map ties = problem.once(std::tuple(), [&] {
    auto all = parse<isl::map>(
        problem.ctx, "{{ [{0}, r, p] -> [0, {0}, r, p] }", problem.steps());
    return dropParameter(dropParameter(all, "N"), "P");
  });
  return call(isl_map_flat_range_product, time, shifted(ties, statement));
}

isl::map polyhedral::totalOrder(const Tiling &tiling, unsigned statement) {
  return breakTies(tiling.problem, tiling.statements[statement].time(),
                   statement);
}

/// From a tile to [counter, progress...]. Progress is the tile's position on
/// each axis, negated where its stream descends. With it comes the number of
/// counters.
static std::pair<isl::map, int64_t> progressOf(const Problem &problem,
                                               const TiledStatement &tiled,
                                               int64_t teamSize) {
  isl::ctx ctx = problem.ctx;
  unsigned numAxes = problem.numAxes;
  bool hasOneWorker = keepDomain(tiled.worker, numAxes, 2)
                          .project_out_all_params()
                          .is_single_valued();
  int64_t workers = hasOneWorker ? 1 : teamSize;
  isl::map counter =
      call(isl_map_flat_range_product, tiled.tiles.identity(), tiled.worker)
          .apply_range(isl::map(
              ctx, llvm::formatv("{{ [{0}, r, p, w] -> [{1}r + {2}p + {3}w] }",
                                 problem.steps(), tiled.channelParts * workers,
                                 workers, hasOneWorker ? 0 : 1)));

  isl::map order = breakTies(problem, tiled.pattern, 0);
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
  return {progress.coalesce(), tiled.rowParts * tiled.channelParts * workers};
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

Waits::Waits(const Tiling &tiling)
    : before(tiling.statements.size()), after(tiling.statements.size()) {
  Memo &once = tiling.problem.once;
  int64_t workers = int64_t(sched::ScheduleOp(tiling.schedule).getWorkers());
  if (workers == 1)
    return;
  auto addTo = [&](isl::map &known, const isl::map &more) {
    known = known.is_null() ? more : once(std::tuple(known, more), [&] {
      return known.unite(more).coalesce();
    });
  };

  std::map<unsigned, std::map<unsigned, isl::map>> crossings;
  for (const Constraint &constraint : tiling.constraints())
    if (isl::map pairs = tiling.acrossWorkers(constraint); !pairs.is_empty())
      addTo(crossings[constraint.first][constraint.second], pairs);
  for (const auto &[first, followers] : crossings) {
    const TiledStatement &tiled = tiling.statements[first];
    auto [progress, count] =
        once(std::tuple(tiled.tiles, tiled.pattern, tiled.worker, workers),
             [&] { return progressOf(tiling.problem, tiled, workers); });
    isl::map posts;
    for (const auto &[second, pairs] : followers) {
      isl::map waits = once(std::tuple(pairs, progress), [&] {
        return furthest(pairs.reverse().apply_range(progress));
      });
      before[second].push_back({numCounters, waits});
      // A post that nobody waits for would only take the line from a spinner.
      addTo(posts, once(std::tuple(progress, waits), [&] {
              return progress.intersect_range(waits.range()).coalesce();
            }));
    }
    after[first].push_back({numCounters, posts});
    numCounters += count;
  }
}

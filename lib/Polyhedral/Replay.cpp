#include "Replay.h"

#include <map>

using namespace mlir;
using namespace rnnc;
using namespace rnnc::polyhedral;

using Point = std::vector<int64_t>;

static isl::set parametersOf(isl::ctx ctx, Sizes sizes, int64_t threads) {
  return parse<isl::set>(ctx,
                         "{{ : T = {0} and U = {1} and N = {2} and P = {3} }",
                         sizes.steps, sizes.minorSteps, sizes.rows, threads);
}

sched::ScheduleOp polyhedral::scheduleFor(const Problem &problem, Sizes sizes,
                                          int64_t threads) {
  isl::set call = parametersOf(problem.ctx, sizes, threads);
  for (auto schedule : sched::PlanOp(problem.plan).getOps<sched::ScheduleOp>())
    if (call.is_subset(
            parseGiven<isl::set>(problem.ctx, schedule.getLoc(),
                                 schedule.getWhen().value_or("{ : }"))))
      return schedule;
  return nullptr;
}

static void forEachPair(const isl::map &map, const isl::set &parameters,
                        function_ref<void(Point, Point)> visit) {
  int split = static_cast<int>(map.domain_tuple_dim());
  map.intersect_params(parameters)
      .project_out_all_params()
      .wrap()
      .foreach_point([&](const isl::point &point) {
        isl::multi_val values = point.multi_val();
        Point sides[2];
        for (int i = 0; i < static_cast<int>(values.size()); ++i)
          sides[i >= split].push_back(values.at(i).num_si());
        visit(sides[0], sides[1]);
      });
}

/// The splits of a written schedule, which are all that a tile's cost needs.
static Strategy splitsOf(const Tiling &tiling) {
  sched::ScheduleOp schedule = tiling.schedule;
  Strategy strategy{.order = {1}, .workers = int64_t(schedule.getWorkers())};
  strategy.placements.resize(tiling.problem.groups.size());
  for (auto [statement, tiled] :
       llvm::zip(tiling.problem.statements, tiling.statements)) {
    sched::TileOp tile = tiled.op;
    strategy.order.chunk = std::max(strategy.order.chunk, tile.getSteps()[0]);
    strategy.placements[statement.group] = {0, tiled.channelParts,
                                            int64_t(tile.getRows()),
                                            int64_t(tile.getResidues())};
  }
  return strategy;
}

namespace {
struct Job {
  unsigned statement;
  Point time;
  int64_t worker;
  double cycles, end = 0, chain = 0;
  SmallVector<const Job *> needs;
};
using Jobs = std::vector<std::map<Point, Job>>;
} // namespace

static Jobs listJobs(const Tiling &tiling, const CostModel &model, Sizes sizes,
                     const isl::set &parameters) {
  const Problem &problem = tiling.problem;
  Strategy splits = splitsOf(tiling);
  Jobs jobs(problem.statements.size());
  constexpr size_t mostTiles = 500'000;
  size_t numTiles = 0;
  for (auto [index, tiled] : llvm::enumerate(tiling.statements)) {
    ArrayRef<int64_t> steps = sched::TileOp(tiled.op).getSteps();
    auto extentAt = [&](const Point &tile, size_t axis, int64_t size) {
      return std::min(steps[axis], size - tile[axis] * steps[axis]);
    };
    isl::set tiles = tiled.tileOf.intersect_params(parameters).range();
    forEachPair(tiled.time().intersect_domain(tiles), parameters,
                [&](Point tile, Point time) {
                  if (++numTiles > mostTiles)
                    refuse("the simulator takes at most {0} tiles; pass a "
                           "smaller --size",
                           mostTiles);
                  Sizes own = {extentAt(tile, 0, sizes.steps),
                               steps.size() == 2
                                   ? extentAt(tile, 1, sizes.minorSteps)
                                   : 1,
                               sizes.rows};
                  jobs[index][tile] = {
                      unsigned(index), time, 0,
                      cyclesOfTile(problem, splits, model, index, own)};
                });
    forEachPair(tiled.worker.intersect_domain(tiles), parameters,
                [&](Point tile, Point worker) {
                  jobs[index].at(tile).worker = worker[0];
                });
  }
  for (const Constraint &constraint : tiling.constraints())
    forEachPair(constraint.tiles, parameters, [&](Point first, Point second) {
      auto before = jobs[constraint.first].find(first),
           after = jobs[constraint.second].find(second);
      if (before != jobs[constraint.first].end() &&
          after != jobs[constraint.second].end())
        after->second.needs.push_back(&before->second);
    });
  return jobs;
}

Timeline polyhedral::replay(const Tiling &tiling, const CostModel &model,
                            Sizes sizes, int64_t threads,
                            std::vector<BusySpan> &spans) {
  Jobs jobs = listJobs(tiling, model, sizes,
                       parametersOf(tiling.problem.ctx, sizes, threads));
  std::vector<Job *> ordered;
  for (auto &ofStatement : jobs)
    for (Job &job : llvm::make_second_range(ofStatement))
      ordered.push_back(&job);
  llvm::stable_sort(ordered, [](Job *a, Job *b) { return a->time < b->time; });

  sched::ScheduleOp schedule = tiling.schedule;
  int64_t team = std::min<int64_t>(threads, schedule.getWorkers());
  std::vector<double> freeAt(team, team > 1 ? model.cpu.costs.forkAndJoin : 0);
  std::vector<size_t> lastSpan(team, SIZE_MAX);
  Timeline timeline;
  for (Job *job : ordered) {
    job->worker = schedule.getTasks()
                      ? llvm::min_element(freeAt) - freeAt.begin()
                      : job->worker % team;
    double begin = freeAt[job->worker];
    for (const Job *needed : job->needs) {
      begin = std::max(begin, needed->end + (needed->worker == job->worker
                                                 ? 0
                                                 : model.cpu.costs.handOff));
      job->chain = std::max(job->chain, needed->chain);
    }
    job->chain += job->cycles;
    freeAt[job->worker] = job->end = begin + job->cycles;
    timeline.cycles = std::max(timeline.cycles, job->end);
    timeline.criticalPath = std::max(timeline.criticalPath, job->chain);

    unsigned group = tiling.problem.statements[job->statement].group;
    size_t &last = lastSpan[job->worker];
    if (last == SIZE_MAX || spans[last].group != group ||
        spans[last].end != begin) {
      last = spans.size();
      spans.push_back({group, job->worker, begin});
    }
    spans[last].end = job->end;
  }
  return timeline;
}

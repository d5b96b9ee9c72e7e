#include "Simulator.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::polyhedral;

namespace {
class ChunkCosts {
public:
  ChunkCosts(const Problem &problem, const Strategy &strategy,
             const CostModel &model, Sizes sizes);
  /// For one worker's share of `steps` steps of a group.
  double ofChunk(unsigned group, int64_t steps) const;
  double ofTransfer(const Flow &flow, int64_t steps) const;
  SmallVector<int64_t> workersOf(unsigned group, bool lowerHalf) const;

private:
  double shareOf(const Statement &statement) const;
  double weightBytes(unsigned group) const;
  double cyclesPerByte(double ownBytes, double allBytes) const;
  double rowsOf(unsigned group) const;

  const Problem &problem;
  const Strategy &strategy;
  const CostModel &model;
  const target::Description &cpu;
  Sizes sizes;
  /// For weights that are next used after all the others.
  double coldCyclesPerByte;
  /// The share of the chunks' results that the shared cache cannot hold.
  double spilled;
};
} // namespace

ChunkCosts::ChunkCosts(const Problem &problem, const Strategy &strategy,
                       const CostModel &model, Sizes sizes)
    : problem(problem), strategy(strategy), model(model), cpu(model.cpu),
      sizes(sizes) {
  double all = 0, held = 0, results = 0;
  for (const Statement &statement : problem.statements) {
    const Placement &placement = strategy.placements[statement.group];
    results += 4.0 * statement.width * statement.numResults;
    all += model.weightBytes * statement.macs;
    held += model.weightBytes * statement.macs * placement.rowParts *
            placement.residues;
  }
  coldCyclesPerByte = cyclesPerByte(held / strategy.workers, all);
  results *= static_cast<double>(std::min(strategy.order.chunk, sizes.steps) *
                                 sizes.minorSteps * sizes.rows);
  spilled = std::max(0.0, 1 - cpu.fit.sharedCacheForResults *
                                  cpu.sharedCacheBytes / (results + 1));
}

double ChunkCosts::shareOf(const Statement &statement) const {
  int64_t channels =
      strategy.placements[statement.group].channelsPerPart(statement.width);
  return static_cast<double>(llvm::alignTo(channels, sched::channelGrain)) /
         (statement.macs > 0
              ? statement.width
              : llvm::alignTo(statement.width, sched::channelGrain));
}

double ChunkCosts::weightBytes(unsigned group) const {
  double bytes = 0;
  for (unsigned member : problem.groups[group].members)
    bytes += model.weightBytes * problem.statements[member].macs *
             shareOf(problem.statements[member]);
  return bytes;
}

/// Kernels walk their weights to and fro, so a cache that is too small still
/// serves its own size.
double ChunkCosts::cyclesPerByte(double ownBytes, double allBytes) const {
  double inCore = std::min(1.0, cpu.fit.usableCoreCache * cpu.coreCacheBytes /
                                    (ownBytes + 1));
  double inShared = std::clamp(cpu.fit.usableSharedCache *
                                   cpu.sharedCacheBytes / (allBytes + 1),
                               inCore, 1.0);
  return inCore / cpu.costs.coreCacheRate +
         (inShared - inCore) / cpu.costs.sharedCacheRate +
         (1 - inShared) / cpu.costs.memoryRate;
}

double ChunkCosts::rowsOf(unsigned group) const {
  return static_cast<double>(
      llvm::divideCeil(sizes.rows, strategy.placements[group].rowParts));
}

double ChunkCosts::ofChunk(unsigned index, int64_t steps) const {
  const Group &group = problem.groups[index];
  const Placement &placement = strategy.placements[index];
  double points = static_cast<double>(steps * sizes.minorSteps) /
                  static_cast<double>(placement.residues);
  double tiles = group.isRecurrent() && !group.sweepsSlices() ? points : 1;
  double rows = rowsOf(index) * points / tiles;

  // Integer instructions form two products in each lane.
  double macsPerCycle = cpu.fit.productShare * model.macsPerCycle *
                        (model.weightBytes == 1 ? 2 : 1);
  double arithmetic = 0, other = 0, straggling = 1;
  for (unsigned member : group.members) {
    const Statement &statement = problem.statements[member];
    double share = shareOf(statement);
    arithmetic += rows * share * statement.macs / macsPerCycle;
    other += cpu.fit.tileOverhead +
             rows * (cpu.fit.rowOverhead +
                     share * statement.work / model.macsPerCycle);
    // Results that outgrow the cache go out and come back.
    double stored = 4 * rows * share * statement.width * statement.numResults;
    other += 2 *
             std::max(0.0, stored - cpu.fit.coreCacheForResults *
                                        cpu.coreCacheBytes) /
             cpu.costs.sharedCacheRate;
    other += stored * spilled / cpu.costs.memoryRate;
    if (group.mixesChannels &&
        placement.channelsPerPart(statement.width) < statement.width) {
      other +=
          cpu.costs.handOff * std::log2(placement.channelParts) +
          cpu.costs.lineTransfer * rows * statement.width / sched::channelGrain;
      // Every step waits for whichever thread happens to be slowest.
      straggling = cpu.fit.straggling;
    }
  }
  // Loads and arithmetic overlap, but not perfectly.
  auto overlapped = [&](double loading) {
    return std::max(arithmetic, loading) +
           cpu.fit.exposedShare * std::min(arithmetic, loading);
  };
  double bytes = weightBytes(index);
  double warm = cyclesPerByte(
      bytes, bytes * static_cast<double>(strategy.workers) /
                 static_cast<double>(placement.rowParts * placement.residues));
  return straggling *
         (overlapped(bytes * std::max(warm, coldCyclesPerByte)) +
          std::max(tiles - 1, 0.0) * overlapped(bytes * warm) + tiles * other);
}

double ChunkCosts::ofTransfer(const Flow &flow, int64_t steps) const {
  const Statement &writer = problem.statements[flow.writer];
  const Statement &reader = problem.statements[flow.reader];
  const Placement &from = strategy.placements[writer.group];
  const Placement &to = strategy.placements[reader.group];
  bool sameCore = from.first == to.first && from.residues == to.residues &&
                  (from.channelParts == 1 || flow.keepsChannel);
  if (sameCore && !strategy.tasks)
    return 0;
  return cpu.costs.handOff +
         cpu.costs.lineTransfer * rowsOf(reader.group) *
             static_cast<double>(steps * sizes.minorSteps * writer.width *
                                 flow.variables.size()) /
             sched::channelGrain;
}

SmallVector<int64_t> ChunkCosts::workersOf(unsigned group,
                                           bool lowerHalf) const {
  const Placement &placement = strategy.placements[group];
  int64_t first = lowerHalf ? placement.firstOfLowerHalf : placement.first;
  SmallVector<int64_t> workers;
  for (int64_t r = 0; r < placement.rowParts * placement.residues; ++r)
    for (int64_t p = 0; p < placement.channelParts; ++p)
      if (first + r * placement.stride + p < strategy.workers)
        workers.push_back(first + r * placement.stride + p);
  return workers;
}

double polyhedral::cyclesOfTile(const Problem &problem,
                                const Strategy &strategy,
                                const CostModel &model, unsigned statement,
                                Sizes tile) {
  unsigned group = problem.statements[statement].group;
  auto weightOf = [&](unsigned member) {
    const Statement &one = problem.statements[member];
    return static_cast<double>(1 + one.macs + one.work);
  };
  double all =
      llvm::sum_of(llvm::map_range(problem.groups[group].members, weightOf));
  // A recurrence finds its weights in the cache at all steps but a chunk's
  // first.
  int64_t steps =
      problem.groups[group].isRecurrent() ? strategy.order.chunk : tile.steps;
  double cycles =
      ChunkCosts(problem, strategy, model, tile).ofChunk(group, steps);
  return cycles * weightOf(statement) / all * static_cast<double>(tile.steps) /
         static_cast<double>(steps);
}

std::vector<ChunkJob> polyhedral::listChunks(const Order &order,
                                             int64_t steps) {
  int64_t numChunks = llvm::divideCeilSigned(steps, order.chunk);
  std::vector<ChunkJob> jobs;
  for (auto [group, slot] : llvm::enumerate(order.slots))
    for (int64_t k = 0; k < numChunks; ++k)
      jobs.push_back({{slot.phase, slot.wave(k, numChunks), slot.position},
                      static_cast<unsigned>(group),
                      k});
  llvm::sort(jobs, [](const ChunkJob &a, const ChunkJob &b) {
    return a.time < b.time;
  });
  return jobs;
}

Timeline polyhedral::simulate(const Problem &problem, const Strategy &strategy,
                              const CostModel &model, Sizes sizes,
                              ArrayRef<ChunkJob> jobs,
                              std::vector<BusySpan> *spans) {
  ChunkCosts costs(problem, strategy, model, sizes);
  int64_t chunk = strategy.order.chunk;
  int64_t numChunks = llvm::divideCeilSigned(sizes.steps, chunk);
  auto stepsOf = [&](int64_t k) {
    return std::min(chunk, sizes.steps - k * chunk);
  };

  struct GroupState {
    std::array<SmallVector<int64_t>, 2> workers;
    std::array<double, 2> cycles; // of a whole chunk, and of the last
    std::vector<double> end, chain;
  };
  std::vector<GroupState> states;
  for (unsigned group = 0; group < problem.groups.size(); ++group) {
    auto cyclesOf = [&](int64_t steps) {
      double cycles = costs.ofChunk(group, steps);
      for (unsigned flow : problem.groups[group].incoming)
        cycles += costs.ofTransfer(problem.flows[flow], steps);
      return cycles + (strategy.tasks ? model.cpu.costs.task : 0);
    };
    states.push_back(
        {{costs.workersOf(group, false), costs.workersOf(group, true)},
         {cyclesOf(chunk), cyclesOf(stepsOf(numChunks - 1))},
         std::vector<double>(numChunks),
         std::vector<double>(numChunks)});
  }
  auto reaches = llvm::map_to_vector(problem.flows, [&](const Flow &flow) {
    return chunkReach(problem, flow, chunk);
  });

  Timeline timeline;
  std::vector<double> freeAt(
      strategy.workers, strategy.workers > 1 ? model.cpu.costs.forkAndJoin : 0);
  for (const ChunkJob &job : jobs) {
    GroupState &state = states[job.group];
    double begin = 0, chain = 0;
    auto after = [&](const GroupState &earlier, int64_t k) {
      if (k < 0 || k >= numChunks)
        return;
      begin = std::max(begin, earlier.end[k]);
      chain = std::max(chain, earlier.chain[k]);
    };
    after(state, job.chunk - problem.groups[job.group].directions[0]);
    for (unsigned flow : problem.groups[job.group].incoming) {
      auto [first, last] = reaches[flow];
      after(states[problem.writerGroup(flow)], job.chunk + first);
      after(states[problem.writerGroup(flow)], job.chunk + last);
    }
    ArrayRef<int64_t> workers =
        state.workers[strategy.order.slots[job.group].fromMiddle &&
                      2 * job.chunk < numChunks];
    int64_t firstFree = llvm::min_element(freeAt) - freeAt.begin();
    if (strategy.tasks)
      workers = firstFree;
    int64_t parts = strategy.placements[job.group].chunkParts,
            inTurn = job.chunk % parts;
    if (parts > 1)
      workers = inTurn;
    for (int64_t worker : workers)
      begin = std::max(begin, freeAt[worker]);
    double cycles = state.cycles[job.chunk == numChunks - 1];
    state.end[job.chunk] = begin + cycles;
    state.chain[job.chunk] = chain + cycles;
    for (int64_t worker : workers) {
      freeAt[worker] = begin + cycles;
      if (spans)
        spans->push_back({job.group, worker, begin, begin + cycles});
    }
    timeline.cycles = std::max(timeline.cycles, begin + cycles);
    timeline.criticalPath = std::max(timeline.criticalPath, chain + cycles);
  }
  return timeline;
}

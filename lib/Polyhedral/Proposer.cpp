#include "Strategy.h"

#include <numeric>

using namespace mlir;
using namespace rnnc;
using namespace rnnc::polyhedral;

int64_t Placement::channelsPerPart(int64_t width) const {
  return std::min<int64_t>(width,
                           llvm::alignTo(llvm::divideCeil(width, channelParts),
                                         sched::channelGrain));
}

Proposer::Proposer(const Problem &problem, const target::Description &cpu,
                   int64_t threads, int64_t chunk)
    : problem(problem), threads(threads), chunks(cpu.blocking.chunks),
      wavefronts(problem) {
  int64_t steps = problem.sizes[0];
  while (steps >= 0 && chunks.size() > 1 && chunks[chunks.size() - 2] >= steps)
    chunks.pop_back();
  if (chunk > 0)
    chunks = {chunk};
  for (int64_t &size : chunks)
    size = llvm::alignTo(size, problem.period());
  chunks.erase(llvm::unique(chunks), chunks.end());
}

static int64_t loadOf(const Problem &problem, unsigned group) {
  int64_t load = 0;
  for (unsigned member : problem.groups[group].members)
    load += problem.statements[member].macs + problem.statements[member].work;
  return load;
}

/// Keeps a strategy if it has work for more than one worker, or only one may
/// be.
void Proposer::add(StringRef kind, const std::string &summary,
                   const Order &order, std::vector<Placement> placements) {
  int64_t workers = 1;
  for (auto [group, placement] : llvm::zip(problem.groups, placements)) {
    int64_t parts = 1;
    for (unsigned member : group.members) {
      int64_t width = problem.statements[member].width;
      parts = std::max<int64_t>(
          parts, llvm::divideCeil(width, placement.channelsPerPart(width)));
    }
    workers = std::max(
        workers,
        std::max(placement.first, placement.firstOfLowerHalf) + parts +
            (placement.rowParts * placement.residues - 1) * placement.stride);
  }
  if (workers > 1 || threads == 1 || kind == "sequential")
    strategies.push_back(
        {kind.str(), summary, order, std::move(placements), workers});
}

std::vector<Placement> Proposer::everywhere(Placement placement) const {
  return std::vector<Placement>(problem.groups.size(), placement);
}

/// The ways in which several workers can share one group.
SmallVector<Placement> Proposer::splitsAmong(int64_t workers) const {
  SmallVector<Placement> splits = {{.channelParts = workers}};
  if (workers > 1 && problem.sizes.back() != 1)
    splits.push_back({.rowParts = workers});
  return splits;
}

static std::string describeSplit(const Placement &split) {
  if (split.rowParts > 1)
    return llvm::formatv(", rows dealt to {0}", split.rowParts);
  if (split.channelParts > 1)
    return llvm::formatv(", channels split in {0}", split.channelParts);
  return "";
}

void Proposer::proposeHidden(const Order &order) {
  for (int64_t parts = threads; parts >= std::min<int64_t>(2, threads);
       parts /= 2) {
    add("hidden", llvm::formatv("each step's channels split in {0}", parts),
        order, everywhere({.channelParts = parts}));
    if (parts < threads && problem.sizes.back() != 1)
      add("hidden",
          llvm::formatv("each step's channels split in {0}, rows dealt to {1}",
                        parts, threads / parts),
          order,
          everywhere({.channelParts = parts,
                      .rowParts = threads / parts,
                      .stride = parts}));
  }
}

void Proposer::proposeSlices(const Order &order) {
  if (components.empty())
    components = findSlices(problem);
  enum Axis { Rows, Steps, Channels };
  auto splitOf = [&](const Component &component, Axis axis, int64_t workers) {
    Placement split;
    if (axis == Steps && problem.sizes[0] != 1)
      split.residues = std::gcd(component.steps.period, workers);
    if (axis == Steps && component.steps.period > 1 &&
        component.steps.period < workers)
      split.residues = component.steps.period;
    if (axis == Channels && component.channels.period == AxisSlices::unlimited)
      split.channelParts = workers;
    else if (component.rows.period == AxisSlices::unlimited &&
             problem.sizes.back() != 1)
      split.rowParts = workers / split.residues;
    return split;
  };

  // Either all components share all workers, or each has a team of its own.
  int64_t numComponents = static_cast<int64_t>(components.size());
  for (int64_t teams : std::set<int64_t>{1, std::min(numComponents, threads)}) {
    for (Axis axis : {Rows, Steps, Channels}) {
      if (axis == Steps && problem.period() > 1)
        continue;
      std::vector<Placement> placements = everywhere({});
      SmallVector<int64_t> loads(std::max<int64_t>(teams, 1));
      int64_t teamSize = threads / static_cast<int64_t>(loads.size());
      Placement widest;
      for (const Component &component : components) {
        int64_t *team = llvm::min_element(loads);
        Placement split = splitOf(component, axis, teamSize);
        split.first = (team - loads.begin()) * teamSize;
        for (unsigned group : component.groups) {
          placements[group] = split;
          *team += loadOf(problem, group);
        }
        if (split.residues * split.channelParts >=
            widest.residues * widest.channelParts)
          widest = split;
      }
      if (axis != Rows && widest.residues * widest.channelParts == 1)
        continue;
      std::string summary = "independent slices";
      if (teams > 1)
        summary += llvm::formatv(", {0} unconnected parts", numComponents);
      if (widest.residues > 1)
        summary += llvm::formatv(", steps modulo {0}", widest.residues);
      add("slices", summary + describeSplit(widest), order, placements);
    }
  }
}

/// A chunk has a line for each thread, so each diagonal has a step for each.
void Proposer::proposeDiagonals() {
  std::optional<std::vector<Hyperplane>> diagonals = findDiagonals(problem);
  if (!diagonals)
    return;
  Order order = orderByPhase(problem, threads);
  order.withinChunks = *diagonals;
  add("wavefront", "lines of the grid dealt out in turn", order,
      everywhere({.residues = threads}));
}

void Proposer::proposeWavefront(int64_t chunk) {
  if (problem.groups.size() < 2 || problem.sizes[0] == 1)
    return;
  std::optional<Order> order = wavefronts.order(chunk);
  if (!order)
    return;
  for (bool wholeLayers : {true, false}) {
    llvm::MapVector<unsigned, int64_t> unitLoads;
    auto unitOf = [&](unsigned group) {
      return wholeLayers ? order->slots[group].layer : group;
    };
    for (unsigned group = 0; group < problem.groups.size(); ++group)
      unitLoads[unitOf(group)] += loadOf(problem, group);
    // Neighbours go to different lanes, so that the pipeline fills at once.
    SmallVector<int64_t> loads(std::min<size_t>(threads, unitLoads.size()));
    DenseMap<unsigned, int64_t> laneOf;
    for (auto [unit, load] : unitLoads) {
      int64_t *lane = llvm::min_element(loads);
      laneOf[unit] = lane - loads.begin();
      *lane += load;
    }
    if (loads.size() == 1 && threads > 1)
      continue;
    int64_t laneSize = threads / static_cast<int64_t>(loads.size());
    for (const Placement &split : splitsAmong(laneSize)) {
      std::vector<Placement> placements = everywhere(split);
      for (auto [group, placement] : llvm::enumerate(placements))
        placement.first = laneOf[unitOf(group)] * laneSize;
      add("wavefront",
          llvm::formatv("{0} pipelined over {1} lanes{2}",
                        wholeLayers ? "layers" : "input products and cells",
                        loads.size(), describeSplit(split)),
          *order, placements);
    }
  }
}

void Proposer::proposeBidirectional(int64_t chunk) {
  auto runs = [&](int direction) {
    return llvm::any_of(problem.groups, [&](const Group &group) {
      return group.directions[0] == direction;
    });
  };
  if (!runs(1) || !runs(-1))
    return;
  int64_t teamSize = std::max<int64_t>(threads / 2, 1);
  int64_t backwardTeam = threads / 2;
  for (bool liftsLate : {false, true}) {
    std::optional<Order> order = orderFreely(problem, chunk, liftsLate);
    if (!order)
      continue;
    // Early work can have half of a direction's team, and trail its cells.
    bool apart = !liftsLate && teamSize > 1;
    int64_t share = apart ? teamSize / 2 : teamSize;
    for (const Placement &split : splitsAmong(share)) {
      std::vector<Placement> placements = everywhere(split);
      for (auto [group, slot, placement] :
           llvm::zip(problem.groups, order->slots, placements)) {
        int64_t within = apart && !group.isRecurrent() ? share : 0;
        placement.first = within + (slot.direction > 0 ? 0 : backwardTeam);
        if (slot.fromMiddle)
          placement.firstOfLowerHalf = within + backwardTeam;
        // Both teams wait for what has no direction.
        if (slot.perChunk == 0)
          placement = split.rowParts > 1 ? Placement{.rowParts = threads}
                                         : Placement{.channelParts = threads};
      }
      add("bidirectional",
          std::string("both directions at once, input products ") +
              (liftsLate ? "just before their use"
                         : "as their operands arrive") +
              describeSplit(split),
          *order, placements);
    }
  }
}

void Proposer::proposeTasks(int64_t chunk) {
  if (threads == 1 || problem.groups.size() < 2)
    return;
  if (std::optional<Order> order = wavefronts.order(chunk))
    strategies.push_back({"tasks", "one OpenMP task for each chunk of a group",
                          *order, everywhere({}), threads, /*tasks=*/true});
}

void Proposer::proposeScan(const Order &order) {
  if (problem.period() > 1 &&
      llvm::none_of(problem.groups, std::mem_fn(&Group::isRecurrent)))
    strategies.push_back({"scan", "blocks of steps dealt out in turn", order,
                          everywhere({.chunkParts = threads}), threads});
}

std::vector<Strategy> Proposer::propose(StringRef kind) {
  auto wants = [&](StringRef one) { return kind == one || kind == "auto"; };
  if (wants("wavefront") && problem.numAxes == 2 &&
      (threads > 1 || kind != "auto"))
    proposeDiagonals();
  for (int64_t chunk : chunks) {
    Order phases = orderByPhase(problem, chunk);
    if (wants("sequential"))
      add("sequential", "one thread", phases, everywhere({}));
    if (kind == "auto" && threads == 1)
      continue;
    if (wants("slices"))
      proposeSlices(phases);
    if (wants("hidden"))
      proposeHidden(phases);
    if (wants("bidirectional"))
      proposeBidirectional(chunk);
    if (wants("wavefront"))
      proposeWavefront(chunk);
    if (wants("scan"))
      proposeScan(phases);
    // Tasks run the wavefront's graph with dearer hand-offs, and allocate.
    if (kind == "tasks")
      proposeTasks(chunk);
  }
  return std::exchange(strategies, {});
}

Strategy Proposer::layerByLayer() {
  Order order = orderByPhase(problem, chunks.back());
  for (Slot &slot : order.slots)
    slot.phase = slot.position;
  return {"hidden", "layer by layer", order,
          everywhere({.channelParts = threads}), threads};
}

// Spells a strategy out as a sched.schedule.

#include "Strategy.h"

#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::polyhedral;

/// A sum in isl's notation, without its zero terms.
static std::string sum(ArrayRef<std::pair<int64_t, std::string>> terms) {
  std::string text;
  for (const auto &[factor, name] : terms) {
    if (factor == 0)
      continue;
    text +=
        factor < 0 ? (text.empty() ? "-" : " - ") : (text.empty() ? "" : " + ");
    if (name.empty() || std::abs(factor) != 1)
      text += std::to_string(std::abs(factor)) + (name.empty() ? "" : "*");
    text += name;
  }
  return text.empty() ? "0" : text;
}

static void buildTile(OpBuilder &builder, const Problem &problem,
                      const Strategy &strategy, const Statement &statement) {
  const Group &group = problem.groups[statement.group];
  const Slot &slot = strategy.order.slots[statement.group];
  const Placement &placement = strategy.placements[statement.group];
  int64_t chunk = strategy.order.chunk;
  auto [major, minor] = group.directions;

  // A recurrence's tile is one step, unless it sweeps; any other is a chunk.
  int64_t channels = placement.channelsPerPart(statement.width);
  bool goesByStep =
      major != 0 && !group.sweepsSlices() &&
      !(group.sweeps && channels == statement.width && placement.residues == 1);
  constexpr int64_t minorChunk = 96;
  SmallVector<int64_t> steps = {goesByStep ? 1 : chunk,
                                goesByStep ? 1 : minorChunk};
  steps.resize(problem.numAxes);
  std::string index = "k";
  if (goesByStep) {
    index = sum({{1, "k"}, {major * statement.shifts[0], ""}});
    index = llvm::formatv("floor({0}/{1})",
                          index == "k" ? index : "(" + index + ")", chunk);
  }
  std::string count = llvm::formatv("ceil(T/{0})", chunk);
  std::string wave = sum({{slot.perChunk, index}, {slot.perCount, count}});
  if (slot.fromMiddle)
    wave = "max(k, " +
           sum({{1, count}, {-1, "k"}, {slot.falling - slot.constant, ""}}) +
           ")";
  wave = sum({{wave != "0", wave}, {slot.constant, ""}});
  std::string inner = sum({{major, "k"}, {statement.shifts[0], ""}});
  if (major != 0 && !strategy.order.withinChunks.empty()) {
    auto [perLine, perStep, constant] =
        strategy.order.withinChunks[&statement - problem.statements.data()];
    inner =
        sum({{perLine, "k"}, {perStep, "j"}, {constant, ""}}) + ", " + inner;
  } else if (problem.numAxes == 2) {
    inner += ", " + sum({{major ? minor : 1, "j"}, {statement.shifts[1], ""}});
  }

  std::string tile = problem.numAxes == 2 ? "[k, j, r, p]" : "[k, r, p]";
  auto workerFrom = [&](int64_t first) {
    bool splitsRows = placement.rowParts * placement.residues > 1;
    return tile + " -> [" +
           sum({{splitsRows ? placement.stride : 0, "r"},
                {channels < statement.width, "p"},
                {first, ""}}) +
           "]";
  };
  std::string worker = workerFrom(placement.first);
  if (placement.chunkParts > 1)
    worker = llvm::formatv("{0} -> [k mod {1}]", tile, placement.chunkParts);
  if (slot.fromMiddle)
    worker += llvm::formatv(" : 2k >= {0}; {1} : 2k < {0}", count,
                            workerFrom(placement.firstOfLowerHalf));

  sched::TileOp::create(builder, statement.op->getLoc(), statement.name, steps,
                        placement.residues, placement.rowParts, channels,
                        llvm::formatv("{{ {0} -> [{1}, {2}, {3}, {4}, {5}] }",
                                      tile, slot.phase, wave, slot.position,
                                      inner, statement.shifts[2])
                            .str(),
                        "{ " + worker + " }");
}

void polyhedral::buildSchedule(const Problem &problem, const Strategy &strategy,
                               StringRef when) {
  sched::PlanOp plan = problem.plan;
  auto builder = OpBuilder::atBlockEnd(plan.getBody());
  auto schedule = sched::ScheduleOp::create(
      builder, plan.getLoc(), strategy.kind, strategy.workers, strategy.tasks,
      when.empty() ? nullptr : builder.getStringAttr(when));
  builder.createBlock(&schedule.getRegion());
  for (const Statement &statement : problem.statements)
    buildTile(builder, problem, strategy, statement);
}

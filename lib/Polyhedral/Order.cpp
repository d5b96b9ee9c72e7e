#include "Order.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::polyhedral;

std::pair<int64_t, int64_t> polyhedral::chunkReach(const Problem &problem,
                                                   const Flow &flow,
                                                   int64_t chunk) {
  auto shiftOf = [&](unsigned index) {
    const Statement &statement = problem.statements[index];
    return problem.groups[statement.group].directions[0] * statement.shifts[0];
  };
  int64_t steps = flow.offsets[0] + shiftOf(flow.writer) - shiftOf(flow.reader);
  return {llvm::divideFloorSigned(steps, chunk),
          llvm::divideCeilSigned(steps, chunk)};
}

int64_t polyhedral::chunkOverhang(const Problem &problem, const Group &group,
                                  int64_t chunk) {
  int64_t shift = 0;
  for (unsigned member : group.members)
    shift = std::max(shift, problem.statements[member].shifts[0]);
  return llvm::divideCeilSigned(shift, chunk);
}

/// Work outside the recurrences goes just before the layer that needs it.
static std::vector<Slot> findLayers(const Problem &problem) {
  std::vector<Slot> slots(problem.groups.size());
  for (auto [index, group, slot] : llvm::enumerate(problem.groups, slots)) {
    auto goesBack = [&](unsigned flow) {
      return slots[problem.writerGroup(flow)].direction < 0;
    };
    slot.layer = index;
    if (group.isRecurrent())
      slot.direction = group.directions[0];
    else if (!group.incoming.empty() && llvm::all_of(group.incoming, goesBack))
      slot.direction = -1;
  }
  for (size_t index = slots.size(); index-- > 0;) {
    auto readers =
        llvm::map_to_vector(problem.groups[index].outgoing, [&](unsigned flow) {
          return slots[problem.readerGroup(flow)].layer;
        });
    if (problem.groups[index].isRecurrent() || readers.empty() ||
        !llvm::all_equal(readers) || !problem.groups[readers[0]].isRecurrent())
      continue;
    slots[index].layer = readers[0];
    slots[index].direction = slots[readers[0]].direction;
  }
  return slots;
}

Order polyhedral::orderByPhase(const Problem &problem, int64_t chunk) {
  std::vector<Slot> slots = findLayers(problem);
  auto sequence = llvm::to_vector(llvm::seq<unsigned>(slots.size()));
  llvm::stable_sort(sequence, [&](unsigned a, unsigned b) {
    return slots[a].layer < slots[b].layer;
  });

  // A layer's depth counts the changes of direction below it.
  SmallVector<int64_t> depths(slots.size());
  for (unsigned index : sequence) {
    const Slot &slot = slots[index];
    for (unsigned flow : problem.groups[index].incoming) {
      const Slot &writer = slots[problem.writerGroup(flow)];
      bool turns = writer.direction != slot.direction;
      depths[slot.layer] =
          std::max(depths[slot.layer], depths[writer.layer] + turns);
    }
  }
  for (auto [position, index] : llvm::enumerate(sequence)) {
    Slot &slot = slots[index];
    slot.phase = 3 * depths[slot.layer] + (slot.direction > 0 ? 1 : 2);
    slot.perChunk = slot.direction;
    slot.position = static_cast<int64_t>(position);
    // A reader that looks ahead lags behind its writer.
    for (unsigned flow : problem.groups[index].incoming) {
      const Slot &writer = slots[problem.writerGroup(flow)];
      auto [first, last] = chunkReach(problem, problem.flows[flow], chunk);
      int64_t ahead = slot.direction > 0 ? last : -first;
      if (writer.phase == slot.phase)
        slot.constant = std::max(slot.constant, writer.constant + ahead);
    }
  }
  return {chunk, slots};
}

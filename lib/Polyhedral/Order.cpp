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

/// Gives each slot its layer and direction.
static void findLayers(const Problem &problem, Lifting lifting,
                       std::vector<Slot> &slots) {
  // Whether a group follows the recurrences that feed it.
  llvm::BitVector settled(slots.size()), follows(slots.size());
  for (auto [index, group] : llvm::enumerate(problem.groups)) {
    Slot &slot = slots[index];
    slot.layer = index;
    if (group.isRecurrent()) {
      slot.direction = group.directions[0];
      settled[index] = follows[index] = true;
      continue;
    }
    bool forward = false, backward = false, allFollow = true;
    unsigned latest = 0;
    for (unsigned flow : group.incoming) {
      unsigned writer = problem.writerGroup(flow);
      (slots[writer].direction > 0 ? forward : backward) = true;
      allFollow &= follows[writer];
      latest = std::max(latest, slots[writer].layer);
    }
    slot.direction = backward && !forward ? -1 : 1;
    if (lifting == Lifting::Late || !allFollow || group.incoming.empty())
      continue;
    if (forward && backward) {
      settled[index] = slot.fromMiddle = true;
    } else if (lifting == Lifting::Early) {
      slot.layer = latest;
      settled[index] = follows[index] = true;
    }
  }
  for (size_t index = slots.size(); index-- > 0;) {
    auto readers =
        llvm::map_to_vector(problem.groups[index].outgoing, [&](unsigned flow) {
          return slots[problem.readerGroup(flow)].layer;
        });
    if (settled[index] || readers.empty() || !llvm::all_equal(readers) ||
        !problem.groups[readers[0]].isRecurrent())
      continue;
    slots[index].layer = readers[0];
    slots[index].direction = slots[readers[0]].direction;
  }
}

Order polyhedral::orderByPhase(const Problem &problem, int64_t chunk,
                               Lifting lifting) {
  std::vector<Slot> slots(problem.groups.size());
  findLayers(problem, lifting, slots);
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
      bool turns = writer.direction != slot.direction || writer.fromMiddle ||
                   slot.fromMiddle;
      depths[slot.layer] =
          std::max(depths[slot.layer], depths[writer.layer] + turns);
    }
  }
  for (auto [position, index] : llvm::enumerate(sequence)) {
    Slot &slot = slots[index];
    slot.phase = 3 * depths[slot.layer] + (slot.fromMiddle      ? 0
                                           : slot.direction > 0 ? 1
                                                                : 2);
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

// Orders of time chunks. Each is legal by itself, wherever the chunks run.

#ifndef RNNC_POLYHEDRAL_ORDER_H
#define RNNC_POLYHEDRAL_ORDER_H

#include "Problem.h"

namespace rnnc::polyhedral {

/// A group runs chunk k of K at the time (phase, wave, position).
struct Slot {
  int64_t wave(int64_t chunk, int64_t numChunks) const {
    if (fromMiddle)
      return std::max(chunk, numChunks - 1 - chunk);
    return perChunk * chunk + perCount * numChunks + constant;
  }

  int64_t phase = 0, perChunk = 1, perCount = 0, constant = 0, position = 0;
  /// For a merge of two directions: outwards, as its operands arrive.
  bool fromMiddle = false;
  /// The recurrent group that it goes with, or itself: its layer.
  unsigned layer = 0;
  int direction = 1;
};

struct Order {
  int64_t chunk;
  std::vector<Slot> slots;
};

/// Where work outside the recurrences goes.
enum class Lifting {
  /// Just before the layer that needs it.
  Late,
  /// The same, but merges of two directions run from the middle.
  LateWithMerges,
  /// Just after the layer that feeds it, and merges from the middle.
  Early
};

/// The reader's chunk k needs the writer's chunks k + first to k + second.
std::pair<int64_t, int64_t> chunkReach(const Problem &problem, const Flow &flow,
                                       int64_t chunk);

/// Layers of one direction share a loop over the chunks.
Order orderByPhase(const Problem &problem, int64_t chunk, Lifting lifting);

/// The skew that isl's Feautrier scheduler finds, if it does within its quota.
class Wavefronts {
public:
  explicit Wavefronts(const Problem &problem) : problem(problem) {}
  std::optional<Order> order(int64_t chunk);

private:
  const Problem &problem;
  /// Most chunk sizes pose the same problem.
  llvm::StringMap<std::optional<std::vector<Slot>>> solved;
};

} // namespace rnnc::polyhedral

#endif

// Orders of time chunks. Each is legal by itself, wherever the chunks run.

#ifndef RNNC_POLYHEDRAL_ORDER_H
#define RNNC_POLYHEDRAL_ORDER_H

#include "Problem.h"

namespace rnnc::polyhedral {

/// A group runs chunk k of K at the time (phase, wave, position).
struct Slot {
  int64_t wave(int64_t chunk, int64_t numChunks) const {
    int64_t line = perChunk * chunk + perCount * numChunks + constant;
    return fromMiddle ? std::max(line, numChunks - chunk + falling) : line;
  }

  int64_t phase = 0, perChunk = 1, perCount = 0, constant = 0, position = 0;
  /// A merge of two directions waits for the later of them. Its lower chunks
  /// are then in the wave K - k + `falling`.
  bool fromMiddle = false;
  int64_t falling = 0;
  /// The recurrent group that it goes with, or itself: its layer.
  unsigned layer = 0;
  int direction = 1;
};

/// A time for step (t, u) of a grid: perLine * t + perStep * u + constant.
struct Hyperplane {
  int64_t perLine, perStep, constant;
};

struct Order {
  int64_t chunk;
  std::vector<Slot> slots;
  /// If not empty, it orders each recurrent statement's steps within a chunk.
  std::vector<Hyperplane> withinChunks;
};

/// The reader's chunk k needs the writer's chunks k + first to k + second.
std::pair<int64_t, int64_t> chunkReach(const Problem &problem, const Flow &flow,
                                       int64_t chunk);

/// How far past either end a group's chunks reach, by its members' shifts.
int64_t chunkOverhang(const Problem &problem, const Group &group,
                      int64_t chunk);

/// Layers of one direction share a loop over the chunks.
Order orderByPhase(const Problem &problem, int64_t chunk);

/// Each chunk as early as its dependences allow. With `liftsLate`, work outside
/// the recurrences waits until it is needed. Nothing if isl's times for some
/// group have no form that a slot holds.
std::optional<Order> orderFreely(const Problem &problem, int64_t chunk,
                                 bool liftsLate);

/// The diagonals along which isl's Feautrier scheduler crosses a grid.
std::optional<std::vector<Hyperplane>> findDiagonals(const Problem &problem);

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

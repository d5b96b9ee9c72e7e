#ifndef RNNC_POLYHEDRAL_STRATEGY_H
#define RNNC_POLYHEDRAL_STRATEGY_H

#include "Order.h"
#include "Slices.h"
#include "rnnc/Target/Description.h"

namespace rnnc::polyhedral {

/// Tile [k, r, p] of a group runs on worker first + r * stride + p.
struct Placement {
  /// The channels of each part of a statement that has `width`.
  int64_t channelsPerPart(int64_t width) const;

  int64_t first = 0, channelParts = 1, rowParts = 1, residues = 1, stride = 1;
  /// Replaces `first` in the lower half of a merge that runs from the middle.
  int64_t firstOfLowerHalf = 0;
  /// If above 1, the only split: so many workers take whole chunks in turn.
  int64_t chunkParts = 1;
};

/// A schedule in the form that the cost model can judge without isl.
struct Strategy {
  std::string kind;
  /// For people: what runs side by side.
  std::string summary;
  Order order;
  std::vector<Placement> placements;
  int64_t workers = 1;
  bool tasks = false;
};

/// Proposes the strategies of each kind.
class Proposer {
public:
  /// `chunk` 0 tries several sizes.
  Proposer(const Problem &problem, const target::Description &cpu,
           int64_t threads, int64_t chunk);
  /// None if `kind` finds nothing to exploit. "auto" gives all kinds.
  std::vector<Strategy> propose(llvm::StringRef kind);
  /// Hidden splits with each layer run to its end before the next.
  Strategy layerByLayer();

private:
  void add(llvm::StringRef kind, const std::string &summary, const Order &order,
           std::vector<Placement> placements);
  std::vector<Placement> everywhere(Placement placement) const;
  llvm::SmallVector<Placement> splitsAmong(int64_t workers) const;
  void proposeHidden(const Order &order);
  void proposeSlices(const Order &order);
  void proposeDiagonals();
  void proposeWavefront(int64_t chunk);
  void proposeBidirectional(int64_t chunk);
  void proposeTasks(int64_t chunk);
  void proposeScan(const Order &order);

  const Problem &problem;
  int64_t threads;
  llvm::SmallVector<int64_t> chunks;
  Wavefronts wavefronts;
  std::vector<Component> components;
  std::vector<Strategy> strategies;
};

/// Writes `strategy` at the end of the plan. `when` may be empty.
void buildSchedule(const Problem &problem, const Strategy &strategy,
                   llvm::StringRef when);

} // namespace rnnc::polyhedral

#endif

// The cycles of a dependence graph, and an order in which each can run.

#ifndef RNNC_DIALECTS_RNN_RECURRENCE_H
#define RNNC_DIALECTS_RNN_RECURRENCE_H

#include "rnn/RnnOps.h"

namespace rnnc::rnn {

/// `reader` at step t reads `writer` at t + `offsets`.
struct Arc {
  unsigned writer, reader;
  std::array<int64_t, 2> offsets;
};

/// A strongly connected component. Member i runs step t at the time
/// (directions * t + shifts[i][0..1], shifts[i][2]).
struct Recurrence {
  llvm::SmallVector<unsigned> members;
  /// +1 ascending, -1 descending; 0 if the one member does not read itself.
  std::array<int, 2> directions = {0, 0};
  llvm::SmallVector<std::array<int64_t, 3>> shifts;
  /// When no order exists, cycles that together rule out both directions.
  llvm::SmallVector<llvm::SmallVector<Arc>> conflicts;
};

/// Returns the components, each after those that it reads.
std::vector<Recurrence> findRecurrences(unsigned numNodes,
                                        llvm::ArrayRef<Arc> arcs);

/// The same for a system's cells, which are numbered in their order.
struct CellGraph {
  explicit CellGraph(SystemOp system);
  const Recurrence &recurrenceOf(mlir::Operation *cell) const {
    return recurrences[recurrenceIndex.lookup(cell)];
  }

  llvm::SmallVector<CellOp> cells;
  std::vector<Recurrence> recurrences;
  llvm::DenseMap<mlir::Operation *, unsigned> recurrenceIndex;
};

} // namespace rnnc::rnn

#endif

// The dependences between single ops, across all cells of a system.

#ifndef RNNC_TRANSFORMS_OPGRAPH_H
#define RNNC_TRANSFORMS_OPGRAPH_H

#include "rnn/Recurrence.h"
#include "llvm/ADT/BitVector.h"

namespace rnnc {

/// Whether a system has views or folds.
bool isShaped(rnn::SystemOp system);
/// Whether an op is better repeated in each cell than passed between them.
bool isFree(mlir::Operation *op);

class OpGraph {
public:
  /// Where an operand comes from.
  struct Origin {
    /// Null for an input, or a tensor that the cell captures.
    mlir::Operation *op = nullptr;
    /// The input or the shift through which it is read, if any.
    mlir::Value sequence;
  };

  /// First makes each result of a cell that of an op in it.
  explicit OpGraph(rnn::SystemOp system);
  static Origin originOf(mlir::Value operand);
  static mlir::Value yieldedFor(mlir::Value sequence);
  const rnn::Recurrence &recurrenceOf(mlir::Operation *op) const {
    return recurrences[recurrenceIndex[numbers.at(op)]];
  }
  llvm::SmallVector<mlir::Operation *> opsOf(const llvm::BitVector &set) const;
  llvm::BitVector setOf(const rnn::Recurrence &recurrence) const;
  /// `set`, with all that needs it or all that it needs.
  llvm::BitVector downstreamOf(const llvm::BitVector &set) const {
    return reach(set, readers);
  }
  llvm::BitVector upstreamOf(const llvm::BitVector &set) const {
    return reach(set, writers);
  }
  /// From now on they count as one op.
  void tie(const llvm::BitVector &set);

  std::vector<mlir::Operation *> ops;
  llvm::DenseMap<mlir::Operation *, unsigned> numbers;
  /// Each after those that it reads.
  std::vector<rnn::Recurrence> recurrences;

private:
  using Edges = std::vector<llvm::SmallVector<unsigned>>;
  static llvm::BitVector reach(llvm::BitVector set, const Edges &edges);

  Edges readers, writers;
  std::vector<size_t> recurrenceIndex;
};

} // namespace rnnc

#endif

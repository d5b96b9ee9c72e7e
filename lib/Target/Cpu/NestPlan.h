// Cuts one slice of a nest into loop nests, and finds a place for each value
// that passes between them.

#ifndef RNNC_TARGET_CPU_NESTPLAN_H
#define RNNC_TARGET_CPU_NESTPLAN_H

#include "kern/KernOps.h"
#include "rnn/Loops.h"
#include <set>

namespace rnnc::cpu {

/// The sizes at which the axes of a row-major tensor end. Ops can share their
/// loops if each of all their cuts divides the next.
using Cuts = std::set<int64_t>;

/// Loops that compute some values, and in registers all that leads to them.
struct LoopNest {
  Cuts cuts;
  llvm::SmallVector<mlir::Value> roots;
};

/// An op's loops within one slice.
struct SlicedLoops : rnn::Loops {
  /// For each layout, how far apart the slices lie.
  rnn::Extents sliceStrides;
};

class NestPlan {
public:
  explicit NestPlan(kern::StatementOp statement, kern::KernelOp kernel);

  /// The elements of a value in one slice.
  int64_t partOf(mlir::Value value) const {
    return rnn::widthOf(value) / slices;
  }
  SlicedLoops loopsOf(mlir::Operation *op) const;
  /// Whether a loop nest finds `value` in memory.
  bool isLoaded(mlir::Value value, size_t nest) const;
  /// Calls `visit` once for each operand that a loop nest takes from memory.
  void forEachLoad(size_t nest,
                   llvm::function_ref<void(mlir::OpOperand &)> visit) const;

  int64_t slices;
  std::vector<LoopNest> nests;
  /// A stored value lives in one of the statement's writes, or else from some
  /// float on in the scratch memory. It is then copied to its other writes.
  llvm::DenseMap<mlir::Value, size_t> homeWrites;
  llvm::DenseMap<mlir::Value, int64_t> homeOffsets;
  /// Where a fold can keep a vector of partial results for each element.
  llvm::DenseMap<mlir::Value, int64_t> partialOffsets;
  int64_t scratchFloats = 0;
  /// The reads and writes, numbered together, that have a few new cache lines
  /// at each step. With each comes its part of a slice.
  llvm::SmallVector<std::pair<size_t, int64_t>> streams;

private:
  bool isInMemory(mlir::Value value) const;
  bool findLevels();
  void storeDearValues();
  void groupRoots();
  bool overwritesTooSoon(mlir::Value root, mlir::Value read) const;
  void findHomes(kern::StatementOp statement);

  mlir::Block *body;
  llvm::SetVector<mlir::Value> stored;
  /// Views whose loops do not fit those of their users.
  llvm::DenseSet<mlir::Value> isolated;
  llvm::DenseMap<mlir::Value, Cuts> cuts;
  /// How many loop nests have to run, one after the other, before a value's
  /// own.
  llvm::DenseMap<mlir::Value, int> levels;
  llvm::DenseMap<mlir::Value, size_t> nestOf;
};

} // namespace rnnc::cpu

#endif

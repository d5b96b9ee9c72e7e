// What a bufferized linalg op reads and writes, and how that moves with each of
// its loops.

#ifndef RNNC_TARGET_CPU_LINALGNEST_H
#define RNNC_TARGET_CPU_LINALGNEST_H

#include "Emitter.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include <bitset>

namespace rnnc::cpu {

class LinalgNest {
public:
  using Loops = std::bitset<64>;

  struct Buffer {
    mlir::Value first;
    /// A bool takes a byte.
    mlir::Type stored;
    llvm::SmallVector<Int> strides;
  };

  struct Output {
    mlir::BlockArgument before;
    mlir::Value after;
    /// Stands for the buffer's contents, if they are one number.
    mlir::Value initial;
    /// Whether it follows from the other outputs' last values.
    bool isEpilogue = false;
  };

  /// Whether its body is only arithmetic and loads.
  static bool isPlain(mlir::linalg::LinalgOp op);

  /// Emits the extents and addresses, and merges loops that run on in memory.
  LinalgNest(Emitter &e, mlir::linalg::LinalgOp op);

  size_t numLoops() const { return extents.size(); }
  Loops loopsOf(mlir::Value value) const;
  /// Null unless the value is an element in memory.
  mlir::Value memrefOf(mlir::Value element) const;
  /// What a step of the loop adds to an index, if it is always the same.
  std::optional<int64_t> slopeOf(mlir::Value index, size_t loop) const;
  /// The same, for an element's place in its buffer.
  std::optional<int64_t> strideOf(mlir::Value element, size_t loop) const;
  /// The read in `test ? read : constant`, if one test serves a vector of reads
  /// along `loop`.
  mlir::memref::LoadOp guardedRead(mlir::Value choice, size_t loop) const;
  /// The op that folds terms into the one sum, if their order is free.
  mlir::Operation *combiner() const;

  mutable mlir::linalg::LinalgOp op;
  llvm::SmallVector<Int> extents;
  Loops reductions;
  /// The elements that the body reads, besides those of the outputs.
  llvm::SmallVector<mlir::Value> reads;
  llvm::SmallVector<Output> outputs;
  llvm::DenseMap<mlir::Value, Buffer> buffers;

private:
  void findDependences();
  void findEpilogues();
  void addBuffer(Emitter &e, mlir::Value memref);
  void mergeLoops(Emitter &e);

  llvm::DenseMap<mlir::Value, Loops> dependences;
  /// The loops whose index the body asks for.
  Loops counted;
};

} // namespace rnnc::cpu

#endif

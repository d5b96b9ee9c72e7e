#ifndef RNNC_CODEGEN_KERNEL_H
#define RNNC_CODEGEN_KERNEL_H

#include "Attention.h"
#include "Gates.h"
#include "Product.h"

namespace rnnc::codegen {

/// Computes some channels of a cell for a block of rows. A row's pointers come
/// from a table: those of the cell's reads, then those of its destinations,
/// then the row's number if it `needsRow`.
struct Kernel {
  /// The floats of `Call::sums` that one row needs.
  int64_t sumsPerRow() const;
  int64_t tableStride() const;
  bool needsRow() const;
  int64_t beams() const;

  struct Call {
    Int rows, firstChannel, endChannel;
    /// Whether to take the weights from their end, where the cache still has
    /// them.
    mlir::Value backwards;
    mlir::Value table, sums, context;
    /// One for each group of gates.
    Emitter::Values weights;
    /// Set by `emit`: where the staged ops leave their results.
    mlir::Value staged;
  };
  void emit(Emitter &e, const Call &call) const;

  rnn::CellOp cell;
  LowerSystemsPassOptions target;
  llvm::SmallVector<GateGroup> groups;
  /// For each destination, the result that goes there.
  llvm::SmallVector<unsigned> destinations;
  int64_t maxRows;
  /// What the ops that read a whole tensor read.
  llvm::DenseMap<mlir::Operation *, mlir::Value> tables;
  llvm::DenseMap<mlir::Operation *, Memory> memories;
};

/// One line of a call's table.
struct Row {
  Row(Emitter &e, const Kernel &kernel, const Kernel::Call &call, Int line);
  /// The address of an argument of the cell, or of a slice of one.
  mlir::Value operator[](mlir::Value read) const;
  mlir::Value destination(size_t index) const;
  /// Within the batch.
  Int number() const;
  Int hypothesis() const { return line % kernel.beams(); }
  Row sibling(Int other) const {
    return {e, kernel, call, line - hypothesis() + other};
  }
  /// A read of one channel, checked to lie in 0..`count` - 1.
  Int indexIn(mlir::Value read, int64_t count, mlir::Operation *user) const;

  Emitter &e;
  const Kernel &kernel;
  const Kernel::Call &call;
  Int line;
  Emitter::Values pointers;
};

} // namespace rnnc::codegen

#endif

#ifndef RNNC_CODEGEN_KERNEL_H
#define RNNC_CODEGEN_KERNEL_H

#include "Gates.h"
#include "Product.h"

namespace rnnc::codegen {

/// Computes some channels of a cell for a block of rows. A row's pointers come
/// from a table: those of the cell's reads, then those of its destinations.
struct Kernel {
  /// The floats of `Call::sums` that one row needs.
  int64_t sumsPerRow() const;
  int64_t tableStride() const;

  struct Call {
    Int rows, firstChannel, endChannel;
    /// Whether to take the weights from their end, where the cache still has
    /// them.
    mlir::Value backwards;
    mlir::Value table, sums, context;
    /// One for each group of gates.
    Emitter::Values weights;
  };
  void emit(Emitter &e, const Call &call) const;

  rnn::CellOp cell;
  LowerSystemsPassOptions target;
  llvm::SmallVector<GateGroup> groups;
  /// For each destination, the result that goes there.
  llvm::SmallVector<unsigned> destinations;
  int64_t maxRows;
};

} // namespace rnnc::codegen

#endif

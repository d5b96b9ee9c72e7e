// What a kernel's function and its callers agree on.

#ifndef RNNC_TARGET_CPU_KERNELCALL_H
#define RNNC_TARGET_CPU_KERNELCALL_H

#include "NestPlan.h"
#include "Tensors.h"

namespace rnnc::cpu {

/// A kernel computes some channels for a block of rows. A row's pointers come
/// from a line of a table: those of the reads, then those of the writes, then
/// the row's number if it `needsRow`.
struct KernelLayout {
  KernelLayout(kern::StatementOp statement, kern::KernelOp op);

  int64_t tableStride() const { return reads + std::ssize(from) + needsRow; }
  /// The floats of `KernelCall::sums`.
  int64_t scratchFloats() const {
    return nest ? nest->scratchFloats
                : maxRows * (stagedFloats + quantizedFloats + sumFloats);
  }

  kern::KernelOp op;
  /// For each write, the result that goes there.
  llvm::ArrayRef<int64_t> from;
  int64_t reads, width, beams, maxRows;
  /// The rows of the tallest register tile.
  int64_t tileRows = 1;
  bool needsRow = false, isInline = false;
  /// The contractions whose sums are formed before the arithmetic.
  llvm::SmallVector<kern::ContractOp> products;
  /// The ops that give all of their channels at once, and their first floats.
  llvm::MapVector<mlir::Operation *, int64_t> staged;
  /// For each row.
  int64_t stagedFloats = 0, quantizedFloats = 0, sumFloats = 0;
  /// A nest skips the writes whose pointer is null.
  std::shared_ptr<const NestPlan> nest;
};

struct KernelCall {
  Int rows, firstChannel, endChannel, thread;
  /// Whether to take the weights from their end, where the cache still has
  /// them.
  mlir::Value backwards;
  mlir::Value table, sums, context, pool;
  /// By the kernel's shared arguments.
  llvm::DenseMap<mlir::Value, BoundTensor> shared;
};

/// One line of a call's table.
struct TableLine {
  TableLine(Emitter &e, const KernelLayout &kernel, const KernelCall &call,
            Int line);
  /// Pointers that are in no table.
  TableLine(Emitter &e, const KernelLayout &kernel, const KernelCall &call,
            mlir::ValueRange pointers)
      : e(e), kernel(kernel), call(call), line(e(0)), pointers(pointers) {}
  /// The address of a read, or of a slice of one.
  mlir::Value operator[](mlir::Value read) const;
  mlir::Value destination(size_t index) const;
  mlir::Value stagedResult(mlir::Operation *op) const;
  /// Within the batch.
  Int number() const;
  Int hypothesis() const { return line % kernel.beams; }
  TableLine sibling(Int other) const {
    return {e, kernel, call, line - hypothesis() + other};
  }
  /// A read of one channel, checked to lie in 0..`count` - 1.
  Int indexIn(mlir::Value read, int64_t count, mlir::Operation *user) const;

  Emitter &e;
  const KernelLayout &kernel;
  const KernelCall &call;
  Int line;
  Emitter::Values pointers;
};

} // namespace rnnc::cpu

#endif

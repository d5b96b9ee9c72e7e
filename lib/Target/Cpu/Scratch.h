#ifndef RNNC_TARGET_CPU_SCRATCH_H
#define RNNC_TARGET_CPU_SCRATCH_H

#include "KernelCall.h"

namespace rnnc::cpu {

/// The parts of a thread's memory that one statement uses, as offsets in bytes.
struct ScratchLayout {
  ScratchLayout(kern::StatementOp statement, const KernelLayout &kernel);

  /// For each read: where its vectors are gathered, if they must be.
  llvm::SmallVector<int64_t> spares;
  /// `sink` takes the steps that a final does not keep.
  int64_t sink, table, sums, bytes = 0;
};

} // namespace rnnc::cpu

#endif

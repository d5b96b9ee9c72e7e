// Where each weight of a kern.pack goes.

#ifndef RNNC_TARGET_CPU_PANELS_H
#define RNNC_TARGET_CPU_PANELS_H

#include "Emitter.h"
#include "rnnc/Runtime/Program.h"

namespace rnnc::cpu {

static_assert(panelWidth == sched::channelGrain);

int64_t packedBytes(kern::WeightsType type);
/// Inline weights end in a narrow panel, so that no zeros fill the first cache.
int64_t lanesOfLastPanel(kern::WeightsType type);

/// The arguments of rnnc::packPanels for one matrix, with offsets in floats.
struct PackJob {
  mlir::Value matrix;
  int64_t packedOffset, windowOffset;
  Packing packing;
};

llvm::SmallVector<PackJob> packJobs(kern::PackOp pack);

} // namespace rnnc::cpu

#endif

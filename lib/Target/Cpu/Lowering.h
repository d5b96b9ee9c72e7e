#ifndef RNNC_TARGET_CPU_LOWERING_H
#define RNNC_TARGET_CPU_LOWERING_H

#include "Kernels.h"
#include "WeightPool.h"

namespace rnnc::cpu {

/// What the lowering of all of a model's ops shares.
struct Lowering {
  Lowering(mlir::ModuleOp module, const target::Description &cpu, int threads)
      : e(module), cpu(cpu), threads(threads), kernels(cpu, pool) {}

  Emitter e;
  const target::Description &cpu;
  /// The most threads for the work around the systems.
  int64_t threads;
  WeightPool pool;
  KernelFunctions kernels;
};

} // namespace rnnc::cpu

#endif

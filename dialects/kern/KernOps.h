#ifndef RNNC_DIALECTS_KERN_KERNOPS_H
#define RNNC_DIALECTS_KERN_KERNOPS_H

#include "rnn/RnnOps.h"
#include "sched/SchedOps.h"

#include "kern/KernDialect.h.inc"
#include "kern/KernEnums.h.inc"
#define GET_TYPEDEF_CLASSES
#include "kern/KernTypes.h.inc"
#define GET_OP_CLASSES
#include "kern/KernOps.h.inc"

namespace rnnc::kern {

/// A deeper sum of int8 products fits in 32 bits only with coarse operands.
constexpr int64_t deepestInt8 = 1 << 14;

/// The elements that a buffer holds for one step of one row.
int64_t elementsOf(mlir::Value buffer);

/// A statement's read with its `kern.shift`, if any, taken apart.
using ShiftedBuffer = rnn::Shifted<ShiftOp, RestartOp>;

/// Whether a module has reached the kernel level.
bool hasKernels(mlir::Operation *module);

/// Whether a kernel with inline products can hold `op` besides them.
bool canStandBesideInline(mlir::Operation &op);

} // namespace rnnc::kern

#endif

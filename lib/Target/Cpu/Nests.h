#ifndef RNNC_TARGET_CPU_NESTS_H
#define RNNC_TARGET_CPU_NESTS_H

#include "KernelCall.h"

namespace rnnc::cpu {

/// Takes each slice through all lines of the table in their order, so that a
/// state stays in the first-level cache.
void emitNestKernel(Emitter &e, const target::Description &cpu,
                    const KernelLayout &kernel, const KernelCall &call);

} // namespace rnnc::cpu

#endif

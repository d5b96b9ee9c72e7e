// The ops that give all of their channels at once. A kernel runs them first,
// and its lanes then load their results.

#ifndef RNNC_TARGET_CPU_STAGED_H
#define RNNC_TARGET_CPU_STAGED_H

#include "KernelCall.h"

namespace rnnc::cpu {

void emitStagedOps(Emitter &e, const KernelLayout &kernel,
                   const KernelCall &call);

} // namespace rnnc::cpu

#endif

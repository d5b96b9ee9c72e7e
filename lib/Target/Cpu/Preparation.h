#ifndef RNNC_TARGET_CPU_PREPARATION_H
#define RNNC_TARGET_CPU_PREPARATION_H

#include "Frame.h"

namespace rnnc::cpu {

/// The work before a system: lengths, padding and run-time weights.
void emitPreparation(Lowering &lowering, const Frame &frame);

} // namespace rnnc::cpu

#endif

#ifndef RNNC_TARGET_CPU_SCHEDULES_H
#define RNNC_TARGET_CPU_SCHEDULES_H

#include "Frame.h"

namespace rnnc::cpu {

/// Runs the first of a system's schedules whose condition holds.
void emitSystem(Lowering &lowering, const Frame &frame);

} // namespace rnnc::cpu

#endif

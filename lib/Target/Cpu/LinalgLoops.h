#ifndef RNNC_TARGET_CPU_LINALGLOOPS_H
#define RNNC_TARGET_CPU_LINALGLOOPS_H

#include "LinalgPlan.h"

namespace rnnc::cpu {

/// Emits the tiles that fall to `thread`, in a team of at most `mostThreads`.
/// No sum is split, so the results do not depend on the team.
void emitLinalgLoops(Emitter &e, const LinalgNest &nest, const LinalgPlan &plan,
                     Int thread, Int team, int64_t mostThreads);

} // namespace rnnc::cpu

#endif

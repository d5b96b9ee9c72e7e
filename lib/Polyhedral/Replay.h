#ifndef RNNC_POLYHEDRAL_REPLAY_H
#define RNNC_POLYHEDRAL_REPLAY_H

#include "Simulator.h"
#include "Tiling.h"

namespace rnnc::polyhedral {

/// The plan's schedule that such a call takes. Null if it has none.
sched::ScheduleOp scheduleFor(const Problem &problem, Sizes sizes,
                              int64_t threads);

/// Plays a written schedule through, tile by tile, since a person may have
/// given it a form that no `Strategy` has.
Timeline replay(const Tiling &tiling, const CostModel &model, Sizes sizes,
                int64_t threads, std::vector<BusySpan> &spans);

} // namespace rnnc::polyhedral

#endif

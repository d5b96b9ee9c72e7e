#include "Variables.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

VariableLayout::VariableLayout(kern::SystemOp system,
                               sched::ScheduleOp schedule) {
  for (auto ring : schedule.getOps<sched::RingOp>())
    rings[ring.getVariable()] = int64_t(ring.getSteps());
  for (auto buffer : system.getOps<kern::BufferOp>()) {
    if (homeOf(buffer))
      continue;
    int64_t &floats = floatsOfRings[ringSteps(buffer)];
    offsets[buffer] = floats;
    floats += strideOf(buffer) * int64_t(system.getBeams());
  }
}

/// A call that is shorter than a ring does not reach its last slots.
static Int stepsKept(int64_t ring, Int steps) {
  return ring == 0 ? steps : min(steps, ring);
}

Int VariableLayout::floatsBelow(int64_t ring, Int steps) const {
  Int total = (*steps.emitter)(0);
  for (auto [smaller, floats] : floatsOfRings)
    if (smaller < ring)
      total = total + floats * stepsKept(smaller, steps);
  return total;
}

Int VariableLayout::floatsBefore(kern::BufferOp buffer, Int steps) const {
  return floatsBelow(ringSteps(buffer), steps) +
         offsets.at(buffer) * stepsKept(ringSteps(buffer), steps);
}

#ifndef RNNC_TARGET_CPU_VARIABLES_H
#define RNNC_TARGET_CPU_VARIABLES_H

#include "Emitter.h"

namespace rnnc::cpu {

/// Where one schedule keeps a system's kern.buffer ops. Those that keep the
/// same number of steps lie together, so that few sizes are open.
class VariableLayout {
public:
  VariableLayout(kern::SystemOp system, sched::ScheduleOp schedule);

  /// 0 for a buffer that is kept whole.
  int64_t ringSteps(kern::BufferOp buffer) const {
    return rings.lookup(buffer.getName());
  }
  /// Null unless it lives in a result, and so needs no place here.
  mlir::Value homeOf(kern::BufferOp buffer) const {
    return ringSteps(buffer) == 0 ? buffer.getHome() : nullptr;
  }
  static int64_t strideOf(kern::BufferOp buffer) {
    return int64_t(buffer.getStride().value_or(kern::elementsOf(buffer)));
  }

  /// Both count floats for each row, in a call of so many `steps`.
  Int floatsBefore(kern::BufferOp buffer, Int steps) const;
  Int floats(Int steps) const { return floatsBelow(INT64_MAX, steps); }

private:
  Int floatsBelow(int64_t ring, Int steps) const;

  llvm::StringMap<int64_t> rings;
  /// For each step: the floats of all buffers with a ring of some size, and
  /// those of them that come before each buffer.
  std::map<int64_t, int64_t> floatsOfRings;
  llvm::DenseMap<mlir::Operation *, int64_t> offsets;
};

} // namespace rnnc::cpu

#endif

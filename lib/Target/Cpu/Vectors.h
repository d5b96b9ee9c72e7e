// Arithmetic on whole vectors in memory, whose width is known.

#ifndef RNNC_TARGET_CPU_VECTORS_H
#define RNNC_TARGET_CPU_VECTORS_H

#include "Emitter.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace rnnc::cpu {

mlir::VectorType floatVector(Emitter &e, int64_t lanes);
/// `scalar` in the shape of `like`, which may be a scalar too.
mlir::Value splat(Emitter &e, mlir::Type like, mlir::Value scalar);
mlir::Value number(Emitter &e, mlir::Type type, double value);

/// A vector of the floats that lie `stride` apart.
mlir::Value loadStrided(Emitter &e, mlir::Value first, int64_t stride,
                        int64_t lanes);
void fillFloats(Emitter &e, mlir::Value first, int64_t count, double value);

/// Loads the channels from `first` on.
using Channels = llvm::function_ref<mlir::Value(Int first, mlir::VectorType)>;
mlir::Value foldChannels(Emitter &e, mlir::vector::CombiningKind kind,
                         int64_t width, Channels channels);
mlir::Value emitDot(Emitter &e, mlir::Value a, mlir::Value b, int64_t width);
/// to += factor * from
void emitAddScaled(Emitter &e, mlir::Value to, mlir::Value factor,
                   mlir::Value from, int64_t width);
mlir::Value emitArgMax(Emitter &e, mlir::Value source, int64_t width);

/// A sum of exponentials, lane by lane, in one pass: it is kept relative to the
/// largest term so far.
struct LogSum {
  LogSum(Emitter &e, mlir::Type type);
  LogSum(mlir::ValueRange carried) : largest(carried[0]), sum(carried[1]) {}
  Emitter::Values carried() const { return {largest, sum}; }
  /// Returns the factor by which earlier terms shrank.
  mlir::Value add(Emitter &e, mlir::ValueRange terms);
  /// exp(term - largest)
  mlir::Value relative(Emitter &e, mlir::Value term) const;
  mlir::Value total(Emitter &e) const;

  mlir::Value largest, sum;
};

/// The `largest` that `emitLogSumExp` ends with.
mlir::Value emitPivot(Emitter &e, mlir::Value source, int64_t width);

/// `visit` sees each block as it passes: where it starts, its size, and the
/// largest of its vectors.
LogSum emitLogSumExp(
    Emitter &e, mlir::Value source, int64_t width,
    llvm::function_ref<void(Int, int64_t, mlir::Value)> visit = nullptr);

/// Turns f32 indices into i32. Any that is not in 0..`count` - 1 makes the call
/// fail, and is brought into range.
mlir::Value emitCheckedIndex(Emitter &e, mlir::Value index, int64_t count,
                             mlir::Value context, mlir::Location loc);
mlir::Value emitGather(Emitter &e, mlir::Value source, mlir::Value indices);

} // namespace rnnc::cpu

#endif

// bf16 weights lie in pairs, of two successive inputs for each output.

#ifndef RNNC_TARGET_CPU_BFLOAT_H
#define RNNC_TARGET_CPU_BFLOAT_H

#include "Emitter.h"

namespace rnnc::cpu {

/// The first or the second of each of `lanes` pairs, as floats.
mlir::Value loadWidenedBfloats(Emitter &e, int64_t lanes, mlir::Value pairs,
                               bool second);

/// Rounds `depth` floats, and fills the last pair with a zero.
void emitRoundToBfloats(Emitter &e, mlir::Value from, int64_t depth,
                        mlir::Value to);
/// `a` and `b` hold a pair for each sum, in any type.
mlir::Value addBfloatProducts(Emitter &e, const target::Description &cpu,
                              mlir::Value a, mlir::Value b, mlir::Value sums);

} // namespace rnnc::cpu

#endif

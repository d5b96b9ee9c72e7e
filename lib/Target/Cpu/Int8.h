// int8 weights meet operands that are scaled to 16-bit integers, so that one
// instruction forms two products, and the operands lose next to nothing.

#ifndef RNNC_TARGET_CPU_INT8_H
#define RNNC_TARGET_CPU_INT8_H

#include "Emitter.h"

namespace rnnc::cpu {

/// Turns a panel's [depth][16] floats into [depth / 2][16][2] bytes, followed
/// by the 16 scales. False if a weight is not finite.
bool quantizeWeights(llvm::ArrayRef<float> weights, char *to);

/// The room for a quantised operand: its integers, then its scale.
int64_t floatsToQuantize(int64_t depth);
void emitQuantize(Emitter &e, mlir::Value from, int64_t depth, mlir::Value to);
mlir::Value loadOperandScale(Emitter &e, mlir::Value operand, int64_t depth);

/// Both give two 16-bit elements of the depth for each of `lanes` outputs.
mlir::Value loadOperandPair(Emitter &e, int64_t lanes, mlir::Value operand,
                            Int pair);
mlir::Value loadWeightPairs(Emitter &e, int64_t lanes, mlir::Value weights);
mlir::Value addPairProducts(Emitter &e, const target::Description &cpu,
                            mlir::Value a, mlir::Value b, mlir::Value sums);

} // namespace rnnc::cpu

#endif

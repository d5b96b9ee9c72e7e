// int8 weights meet operands that are scaled to 16-bit integers, so that one
// instruction forms two products, and the operands lose next to nothing.

#ifndef RNNC_TARGET_CPU_INT8_H
#define RNNC_TARGET_CPU_INT8_H

#include "Emitter.h"

namespace rnnc::cpu {

/// Where an element of [depth][16] goes in [depth / 2][16][2].
size_t placeInPairs(size_t index);

/// Turns a panel's [depth][16] floats into [depth / 2][16][2] bytes, followed
/// by the 16 scales. False if a weight is not finite.
bool quantizeWeights(llvm::ArrayRef<float> weights, char *to);

/// The same for whole numbers, as their distances from each lane's least one,
/// followed by those 16 as i32. False if a distance is above 255.
bool offsetWeights(llvm::ArrayRef<float> weights, char *to);

/// The room for a quantised operand: its integers, its scale, and their sum.
int64_t floatsToQuantize(int64_t depth);
/// For `isWhole` weights the scale is a power of two, which keeps small whole
/// numbers exact.
void emitQuantize(Emitter &e, mlir::Value from, int64_t depth, bool isWhole,
                  mlir::Value to);
/// Only for whole weights.
mlir::Value loadOperandSum(Emitter &e, mlir::Value operand, int64_t depth);
mlir::Value loadOperandScale(Emitter &e, mlir::Value operand, int64_t depth);

/// Both give two 16-bit elements of the depth for each of `lanes` outputs.
mlir::Value loadOperandPair(Emitter &e, int64_t lanes, mlir::Value operand,
                            Int pair);
mlir::Value loadWeightPairs(Emitter &e, int64_t lanes, mlir::Value weights,
                            bool isWhole);
mlir::Value addPairProducts(Emitter &e, const target::Description &cpu,
                            mlir::Value a, mlir::Value b, mlir::Value sums);

} // namespace rnnc::cpu

#endif

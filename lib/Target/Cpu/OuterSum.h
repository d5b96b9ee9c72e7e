#ifndef RNNC_TARGET_CPU_OUTERSUM_H
#define RNNC_TARGET_CPU_OUTERSUM_H

#include "Lowering.h"

namespace rnnc::cpu {

void lowerOuterSum(Lowering &lowering, kern::OuterSumOp op);

} // namespace rnnc::cpu

#endif

#ifndef RNNC_TARGET_CPU_DECODE_H
#define RNNC_TARGET_CPU_DECODE_H

#include "Lowering.h"

namespace rnnc::cpu {

/// Deals the rows out to the team, which runs Runtime/Decode.cpp on each.
void lowerDecode(Lowering &lowering, rnn::DecodeOp op);

} // namespace rnnc::cpu

#endif

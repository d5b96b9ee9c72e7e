#ifndef RNNC_TARGET_CPU_INLINEPRODUCT_H
#define RNNC_TARGET_CPU_INLINEPRODUCT_H

#include "KernelCall.h"

namespace rnnc::cpu {

/// Each gate's sums for `count` channels of one row. They start with a panel,
/// and end with one or with the last channel.
Emitter::Values emitInlineProduct(const target::Description &cpu,
                                  const TableLine &row,
                                  kern::ContractOp product, Int channel,
                                  int64_t count);

} // namespace rnnc::cpu

#endif

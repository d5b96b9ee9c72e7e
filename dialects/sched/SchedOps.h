#ifndef RNNC_DIALECTS_SCHED_SCHEDOPS_H
#define RNNC_DIALECTS_SCHED_SCHEDOPS_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "sched/SchedDialect.h.inc"
#define GET_OP_CLASSES
#include "sched/SchedOps.h.inc"

namespace rnnc::sched {

/// Channels are split in multiples of one cache line of f32.
constexpr int64_t channelGrain = 16;

/// The name of a statement's result in accesses and rings.
std::string variableName(llvm::StringRef statement, unsigned result);

} // namespace rnnc::sched

#endif

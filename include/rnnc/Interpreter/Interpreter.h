// Defines what the IR means, in float64 and as plainly as it can. It shares
// nothing with the lowering, which makes it the oracle for every schedule.

#ifndef RNNC_INTERPRETER_INTERPRETER_H
#define RNNC_INTERPRETER_INTERPRETER_H

#include "rnnc/Support/Signature.h"

#include "llvm/Support/Error.h"

namespace rnnc {

/// Floating-point outputs come back as float64.
llvm::Expected<std::vector<Array>> interpret(mlir::ModuleOp module,
                                             const Signature &signature,
                                             llvm::ArrayRef<int64_t> sizes,
                                             llvm::ArrayRef<Array> inputs);

/// The value of a tensor that is computed from constants alone.
llvm::Expected<Array> interpretConstant(mlir::Value value,
                                        const ElementType *type);

} // namespace rnnc

#endif

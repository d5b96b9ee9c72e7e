// What running code reports: its failures, and each thread's activity. That
// costs one store, to a word that `rnnc bench --profile` samples.

#ifndef RNNC_TARGET_CPU_ACTIVITIES_H
#define RNNC_TARGET_CPU_ACTIVITIES_H

#include "Emitter.h"
#include "rnnc/Runtime/Program.h"

namespace rnnc::cpu {

/// "line 12", or an ONNX node.
std::string describeSource(mlir::Location loc);
/// Makes the call end with RNNC_INVALID_DATA, once it has run to its end.
void emitFailure(Emitter &e, mlir::Value context, llvm::StringRef message);

void markActivity(Emitter &e, mlir::Value context, IntOperand thread,
                  llvm::StringRef name, mlir::Location source);
void markActivity(Emitter &e, mlir::Value context, IntOperand thread,
                  StandardActivity activity);

} // namespace rnnc::cpu

#endif

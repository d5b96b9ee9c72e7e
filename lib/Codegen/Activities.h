// Each thread shows what it is doing in a word of its own, which costs one
// store, and which `rnnc bench --profile` samples.

#ifndef RNNC_CODEGEN_ACTIVITIES_H
#define RNNC_CODEGEN_ACTIVITIES_H

#include "Emitter.h"
#include "rnnc/Runtime/Program.h"

namespace rnnc::codegen {

void markActivity(Emitter &e, mlir::Value context, Operand thread,
                  llvm::StringRef name, mlir::Location source);
void markActivity(Emitter &e, mlir::Value context, Operand thread,
                  StandardActivity activity);

} // namespace rnnc::codegen

#endif

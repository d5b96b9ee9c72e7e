#include "rnnc/Import/Import.h"
mlir::OwningOpRef<mlir::ModuleOp> rnnc::importOnnx(mlir::MLIRContext *, llvm::MemoryBufferRef, const InputChoices &) { return nullptr; }

#ifndef RNNC_DRIVER_DIAGNOSTICS_H
#define RNNC_DRIVER_DIAGNOSTICS_H

#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/MemoryBuffer.h"

namespace rnnc::driver {

/// Like LLVM's own, but its column and caret count characters, not bytes.
void report(const mlir::Diagnostic &diagnostic, llvm::MemoryBufferRef file);

/// Shows the user's command with `flags` in place of its --shape and --const.
void suggestCommand(llvm::ArrayRef<char *> arguments,
                    llvm::ArrayRef<std::string> flags);

} // namespace rnnc::driver

#endif

// From the LLVM dialect to files. All of it throws Refusal.

#ifndef RNNC_BACKEND_BACKEND_H
#define RNNC_BACKEND_BACKEND_H

#include "rnnc/Backend/Processor.h"
#include "rnnc/Support/Signature.h"

#include "llvm/IR/Module.h"
#include "llvm/Support/CodeGen.h"

namespace rnnc::backend {

/// What a library offers.
struct Interface {
  /// The C identifier that its functions start with.
  std::string name;
  Signature signature;
  int maxThreads;
  /// The symbol through which a generic loader finds it.
  llvm::StringRef descriptor;
  /// The name and the source of each thing that a thread can be doing.
  std::vector<std::pair<std::string, std::string>> activities = {
      {"idle", ""}, {"waiting", ""}};
};

/// Links in the runtime, adds the C API, and optimises.
std::unique_ptr<llvm::Module> buildLlvmModule(mlir::ModuleOp module,
                                              llvm::LLVMContext &context,
                                              const Interface &interface,
                                              const Processor &processor);
/// Defines `rnnc_program` and the exported functions.
void defineApi(llvm::Module &module, const Interface &interface,
               const Processor &processor);
std::string generateCode(llvm::Module &module, const Processor &processor,
                         llvm::CodeGenFileType type);
std::string linkLibrary(llvm::StringRef object, llvm::StringRef soName,
                        const Processor &processor);

std::string generateHeader(const Interface &interface);

} // namespace rnnc::backend

#endif

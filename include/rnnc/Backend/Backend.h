// From the LLVM dialect to files. All of it throws Refusal.

#ifndef RNNC_BACKEND_BACKEND_H
#define RNNC_BACKEND_BACKEND_H

#include "rnnc/Backend/Processor.h"
#include "rnnc/Support/Files.h"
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

/// Links in the runtime and adds the C API. What needs the whole module, such
/// as inlining, is done by then.
std::unique_ptr<llvm::Module> buildLlvmModule(mlir::ModuleOp module,
                                              llvm::LLVMContext &context,
                                              const Interface &interface,
                                              const Processor &processor);
/// Defines `rnnc_program` and the exported functions.
void defineApi(llvm::Module &module, const Interface &interface,
               const Processor &processor);

/// Both take a module from `buildLlvmModule`, or a part of one.
void optimize(llvm::Module &module, const Processor &processor);
void generateCode(llvm::Module &module, const Processor &processor,
                  llvm::CodeGenFileType type, const std::string &path);
/// Does both, on several threads. Returns the object files, which are in
/// `folder` and do not depend on the number of cores.
std::vector<std::string> compileInParts(llvm::Module &module,
                                        const Processor &processor,
                                        const ScratchFolder &folder);
void linkLibrary(llvm::ArrayRef<std::string> objects, llvm::StringRef soName,
                 const Processor &processor, const std::string &path);

std::string generateHeader(const Interface &interface);

} // namespace rnnc::backend

#endif

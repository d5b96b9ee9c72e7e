// From the LLVM dialect to files. All of it throws Refusal.

#ifndef RNNC_DRIVER_BACKEND_H
#define RNNC_DRIVER_BACKEND_H

#include "Target.h"
#include "rnnc/Support/Signature.h"

#include "llvm/IR/Module.h"
#include "llvm/Support/CodeGen.h"

namespace rnnc::driver {

/// What a library offers.
struct Interface {
  /// The C identifier that its functions start with.
  std::string name;
  Signature signature;
  int maxThreads;
  /// The symbol through which a generic loader finds it.
  llvm::StringRef descriptor;
  bool usesGnuOpenMp;
  /// The name and the source of each thing that a thread can be doing.
  std::vector<std::pair<std::string, std::string>> activities = {
      {"idle", ""}, {"waiting", ""}};
};

/// Links in the runtime, adds the C API, and optimises.
std::unique_ptr<llvm::Module> buildLlvmModule(mlir::ModuleOp module,
                                              llvm::LLVMContext &context,
                                              const Interface &interface,
                                              const Target &target);
/// Defines `rnnc_program` and the exported functions.
void defineApi(llvm::Module &module, const Interface &interface,
               const Target &target);
std::string generateCode(llvm::Module &module, const Target &target,
                         llvm::CodeGenFileType type);
std::string linkLibrary(llvm::StringRef object, llvm::StringRef soName,
                        const Target &target);

std::string generateHeader(const Interface &interface);

/// A folder that goes away with its contents.
class ScratchFolder {
public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder &) = delete;
  ~ScratchFolder();
  std::string operator/(const llvm::Twine &name) const {
    return (path + "/" + name).str();
  }

private:
  llvm::SmallString<128> path;
};

} // namespace rnnc::driver

#endif

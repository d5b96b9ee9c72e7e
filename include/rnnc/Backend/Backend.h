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
  /// The symbol through which a generic loader finds it. Without one, it has no
  /// typed functions either, and serves another model of the library.
  llvm::StringRef descriptor;
  /// Tells its streams' states from those of other models.
  uint64_t fingerprint = 0;
  /// Whether `create` makes all pages exist that a call may touch.
  bool touchesPages = true;
  /// What `set_weights` takes, and the model that prepares them.
  std::vector<Signature::Tensor> weights;
  std::string preparation;
  /// The name and the source of each thing that a thread can be doing.
  std::vector<std::pair<std::string, std::string>> activities = {
      {"idle", ""}, {"waiting", ""}};
};

/// A model in the LLVM dialect, for one CPU.
struct Variant {
  mlir::ModuleOp module;
  const Interface *interface;
  const Processor *processor;
};

/// Links in the runtime and adds the C API, which uses the first variant that a
/// CPU can run. What needs the whole module, such as inlining, is done by then.
std::unique_ptr<llvm::Module> buildLlvmModule(llvm::ArrayRef<Variant> variants,
                                              llvm::LLVMContext &context);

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

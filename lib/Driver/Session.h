#ifndef RNNC_DRIVER_SESSION_H
#define RNNC_DRIVER_SESSION_H

#include "rnnc/Backend/Backend.h"
#include "rnnc/Driver/Pipeline.h"
#include "rnnc/Import/Import.h"
#include "rnnc/Polyhedral/Candidates.h"

#include "mlir/IR/DialectResourceBlobManager.h"

namespace rnnc::driver {

enum class Form { Rnn, Sched, Kernels, Loops, Llvm, Asm, Weights, Obj, Lib };

struct CompileOptions {
  PipelineOptions pipeline;
  WeightSource weights;
  /// Whether a .rnn model without weights takes seed 0.
  bool maySeed = false;
  InputChoices inputs;
  bool stream = false, train = false;
  /// Whether the imported weights are still needed after the compile.
  bool keepsWeights = false;
  /// `cpu` may name several, between commas.
  std::string triple, cpu;
  /// With `train`, whether the library also has the model without saved
  /// outputs.
  bool withEvaluation = false;
  /// From --tune, each for the model (0) or its gradients (1). The last counts.
  std::vector<std::pair<size_t, Pin>> pins;
  /// Whether only errors are shown, and whether not even those are.
  bool isQuiet = false, isSilent = false;
};

/// Thrown when the cause is already on standard error.
struct Reported {
  /// Choices with which the import would succeed, and the flags that make them.
  /// Those replace the command's own --shape and --const.
  std::vector<std::string> flags;
  InputChoices inputs;
};

/// One model on its way through the compiler.
class Session {
public:
  Session(const std::string &path, const CompileOptions &options);

  /// Runs a stage on the module.
  void run(void (*addStage)(mlir::OpPassManager &, const PipelineOptions &));
  /// Runs all that `form` needs. `output` is where the first file should go.
  std::vector<OutputFile> emit(Form form, const std::string &output);

  /// Runs the plan stage. With each system's candidates comes its part.
  std::vector<std::pair<size_t, std::vector<Candidate>>>
  listCandidates(llvm::ArrayRef<int64_t> sizes);

  /// Of the model itself, without its gradients.
  mlir::ModuleOp module() const { return *parts[0].module; }
  const Signature &signature() const { return parts[0].interface.signature; }
  bool hasGradients() const { return find(Gradients) != nullptr; }
  bool hasParameters() const { return numParameters > 0; }
  const PipelineOptions &pipelineOptions() const { return parts[0].pipeline; }

private:
  /// Beside the model: its gradients, the model for evaluation alone, and the
  /// work on weights that come after `create`.
  enum Role { Model, Gradients, Evaluation, Weights };
  struct Part {
    Role role;
    mlir::OwningOpRef<mlir::ModuleOp> module;
    PipelineOptions pipeline;
    const backend::Processor *processor;
    backend::Interface interface;
  };

  using Resources =
      llvm::DenseSet<mlir::DialectResourceBlobManager::BlobEntry *>;

  mlir::OwningOpRef<mlir::ModuleOp> import(const CompileOptions &options);
  const Part *find(Role role) const;
  void addPart(Role role, mlir::OwningOpRef<mlir::ModuleOp> module);
  void describeParts(bool train);
  void copyForEachCpu();
  void storeByToken();
  Resources findResources() const;
  void releaseAllBut(const Resources &kept);
  std::string print();
  std::string lowerTo(Form form, llvm::StringRef fileName);
  std::unique_ptr<llvm::Module> linkParts(llvm::LLVMContext &llvmContext);
  std::string compileLlvm(Form form, llvm::StringRef fileName);

  std::vector<backend::Processor> processors;
  std::vector<std::pair<size_t, Pin>> pins;
  bool keepsWeights, isForTerminal = false;
  std::unique_ptr<llvm::MemoryBuffer> file;
  mlir::MLIRContext context;
  /// All roles for the first CPU, then all for the next.
  std::vector<Part> parts;
  /// Whether the functions are named NAME_forward and NAME_backward.
  bool isTraining;
  size_t numParameters = 0;
};

} // namespace rnnc::driver

#endif

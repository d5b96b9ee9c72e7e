#ifndef RNNC_BACKEND_API_H
#define RNNC_BACKEND_API_H

#include "rnnc/Backend/Backend.h"

namespace rnnc::backend {

/// How the carried tensors divide among the streams of a batch.
struct StreamLayout {
  explicit StreamLayout(const Signature &signature);

  /// Why they do not, or else empty.
  std::string refusal;
  /// As `state_bytes` and `streams_size` in the descriptor.
  int64_t stateBytes = 0, streamsSize = -1;
  std::vector<CarriedTensor> carried;
};

/// Gives the modules one `rnnc_weights`, which has once what they have in
/// common. Returns where the weights of each are in it.
std::vector<std::vector<WeightRun>>
shareWeights(llvm::ArrayRef<std::unique_ptr<llvm::Module>> modules);

/// Defines `rnnc_program`, and makes all else in the module private.
llvm::GlobalVariable *defineProgram(llvm::Module &module,
                                    const Variant &variant,
                                    llvm::ArrayRef<WeightRun> runs);

/// Defines the exported functions. Several programs need the runtime's
/// `rnnc_pick`.
void defineFunctions(llvm::Module &module, const Interface &interface,
                     llvm::ArrayRef<llvm::Constant *> programs);

} // namespace rnnc::backend

#endif

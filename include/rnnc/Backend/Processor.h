#ifndef RNNC_BACKEND_PROCESSOR_H
#define RNNC_BACKEND_PROCESSOR_H

#include "rnnc/Runtime/Program.h"
#include "rnnc/Target/Description.h"

#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/Target/TargetMachine.h"

namespace rnnc::backend {

/// The CPU that a library is for, as LLVM knows it.
class Processor {
public:
  /// Empty names mean this machine's.
  Processor(llvm::StringRef triple, llvm::StringRef cpu);

  /// For names that commas separate. Those with more extensions come first.
  static std::vector<Processor> list(llvm::StringRef triple,
                                     llvm::StringRef cpus);

  const target::Description &description() const;
  bool widensHalves() const { return !isX86() || has("f16c"); }
  bool hasBfloatDot() const;
  /// Lets `function` use all of the CPU. Others keep to the architecture's
  /// baseline, so that they can run far enough to say that a CPU is too old.
  void specialize(llvm::Function &function) const;
  std::array<uint32_t, NumCpuWords> requiredFeatures() const;
  bool isX86() const { return triple.isX86(); }
  /// One for each thread that compiles.
  std::unique_ptr<llvm::TargetMachine> createMachine() const;

  std::string cpu;
  llvm::Triple triple;

private:
  bool has(llvm::StringRef feature) const;

  std::string features;
  std::unique_ptr<llvm::MCSubtargetInfo> subtarget;
};

} // namespace rnnc::backend

#endif

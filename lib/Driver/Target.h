#ifndef RNNC_DRIVER_TARGET_H
#define RNNC_DRIVER_TARGET_H

#include "rnnc/Driver/Pipeline.h"
#include "rnnc/Runtime/Program.h"

#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/Target/TargetMachine.h"

namespace rnnc::driver {

/// The CPU that a library is for.
class Target {
public:
  /// Empty names mean this machine's.
  Target(llvm::StringRef triple, llvm::StringRef cpu);

  void describeTo(PipelineOptions &options) const;
  /// Lets `function` use all of the CPU. Others keep to the architecture's
  /// baseline, so that they can run far enough to say that a CPU is too old.
  void specialize(llvm::Function &function) const;
  std::array<uint32_t, NumCpuWords> requiredFeatures() const;
  bool isX86() const { return machine->getTargetTriple().isX86(); }

  std::string cpu;
  std::unique_ptr<llvm::TargetMachine> machine;

private:
  bool has(llvm::StringRef feature) const;

  std::string features;
  std::unique_ptr<llvm::MCSubtargetInfo> subtarget;
};

} // namespace rnnc::driver

#endif

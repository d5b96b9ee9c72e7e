#include "rnnc/Driver/Pipeline.h"

#include "mlir/Conversion/Passes.h"
#include "mlir/Dialect/Affine/Transforms/Passes.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/OpenMP/OpenMPToLLVMIRTranslation.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace rnnc;

void rnnc::addTrainingStage(OpPassManager &passes,
                            const PipelineOptions &options) {
  passes.addPass(createSimplifyCellsPass());
  passes.addPass(createDifferentiatePass({options.frozen}));
}

void rnnc::addPlanStage(OpPassManager &passes, const PipelineOptions &) {
  passes.addPass(createDropGradientsPass());
  passes.addPass(createCSEPass());
  passes.addPass(createFuseSystemsPass());
  passes.addPass(createSimplifyCellsPass());
  passes.addPass(createSplitCellsPass());
  passes.addPass(createExtractPlanPass());
}

void rnnc::addScheduleStage(OpPassManager &passes,
                            const PipelineOptions &options) {
  passes.addPass(createSchedulePass(options.forScheduling()));
  passes.addPass(createStoragePass());
  passes.addPass(createVerifySchedulePass());
}

void rnnc::addLoopStage(OpPassManager &passes, const PipelineOptions &options) {
  passes.addPass(createGenerateLoopsPass());
  passes.addPass(createFuseOpsPass());
  passes.addPass(createExpandIndicesPass());
  passes.addPass(createBuildEntryPass());
  passes.addPass(createLowerSystemsPass(
      {options.oneDnn, options.vectorLanes, options.vectorRegisters,
       options.schedule == "sequential" ? 1 : options.threads,
       options.weightBytes, options.widenedLanes}));
  passes.addPass(bufferization::createEmptyTensorEliminationPass());
  passes.addPass(bufferization::createOneShotBufferizePass());
  passes.addPass(createExplicitLayoutsPass());
  passes.addPass(createCanonicalizerPass());
  passes.addPass(createCSEPass());
  passes.addPass(createCanonicalizerPass());
  passes.addPass(createPlanArenaPass());
  passes.addPass(createOutlineOpsPass());
  passes.addPass(createOpenTeamPass());
  passes.addPass(createConvertLinalgToLoopsPass());
  passes.addPass(createApproximateMathPass());
  passes.addPass(createCSEPass());
}

void rnnc::addLlvmStage(OpPassManager &passes, const PipelineOptions &) {
  passes.addPass(createVerifyLayoutsPass());
  passes.addPass(memref::createExpandStridedMetadataPass());
  passes.addPass(createLowerAffinePass());
  passes.addPass(createSCFToControlFlowPass());
  passes.addPass(createConvertMathToLLVMPass());
  passes.addPass(createConvertMathToLibmPass());
  passes.addPass(createConvertVectorToLLVMPass());
  passes.addPass(createArithToLLVMConversionPass());
  passes.addPass(createConvertToLLVMPass());
  passes.addPass(createReconcileUnrealizedCastsPass());
}

DialectRegistry rnnc::allDialects() {
  DialectRegistry registry;
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerOpenMPDialectTranslation(registry);
  registry.insert<rnn::RnnDialect, sched::SchedDialect>();
  return registry;
}

namespace {
struct StageOptions : PassPipelineOptions<StageOptions> {
  Option<std::string> schedule{*this, "schedule", llvm::cl::init("auto")};
  Option<int> threads{*this, "threads", llvm::cl::init(2)};
  Option<bool> oneDnn{*this, "onednn"};
};
} // namespace

void rnnc::registerPassesAndStages() {
  registerRnncPasses();
  auto add = [](StringRef name, StringRef summary, auto addStage) {
    PassPipelineRegistration<StageOptions>(
        name, summary, [=](OpPassManager &passes, const StageOptions &given) {
          addStage(passes, PipelineOptions{given.schedule, given.threads,
                                           given.oneDnn});
        });
  };
  add("rnnc-train", "Stage 0, for training: add the gradients",
      addTrainingStage);
  add("rnnc-plan", "Stage 1: from systems to their scheduling problems",
      addPlanStage);
  add("rnnc-schedule", "Stage 2: choose, store and check schedules",
      addScheduleStage);
  add("rnnc-loops", "Stage 3: to loops, vectors and OpenMP", addLoopStage);
  add("rnnc-llvm", "Stage 4: to the LLVM dialect", addLlvmStage);
}

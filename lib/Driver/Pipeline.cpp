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

void rnnc::addStackPasses(OpPassManager &passes, const PipelineOptions &) {
  passes.addPass(createDropGradientsPass());
  passes.addPass(createRaiseLayersPass());
  passes.addPass(createAbsorbEpiloguesPass());
  passes.addPass(createCSEPass());
  passes.addPass(createFuseSystemsPass());
  passes.addPass(createSimplifyCellsPass());
  passes.addPass(createJoinEpiloguesPass());
}

void rnnc::addPlanStage(OpPassManager &passes, const PipelineOptions &options) {
  addStackPasses(passes, options);
  if (options.schedule == "scan" || options.schedule == "auto")
    passes.addPass(
        createScanPass({options.schedule == "scan", options.threads}));
  passes.addPass(createHoistInvariantsPass());
  passes.addPass(createFormSweepsPass());
  passes.addPass(createSplitCellsPass());
  passes.addPass(createSliceNestsPass({options.cpu}));
  passes.addPass(createExtractPlanPass({options.cpu}));
}

void rnnc::addScheduleStage(OpPassManager &passes,
                            const PipelineOptions &options) {
  passes.addPass(createSchedulePass(options.forScheduling()));
  passes.addPass(createStoragePass());
  passes.addPass(createVerifySchedulePass());
}

static void addKernelPasses(OpPassManager &passes,
                            const PipelineOptions &options) {
  passes.addPass(createFormKernelsPass());
  passes.addPass(createMergeGatesPass());
  passes.addPass(createChooseProvidersPass({options.oneDnn, options.cpu}));
  passes.addPass(createEncodeWeightsPass(
      {options.weightBytes, options.isBfloat, options.hasBfloatDot}));
  passes.addPass(createFuseMapsPass());
  passes.addPass(createShareKernelsPass());
  BlockPassOptions blocking = options.blocking;
  blocking.cpu = options.cpu;
  passes.addPass(createBlockPass(blocking));
  passes.addPass(createAssignStoragePass({options.cpu}));
  passes.addPass(createPlanPrefetchesPass());
}

void rnnc::addKernelStage(OpPassManager &passes,
                          const PipelineOptions &options) {
  passes.addPass(createFuseOpsPass());
  passes.addPass(createReadUnpaddedPass());
  addKernelPasses(passes, options);
}

void rnnc::addLoopStage(OpPassManager &passes, const PipelineOptions &options) {
  passes.addPass(createGenerateLoopsPass());
  passes.addPass(createCSEPass());
  passes.addPass(createExpandIndicesPass());
  passes.addPass(createBuildEntryPass());
  int threads = options.schedule == "sequential" ? 1 : options.threads;
  passes.addPass(createLowerKernelsPass({options.cpu, threads}));
  passes.addPass(bufferization::createEmptyTensorEliminationPass());
  passes.addPass(bufferization::createOneShotBufferizePass());
  passes.addPass(createExplicitLayoutsPass());
  passes.addPass(createCanonicalizerPass());
  passes.addPass(createCSEPass());
  passes.addPass(createCanonicalizerPass());
  passes.addPass(createPlanArenaPass());
  passes.addPass(createOutlineOpsPass({options.cpu, threads}));
  passes.addPass(createStopEarlyPass());
  passes.addPass(createOpenTeamPass());
  passes.addPass(createConvertLinalgToLoopsPass());
  passes.addPass(createApproximateMathPass());
  passes.addPass(createCSEPass());
}

void rnnc::addLlvmStage(OpPassManager &passes, const PipelineOptions &options) {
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
  passes.addPass(createBindOpenMpPass({options.usesGnuOpenMp}));
}

DialectRegistry rnnc::allDialects() {
  DialectRegistry registry;
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerOpenMPDialectTranslation(registry);
  registry.insert<rnn::RnnDialect, sched::SchedDialect, kern::KernDialect>();
  return registry;
}

namespace {
struct StageOptions : PassPipelineOptions<StageOptions> {
  Option<std::string> schedule{*this, "schedule", llvm::cl::init("auto")};
  Option<int> threads{*this, "threads", llvm::cl::init(2)};
  Option<bool> oneDnn{*this, "onednn"};
  Option<std::string> cpu{*this, "cpu", llvm::cl::init("x86-64-v3")};
  Option<int> weightBytes{*this, "weight-bytes", llvm::cl::init(4)};
};

/// These name a CPU by its vectors.
struct LowerSystemsOptions : PassPipelineOptions<LowerSystemsOptions> {
  StringRef cpu() const {
    if (lanes >= 16)
      return widenedLanes >= 16 ? "x86-64-v4" : "znver4";
    return lanes >= 8 ? "x86-64-v3" : registers > 16 ? "generic" : "x86-64-v2";
  }

  Option<bool> oneDnn{*this, "onednn"};
  Option<int> lanes{*this, "vector-lanes", llvm::cl::init(8)};
  Option<int> registers{*this, "vector-registers", llvm::cl::init(16)};
  Option<int> threads{*this, "threads", llvm::cl::init(2)};
  Option<int> weightBytes{*this, "weight-bytes", llvm::cl::init(4)};
  Option<int> widenedLanes{*this, "widened-lanes", llvm::cl::init(8)};
};
} // namespace

void rnnc::registerPassesAndStages() {
  registerRnncPasses();
  auto add = [](StringRef name, StringRef summary, auto addStage) {
    PassPipelineRegistration<StageOptions>(
        name, summary, [=](OpPassManager &passes, const StageOptions &given) {
          addStage(passes,
                   PipelineOptions{given.schedule, given.threads, given.oneDnn,
                                   given.cpu, given.weightBytes});
        });
  };
  add("rnnc-train", "Stage 0, for training: add the gradients",
      addTrainingStage);
  add("rnnc-plan", "Stage 1: from systems to their scheduling problems",
      addPlanStage);
  add("rnnc-schedule", "Stage 2: choose, store and check schedules",
      addScheduleStage);
  add("rnnc-kernels", "Stage 3: to buffers, packs and kernels", addKernelStage);
  // Stage 3 leaves its own result as it is, so this one takes either level.
  add("rnnc-loops", "Stages 3 and 4: to loops, vectors and OpenMP",
      [](OpPassManager &passes, const PipelineOptions &options) {
        addKernelStage(passes, options);
        addLoopStage(passes, options);
      });
  add("rnnc-llvm", "Stage 5: to the LLVM dialect", addLlvmStage);
  PassPipelineRegistration<LowerSystemsOptions>(
      "rnn-lower-systems", "All kern passes, then cpu-lower-kernels",
      [](OpPassManager &passes, const LowerSystemsOptions &given) {
        addKernelPasses(passes, {.oneDnn = given.oneDnn,
                                 .cpu = given.cpu().str(),
                                 .weightBytes = given.weightBytes});
        passes.addPass(
            createLowerKernelsPass({given.cpu().str(), given.threads}));
      });
}

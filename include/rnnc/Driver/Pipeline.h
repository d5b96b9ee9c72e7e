// The compiler's stages. Each takes what the one before it gives.

#ifndef RNNC_DRIVER_PIPELINE_H
#define RNNC_DRIVER_PIPELINE_H

#include "rnnc/Passes.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Pass/PassManager.h"

namespace rnnc {

struct PipelineOptions {
  std::string schedule = "auto";
  int threads = 2;
  bool oneDnn = false;
  /// A name in the table of target::Description.
  std::string cpu = "x86-64-v3";
  int weightBytes = 4;
  /// As in kern-encode-weights.
  bool isBfloat = false, hasBfloatDot = false;
  bool usesGnuOpenMp = false;
  /// What --tune found, besides the CPU.
  BlockPassOptions blocking;
  /// For the training stage: the inputs that need no gradient.
  llvm::SmallVector<std::string> frozen;

  SchedulePassOptions forScheduling() const {
    return {schedule, threads, 0, 0, weightBytes, cpu};
  }
};

/// Only for --train, before all others.
void addTrainingStage(mlir::OpPassManager &passes,
                      const PipelineOptions &options);

/// The start of the plan stage, which finds the stacks of layers.
void addStackPasses(mlir::OpPassManager &passes,
                    const PipelineOptions &options);
void addPlanStage(mlir::OpPassManager &passes, const PipelineOptions &options);
void addScheduleStage(mlir::OpPassManager &passes,
                      const PipelineOptions &options);
void addKernelStage(mlir::OpPassManager &passes,
                    const PipelineOptions &options);
void addLoopStage(mlir::OpPassManager &passes, const PipelineOptions &options);
void addLlvmStage(mlir::OpPassManager &passes, const PipelineOptions &options);

mlir::DialectRegistry allDialects();
void registerPassesAndStages();

} // namespace rnnc

#endif

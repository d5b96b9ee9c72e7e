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
  int vectorLanes = 8, vectorRegisters = 16, widenedLanes = 8;
  /// The multiply-adds that a core can start in a cycle.
  int macsPerCycle = 16;
  int weightBytes = 4;
  /// For the training stage: the inputs that need no gradient.
  llvm::SmallVector<std::string> frozen;

  SchedulePassOptions forScheduling() const {
    return {schedule, threads, 0, macsPerCycle, weightBytes};
  }
};

/// Only for --train, before all others.
void addTrainingStage(mlir::OpPassManager &passes,
                      const PipelineOptions &options);

void addPlanStage(mlir::OpPassManager &passes, const PipelineOptions &options);
void addScheduleStage(mlir::OpPassManager &passes,
                      const PipelineOptions &options);
void addLoopStage(mlir::OpPassManager &passes, const PipelineOptions &options);
void addLlvmStage(mlir::OpPassManager &passes, const PipelineOptions &options);

mlir::DialectRegistry allDialects();
void registerPassesAndStages();

} // namespace rnnc

#endif

// The compiler's stages. Each takes what the one before it gives.

#ifndef RNNC_DRIVER_PIPELINE_H
#define RNNC_DRIVER_PIPELINE_H

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Pass/PassManager.h"

namespace rnnc {

struct PipelineOptions {
  std::string schedule = "auto";
  int threads = 2;
  bool oneDnn = false;
  int vectorLanes = 8, vectorRegisters = 16;
  /// The multiply-adds that a core can start in a cycle.
  int macsPerCycle = 16;
};

void addPlanStage(mlir::OpPassManager &passes, const PipelineOptions &options);
void addScheduleStage(mlir::OpPassManager &passes,
                      const PipelineOptions &options);
void addLoopStage(mlir::OpPassManager &passes, const PipelineOptions &options);
void addLlvmStage(mlir::OpPassManager &passes, const PipelineOptions &options);

mlir::DialectRegistry allDialects();
void registerPassesAndStages();

} // namespace rnnc

#endif

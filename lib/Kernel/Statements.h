// Ways from a kernel to its statements, and from a statement to its tiles.

#ifndef RNNC_KERNEL_STATEMENTS_H
#define RNNC_KERNEL_STATEMENTS_H

#include "rnnc/Passes.h"
#include "rnnc/Target/Description.h"

namespace rnnc::kernel {

/// A kernel, and the statements that apply it.
struct AppliedKernel {
  /// What each statement passes for a shared argument.
  llvm::SmallVector<mlir::Value> operandsFor(mlir::Value argument) const;
  /// Gives a contraction's weights another type, in the packs too.
  void retype(kern::ContractOp contract, kern::WeightsType type) const;

  kern::KernelOp op;
  llvm::SmallVector<kern::StatementOp> statements;
};

std::vector<AppliedKernel> findKernels(mlir::ModuleOp module);

/// The contractions of ordinary sums, without a semiring.
llvm::SmallVector<kern::ContractOp> productsOf(kern::KernelOp kernel);

/// The panels whose sums fit the registers. A quarter of those hold operands.
inline int64_t accumulatingPanels(const target::Description &cpu) {
  return cpu.registers() * 3 / 4 * cpu.lanes() / sched::channelGrain;
}

/// For each of a system's schedules, each statement's tile by its name.
using Tiles = std::vector<llvm::StringMap<sched::TileOp>>;
Tiles findTiles(mlir::SymbolTable &symbols, kern::SystemOp system);

} // namespace rnnc::kernel

#endif

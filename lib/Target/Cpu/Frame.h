#ifndef RNNC_TARGET_CPU_FRAME_H
#define RNNC_TARGET_CPU_FRAME_H

#include "Lowering.h"
#include "Scratch.h"
#include "Variables.h"

namespace rnnc::cpu {

/// A statement with its kernel, and its places in a thread's memory.
struct BoundStatement {
  kern::StatementOp op;
  KernelLayout kernel;
  ScratchLayout scratch;
  /// As in sched.statement.
  int64_t sweeps = 0;
};

/// The steps or blocks of a system's result, if it has any, then the rows.
llvm::SmallVector<Int> extentsOf(Emitter &e, mlir::OpResult result);

/// The addresses that one system's code refers to, as values in @rnnc_main.
struct Frame {
  /// Emits the results and the workspace before `system`.
  Frame(Lowering &lowering, kern::SystemOp system, sched::PlanOp plan);

  Int lengthOf(Emitter &e, unsigned axis, Int row) const;
  /// The index of a vector in a tensor of [steps..., rows, channels].
  Int positionOf(llvm::ArrayRef<Int> step, Int row) const;
  /// The vectors at one step of the first axis.
  Int rowsPerStep() const { return steps.size() == 2 ? rows * steps[1] : rows; }
  /// The same in one that is stored by token.
  Int tokenOf(Emitter &e, Int step, Int row) const;
  /// Of a kern.pack.
  mlir::Value weightsOf(Emitter &e, mlir::Value pack) const;
  /// Those weights, or what oneDNN has made of them.
  mlir::Value forKernel(Emitter &e, mlir::Value pack) const;

  kern::SystemOp system;
  llvm::SmallVector<sched::ScheduleOp> schedules;
  std::vector<VariableLayout> layouts;
  llvm::DenseMap<llvm::StringRef, BoundStatement> statements;
  llvm::DenseMap<mlir::Value, BoundView> views;
  /// The tensors that statements share, and the results.
  llvm::DenseMap<mlir::Value, BoundTensor> tensors;

  llvm::SmallVector<Int> steps;
  Int rows, threads;
  int64_t beams;
  mlir::Value context, pool, zeros;
  Emitter::Values resultBuffers, givenLengths;

  /// Parts of the workspace. `longest` holds the most steps of any row.
  mlir::Value counters, longest, order, packed, scratch, variables;
  /// If it stores or reads by token, the first token of each row.
  mlir::Value firstTokens;
  /// If the system can stop, each hypothesis's latest condition.
  mlir::Value stopFlags;
  Emitter::Values lengths;
  int64_t counterBytes = 0, scratchBytes = 0, packedInCall = 0;

  /// Two cache lines, since neighbouring lines are fetched in pairs.
  static constexpr int64_t counterStride = 2 * cacheLine;

private:
  void bindTensors(Emitter &e);
  void bindStatements(Lowering &lowering);
  void layOutWorkspace(Emitter &e);
  bool canStop() { return !system.getOps<kern::StopOp>().empty(); }

  /// In `pool` for a constant pack, and in `packed` for any other.
  llvm::DenseMap<mlir::Value, int64_t> packOffsets;
  /// Their places in Program::oneDnnProducts.
  llvm::DenseMap<mlir::Value, int64_t> oneDnnNumbers;
};

} // namespace rnnc::cpu

#endif

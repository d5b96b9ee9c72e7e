#ifndef RNNC_CODEGEN_FRAME_H
#define RNNC_CODEGEN_FRAME_H

#include "Kernel.h"
#include "WeightPool.h"

namespace rnnc::codegen {

/// A tensor from outside the system, read through an rnn.input.
struct Input {
  /// The vector of one step and row: in place if its channels are adjacent,
  /// otherwise copied to `spare`.
  mlir::Value locate(Emitter &e, llvm::ArrayRef<Int> steps, Int row,
                     mlir::Value spare) const;
  static bool isContiguous(rnn::InputOp op);

  rnn::InputOp op;
  mlir::Value data;
  llvm::SmallVector<Int> shape, symbols;
};

/// Where a result goes, besides the variable that other cells read.
struct Store {
  mlir::Operation *op;
  unsigned resultIndex;
  int64_t channel;
};

struct Statement {
  Kernel kernel;
  /// One for each of the kernel's destinations; no `op` for the variable.
  llvm::SmallVector<Store> stores;
  /// For each group of gates: an offset in the model's weights, or else in the
  /// frame's own packed weights.
  llvm::SmallVector<std::pair<bool, int64_t>> weights;

  /// Offsets in a thread's scratch memory, in bytes.
  llvm::SmallVector<int64_t> spares;
  int64_t table, sums, sink, scratchBytes;
};

/// Where one schedule keeps the variables.
struct Storage {
  struct Variable {
    /// 0 for a variable that is kept whole.
    int64_t ringSteps;
    int64_t rowStride;
    /// The floats before it, for each row: these, plus `wholeBefore` a step.
    int64_t ringsBefore, wholeBefore;
    /// Whether it goes from one core's cache to another's.
    bool travels;
    /// If set, it lives in this result of the system, and needs no place here.
    std::optional<Store> home;
  };

  Storage(rnn::SystemOp system, sched::ScheduleOp schedule);

  llvm::DenseMap<mlir::Value, Variable> variables;
  int64_t ringFloats = 0, wholeFloats = 0;
};

/// Everything that one system's code refers to. Its values are in @rnnc_main.
struct Frame {
  /// Emits the buffers and their addresses before `system`.
  Frame(Emitter &e, rnn::SystemOp system, sched::PlanOp plan,
        const LowerSystemsPassOptions &target, WeightPool &pool);

  Int lengthOf(Emitter &e, unsigned axis, Int row) const;
  /// The index of a vector in a tensor of [steps..., rows, channels].
  Int positionOf(llvm::ArrayRef<Int> step, Int row) const;

  rnn::SystemOp system;
  llvm::SmallVector<sched::ScheduleOp> schedules;
  std::vector<Storage> storages;
  llvm::MapVector<llvm::StringRef, Statement> statements;
  llvm::DenseMap<mlir::Value, Input> inputs;

  llvm::SmallVector<Int> steps;
  Int rows;
  int64_t beams;
  mlir::Value context, weights, zeros;
  Emitter::Values resultBuffers, results, givenLengths;

  /// Parts of the workspace. `longest` holds the most steps of any row.
  mlir::Value counters, longest, order, packed, scratch, variables;
  /// If the system can stop, each hypothesis's latest condition.
  mlir::Value stopFlags;
  Emitter::Values lengths;
  int64_t counterBytes = 0, scratchBytes = 0;

  /// Two cache lines, since neighbouring lines are fetched in pairs.
  static constexpr int64_t counterStride = 2 * cacheLine;

private:
  void bindTensors(Emitter &e);
  int64_t planStatements(const LowerSystemsPassOptions &target,
                         WeightPool &pool);
  void bindTables(Emitter &e, WeightPool &pool);
  void layOutWorkspace(Emitter &e, int64_t packedBytes, Int threads);
};

/// The address of a tensor's elements, once bufferization has placed them.
mlir::Value bufferOf(Emitter &e, mlir::Value tensor);

/// The reverse.
mlir::Value tensorOf(Emitter &e, mlir::Value buffer);
/// The caller's own buffer if `result` goes there unchanged, or a new one.
mlir::Value bufferFor(Emitter &e, mlir::Value result,
                      llvm::ArrayRef<Int> extents);

void lowerOuterSum(Emitter &e, rnn::OuterSumOp op,
                   const LowerSystemsPassOptions &target);

/// For rnnc_pack.
Emitter::Values packArguments(Emitter &e, mlir::Value to, mlir::Value from,
                              const Packing &packing);
/// The work before a system: lengths, padding and run-time weights.
void emitPreparation(Emitter &e, const Frame &frame);

/// Runs one tile; `coordinates` are those of sched.run.
void emitTile(Emitter &e, const Frame &frame, const Storage &storage,
              sched::TileOp tile, llvm::ArrayRef<Int> coordinates,
              mlir::Value scratch);

} // namespace rnnc::codegen

#endif

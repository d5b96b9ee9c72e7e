#ifndef RNNC_TARGET_CPU_LANES_H
#define RNNC_TARGET_CPU_LANES_H

#include "KernelCall.h"
#include "Semiring.h"

namespace rnnc::cpu {

/// A kernel's arithmetic on a few channels of one row, in vector registers.
class Lanes {
public:
  Lanes(const target::Description &cpu, const TableLine &row,
        SparseTables &tables, Int channel, int64_t count);
  /// Says where a contraction has left one of its sums.
  void bind(mlir::Value sum, mlir::Value address) { sums[sum] = address; }
  mlir::Value compute(mlir::Value value);

private:
  mlir::Value reduce(rnn::ReduceOp op);
  mlir::Value view(rnn::ViewOp op);
  mlir::Value mixChannels(mlir::Operation *op);
  void applyMap(kern::MapOp map);

  Emitter &e;
  const target::Description &cpu;
  const TableLine &row;
  SparseTables &tables;
  Int channel;
  mlir::VectorType type;
  llvm::DenseMap<mlir::Value, mlir::Value> sums, computed;
};

} // namespace rnnc::cpu

#endif

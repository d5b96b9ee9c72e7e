#ifndef RNNC_CODEGEN_LANES_H
#define RNNC_CODEGEN_LANES_H

#include "Kernel.h"

namespace rnnc::codegen {

/// A cell's arithmetic on a few channels of one row, in vector registers.
class Lanes {
public:
  Lanes(const Row &row, Int channel, int64_t count);
  void bind(const Gate &gate, mlir::Value sums) {
    gates[gate.sum] = {&gate, sums};
  }
  mlir::Value compute(mlir::Value value);

private:
  mlir::Value reduce(rnn::ReduceOp op);
  mlir::Value mixChannels(mlir::Operation *op);
  mlir::Value computeAnew(mlir::Value value);

  Emitter &e;
  const Row &row;
  Int channel;
  mlir::VectorType type;
  llvm::DenseMap<mlir::Value, std::pair<const Gate *, mlir::Value>> gates;
  llvm::DenseMap<mlir::Value, mlir::Value> computed;
};

} // namespace rnnc::codegen

#endif

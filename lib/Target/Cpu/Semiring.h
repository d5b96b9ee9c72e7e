// Max-plus and log-sum-exp products, on panels of 16 results.

#ifndef RNNC_TARGET_CPU_SEMIRING_H
#define RNNC_TARGET_CPU_SEMIRING_H

#include "WeightPool.h"

namespace rnnc::cpu {

/// Puts each sparse product's entries in the pool, once.
class SparseTables {
public:
  explicit SparseTables(WeightPool &pool) : pool(pool) {}
  int64_t offsetOf(rnn::SparseProductOp op);

private:
  WeightPool &pool;
  llvm::DenseMap<mlir::Operation *, int64_t> offsets;
};

/// Both give the results from `channel`, where a panel starts.
mlir::Value emitProduct(Emitter &e, kern::ContractOp op, mlir::Value matrix,
                        mlir::Value vector, Int channel, mlir::VectorType type);
mlir::Value emitProduct(Emitter &e, rnn::SparseProductOp op, mlir::Value matrix,
                        mlir::Value vector, Int channel, mlir::VectorType type);

} // namespace rnnc::cpu

#endif

// Max-plus and log-sum-exp products, on panels of 16 results.

#ifndef RNNC_CODEGEN_SEMIRING_H
#define RNNC_CODEGEN_SEMIRING_H

#include "Emitter.h"
#include "WeightPool.h"

namespace rnnc::codegen {

/// Both return the address of the packed matrix, in @rnnc_main.
mlir::Value packMatrix(Emitter &e, rnn::SemiringProductOp op, WeightPool &pool,
                       mlir::Value weights);
mlir::Value packMatrix(Emitter &e, rnn::SparseProductOp op, WeightPool &pool,
                       mlir::Value weights);

/// Both give the results from `channel`, where a panel starts.
mlir::Value emitProduct(Emitter &e, rnn::SemiringProductOp op,
                        mlir::Value matrix, mlir::Value vector, Int channel,
                        mlir::VectorType type);
mlir::Value emitProduct(Emitter &e, rnn::SparseProductOp op, mlir::Value matrix,
                        mlir::Value vector, Int channel, mlir::VectorType type);

} // namespace rnnc::codegen

#endif

// Builders for the rnn dialect, shared by the importers and the passes.

#ifndef RNNC_SUPPORT_CELLS_H
#define RNNC_SUPPORT_CELLS_H

#include "rnn/RnnOps.h"

#include "mlir/IR/Builders.h"

namespace rnnc {

using Builder = mlir::ImplicitLocOpBuilder;

/// Returns `vector` itself if the slice is all of it.
mlir::Value buildSlice(Builder &builder, mlir::Value vector, int64_t offset,
                       int64_t width);
mlir::Value buildConcat(Builder &builder, mlir::ValueRange vectors);
/// An f32 constant of the type of `like`: a scalar or a splat.
mlir::Value buildNumber(Builder &builder, mlir::Type like, double number);
/// A constant vector of the numbers `element(0)`, `element(1)` and so on.
mlir::Value buildVector(mlir::OpBuilder &builder, int64_t width,
                        llvm::function_ref<double(int64_t)> element);
/// Between int32 [...] and f32 [..., 1], or else between equal shapes. A float
/// that no int32 is near becomes the least int32. `extents` are the open ones.
/// A float first has `offset` added.
mlir::Value buildConversion(Builder &builder, mlir::Value tensor,
                            mlir::RankedTensorType type,
                            mlir::ValueRange extents, double offset = 0);
/// log(1 + exp(x)), without overflow.
mlir::Value buildSoftplus(Builder &builder, mlir::Value x);

/// A cell with `body`, which has no terminator yet. Reads may be set later.
rnn::CellOp buildCell(Builder &builder, const llvm::Twine &name,
                      mlir::ValueRange reads, std::unique_ptr<mlir::Block> body,
                      mlir::ValueRange yielded);
/// A cell whose results `compute` builds from its arguments.
rnn::CellOp
buildCell(Builder &builder, const llvm::Twine &name, mlir::ValueRange reads,
          llvm::function_ref<llvm::SmallVector<mlir::Value>(mlir::ValueRange)>
              compute);

/// A system with `body`, which has no terminator yet.
rnn::SystemOp buildSystem(Builder &builder, mlir::ValueRange steps,
                          mlir::Value rows, mlir::ValueRange lengths,
                          std::unique_ptr<mlir::Block> body,
                          mlir::ValueRange yielded);

/// An input that gives the same `vector` at every step of every row.
mlir::Value buildUniformInput(Builder &builder, mlir::Value vector,
                              unsigned numAxes);

/// Stands for a sequence that is not built yet, since cells refer to each other
/// in cycles.
mlir::Value buildPlaceholder(Builder &builder, int64_t width);
void resolvePlaceholder(mlir::Value placeholder, mlir::Value sequence);

/// Whether `map`, into a tensor of `shape`, steps by one element along its last
/// dimension.
bool hasAdjacentChannels(mlir::AffineMap map, llvm::ArrayRef<int64_t> shape);

} // namespace rnnc

#endif

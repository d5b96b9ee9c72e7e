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
/// A float constant of the type of `like`: a scalar or a splat.
mlir::Value buildNumber(Builder &builder, mlir::Type like, double number);
/// A constant vector of the numbers `element(0)`, `element(1)` and so on.
mlir::Value buildVector(mlir::OpBuilder &builder, int64_t width,
                        llvm::function_ref<double(int64_t)> element);
/// A float that no int32 is near becomes the least int32.
mlir::Value buildInt32(Builder &builder, mlir::Value x);
/// Between [...] and [..., 1], or else between equal shapes. `extents` are the
/// open ones.
mlir::Value
buildElementwise(Builder &builder, mlir::ValueRange tensors,
                 mlir::RankedTensorType type, mlir::ValueRange extents,
                 llvm::function_ref<mlir::Value(mlir::ValueRange)> compute);
/// The same between int32 and f32. A float first has `offset` added.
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

/// An input that gives a tensor of [blocks, rows, channels] at each step of a
/// block, but that of the block `offset` away.
mlir::Value buildBlockInput(Builder &builder, mlir::Value tensor,
                            int64_t period, int64_t offset);
/// One end of each block of `period` steps, in a system of one axis.
mlir::Value buildBlockEnds(Builder &builder, mlir::Value sequence, rnn::End end,
                           int64_t period);
/// Replaces `system` by one whose further results are `stores`, and gives
/// those.
mlir::ValueRange addResults(rnn::SystemOp &system, mlir::ValueRange stores);
/// Replaces a cell by one that also yields `vectors`, and gives their
/// sequences.
mlir::ValueRange addResults(rnn::CellOp cell, mlir::ValueRange vectors);
/// Stands for a sequence that is not built yet, since cells refer to each other
/// in cycles.
mlir::Value buildPlaceholder(Builder &builder, int64_t width);
void resolvePlaceholder(mlir::Value placeholder, mlir::Value sequence);

/// Whether `map`, into a tensor of `shape`, steps by one element along its last
/// dimension.
bool hasAdjacentChannels(mlir::AffineMap map, llvm::ArrayRef<int64_t> shape);

} // namespace rnnc

#endif

#ifndef RNNC_TARGET_CPU_ATTENTION_H
#define RNNC_TARGET_CPU_ATTENTION_H

#include "Tensors.h"

namespace rnnc::cpu {

/// Keys and values of [steps, rows, channels], which attention reads whole.
class AttentionMemory {
public:
  /// `bind` finds a tensor. `lengths` may be null.
  AttentionMemory(mlir::Value keys, mlir::Value values, mlir::Value lengths,
                  llvm::function_ref<BoundTensor(mlir::Value)> bind);

  /// With a `gradient` of the result, it writes that of the query instead.
  void attend(Emitter &e, Int row, mlir::Value query, mlir::Value gradient,
              mlir::Value result) const;
  /// Visits a row's places with their weights and, given the result's
  /// `gradient`, their scores' gradients.
  void forEachKey(
      Emitter &e, Int row, mlir::Value query, mlir::Value gradient,
      llvm::function_ref<void(Int, mlir::Value, mlir::Value)> visit) const;

  mlir::Value keys, values, lengths;
  Int steps, rows;
  int64_t keyWidth, valueWidth;
};

void lowerMemoryGradients(Emitter &e, rnn::MemoryGradientsOp op,
                          bool isParallel);

} // namespace rnnc::cpu

#endif

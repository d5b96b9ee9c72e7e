#ifndef RNNC_CODEGEN_ATTENTION_H
#define RNNC_CODEGEN_ATTENTION_H

#include "Emitter.h"
#include "rnn/RnnOps.h"
#include "rnnc/Passes.h"

namespace rnnc::codegen {

/// Keys and values of [steps, rows, channels], which attention reads whole.
class Memory {
public:
  /// Finds their addresses, in @rnnc_main. `lengths` may be null.
  Memory(Emitter &e, mlir::Value keys, mlir::Value values, mlir::Value lengths);

  /// With a `gradient` of the result, it writes that of the query instead.
  void attend(Emitter &e, Int row, mlir::Value query, mlir::Value gradient,
              mlir::Value result) const;
  /// Visits a row's places with their weights and, given the result's
  /// `gradient`, their scores' gradients.
  void forEachKey(
      Emitter &e, Int row, mlir::Value query, mlir::Value gradient,
      llvm::function_ref<void(Int, mlir::Value, mlir::Value)> visit) const;

  mlir::Value keys, values, lengths, steps, rows;
  int64_t keyWidth, valueWidth;
};

void lowerMemoryGradients(Emitter &e, rnn::MemoryGradientsOp op,
                          const LowerSystemsPassOptions &target);

} // namespace rnnc::codegen

#endif

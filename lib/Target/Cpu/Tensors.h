// Between tensors and addresses. Bufferization places the tensors later.

#ifndef RNNC_TARGET_CPU_TENSORS_H
#define RNNC_TARGET_CPU_TENSORS_H

#include "Emitter.h"

namespace rnnc::cpu {

mlir::Value bufferOf(Emitter &e, mlir::Value tensor);
mlir::Value tensorOf(Emitter &e, mlir::Value buffer);
/// The caller's own buffer if `result` goes there unchanged, or a new one.
mlir::Value bufferFor(Emitter &e, mlir::Value result,
                      llvm::ArrayRef<Int> extents);

/// A dense tensor in memory; without `data`, an optional one that is absent.
struct BoundTensor {
  mlir::Value data;
  llvm::SmallVector<Int> shape;
};
BoundTensor bindTensor(Emitter &e, mlir::Value tensor);

/// The tensor of a kern.view.
class BoundView {
public:
  BoundView(Emitter &e, kern::ViewOp op);
  /// The vector of one step and row: in place if its channels are adjacent,
  /// otherwise copied to `spare`.
  mlir::Value locate(Emitter &e, llvm::ArrayRef<Int> steps, Int row,
                     mlir::Value spare) const;
  static bool isContiguous(kern::ViewOp op);

private:
  kern::ViewOp op;
  BoundTensor source;
  llvm::SmallVector<Int> symbols;
};

} // namespace rnnc::cpu

#endif

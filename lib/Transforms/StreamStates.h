#ifndef RNNC_TRANSFORMS_STREAMSTATES_H
#define RNNC_TRANSFORMS_STREAMSTATES_H

#include "rnnc/Support/Cells.h"
#include "rnnc/Support/Signature.h"

namespace rnnc {

/// Adds carried states to a model, and builds the ops around them.
class StreamStates {
public:
  using Element = llvm::function_ref<mlir::Value(mlir::ValueRange indices)>;
  /// The index of a state among the new ones, and its value in this call.
  struct Carried {
    size_t index;
    mlir::Value value;
  };

  /// The open axes of a state. All that is carried has them, so that each
  /// stream of a batch can start and advance by itself.
  struct Rows {
    llvm::SmallVector<mlir::Value> pick(mlir::ValueRange indices) const;

    llvm::SmallVector<size_t> axes;
    llvm::SmallVector<mlir::AffineExpr> shape;
  };
  static Rows rowsOf(llvm::ArrayRef<mlir::AffineExpr> shape);

  StreamStates(mlir::func::FuncOp function, Signature &signature);
  /// `first` gives its elements in the first call after a reset, or else they
  /// are zero.
  Carried add(llvm::ArrayRef<mlir::AffineExpr> shape, mlir::Type element,
              Element first = nullptr);
  Carried addInPlace(llvm::ArrayRef<mlir::AffineExpr> shape,
                     mlir::Type element);
  void setNext(const Carried &state, mlir::Value next) {
    nextStates[state.index] = next;
  }
  void finish();

  mlir::Value apply(mlir::AffineExpr expr, mlir::ValueRange dims = {});
  llvm::SmallVector<mlir::OpFoldResult>
  sizesOf(llvm::ArrayRef<mlir::AffineExpr> shape);
  mlir::Value generate(llvm::ArrayRef<mlir::OpFoldResult> sizes,
                       mlir::Type element, Element body);

  Builder builder;

private:
  /// Whether each row has had a call.
  mlir::Value startedFlags(llvm::ArrayRef<mlir::AffineExpr> rows);

  mlir::func::FuncOp function;
  Signature &signature;
  llvm::SmallVector<std::pair<llvm::SmallVector<mlir::AffineExpr>, mlir::Value>>
      started;
  llvm::SmallVector<mlir::Value> nextStates;
};

} // namespace rnnc

#endif

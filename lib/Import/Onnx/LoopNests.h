// Computations on tensors, as linalg.generic. Loops follow the order in which
// their operands lie in memory, and so do the results.

#ifndef RNNC_IMPORT_ONNX_LOOPNESTS_H
#define RNNC_IMPORT_ONNX_LOOPNESTS_H

#include "Net.h"
#include "Scalar.h"

namespace rnnc::importer {

/// One iteration of a loop nest.
struct Point {
  /// The operands' elements, then those of the accumulators.
  Scalar operator[](size_t i) const { return elements[i]; }
  /// An int64: the index along an axis, or any expression of them and the
  /// sizes.
  Scalar index(int64_t axis) const;
  Scalars indices(int64_t firstAxis, int64_t endAxis) const;
  Scalar evaluate(AffineExpr expr) const;
  /// The element at int64 `indices`, which must be within bounds.
  Scalar read(const Tensor &tensor, llvm::ArrayRef<Scalar> indices) const;
  /// For the tensors that `iterate` carries round.
  Scalar load(const ElementType *type, mlir::Value tensor,
              llvm::ArrayRef<Scalar> indices) const;
  mlir::Value store(Scalar element, mlir::Value tensor,
                    llvm::ArrayRef<Scalar> indices) const;

  Net &net;
  Scalars elements;
  /// The loops' variables, and each axis in terms of them.
  llvm::SmallVector<mlir::Value> loops;
  Shape axes;
};

/// Applies `body` to the operands, broadcast against each other.
Tensor map(Net &net, const ElementType *type, llvm::ArrayRef<Tensor> operands,
           llvm::function_ref<Scalar(Point &)> body);
/// The same, for a `body` that also asks where it is.
Tensor generate(Net &net, const ElementType *type,
                llvm::ArrayRef<Tensor> operands,
                llvm::function_ref<Scalar(Point &)> body);
/// The same, with a result in row-major order.
Tensor generateInOrder(Net &net, const ElementType *type,
                       llvm::ArrayRef<Tensor> operands,
                       llvm::function_ref<Scalar(Point &)> body);
Tensor cast(Net &net, const Tensor &tensor, const ElementType *type);
/// How a result's axes lie in memory.
enum class Order { OfOperands, RowMajor };

/// Folds `body` along `axes` of the broadcast operands, starting from scalars.
/// The results keep those axes, with one element.
Tensors reduce(Net &net, llvm::ArrayRef<Tensor> operands,
               llvm::ArrayRef<int64_t> axes, llvm::ArrayRef<Tensor> initial,
               llvm::function_ref<Scalars(Point &)> body,
               Order order = Order::OfOperands);
/// Sequential loops that carry values round, for what linalg cannot say.
llvm::SmallVector<mlir::Value>
iterate(Net &net, llvm::ArrayRef<AffineExpr> shape, mlir::ValueRange initial,
        llvm::function_ref<llvm::SmallVector<mlir::Value>(Point &,
                                                          mlir::ValueRange)>
            body);
mlir::Value toIndex(Scalar integer);

mlir::Value fill(Net &net, const Tensor &scalar,
                 llvm::ArrayRef<AffineExpr> shape);
/// An IR value with the tensor's own shape; a copy only if it has to be.
mlir::Value materialize(Net &net, const Tensor &tensor);
/// The same elements, in row-major storage.
Tensor compact(Net &net, const Tensor &tensor);
/// Makes a call fail unless all of `condition` is true.
void requireAll(Net &net, const Tensor &condition, const llvm::Twine &problem);

} // namespace rnnc::importer

#endif

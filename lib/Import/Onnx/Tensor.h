// An ONNX value during import. Reshapes, transposes and slices emit no IR: they
// only change how a tensor's indices map to its storage.

#ifndef RNNC_IMPORT_ONNX_TENSOR_H
#define RNNC_IMPORT_ONNX_TENSOR_H

#include "Extents.h"
#include "rnnc/Support/Error.h"

namespace rnnc::importer {

/// A dense row-major tensor: a constant, extents, or else a value at run time.
struct Storage {
  mlir::MLIRContext *context;
  Shape shape;
  std::shared_ptr<const Array> constant;
  std::optional<Shape> extents;
  /// For the first two kinds, this is made when it is needed.
  mlir::Value value;
};

struct Sequence;

class Tensor {
public:
  Tensor() = default;
  Tensor(const ElementType *type, Storage storage);
  static Tensor ofArray(mlir::MLIRContext *context,
                        std::shared_ptr<const Array> array);
  static Tensor ofArray(mlir::MLIRContext *context, Array array) {
    return ofArray(context, std::make_shared<Array>(std::move(array)));
  }
  static Tensor ofNumber(mlir::MLIRContext *context, const ElementType *type,
                         double number);
  static Tensor ofExtents(mlir::MLIRContext *context, const ElementType *type,
                          llvm::ArrayRef<int64_t> shape, Shape extents);
  static Tensor ofValue(const ElementType *type, mlir::Value value,
                        Shape shape);

  explicit operator bool() const { return type != nullptr; }
  int64_t rank() const { return std::ssize(shape); }
  mlir::MLIRContext *context() const { return storage->context; }
  AffineExpr dim(int64_t axis) const {
    return mlir::getAffineDimExpr(axis, context());
  }
  AffineExpr number(int64_t value) const {
    return mlir::getAffineConstantExpr(value, context());
  }
  Shape dims() const;
  AffineExpr size() const { return product(shape, context()); }
  bool dependsOn(int64_t axis) const;
  /// The axes, from the one whose elements lie furthest apart.
  Integers memoryOrder() const;
  /// Whether it lists its whole storage in order.
  bool isDense() const;

  bool isConstant() const;
  Array toArray() const;
  /// The elements, if they are integers that follow from the sizes alone.
  std::optional<Shape> toExtents() const;
  /// Whether every element is known to be this extent.
  bool isAll(AffineExpr extent) const;
  /// The value of all elements, if they are one constant.
  std::optional<double> toNumber() const;

  /// Element `i` of the result is element `from(i)` of this.
  Tensor view(Shape newShape, llvm::ArrayRef<AffineExpr> from) const;
  Tensor transpose(llvm::ArrayRef<int64_t> order) const;
  /// The caller has checked that the sizes agree.
  Tensor reshape(Shape newShape) const;
  Tensor broadcast(Shape newShape) const;
  Tensor slice(int64_t axis, AffineExpr first, AffineExpr count,
               int64_t step = 1) const;
  /// Fixes one index, and drops its axis.
  Tensor at(int64_t axis, AffineExpr position) const;
  Tensor reverse(int64_t axis) const {
    return slice(axis, shape[axis] - 1, shape[axis], -1);
  }
  /// A matrix, whose rows are the axes before `axis`.
  Tensor flatten(int64_t axis) const;
  Tensor insertAxis(int64_t axis) const;
  Tensor moveAxis(int64_t from, int64_t to) const;

  const ElementType *type = nullptr;
  Shape shape;
  /// One for each axis of the storage.
  Shape index;
  std::shared_ptr<Storage> storage;
  /// Other forms of the same elements, which follow it through views: as
  /// float32, and as the whole numbers and scales that it was dequantised from.
  std::shared_ptr<const Tensor> asFloat, whole, scale;
  /// If set, this stands for a sequence, and has only its type.
  std::shared_ptr<const Sequence> sequence;

private:
  /// Calls `visit` with each element's place in the storage.
  void forEachOffset(llvm::function_ref<void(int64_t)> visit) const;
};

using Tensors = llvm::SmallVector<Tensor, 1>;

} // namespace rnnc::importer

#endif

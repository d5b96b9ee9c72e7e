#ifndef RNNC_IMPORT_ONNX_NET_H
#define RNNC_IMPORT_ONNX_NET_H

#include "Tensor.h"
#include "rnnc/Support/Cells.h"

namespace rnnc::importer {

/// Thrown on learning that an open size has to equal another, or a number. The
/// import starts again with that known from the inputs on.
struct SizeFound {
  std::string size;
  std::variant<std::string, int64_t> value;
};

class LoopCell;

/// The function being built, and what is known of its sizes.
class Net {
public:
  explicit Net(mlir::func::FuncOp function);
  mlir::MLIRContext *context() const { return builder.getContext(); }
  AffineExpr number(int64_t value) const {
    return mlir::getAffineConstantExpr(value, context());
  }
  Tensor scalar(const ElementType *type, double value) const {
    return Tensor::ofNumber(context(), type, value);
  }

  /// Refuses if it cannot hold, and otherwise has each call checked.
  void requireAtLeast(AffineExpr extent, AffineExpr least,
                      const llvm::Twine &what);
  void requireEqual(AffineExpr actual, AffineExpr expected,
                    const llvm::Twine &what);
  void requireShape(const Tensor &tensor, llvm::ArrayRef<AffineExpr> shape,
                    const llvm::Twine &name);
  Shape broadcastShapes(llvm::ArrayRef<Shape> shapes);
  /// Refuses an extent that is open, and names the flag that would fix it.
  int64_t requireStatic(AffineExpr extent, const llvm::Twine &what);
  /// "pass --const n=VALUE", for the inputs that `tensor` depends on.
  std::string adviceToFix(const Tensor &tensor);
  /// Whether carried state leads to it.
  bool isState(const Tensor &tensor);
  std::string describe(llvm::ArrayRef<AffineExpr> shape) const;

  /// An `index`.
  mlir::Value valueOf(AffineExpr extent);
  llvm::SmallVector<mlir::OpFoldResult>
  mixedValuesOf(llvm::ArrayRef<AffineExpr> extents);
  /// The tensor's storage.
  mlir::Value storageOf(const Tensor &tensor);
  mlir::Value empty(const ElementType *type, llvm::ArrayRef<AffineExpr> shape);
  /// `expr` at the `index` values `dims`.
  mlir::Value apply(AffineExpr expr, mlir::ValueRange dims);
  /// Stands for the step while the body of a loop becomes a cell.
  AffineExpr stepSymbol() const {
    return mlir::getAffineSymbolExpr(signature.sizes.size(), context());
  }
  mlir::ValueRange sizeValues() {
    return body.getArguments().take_front(signature.sizes.size());
  }
  /// Wraps an op's result, as a constant if no input leads to it.
  Tensor adopt(const ElementType *type, mlir::Value value, Shape shape);

  Builder builder;
  Signature signature;
  /// The node being imported: its name, and its description for messages.
  std::string nodeName, place;
  int64_t numNodes = 0;
  /// In a branch of an If that is decided at run time: whether it is taken.
  Tensor branchTaken;
  /// While the body of a Loop or a Scan becomes a cell.
  LoopCell *cell = nullptr;
  /// The arguments that are carried state.
  llvm::DenseSet<mlir::Value> states;

private:
  bool followsFromConstants(mlir::Value value) const;
  std::string adviceToFix(llvm::ArrayRef<mlir::Value> values);
  llvm::SmallVector<mlir::Value> sizeValuesOf(AffineExpr extent);
  mlir::Value buildExtents(const Tensor &tensor);

  mlir::Block &body;
  llvm::DenseMap<AffineExpr, mlir::Value> extentValues;
  llvm::DenseSet<mlir::Value> runTimeValues;
};

} // namespace rnnc::importer

#endif

#ifndef RNNC_IMPORT_ONNX_NET_H
#define RNNC_IMPORT_ONNX_NET_H

#include "Clamps.h"
#include "Completion.h"
#include "Tensor.h"
#include "rnnc/Support/Cells.h"

namespace rnnc::importer {

/// Thrown on learning that an open size has to equal another, or a number. The
/// import starts again with that known from the inputs on.
struct SizeFound {
  std::string size;
  std::variant<std::string, int64_t> value;
  /// Why, if the model itself would take other values.
  std::string warning;
  bool operator==(const SizeFound &) const = default;
};

class LoopCell;

/// The function being built, and what is known of its sizes.
class Net {
public:
  Net(mlir::func::FuncOp function, Clamps &clamps);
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
  void require(const Signature::Requirement &requirement);
  /// Throws it, unless it was learned in a branch that may not be taken.
  void report(const SizeFound &found);
  void requireEqual(AffineExpr actual, AffineExpr expected,
                    const llvm::Twine &what);
  void requireShape(const Tensor &tensor, llvm::ArrayRef<AffineExpr> shape,
                    const llvm::Twine &name);
  /// `value`, or `bound` if it lies beyond that. See `Clamps`.
  AffineExpr clampBelow(AffineExpr value, AffineExpr bound, int64_t axis,
                        const llvm::Twine &what);
  AffineExpr clampAbove(AffineExpr value, AffineExpr bound, int64_t axis,
                        const llvm::Twine &what);
  Shape broadcastShapes(llvm::ArrayRef<Shape> shapes);
  /// Refuses an extent that is open, and names the flag that would fix it.
  int64_t requireStatic(AffineExpr extent, const llvm::Twine &what);
  /// The arguments of the function that lead to it.
  llvm::SetVector<mlir::Value> argumentsBehind(const Tensor &tensor);
  llvm::SmallVector<mlir::Value> sizeValuesOf(AffineExpr extent);
  /// The same arguments, with those behind each size that depends on data.
  llvm::SetVector<mlir::Value>
  traceFoundSizes(llvm::ArrayRef<mlir::Value> given);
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
  bool dependsOnStep(AffineExpr expr) const {
    return expr.isFunctionOfSymbol(signature.sizes.size());
  }
  mlir::ValueRange inputValues() {
    return body.getArguments().drop_front(signature.sizes.size());
  }
  mlir::ValueRange sizeValues() {
    return body.getArguments().take_front(signature.sizes.size());
  }
  /// Wraps an op's result, as a constant if no input leads to it.
  Tensor adopt(const ElementType *type, mlir::Value value, Shape shape);

  /// How far the import had come.
  struct Mark {
    size_t numRequirements, numFacts, numClamps;
    mlir::Operation *lastOp;
  };
  Mark mark();
  /// Removes and returns what was required of the sizes since.
  std::vector<Signature::Requirement> takeRequirements(const Mark &since);
  /// Forgets all that an attempt required.
  void undo(const Mark &since);

  Builder builder;
  Signature signature;
  Facts facts;
  Clamps &clamps;
  const void *node = nullptr;
  /// In a branch that may not be taken, the sizes that it would fix.
  std::vector<SizeFound> *foundInBranch = nullptr;
  /// The node being imported: its name, and its description for messages.
  std::string nodeName, place;
  int64_t numNodes = 0;
  /// The first place that asks for float64, and gets float32.
  std::string firstNarrowing;
  /// In a branch of an If that is decided at run time: whether it is taken.
  Tensor branchTaken;
  /// While the body of a Loop or a Scan becomes a cell.
  LoopCell *cell = nullptr;
  /// For the outputs of loops that stop on data: the steps before the padding.
  std::map<std::shared_ptr<Storage>, Tensor> reachedSteps;
  /// The positions of the sizes that depend on data, by their values' names.
  llvm::StringMap<unsigned> foundSizes;
  /// The arguments that are carried state.
  llvm::DenseSet<mlir::Value> states;
  /// Takes what each piece of advice asks for.
  Needs *needs = nullptr;

private:
  bool followsFromConstants(mlir::Value value) const;
  /// Whether calls are left to keep `room` from being negative.
  bool waivesClamp(AffineExpr room, int64_t axis);
  mlir::Value buildExtents(const Tensor &tensor);

  mlir::Block &body;
  llvm::DenseMap<AffineExpr, mlir::Value> extentValues;
  llvm::DenseSet<mlir::Value> runTimeValues;
};

} // namespace rnnc::importer

#endif

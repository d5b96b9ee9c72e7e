#ifndef RNNC_SUPPORT_SIGNATURE_H
#define RNNC_SUPPORT_SIGNATURE_H

#include "rnnc/Support/Array.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace rnnc {

/// A model's interface. The function @model takes the open sizes as `index`
/// arguments, then the inputs; the rest is kept in its attributes. Extents are
/// expressions whose symbols are the sizes.
struct Signature {
  struct Tensor {
    std::string name;
    const ElementType *type;
    llvm::SmallVector<mlir::AffineExpr> shape;
    /// For an input that is carried state, the output that it takes up.
    std::optional<unsigned> carriedFrom;
    /// Whether that output may share this input's memory. The model then writes
    /// only where it does not read, so a failed call still loses nothing.
    bool isInPlace = false;
    /// Whether it is a weight, which `set_weights` gives, and not each call.
    bool isWeight = false;
    /// For an input that holds lengths, the steps that they count. `read` sets
    /// it.
    mlir::AffineExpr maxLength;

    mlir::RankedTensorType toMlir(mlir::MLIRContext *context) const;
  };
  struct Requirement {
    mlir::AffineExpr nonNegative;
    std::string message;
  };

  static constexpr llvm::StringLiteral functionName = "model";
  /// Of a module within the model's, which holds its gradients as a model too.
  static constexpr llvm::StringLiteral backwardName = "backward";
  /// Of a module within the model's, which computes its weights from the
  /// user's.
  static constexpr llvm::StringLiteral weightsName = "weights";
  /// Of the attribute that marks a weight.
  static constexpr llvm::StringLiteral weightAttr = "rnn.weight";
  /// Of the outputs that only the gradients read, which take them as inputs.
  static constexpr llvm::StringLiteral savedPrefix = "saved/";
  /// Of the IR's textual form, as attribute `rnn.version` of the function.
  static constexpr int formatVersion = 1;

  /// Reports what is malformed.
  static mlir::FailureOr<Signature> read(mlir::ModuleOp module);
  static mlir::func::FuncOp findFunction(mlir::ModuleOp module);
  /// Also sets the function's type.
  void write(mlir::func::FuncOp function) const;

  /// The tensors in the order of the C API: inputs and outputs that the caller
  /// passes, then the states' inputs and outputs, then the weights. Each is an
  /// index into the inputs followed by the outputs.
  llvm::SmallVector<unsigned> callOrder() const;
  const Tensor &tensor(unsigned index) const;
  unsigned numStates() const;
  unsigned numWeights() const;
  /// The start of `callOrder`: those that the caller passes.
  llvm::SmallVector<unsigned> publicTensors() const;

  std::vector<std::string> sizes;
  std::vector<Tensor> inputs, outputs;
  std::vector<Requirement> requirements;
  /// So many of the last sizes follow from data, each by an `rnn.find_size`.
  size_t numFoundSizes = 0;
};

/// Extents have no `min` or `max`. They choose through a sign: x floordiv this
/// is -1 if x is negative, and else 0. As a prime, it is never cancelled.
constexpr int64_t signDivisor = (int64_t(1) << 61) - 1;
/// The x of such a sign, or null.
mlir::AffineExpr operandOfSign(mlir::AffineExpr expr);

int64_t evaluate(mlir::AffineExpr expr, llvm::ArrayRef<int64_t> dims,
                 llvm::ArrayRef<int64_t> symbols);
std::optional<int64_t> constantOf(mlir::AffineExpr expr);
std::string describeExtent(mlir::AffineExpr extent,
                           llvm::ArrayRef<std::string> sizes);
/// An `index` in @model as an expression of the sizes, and of the loops around
/// it; null if it is none.
mlir::AffineExpr expressionOf(mlir::Value extent);
/// The size that the first recurrence runs along, or else the first padding;
/// null if there is neither.
mlir::AffineExpr findTime(mlir::func::FuncOp function);

} // namespace rnnc

#endif

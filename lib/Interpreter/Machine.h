#ifndef RNNC_INTERPRETER_MACHINE_H
#define RNNC_INTERPRETER_MACHINE_H

#include "rnn/RnnOps.h"
#include "rnnc/Support/Array.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

#include <unordered_map>

namespace rnnc::interpreter {

/// Integers are sign-extended from their width, so true is -1.
union Scalar {
  double real;
  int64_t integer = 0;
};

/// A scalar has an empty shape.
struct ExactTensor {
  ExactTensor() = default;
  explicit ExactTensor(llvm::ArrayRef<int64_t> shape);
  ExactTensor(const Array &array);
  Array toArray(const ElementType *type) const;
  /// Refuses an index that is out of bounds.
  Scalar &at(llvm::ArrayRef<int64_t> index);

  llvm::SmallVector<int64_t> shape;
  llvm::SmallVector<Scalar, 1> elements;
};

/// Applies an `arith` or `math` op, or `rnn.sigmoid`, to one element.
Scalar applyScalar(mlir::Operation *op, llvm::ArrayRef<Scalar> operands);

/// Holds the value of everything executed so far. Throws Refusal.
class Machine {
public:
  ExactTensor &operator[](mlir::Value value) {
    return values[value.getAsOpaquePointer()];
  }
  bool knows(mlir::Value value) const {
    return values.contains(value.getAsOpaquePointer());
  }
  void execute(mlir::Operation *op);
  /// All but the terminator.
  void execute(mlir::Block &block);
  llvm::SmallVector<int64_t> integers(mlir::ValueRange scalars);

private:
  void setInteger(mlir::Value value, int64_t integer);
  llvm::SmallVector<int64_t> integers(llvm::ArrayRef<mlir::OpFoldResult> mixed);
  void executeElementwise(mlir::Operation *op);
  void executeGeneric(mlir::linalg::GenericOp op);
  void executeLoop(mlir::scf::ForOp loop);
  /// Moves the tensor out if `user` is the last in a loop's body to need it.
  ExactTensor take(mlir::Value value, mlir::Operation *user);
  bool executeTensorOp(mlir::Operation *op);

  // References into it stay valid as it grows.
  std::unordered_map<void *, ExactTensor> values;
  llvm::SmallVector<llvm::SmallVector<int64_t> *> loopIndices;
};

/// One vector for each hypothesis of a row.
using Beam = llvm::SmallVector<ExactTensor, 1>;

/// Gives a cell's results at one step of `row`.
std::vector<Beam> executeCell(Machine &machine, rnn::CellOp cell, int64_t row,
                              std::vector<Beam> arguments);
void executeMemoryGradients(Machine &machine, rnn::MemoryGradientsOp op);
void executeDecode(Machine &machine, rnn::DecodeOp op);
void executeSystem(Machine &machine, rnn::SystemOp system);
void executeOuterSum(Machine &machine, rnn::OuterSumOp op);

} // namespace rnnc::interpreter

#endif

#ifndef RNNC_IMPORT_ONNX_LOOPCELL_H
#define RNNC_IMPORT_ONNX_LOOPCELL_H

#include "RowSplit.h"
#include "Systems.h"
#include "rnnc/Support/Shaped.h"

namespace rnnc::importer {

/// Turns the body of a Loop or a Scan into one cell. The body's operators are
/// imported as anywhere else; what varies with the step comes here. Each tensor
/// has the loop's rows, or none, and a static shape besides.
class LoopCell {
public:
  struct Rows {
    bool operator==(const Rows &) const = default;
    AffineExpr count;
    /// Whether weights may meet only one vector in each row, which the packed
    /// kernels need.
    bool areVectors = false;
    /// Whether a tensor with another open size requires that to be `count`.
    bool areTied = false;
  };
  /// `mostSteps` may be null.
  LoopCell(Net &net, Rows rows, AffineExpr mostSteps);
  LoopCell(const LoopCell &) = delete;
  ~LoopCell() { close(); }

  bool varies(llvm::ArrayRef<Tensor> tensors) const;
  /// The value that a state has at the start of a step.
  Tensor addState(const Tensor &initial);
  /// Gives the states' final values, then each output with the steps in front.
  /// The step at which `goesOn` is false is the last, and the number of steps
  /// then follows as a further result. No step runs unless `starts`.
  Tensors finish(AffineExpr steps, llvm::ArrayRef<Tensor> nextStates,
                 llvm::ArrayRef<Tensor> outputs, const Tensor &goesOn = {},
                 const Tensor &starts = {});

  // The operators, in CellOperators.cpp.
  Tensor map(const ElementType *type, llvm::ArrayRef<Tensor> operands,
             llvm::function_ref<Scalar(Point &)> body);
  Tensor concatenate(llvm::ArrayRef<Tensor> parts, int64_t axis);
  Tensor reduce(rnn::Reduction kind, const Tensor &x,
                llvm::ArrayRef<int64_t> axes);
  Tensor contract(llvm::ArrayRef<Tensor> operands,
                  llvm::ArrayRef<int64_t> axes);
  Tensor applyLinear(llvm::ArrayRef<Linear> parts);
  Tensor pad(const Tensor &x, const Tensor &value, const Shape &whole,
             llvm::ArrayRef<AffineExpr> before,
             llvm::ArrayRef<int64_t> spreads);
  Tensor argMax(const Tensor &x, int64_t axis);
  /// ONNX's GatherElements.
  Tensor take(const Tensor &x, const Tensor &indices, int64_t axis);
  /// Calls `compute` on matrices of [rows, channels], as vectors.
  Tensors
  applyToVectors(llvm::ArrayRef<Tensor> matrices,
                 llvm::function_ref<Scalars(Builder &, Scalars)> compute);
  /// The rows of a table, which is the same at every step.
  Tensor lookUp(const Tensor &table, const Tensor &indices);

  /// What has to be non-negative at every step.
  std::vector<std::pair<AffineExpr, std::string>> requirements;

private:
  struct Read {
    Tensor tensor;
    int part;
    bool isState;
  };
  void close();
  void requireAtEveryStep(AffineExpr slack, AffineExpr steps,
                          const llvm::Twine &what);
  Tensor listSteps(const Tensor &number, AffineExpr steps);
  Tensor sourceOf(const Read &read, AffineExpr steps);

  /// Refuses if the rows lie along one of `otherAxes`.
  RowSplit splitOf(const Shape &shape, llvm::ArrayRef<int64_t> otherAxes = {});
  Scalar addReads(const Tensor &matrix, bool isState);
  /// Applies `move`, which rearranges floats, to vectors of any one type.
  Scalar moveParts(llvm::ArrayRef<Scalar> vectors,
                   llvm::function_ref<mlir::Value(mlir::ValueRange)> move);
  /// A vector, and where it has each element of a row of `tensor`.
  std::pair<Scalar, AffineExpr> locate(const Tensor &tensor,
                                       const RowSplit &split);
  Scalar vectorOf(const Tensor &tensor, const RowSplit &split);
  Tensor wrap(Scalar vector, const RowSplit &split);

  Net &net;
  Rows rows;
  std::unique_ptr<mlir::Block> block = std::make_unique<mlir::Block>();
  Builder builder;
  std::vector<Read> reads;
};

} // namespace rnnc::importer

#endif

#ifndef RNNC_IMPORT_ONNX_LOOPCELL_H
#define RNNC_IMPORT_ONNX_LOOPCELL_H

#include "Systems.h"

namespace rnnc::importer {

/// Turns the body of a Loop or a Scan into one cell. The body's operators are
/// imported as anywhere else; what varies with the step comes here. A tensor's
/// last axis is then the channels, and its others together are the rows.
class LoopCell {
public:
  /// `mostSteps` may be null. With `tiesRows`, a tensor whose rows are another
  /// open size requires that size to equal `rows`.
  LoopCell(Net &net, AffineExpr rows, AffineExpr mostSteps, bool tiesRows);
  LoopCell(const LoopCell &) = delete;
  ~LoopCell() { close(); }

  bool varies(llvm::ArrayRef<Tensor> tensors) const;
  Tensor map(const ElementType *type, llvm::ArrayRef<Tensor> operands,
             llvm::function_ref<Scalar(Point &)> body);
  Tensor concatenate(llvm::ArrayRef<Tensor> parts, int64_t axis);
  Tensor reduce(rnn::Reduction kind, const Tensor &x,
                llvm::ArrayRef<int64_t> axes);
  Tensor applyLinear(llvm::ArrayRef<Linear> parts);

  /// The value that a state has at the start of a step.
  Tensor addState(const Tensor &initial);
  /// Gives the states' final values, then each output with the steps in front.
  Tensors finish(AffineExpr steps, llvm::ArrayRef<Tensor> nextStates,
                 llvm::ArrayRef<Tensor> outputs);

  /// What has to be non-negative at every step.
  std::vector<std::pair<AffineExpr, std::string>> requirements;

private:
  struct Read {
    Tensor tensor;
    bool isState;
  };

  void close();
  void requireAtEveryStep(AffineExpr slack, AffineExpr steps,
                          const llvm::Twine &what);
  Tensor listSteps(const Tensor &number, AffineExpr steps);
  Tensor asRows(const Tensor &tensor);
  mlir::Value addRead(const Tensor &rows, bool isState);
  Scalar vectorOf(const Tensor &tensor);
  void requireRows(mlir::Value vector, const Shape &shape) const;
  Tensor wrap(Scalar vector, const Shape &shape);

  Net &net;
  AffineExpr rows;
  bool tiesRows;
  std::unique_ptr<mlir::Block> block = std::make_unique<mlir::Block>();
  Builder builder;
  std::vector<Read> reads;
};

} // namespace rnnc::importer

#endif

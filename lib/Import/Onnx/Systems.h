// Builds rnn.system ops from tensors.

#ifndef RNNC_IMPORT_ONNX_SYSTEMS_H
#define RNNC_IMPORT_ONNX_SYSTEMS_H

#include "LoopNests.h"

namespace rnnc::importer {

class System {
public:
  /// `extents` are the steps on each axis, then the rows.
  System(Net &net, Shape extents);

  /// Reads a float tensor of [steps..., rows, channels], or one that broadcasts
  /// to that.
  mlir::Value read(const Tensor &tensor);
  /// Stands for a sequence that `resolve` gives later.
  mlir::Value placeholder(int64_t width);
  /// Each of these adds a result.
  void collect(mlir::ValueRange sequences);
  void addFinal(rnn::End end, mlir::Value sequence, mlir::Value fallback);
  Tensors finish(mlir::ValueRange lengths = {});

  Builder builder;

private:
  mlir::Type addResult(Shape shape, int64_t width);

  Net &net;
  Shape extents;
  std::unique_ptr<mlir::Block> body = std::make_unique<mlir::Block>();
  llvm::SmallVector<mlir::Value> yielded;
  llvm::SmallVector<Shape> shapes;
};

/// weights[M, K...] applied to x[..., K...], plus an optional bias[M].
struct Linear {
  Tensor x, weights, bias;
  /// If set, it multiplies x, and the product runs in integers.
  Tensor scaleOfX;
};

/// Runs the parts on the packed kernels, and puts their results side by side.
Tensor applyLinear(Net &net, llvm::ArrayRef<Linear> parts);

} // namespace rnnc::importer

#endif

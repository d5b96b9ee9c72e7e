// Pools keep channels innermost, whatever ONNX's order.

#include "Reductions.h"
#include "Windows.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

static Tensors importMaxPool(Node &node) {
  Net &net = node.net;
  const Tensor &x = node.numeric(0);
  WindowAxes axes = readWindows(node, {});
  countOutputs(node, axes, node.getFlag("ceil_mode"));
  bool isColumnMajor = node.getFlag("storage_order");
  Integers taps = tapAxes(axes.size());
  Tensor windows = gatherWindows(net, x, axes, extreme(net, x.type, -1));
  Tensor largest = reduceBy(net, rnn::Reduction::Max, windows, taps);
  Tensors results = {largest};
  if (node.wantsOutput(1)) {
    // Among equal elements the first wins, and padding never does.
    auto placeOf = [&](bool columnMajor) {
      Tensor places = generate(net, int64, x, [&](Point &p) {
        AffineExpr place = x.dim(0) * x.shape[1] + x.dim(1);
        for (int64_t i = 2; i < x.rank(); ++i) {
          int64_t axis = columnMajor ? x.rank() + 1 - i : i;
          place = place * x.shape[axis] + x.dim(axis);
        }
        return p.evaluate(place);
      });
      return gatherWindows(net, places, axes, extreme(net, int64, 1));
    };
    Tensor none = extreme(net, int64, 1);
    results.push_back(reduce(
        net, {windows, largest, placeOf(false), placeOf(isColumnMajor)}, taps,
        {none, none}, [](Point &p) {
          Scalar wins = both(negate(less(p[0], p[1])), less(p[2], p[4]));
          return Scalars{select(wins, p[2], p[4]), select(wins, p[3], p[5])};
        })[1]);
  }
  for (Tensor &result : results)
    result = dropAxes(result, taps).moveAxis(x.rank() - 1, 1);
  return results;
}

static Tensors importAveragePool(Node &node) {
  Net &net = node.net;
  const Tensor &x = node.typed(0, float32);
  WindowAxes axes = readWindows(node, {});
  countOutputs(node, axes, node.getFlag("ceil_mode"));
  Integers taps = tapAxes(axes.size());
  auto sumWindows = [&](const Tensor &tensor) {
    Tensor windows = gatherWindows(net, tensor, axes, net.scalar(float32, 0));
    return dropAxes(reduceBy(net, rnn::Reduction::Sum, windows, taps), taps);
  };
  Tensor sums = sumWindows(x);
  Shape counted = x.shape;
  counted[0] = counted[1] = net.number(1);
  if (node.getFlag("count_include_pad"))
    for (auto [i, axis] : llvm::enumerate(axes))
      counted[i + 2] =
          simplify(counted[i + 2] + std::exchange(axis.before, net.number(0)) +
                   std::exchange(axis.after, net.number(0)));
  Tensor counts = sumWindows(net.scalar(float32, 1).broadcast(counted));
  return {map(net, float32, {sums, counts}, [](Point &p) {
            return p[0] / p[1];
          }).moveAxis(x.rank() - 1, 1)};
}

static Tensors importGlobalPool(Node &node) {
  const Tensor &x = node.typed(0, float32);
  requireRank(x, 2, INT64_MAX, "the input");
  Integers axes = llvm::to_vector(llvm::seq<int64_t>(2, x.rank()));
  return {node.op() == "GlobalMaxPool"
              ? reduceBy(node.net, rnn::Reduction::Max, x, axes)
              : mean(node.net, x, axes)};
}

Family importer::poolingFamily() {
  static constexpr Operator operators[] = {
      {"AveragePool", 1, importAveragePool},
      {"GlobalAveragePool", 1, importGlobalPool},
      {"GlobalMaxPool", 1, importGlobalPool},
      {"MaxPool", 1, importMaxPool}};
  return {"Pooling", operators};
}

#include "Node.h"
#include "Reductions.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

/// A vector with an element for each channel, made to broadcast along axis 1.
static Tensor perChannel(Node &node, size_t input, StringRef name) {
  const Tensor &x = node.typed(0, float32), &vector = node.typed(input, float32, name);
  requireRank(x, 2, INT64_MAX, "the input");
  node.net.requireShape(vector, x.shape[1], name);
  Shape shape(x.rank() - 1, x.number(1));
  shape[0] = x.shape[1];
  return vector.reshape(shape);
}

static Tensor inverseDeviation(Node &node, const Tensor &variance) {
  float epsilon = node.getFloat("epsilon", 1e-5F);
  return map(node.net, float32, variance, [&](Point &p) { return 1 / (p[0] + epsilon).apply<math::SqrtOp>(); });
}

static Tensors importBatchNormalization(Node &node) {
  node.findFloat("momentum"); // For training alone.
  if (node.getFlag("training_mode") || !node.getFlag("spatial", true))
    refuse("only inference, by channel, is supported");
  Tensor factor = map(node.net, float32, {perChannel(node, 1, "scale"), inverseDeviation(node, perChannel(node, 4, "var"))},
                      [](Point &p) { return p[0] * p[1]; });
  return {map(node.net, float32, {node[0], perChannel(node, 3, "mean"), factor, perChannel(node, 2, "B")},
              [](Point &p) { return (p[0] - p[1]) * p[2] + p[3]; })};
}

/// Gives the result, the mean and the inverse deviation.
static Tensors normalize(Node &node, int64_t firstAxis, const Tensor &scale, const Tensor &bias) {
  Net &net = node.net;
  const Tensor &x = node.typed(0, float32);
  Integers axes = llvm::to_vector(llvm::seq(firstAxis, x.rank()));
  Tensor centre = mean(net, x, axes);
  Tensor squares = map(net, float32, {x, centre}, [](Point &p) { return (p[0] - p[1]) * (p[0] - p[1]); });
  Tensor inverse = inverseDeviation(node, mean(net, squares, axes));
  return {map(net, float32, {x, centre, inverse, scale, bias},
              [](Point &p) { return (p[0] - p[1]) * p[2] * p[3] + p[4]; }),
          centre, inverse};
}

static Tensors importLayerNormalization(Node &node) {
  if (node.getInt("stash_type", float32->code) != float32->code)
    refuse("'stash_type' must be float32");
  return normalize(node, normalizeAxis(node.getInt("axis", -1), node[0].rank()), node.typed(1, float32),
                   node.has(2) ? node.typed(2, float32) : node.net.scalar(float32, 0));
}

static Tensors importInstanceNormalization(Node &node) {
  Tensor scale = perChannel(node, 1, "scale"), bias = perChannel(node, 2, "B");
  return {normalize(node, 2, scale, bias)[0]};
}

Family importer::normalizationFamily() {
  static constexpr Operator operators[] = {{"BatchNormalization", 5, importBatchNormalization},
                                           {"InstanceNormalization", 3, importInstanceNormalization},
                                           {"LayerNormalization", 3, importLayerNormalization}};
  return {"Normalisation", operators};
}

#include "Node.h"
#include "Reductions.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

/// A vector with an element for each channel, made to broadcast along axis 1.
static Tensor perChannel(Node &node, size_t input, StringRef name) {
  const Tensor &x = node.typed(0, float32),
               &vector = node.typed(input, float32, name);
  requireRank(x, 2, INT64_MAX, "the input");
  node.net.requireShape(vector, x.shape[1], name);
  Shape shape(x.rank() - 1, x.number(1));
  shape[0] = x.shape[1];
  return vector.reshape(shape);
}

static Tensor inverseDeviation(Node &node, const Tensor &variance) {
  float epsilon = node.getFloat("epsilon", 1e-5F);
  return map(node.net, float32, variance, [&](Point &p) {
    return 1 / (p[0] + epsilon).apply<math::SqrtOp>();
  });
}

/// The mean and the variance.
static std::pair<Tensor, Tensor> moments(Net &net, const Tensor &x,
                                         ArrayRef<int64_t> axes) {
  Tensor centre = mean(net, x, axes);
  Tensor squares = map(net, float32, {x, centre},
                       [](Point &p) { return (p[0] - p[1]) * (p[0] - p[1]); });
  return {centre, mean(net, squares, axes)};
}

static Tensors importBatchNormalization(Node &node) {
  Net &net = node.net;
  float momentum = node.getFloat("momentum", 0.9F);
  if (!node.getFlag("spatial", true))
    refuse("'spatial' must be 1");
  // A vector is a batch with one channel.
  Shape shape = node[0].shape;
  if (shape.size() == 1)
    node.inputs[0] = node[0].insertAxis(1);
  Tensor centre = perChannel(node, 3, "mean"),
         variance = perChannel(node, 4, "var");
  Tensors results(1);
  if (node.getFlag("training_mode")) {
    auto axes = llvm::to_vector(llvm::seq(node[0].rank()));
    axes.erase(axes.begin() + 1);
    auto [batchCentre, batchVariance] = moments(net, node[0], axes);
    for (const auto &[running, batch] :
         {std::pair(&centre, batchCentre), std::pair(&variance, batchVariance)})
      results.push_back(
          map(net, float32, {std::exchange(*running, batch), batch},
              [&](Point &p) { return p[0] * momentum + p[1] * (1 - momentum); })
              .reshape(node[1].shape));
  }
  Tensor factor =
      map(net, float32,
          {perChannel(node, 1, "scale"), inverseDeviation(node, variance)},
          [](Point &p) { return p[0] * p[1]; });
  results[0] =
      map(net, float32, {node[0], centre, factor, perChannel(node, 2, "B")},
          [](Point &p) { return (p[0] - p[1]) * p[2] + p[3]; })
          .reshape(shape);
  return results;
}

/// Gives the result, the mean and the inverse deviation.
static Tensors normalize(Node &node, int64_t firstAxis, const Tensor &scale,
                         const Tensor &bias) {
  const Tensor &x = node.typed(0, float32);
  auto [centre, variance] =
      moments(node.net, x, llvm::to_vector(llvm::seq(firstAxis, x.rank())));
  Tensor inverse = inverseDeviation(node, variance);
  return {map(node.net, float32, {x, centre, inverse, scale, bias},
              [](Point &p) { return (p[0] - p[1]) * p[2] * p[3] + p[4]; }),
          centre, inverse};
}

static void checkStashType(Node &node) {
  if (node.getInt("stash_type", float32->code) != float32->code)
    refuse("'stash_type' must be float32");
}

static Tensors importLayerNormalization(Node &node) {
  checkStashType(node);
  return normalize(node, normalizeAxis(node.getInt("axis", -1), node[0].rank()),
                   node.typed(1, float32),
                   node.has(2) ? node.typed(2, float32)
                               : node.net.scalar(float32, 0));
}

static Tensors importInstanceNormalization(Node &node) {
  Tensor scale = perChannel(node, 1, "scale"), bias = perChannel(node, 2, "B");
  return {normalize(node, 2, scale, bias)[0]};
}

static Tensors importGroupNormalization(Node &node) {
  Net &net = node.net;
  checkStashType(node);
  requireRank(node[0], 2, INT64_MAX, "the input");
  Shape shape = node[0].shape, grouped = shape;
  int64_t groups = node.getInt("num_groups"),
          channels = net.requireStatic(shape[1], "the number of channels");
  if (groups < 1 || channels % groups != 0)
    refuse("{0} channels do not fall into {1} groups", channels, groups);
  grouped[1] = net.number(channels / groups);
  grouped.insert(grouped.begin() + 1, net.number(groups));
  // Before opset 21, a group's channels share their scale and bias.
  Shape factors(shape.size(), net.number(1));
  factors[0] = grouped[1];
  factors[1] = node.opset < 21 ? net.number(1) : grouped[2];
  auto read = [&](size_t input, StringRef name) {
    net.requireShape(node.typed(input, float32, name), factors[0] * factors[1],
                     name);
    return node[input].reshape(factors);
  };
  Tensor scale = read(1, "scale"), bias = read(2, "bias");
  node.inputs[0] = node[0].reshape(grouped);
  return {normalize(node, 2, scale, bias)[0].reshape(shape)};
}

static Tensor squared(Net &net, const Tensor &x) {
  return map(net, float32, x, [](Point &p) { return p[0] * p[0]; });
}

static Tensors importRmsNormalization(Node &node) {
  Net &net = node.net;
  checkStashType(node);
  const Tensor &x = node.typed(0, float32);
  Integers axes = llvm::to_vector(
      llvm::seq(normalizeAxis(node.getInt("axis", -1), x.rank()), x.rank()));
  Tensor result =
      map(net, float32,
          {x, inverseDeviation(node, mean(net, squared(net, x), axes)),
           node.typed(1, float32, "scale")},
          [](Point &p) { return p[0] * p[1] * p[2]; });
  net.requireShape(result, x.shape, "with the scale broadcast, the result");
  return {result};
}

static Tensors importLpNormalization(Node &node) {
  Net &net = node.net;
  const Tensor &x = node.typed(0, float32);
  int64_t axis = normalizeAxis(node.getInt("axis", -1), x.rank()),
          power = node.getInt("p", 2);
  if (power != 1 && power != 2)
    refuse("'p' is 1 or 2, not {0}", power);
  Tensor terms = power == 2
                     ? squared(net, x)
                     : map(net, float32, x, [](Point &p) { return abs(p[0]); });
  Tensor norm = map(
      net, float32, reduceBy(net, rnn::Reduction::Sum, terms, axis),
      [&](Point &p) { return power == 2 ? p[0].apply<math::SqrtOp>() : p[0]; });
  return {map(net, float32, {x, norm},
              [](Point &p) { return select(equal(p[1], 0), 0, p[0] / p[1]); })};
}

Family importer::normalizationFamily() {
  static constexpr Operator operators[] = {
      {"BatchNormalization", 5, importBatchNormalization},
      {"GroupNormalization", 3, importGroupNormalization},
      {"InstanceNormalization", 3, importInstanceNormalization},
      {"LayerNormalization", 3, importLayerNormalization},
      {"LpNormalization", 1, importLpNormalization},
      {"RMSNormalization", 2, importRmsNormalization}};
  return {"Normalisation", operators};
}

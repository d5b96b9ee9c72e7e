#include "Node.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <numbers>

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

/// Those that the recurrent operators share.
static Tensors importActivation(Node &node) {
  const Activation &activation = *Activation::find(node.op());
  float alpha =
      activation.alpha ? node.getFloat("alpha", *activation.alpha) : 0;
  float beta = activation.beta ? node.getFloat("beta", *activation.beta) : 0;
  const Tensor &x =
      node.op() == "Relu" ? node.numeric(0) : node.typed(0, float32);
  return {map(node.net, x.type, x,
              [&](Point &p) { return activation.apply(p[0], alpha, beta); })};
}

static Tensors importSelu(Node &node) {
  float alpha = node.getFloat("alpha", 1.67326319217681884765625F);
  float gamma = node.getFloat("gamma", 1.05070102214813232421875F);
  return {map(node.net, float32, node.typed(0, float32), [&](Point &p) {
    return gamma * Activation::find("Elu")->apply(p[0], alpha, 0);
  })};
}

static Tensors importGelu(Node &node) {
  bool usesTanh = node.getChoice("approximate", {"none", "tanh"}) == "tanh";
  return {map(node.net, float32, node.typed(0, float32), [&](Point &p) {
    Scalar x = p[0];
    Scalar odd =
        usesTanh
            ? (std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))
                  .apply<math::TanhOp>()
            : (x / std::numbers::sqrt2).apply<math::ErfOp>();
    return 0.5 * x * (1 + odd);
  })};
}

static Tensors importPRelu(Node &node) {
  const Tensor &x = node.numeric(0);
  return {map(node.net, x.type, {x, node.typed(1, x.type)}, [](Point &p) {
    return select(less(p[0], 0), p[0] * p[1], p[0]);
  })};
}

static Tensors importShrink(Node &node) {
  float bias = node.getFloat("bias", 0),
        threshold = node.getFloat("lambd", 0.5);
  return {map(node.net, float32, node.typed(0, float32), [&](Point &p) {
    return select(atMost(abs(p[0]), threshold), 0,
                  select(less(p[0], 0), p[0] + bias, p[0] - bias));
  })};
}

static Tensors importClip(Node &node) {
  Tensor x = node.numeric(0);
  for (size_t side : {1, 2}) {
    Tensor bound = node.has(side) ? node.scalar(side, x.type) : Tensor();
    if (node.opset < 11)
      if (std::optional<float> given =
              node.findFloat(side == 1 ? "min" : "max"))
        bound = node.net.scalar(x.type, *given);
    if (bound)
      x = map(node.net, x.type, {x, bound}, [&](Point &p) {
        return side == 1 ? max(p[0], p[1]) : min(p[0], p[1]);
      });
  }
  return {x};
}

Family importer::activationFamily() {
  static constexpr Operator operators[] = {
      {"Celu", 1, importActivation},
      {"Clip", 3, importClip},
      {"Elu", 1, importActivation},
      {"Gelu", 1, importGelu},
      {"HardSigmoid", 1, importActivation},
      {"HardSwish", 1, importActivation},
      {"LeakyRelu", 1, importActivation},
      {"Mish", 1, importActivation},
      {"PRelu", 2, importPRelu},
      {"Relu", 1, importActivation},
      {"Selu", 1, importSelu},
      {"Shrink", 1, importShrink},
      {"Sigmoid", 1, importActivation},
      {"Softplus", 1, importActivation},
      {"Softsign", 1, importActivation},
      {"Swish", 1, importActivation},
      {"Tanh", 1, importActivation},
      {"ThresholdedRelu", 1, importActivation}};
  return {"Activations", operators};
}

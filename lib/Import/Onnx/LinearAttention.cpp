// The operators of linear-attention layers, as the equations that they stand
// for.

#include "Assembly.h"
#include "LoopCell.h"
#include "Node.h"
#include "Reductions.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

namespace {
/// All sequences are [B, T, heads, width], and the state [B, heads, K, V].
struct Attention {
  Tensors run(Node &node, bool keepsStates) const;

  Tensor query, key, value, state;
  /// Each is optional, and may have a width of 1. The decay is a logarithm.
  Tensor decay, beta;
  float scale;
  /// Whether the state is [B, heads, V, K] instead.
  bool isValueMajor = false;
};
} // namespace

static Tensor times(Net &net, const Tensor &a, const Tensor &b) {
  return map(net, float32, {a, b}, [](Point &p) { return p[0] * p[1]; });
}

/// Repeats each head in place until there are `heads`.
static Tensor withHeads(const Tensor &x, int64_t heads) {
  int64_t own = *constantOf(x.shape[2]);
  if (heads % own != 0)
    refuse("{0} heads do not divide {1}", own, heads);
  Shape shape = x.shape, from = x.dims();
  shape[2] = x.number(heads);
  from[2] = from[2].floorDiv(heads / own);
  return x.view(shape, from);
}

Tensors Attention::run(Node &node, bool keepsStates) const {
  Net &net = node.net;
  int64_t heads = *constantOf(value.shape[2]),
          queries = std::max(heads, *constantOf(query.shape[2]));
  if (queries % heads != 0)
    refuse("{0} heads do not divide {1}", heads, queries);
  AffineExpr rows = query.shape[0], steps = query.shape[1];
  LoopCell cell(net, {rows}, steps);
  // Both lie along the state's own axes.
  int64_t keyAxis = isValueMajor ? 3 : 2, valueAxis = 5 - keyAxis;
  auto now = [&](const Tensor &x, int64_t otherAxis) {
    return withHeads(x, heads).at(1, net.stepSymbol()).insertAxis(otherAxis);
  };
  Tensor matrix = cell.addState(state), k = now(key, valueAxis),
         v = now(value, keyAxis);
  if (decay)
    matrix = times(net, matrix,
                   map(net, float32, now(decay, valueAxis),
                       [](Point &p) { return p[0].apply<math::ExpOp>(); }));
  if (beta)
    v = map(net, float32,
            {v, contract(net, {matrix, k}, keyAxis), now(beta, keyAxis)},
            [](Point &p) { return p[2] * (p[0] - p[1]); });
  matrix = map(net, float32, {matrix, k, v},
               [](Point &p) { return p[0] + p[1] * p[2]; });
  Tensor asked = withHeads(query, queries)
                     .at(1, net.stepSymbol())
                     .reshape({rows, net.number(heads),
                               net.number(queries / heads), query.shape[3]})
                     .insertAxis(valueAxis + 1);
  Tensor answer = contract(net, {matrix.insertAxis(2), asked}, keyAxis + 1);
  Tensors outputs = {map(net, float32, answer, [&](Point &p) {
                       return p[0] * scale;
                     }).reshape({rows, net.number(queries), value.shape[3]})};
  if (keepsStates)
    outputs.push_back(matrix);
  Tensors results = cell.finish(steps, matrix, outputs);
  for (Tensor &sequence : llvm::drop_begin(results))
    sequence = sequence.moveAxis(0, 1);
  std::swap(results[0], results[1]);
  return results;
}

static void requireDefault(Node &node, StringRef name, int64_t value) {
  if (node.getInt(name, value) != value)
    refuse("'{0}' is supported only as {1}", name, value);
}

/// Reads what both operators share, and checks it.
static void readRule(Node &node, Attention &attention) {
  std::string rule = node.getChoice(
      "update_rule", {"gated_delta", "linear", "gated", "delta"});
  if (StringRef(rule).contains("gated") != node.has(4) ||
      StringRef(rule).contains("delta") != node.has(5))
    refuse("the rule '{0}' needs {1} decay and {2} beta", rule,
           StringRef(rule).contains("gated") ? "a" : "no",
           StringRef(rule).contains("delta") ? "a" : "no");
  node.getInt("chunk_size", 0); // It changes no result.
  attention.scale = node.getFloat("scale", 0);
  if (attention.scale == 0)
    attention.scale =
        1 / std::sqrt(float(*constantOf(attention.query.shape[3])));
}

/// From [B, T, heads * width].
static Tensor splitHeads(Net &net, const Tensor &x, const Tensor &like,
                         int64_t heads, StringRef name) {
  requireRank(x, 3, 3, name);
  int64_t channels = net.requireStatic(x.shape[2], "the last axis of " + name);
  if (heads < 1 || channels < 1 || channels % heads != 0)
    refuse("{0} has the shape {1}, which does not fall into {2} heads", name,
           net.describe(x.shape), heads);
  net.requireShape(x, {like.shape[0], like.shape[1], x.shape[2]}, name);
  return x.reshape({x.shape[0], x.shape[1], net.number(heads),
                    net.number(channels / heads)});
}

static void checkWidths(Net &net, const Attention &attention) {
  net.requireEqual(attention.key.shape[3], attention.query.shape[3],
                   "the width of a key's head");
  if (attention.decay && attention.decay.shape[3] != 1)
    net.requireEqual(attention.decay.shape[3], attention.query.shape[3],
                     "the width of a head's decay");
  if (attention.beta)
    net.requireEqual(attention.beta.shape[3], net.number(1),
                     "the width of a head's beta");
}

static Tensor stateOf(Node &node, size_t input, const Shape &shape) {
  if (!node.has(input))
    return node.net.scalar(float32, 0).broadcast(shape);
  node.net.requireShape(node.typed(input, float32), shape, "the state");
  return node[input];
}

static Tensors importLinearAttention(Node &node) {
  Net &net = node.net;
  int64_t keyHeads = node.getInt("kv_num_heads"),
          heads = node.isStandard() ? node.getInt("v_num_heads", 0) : 0;
  heads = heads == 0 ? keyHeads : heads;
  if (!node.isStandard())
    requireDefault(node, "state_window", 0);
  auto read = [&](size_t input, int64_t count, StringRef name) {
    return splitHeads(net, node.typed(input, float32, name), node[0], count,
                      name);
  };
  Attention attention{read(0, node.getInt("q_num_heads"), "the query")};
  // ONNX Runtime lets several heads share a key.
  if (!node.isStandard() && node[1].rank() == 3 && constantOf(node[1].shape[2]))
    keyHeads = std::clamp<int64_t>(*constantOf(node[1].shape[2]) /
                                       *constantOf(attention.query.shape[3]),
                                   1, std::max<int64_t>(heads, 1));
  attention.key = read(1, keyHeads, "the key");
  attention.value = read(2, heads, "the value");
  readRule(node, attention);
  if (node.has(4))
    attention.decay = read(4, heads, "the decay");
  if (node.has(5))
    attention.beta = read(
        5, node[5].rank() == 3 && node[5].shape[2] == 1 ? 1 : heads, "beta");
  checkWidths(net, attention);
  attention.state = stateOf(node, 3,
                            {node[0].shape[0], net.number(heads),
                             attention.key.shape[3], attention.value.shape[3]});
  Tensors results =
      attention.run(node, node.isStandard() && node.wantsOutput(2));
  results[0] = results[0].reshape({node[0].shape[0], node[0].shape[1],
                                   results[0].shape[2] * results[0].shape[3]});
  return results;
}

static Tensor atUnitLength(Net &net, const Tensor &x) {
  return map(net, float32, {x, contract(net, {x, x}, 3)}, [](Point &p) {
    return p[0] / (p[1] + 1e-12).apply<math::SqrtOp>();
  });
}

static Tensor activateDecay(Node &node, const Tensor &decay) {
  Net &net = node.net;
  std::string kind = node.getChoice(
      "gate_activation", {"none", "softplus", "qwen", "sigmoid", "kda"});
  float lowest = node.getFloat("gate_lower_bound", -5);
  if (lowest >= 0)
    refuse("'gate_lower_bound' is {0}, and must be negative", lowest);
  if (node.has(7) != (kind != "none") || node.has(8) != (kind != "none"))
    refuse("a_log and dt_bias are given just with a 'gate_activation'");
  if (kind == "none" || !decay)
    return decay;
  AffineExpr heads = decay.shape[2];
  net.requireShape(node.typed(7, float32), heads, "a_log");
  Tensor bias = node.typed(8, float32);
  if (bias.size() != heads)
    net.requireEqual(bias.size(), heads * decay.shape[3],
                     "the size of dt_bias");
  return map(net, float32,
             {decay, node[7].insertAxis(1),
              bias.reshape({heads, bias.size() == heads ? net.number(1)
                                                        : decay.shape[3]})},
             [&](Point &p) {
               Scalar rate = p[1].apply<math::ExpOp>(), sum = p[0] + p[2];
               return kind == "softplus" || kind == "qwen"
                          ? -rate *
                                Activation::find("Softplus")->apply(sum, 0, 0)
                          : lowest * (rate * sum).apply<rnn::SigmoidOp>();
             });
}

static Tensors importGatedDeltaNet(Node &node) {
  Net &net = node.net;
  if (node.isStandard())
    refuse("this operator belongs to the domain 'com.microsoft'");
  if (node.has(3))
    refuse("'cu_seqlens' is not supported; pass [batch, steps, heads, width]");
  if (node.has(9) || node.has(10))
    refuse("'{0}' is not supported",
           node.has(9) ? "capture_count" : "state_update_active");
  requireDefault(node, "state_update_capacity", 0);
  bool isPacked = !node.has(1);
  int64_t leading = node.typed(0, float32).rank() - (isPacked ? 1 : 2);
  requireRank(node[0], isPacked ? 2 : 3, isPacked ? 3 : 4, "the query");
  if (isPacked || leading == 1)
    requireRank(node[6], 4, 4, "the initial state");
  Shape tokens(ArrayRef(node[0].shape).take_front(leading)), outer = tokens;
  if (leading == 1) {
    outer = {node[6].shape[0], simplify(tokens[0].floorDiv(net.requireStatic(
                                   node[6].shape[0], "the batch")))};
    net.requireEqual(outer[0] * outer[1], tokens[0], "the number of tokens");
  }
  // Gives [B, T, heads, width].
  auto unpack = [&](const Tensor &x, StringRef name) {
    requireRank(x, leading + 1, leading + 2, name);
    Shape shape = tokens, whole = outer;
    for (AffineExpr extent : ArrayRef(x.shape).drop_front(leading)) {
      shape.push_back(extent);
      if (net.requireStatic(extent, "the heads of " + name) < 1)
        refuse("{0} has an empty head", name);
      whole.push_back(extent);
    }
    net.requireShape(x, shape, name);
    whole.resize(4, net.number(1));
    return x.reshape(whole);
  };
  Attention attention{unpack(node[0], "the query")};
  attention.isValueMajor = true;
  if (isPacked) {
    auto extent = [&](int axis) {
      return net.requireStatic(node[6].shape[axis], "the state's shape");
    };
    Tensor all = attention.query.at(3, net.number(0));
    int64_t values = extent(1) * extent(2),
            keys = (*constantOf(all.shape[2]) - values) / 2;
    if (keys < 1 || values < 1 || extent(3) < 1 || keys % extent(3) != 0 ||
        all.shape[2] != 2 * keys + values)
      refuse("the packed query {0} does not fit the state {1}",
             net.describe(node[0].shape), net.describe(node[6].shape));
    auto part = [&](int64_t first, int64_t count, int64_t heads) {
      return splitHeads(net, all.slice(2, net.number(first), net.number(count)),
                        all, heads, "the query");
    };
    attention.query = part(0, keys, keys / extent(3));
    attention.key = part(keys, keys, keys / extent(3));
    attention.value = part(2 * keys, values, extent(1));
  } else {
    attention.key = unpack(node.typed(1, float32), "the key");
    attention.value = unpack(node.typed(2, float32), "the value");
  }
  readRule(node, attention);
  attention.decay = activateDecay(
      node,
      node.has(4) ? unpack(node.typed(4, float32), "the decay") : Tensor());
  if (node.has(5))
    attention.beta = unpack(node.typed(5, float32), "beta");
  if (node.getChoice("beta_activation", {"none", "sigmoid"}) == "sigmoid" &&
      attention.beta)
    attention.beta = map(net, float32, attention.beta,
                         [](Point &p) { return p[0].apply<rnn::SigmoidOp>(); });
  if (node.getFlag("qk_l2_norm"))
    for (Tensor *x : {&attention.query, &attention.key})
      *x = atUnitLength(net, *x);
  checkWidths(net, attention);
  attention.state = stateOf(node, 6,
                            {outer[0], attention.value.shape[2],
                             attention.value.shape[3], attention.key.shape[3]});
  Tensors results = attention.run(node, false);
  tokens.append({results[0].shape[2], results[0].shape[3]});
  return {results[0].reshape(tokens), results[1]};
}

static Tensors importCausalConv(Node &node) {
  Net &net = node.net;
  bool isChannelsLast = !node.isStandard() && node.getFlag("channels_last");
  if (!node.isStandard()) {
    requireDefault(node, "ndim", 1);
    requireDefault(node, "state_channels_last", -1);
    for (StringRef name :
         {"state_window", "state_update_capacity", "state_length",
          "input_channel_offset", "input_channels"})
      requireDefault(node, name, 0);
  }
  Tensor x = node.typed(0, float32), weights = node.typed(1, float32);
  requireRank(x, 3, isChannelsLast ? INT64_MAX : 3, "the input");
  requireRank(weights, 3, 3, "the weight");
  auto turned = [&](const Tensor &tensor) {
    if (!isChannelsLast)
      return tensor;
    return tensor
        .reshape({tensor.shape[0], tensor.shape[1],
                  product(ArrayRef(tensor.shape).drop_front(2), net.context())})
        .moveAxis(1, 2);
  };
  auto shapeWith = [&](AffineExpr steps) {
    Shape shape = node[0].shape;
    shape[isChannelsLast ? 1 : 2] = steps;
    return shape;
  };
  auto turnedBack = [&](const Tensor &tensor) {
    return isChannelsLast
               ? tensor.moveAxis(2, 1).reshape(shapeWith(tensor.shape[2]))
               : tensor;
  };
  x = turned(x);
  constexpr int64_t mostTaps = 256, mostDilation = 1 << 20;
  int64_t taps = net.requireStatic(weights.shape[2], "the kernel's size"),
          dilation = node.getInt("dilation", 1);
  if (taps < 1 || taps > mostTaps || dilation < 1 || dilation > mostDilation)
    refuse("a kernel has 1 to {0} taps and a dilation of 1 to {1}, not {2} and "
           "{3}",
           mostTaps, mostDilation, taps, dilation);
  net.requireShape(weights, {x.shape[1], net.number(1), weights.shape[2]},
                   "the weight");
  AffineExpr history = net.number((taps - 1) * dilation);
  Tensor all =
      concatenate(net, {turned(stateOf(node, 3, shapeWith(history))), x}, 2);
  Tensors operands = {node.has(2)
                          ? node.typed(2, float32)
                          : net.scalar(float32, 0).broadcast({x.shape[1]})};
  net.requireShape(operands[0], x.shape[1], "the bias");
  operands[0] = operands[0].insertAxis(1);
  for (int64_t tap = 0; tap < taps; ++tap)
    operands.append({all.slice(2, net.number(tap * dilation), x.shape[2]),
                     weights.at(2, net.number(tap))});
  bool isSilu =
      node.getChoice("activation", {"none", "silu", "swish"}) != "none";
  Tensor result = map(net, float32, operands, [&](Point &p) {
    Scalar sum = p[0];
    for (int64_t tap = 0; tap < taps; ++tap)
      sum = sum + p[2 * tap + 1] * p[2 * tap + 2];
    return isSilu ? sum * sum.apply<rnn::SigmoidOp>() : sum;
  });
  return {turnedBack(result), turnedBack(all.slice(2, x.shape[2], history))};
}

Family importer::linearAttentionFamily() {
  static constexpr Operator operators[] = {
      {"CausalConvWithState", 4, importCausalConv},
      {"GatedDeltaNet", 11, importGatedDeltaNet},
      {"LinearAttention", 6, importLinearAttention}};
  return {"Linear attention", operators};
}

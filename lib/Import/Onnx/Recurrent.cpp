// LSTM, GRU and RNN, as cells of ordinary arithmetic. Where the specification
// is silent they follow ONNX Runtime; see docs/onnx.md.

#include "LoopCell.h"
#include "Node.h"
#include "Quantized.h"
#include "Systems.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

namespace {
enum Input { X, W, R, B, Lengths, InitialH, InitialC, P };

struct BoundActivation {
  Scalar operator()(Scalar x) const {
    return activation->apply(x, alpha, beta);
  }

  const Activation *activation;
  float alpha, beta;
};

struct Matrix {
  Value weights;
  /// Of each row, if the weights are whole numbers.
  Value scales;
};

/// What the directions of one node share.
struct Layer {
  Layer(Node &node, int64_t numGates, ArrayRef<StringRef> defaultActivations);

  int64_t numGates, numDirections, hidden;
  bool isReverse, isBatchFirst;
  std::optional<float> clip;
  SmallVector<BoundActivation> activations;
  /// As [T, N, I].
  Tensor x;
  /// All directions' rows, one after the other. The last two may be null.
  Matrix inputWeights, recurrentWeights;
  Value biases, peepholes;
};

/// The terms of one direction's step, inside its cell.
struct Step {
  Scalar part(Value vector, int64_t index) const {
    return {&builder,
            buildSlice(builder, vector, index * layer.hidden, layer.hidden),
            float32};
  }
  Scalar times(const Matrix &matrix, int64_t gate, Scalar vector) const {
    int64_t index = direction * layer.numGates + gate;
    Scalar product{&builder,
                   rnn::MatvecOp::create(builder, h.value.getType(),
                                         matrix.weights, index * layer.hidden,
                                         0, vector.value),
                   float32};
    return matrix.scales ? product * part(matrix.scales, index) : product;
  }
  /// `side` 0 is the input's bias, and 1 the recurrence's.
  Scalar withBias(Scalar sum, int64_t side, int64_t gate) const {
    return layer.biases
               ? sum + part(layer.biases,
                            (2 * direction + side) * layer.numGates + gate)
               : sum;
  }
  Scalar fromInput(int64_t gate) const {
    return withBias(times(layer.inputWeights, gate, x), 0, gate);
  }
  /// All that does not wait for the state is added first, so that it can be
  /// lifted.
  Scalar sum(int64_t gate, Scalar state) const {
    return withBias(fromInput(gate), 1, gate) +
           times(layer.recurrentWeights, gate, state);
  }
  Scalar clipped(Scalar sum) const {
    return layer.clip ? clamp(sum, -*layer.clip, *layer.clip) : sum;
  }

  const Layer &layer;
  rnnc::Builder &builder;
  int64_t direction;
  ArrayRef<BoundActivation> activate;
  Scalar x, h, c;
};
} // namespace

static SmallVector<BoundActivation>
readActivations(Node &node, ArrayRef<StringRef> defaults,
                int64_t numDirections) {
  std::vector<std::string> names = node.getStrings("activations");
  for (int64_t i = names.empty() ? 0 : numDirections; i < numDirections; ++i)
    llvm::append_range(names,
                       llvm::map_range(defaults, std::mem_fn(&StringRef::str)));
  // RNN's own default names one for each of two directions, however many it
  // has.
  if (node.op() == "RNN" && names == std::vector<std::string>{"Tanh", "Tanh"})
    names.resize(numDirections);
  if (names.size() != defaults.size() * numDirections)
    refuse("'activations' has {0} names, and must have {1}", names.size(),
           defaults.size() * numDirections);
  std::vector<float> given[] = {
      node.findFloats("activation_alpha").value_or(std::vector<float>()),
      node.findFloats("activation_beta").value_or(std::vector<float>())};
  size_t taken[] = {0, 0};
  auto take = [&](int queue, std::optional<float> fallback) {
    return fallback && taken[queue] < given[queue].size()
               ? given[queue][taken[queue]++]
               : fallback.value_or(0);
  };
  SmallVector<BoundActivation> activations;
  for (const std::string &name : names) {
    const Activation *activation = Activation::find(name);
    if (!activation)
      refuse("'activations' names '{0}', which is not supported", name);
    activations.push_back(
        {activation, take(0, activation->alpha), take(1, activation->beta)});
  }
  return activations;
}

Layer::Layer(Node &node, int64_t numGates,
             ArrayRef<StringRef> defaultActivations)
    : numGates(numGates) {
  Net &net = node.net;
  std::string direction =
      node.getChoice("direction", {"forward", "reverse", "bidirectional"});
  numDirections = direction == "bidirectional" ? 2 : 1;
  isReverse = direction == "reverse";
  isBatchFirst = node.getFlag("layout");
  clip = node.findFloat("clip");
  if (clip && !(*clip > 0))
    refuse("'clip' is {0}, and must be positive", *clip);
  activations = readActivations(node, defaultActivations, numDirections);

  x = node.typed(X, float32, "X");
  requireRank(x, 3, 3, "X");
  requireRank(node[R], 3, 3, "R");
  if (isBatchFirst)
    x = x.moveAxis(0, 1);
  std::optional<int64_t> given = node.findInt("hidden_size");
  hidden =
      given ? *given : net.requireStatic(node[R].shape[2], "the hidden size");
  if (hidden < 1 || hidden > rnn::maxWidth / 16)
    refuse("'hidden_size' is {0}, and must be from 1 to {1}", hidden,
           rnn::maxWidth / 16);
  auto rows = [&](Input input, StringRef name, int64_t parts,
                  ArrayRef<AffineExpr> columns) {
    Shape shape = {net.number(numDirections), net.number(parts * hidden)};
    llvm::append_range(shape, columns);
    net.requireShape(node.typed(input, float32, name), shape, name);
    shape[1] = shape[0] * shape[1];
    return node[input].reshape(Shape(ArrayRef(shape).drop_front()));
  };
  // Only this operator lets the states be rounded.
  auto matrix = [&](const Tensor &weights) -> Matrix {
    if (Tensor scales = node.op() == "DynamicQuantizeLSTM"
                            ? scalesOfOutputs(weights)
                            : Tensor())
      return {materialize(net, *weights.whole), materialize(net, scales)};
    return {materialize(net, weights)};
  };
  inputWeights = matrix(rows(W, "W", numGates, x.shape[2]));
  recurrentWeights = matrix(rows(R, "R", numGates, net.number(hidden)));
  if (node.has(B))
    biases = materialize(net, rows(B, "B", 2 * numGates, {}));
  if (node.has(P))
    peepholes = materialize(net, rows(P, "P", 3, {}));
}

/// As [D, N, H]; nothing if it is absent or zero.
static Tensor readInitial(Node &node, const Layer &layer, Input input) {
  if (!node.has(input))
    return {};
  StringRef name = input == InitialH ? "initial_h" : "initial_c";
  Shape shape = {node.net.number(layer.numDirections), layer.x.shape[1],
                 node.net.number(layer.hidden)};
  if (layer.isBatchFirst)
    std::swap(shape[0], shape[1]);
  const Tensor &state = node.typed(input, float32, name);
  node.net.requireShape(state, shape, name);
  return state.toNumber() == 0 ? Tensor()
         : layer.isBatchFirst  ? state.moveAxis(0, 1)
                               : state;
}

/// In a branch that is not taken, bad lengths must not fail the call.
static Tensor harmless(Net &net, const Tensor &lengths) {
  if (!net.branchTaken)
    return lengths;
  return map(net, int32, {lengths, net.branchTaken},
             [](Point &p) { return select(p[1], p[0], 0); });
}

/// Within a loop's body, as a decoder has it, a layer of one step is its cell.
static Tensors importOneStep(Node &node, const Layer &layer,
                             ArrayRef<Input> states,
                             function_ref<Scalars(const Step &)> advance) {
  Net &net = node.net;
  if (layer.x.shape[0] != 1 || layer.numDirections != 1 || node.has(Lengths))
    refuse("in a cell, it takes one step in one direction, without lengths");
  Tensors operands = {layer.x.at(0, net.number(0))};
  for (Input state : states) {
    Tensor initial = readInitial(node, layer, state);
    operands.push_back(
        initial ? initial.at(0, net.number(0))
                : net.scalar(float32, 0)
                      .broadcast({layer.x.shape[1], net.number(layer.hidden)}));
  }
  Tensors results = net.cell->applyToVectors(
      operands, [&](rnnc::Builder &builder, Scalars x) {
        return advance(
            {layer, builder, 0, layer.activations, x[0], x[1], x.back()});
      });
  for (Tensor &state : results)
    state = state.insertAxis(layer.isBatchFirst);
  results.insert(results.begin(), results[0].insertAxis(1));
  return results;
}

/// Gives Y, then each state's final value.
static Tensors importLayer(Node &node, const Layer &layer,
                           ArrayRef<Input> states,
                           function_ref<Scalars(const Step &)> advance) {
  Net &net = node.net;
  if (net.cell &&
      net.cell->varies(llvm::filter_to_vector(
          node.inputs, [](const Tensor &input) { return bool(input); })))
    return importOneStep(node, layer, states, advance);
  AffineExpr steps = layer.x.shape[0], rows = layer.x.shape[1];
  SmallVector<Value> lengths, outputs;
  if (node.has(Lengths)) {
    net.requireShape(node.typed(Lengths, int32, "sequence_lens"), rows,
                     "sequence_lens");
    const Tensor &given = node[Lengths];
    // Exporters repeat the number of steps, where nothing is padded.
    if (!given.isAll(steps))
      lengths.push_back(materialize(net, harmless(net, given)));
  }
  System system(net, {steps, rows});
  rnnc::Builder &builder = system.builder;
  Value x = system.read(layer.x);
  size_t perDirection = layer.activations.size() / layer.numDirections;
  for (int64_t direction = 0; direction < layer.numDirections; ++direction) {
    bool isBackward = layer.isReverse || direction == 1;
    SmallVector<Value> reads = {x}, pending, fallbacks;
    for (Input state : states) {
      Tensor initial = readInitial(node, layer, state);
      Value init =
          initial ? system.read(initial.at(0, net.number(direction))) : nullptr;
      pending.push_back(system.placeholder(layer.hidden));
      reads.push_back(
          rnn::ShiftOp::create(builder, pending.back(),
                               ArrayRef<int64_t>(isBackward ? 1 : -1), init));
      // A row without steps ends at zero, unless its state is carried.
      fallbacks.push_back(initial && net.isState(initial) ? init : nullptr);
    }
    rnn::CellOp cell = buildCell(
        builder, net.nodeName + (direction ? "_reverse" : ""), reads,
        [&](ValueRange vectors) {
          auto wrap = [&](Value vector) {
            return Scalar{&builder, vector, float32};
          };
          Step step{layer,
                    builder,
                    direction,
                    ArrayRef(layer.activations)
                        .slice(direction * perDirection, perDirection),
                    wrap(vectors[0]),
                    wrap(vectors[1]),
                    wrap(vectors.back())};
          return llvm::map_to_vector<6>(
              advance(step), [](Scalar state) { return state.value; });
        });
    for (auto [placeholder, result, fallback] :
         llvm::zip(pending, cell.getResults(), fallbacks)) {
      resolvePlaceholder(placeholder, result);
      system.addFinal(isBackward ? rnn::End::First : rnn::End::Last, result,
                      fallback);
    }
    outputs.push_back(cell.getResult(0));
  }
  system.collect(outputs);
  Tensors all = system.finish(lengths);

  Tensor y = all.back().reshape(
      {steps, rows, net.number(layer.numDirections), net.number(layer.hidden)});
  Tensors results = {layer.isBatchFirst ? y.moveAxis(1, 0) : y.moveAxis(2, 1)};
  for (size_t state = 0; state < states.size(); ++state) {
    Tensors parts;
    for (int64_t direction = 0; direction < layer.numDirections; ++direction)
      parts.push_back(all[direction * states.size() + state].insertAxis(
          layer.isBatchFirst));
    results.push_back(concatenate(net, parts, layer.isBatchFirst));
  }
  return results;
}

static Tensors importRnn(Node &node) {
  return importLayer(node, Layer(node, 1, {"Tanh"}), InitialH,
                     [](const Step &s) {
                       return Scalars{s.activate[0](s.clipped(s.sum(0, s.h)))};
                     });
}

static Tensors importGru(Node &node) {
  enum Gate { Update, Reset, Candidate };
  bool resetsLate = node.getInt("linear_before_reset", 0) != 0;
  return importLayer(
      node, Layer(node, 3, {"Sigmoid", "Tanh"}), InitialH, [&](const Step &s) {
        Scalar update = s.activate[0](s.clipped(s.sum(Update, s.h)));
        Scalar reset = s.activate[0](s.clipped(s.sum(Reset, s.h)));
        Scalar sum =
            resetsLate
                ? s.fromInput(Candidate) +
                      reset * s.withBias(s.times(s.layer.recurrentWeights,
                                                 Candidate, s.h),
                                         1, Candidate)
                : s.sum(Candidate, reset * s.h);
        return Scalars{(1 - update) * s.activate[1](s.clipped(sum)) +
                       update * s.h};
      });
}

static Tensors importLstm(Node &node) {
  enum Gate { In, Out, Forget, Candidate };
  bool isCoupled = node.getFlag("input_forget");
  return importLayer(
      node, Layer(node, 4, {"Sigmoid", "Tanh", "Tanh"}), {InitialH, InitialC},
      [&](const Step &s) {
        auto gate = [&](Gate which, Scalar cell) {
          Scalar sum = s.sum(which, s.h);
          if (s.layer.peepholes)
            sum =
                sum + s.part(s.layer.peepholes, 3 * s.direction + which) * cell;
          return s.activate[0](s.clipped(sum));
        };
        Scalar in = gate(In, s.c),
               forget = isCoupled ? 1 - in : gate(Forget, s.c);
        Scalar cell =
            forget * s.c + in * s.activate[1](s.clipped(s.sum(Candidate, s.h)));
        return Scalars{gate(Out, cell) * s.activate[2](cell), cell};
      });
}

/// Its weights are transposed, and each has a scale and a zero point for each
/// direction, or for each of its outputs.
static Tensors importQuantizedLstm(Node &node) {
  for (Input input : {W, R}) {
    size_t factors = P + 1 + 2 * (input - W);
    requireRank(node[input], 3, 3, input == W ? "W" : "R");
    if (node.numeric(input).type->bytes != 1)
      refuse("its weights have type {0}, and must have int8 or uint8",
             node[input].type->name);
    auto read = [&](size_t index, const ElementType *type) {
      const Tensor &factor = node.typed(index, type);
      requireRank(factor, 1, 2, "a scale or zero point");
      return factor.flatten(1).insertAxis(1);
    };
    node.inputs[input] =
        dequantize(node.net, node[input], read(factors, float32),
                   read(factors + 1, node[input].type))
            .moveAxis(1, 2);
  }
  return importLstm(node);
}

Family importer::recurrentFamily() {
  static constexpr Operator operators[] = {
      {"DynamicQuantizeLSTM", 12, importQuantizedLstm},
      {"GRU", 6, importGru},
      {"LSTM", 8, importLstm},
      {"RNN", 6, importRnn}};
  return {"Recurrent", operators};
}

#include "Graphs.h"
#include "rnn/Graph.h"
#include "rnnc/Support/Files.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::language;

template <typename Read>
static auto readNamed(const Expression &name, StringRef path, Read read) {
  if (name.kind != Expression::String)
    refuseAt(name.text, "expected a file's name in double quotes");
  return atPlace(name.text,
                 [&] { return read(*orRefuse(readBeside(path, name.text))); });
}

Fst language::evaluateGraph(const Expression &value, const Network &network,
                            StringRef path) {
  if (value.kind == Expression::Name && network.fsts.contains(value.text))
    return network.fsts.at(value.text);
  if (value.kind != Expression::Call)
    return readNamed(value, path, readFst);
  ArrayRef<Expression> operands = value.operands;
  if (value.text == "symbols" && operands.size() == 3) {
    Symbols inputs = readNamed(operands[1], path, readSymbols),
            outputs = readNamed(operands[2], path, readSymbols);
    return readNamed(operands[0], path, [&](llvm::MemoryBufferRef file) {
      return readTextFst(file, inputs, outputs);
    });
  }
  if (value.text != "compose" || operands.size() < 2)
    refuseAt(value.text, "expected compose(A, B, ...), or symbols(\"graph\", "
                         "\"inputs\", \"outputs\")");
  // From the right, since each lexicon or topology then meets only what the
  // rest can take.
  Fst result = evaluateGraph(operands.back(), network, path);
  for (const Expression &operand : llvm::reverse(operands.drop_back())) {
    Fst first = evaluateGraph(operand, network, path);
    result = atPlace(value.text, [&] {
      return compose(std::move(first), std::move(result));
    });
  }
  return result;
}

int32_t language::largestInput(const Fst &fst) {
  int32_t largest = 0;
  for (const Fst::Arc &arc : fst.arcs)
    largest = std::max(largest, arc.input);
  return largest;
}

static float evaluateBeam(const Expression &value, const Constants &constants) {
  float beam = Fst::impossible;
  bool isNumber =
      value.kind == Expression::Number && llvm::to_float(value.text, beam);
  if (!isNumber && (value.text != "inf" || constants.contains(value.text)))
    beam = static_cast<float>(*evaluateConstant(value, constants));
  if (beam < 0)
    refuseAt(value.text, "a beam is a number from 0 up");
  return beam;
}

std::optional<Decoding> language::findDecoding(const Expression &value,
                                               const Network &network,
                                               const Constants &constants) {
  if (value.kind != Expression::Call || network.cells.contains(value.text) ||
      (value.text != "best_path" && value.text != "total_weight"))
    return std::nullopt;
  ArrayRef<Expression> operands = value.operands;
  if (operands.size() < 2 || operands[0].kind != Expression::Name ||
      !network.fsts.contains(operands[0].text) || !value.indices.empty())
    refuseAt(value.text,
             "'{0}' takes an FST and a step's scores, as in {0}(G, x[t], "
             "beam=12, active=2000)",
             value.text);
  const Stage &stage = network.stages.back();
  if (stage.axes.size() != 1)
    refuseAt(value.text, "'{0}' needs a stage of one axis", value.text);
  Decoding decoding{value.text, operands[0].text, value.text == "total_weight"};
  std::set<StringRef> given;
  for (const Expression &option : operands.drop_front(2)) {
    if (option.kind != Expression::Keyword ||
        !given.insert(option.text).second ||
        (option.text != "beam" && option.text != "active"))
      refuseAt(option.text,
               "expected beam=NUMBER or active=NUMBER, each at most once");
    if (option.text == "beam")
      decoding.beam = evaluateBeam(option.operands[0], constants);
    else
      decoding.active = *evaluateConstant(option.operands[0], constants);
    if (decoding.active < 1)
      refuseAt(option.text, "at least one state must be active");
  }
  return decoding;
}

/// The arrays `states` and `arcs` of rnn.decode.
static std::pair<std::vector<int32_t>, std::vector<int32_t>> layOut(Fst &fst) {
  std::vector<int32_t> states, arcs;
  for (int32_t state = 0; state < fst.numStates(); ++state) {
    MutableArrayRef<Fst::Arc> own = fst.arcsOf(state);
    llvm::stable_sort(own, [](const Fst::Arc &a, const Fst::Arc &b) {
      return std::pair(a.input == 0, a.cost) < std::pair(b.input == 0, b.cost);
    });
    auto reading = int32_t(llvm::count_if(own, std::mem_fn(&Fst::Arc::input)));
    llvm::append_values(states, fst.firstArcs[state],
                        fst.firstArcs[state] + reading,
                        llvm::bit_cast<int32_t>(fst.finals[state]));
    for (auto [input, output, cost, target] : own)
      llvm::append_values(arcs, input, output, llvm::bit_cast<int32_t>(cost),
                          target);
  }
  return {std::move(states), std::move(arcs)};
}

ValueRange language::buildDecoding(Model &model, Signature &signature,
                                   const Output &output) {
  const Decoding &decoding = *output.decoding;
  const Fst &given = model.network.fsts.at(decoding.graph);
  Variable scores = model.network.describe(output.result.variable, nullptr);
  if (scores.stage->beams > 1)
    refuseAt(decoding.place, "a stage with 'beams' cannot also search an FST");
  if (scores.width < largestInput(given) || !scores.axes.empty())
    refuseAt(decoding.place,
             "'{0}' reads labels up to {1}, so the scores must be a vector of "
             "at least that width",
             decoding.graph, largestInput(given));
  Fst fst;
  try {
    fst = orderEpsilons(given, decoding.sumsPaths);
  } catch (const Refusal &refusal) {
    refuseAt(decoding.place, "in '{0}', {1}", decoding.graph, refusal.what());
  }
  auto [states, arcs] = layOut(fst);

  rnnc::Builder &builder = model.builder;
  SmallVector<Value> extents = model.extentsOf(*scores.stage);
  int64_t silent = rnn::Graph(states, arcs).mostLabelsOnEpsilons();
  Value room = affine::AffineApplyOp::create(
      builder,
      AffineMap::get(0, 1,
                     builder.getAffineSymbolExpr(0) * (1 + silent) + silent),
      extents[0]);
  AffineExpr rows = expressionOf(extents[1]);
  std::string name = output.name.str();
  std::vector<Signature::Tensor> outputs = {
      {decoding.sumsPaths ? name : name + "_score", float32, {rows}}};
  if (!decoding.sumsPaths)
    outputs.insert(outputs.end(),
                   {{name, int32, {rows, expressionOf(room)}},
                    {name + "_steps", int32, {rows, expressionOf(room)}},
                    {name + "_count", int32, {rows}}});
  SmallVector<Type> types;
  for (const Signature::Tensor &tensor : outputs) {
    if (tensor.name != name &&
        llvm::any_of(model.network.outputs, [&](const Output &other) {
          return other.name == tensor.name;
        }))
      refuseAt(output.name,
               "the search needs the name '{0}', which another output has",
               tensor.name);
    types.push_back(tensor.toMlir(builder.getContext()));
    signature.outputs.push_back(tensor);
  }
  ArrayRef<Value> lengths = model.lengths[scores.stage];
  auto search = rnn::DecodeOp::create(
      builder, types, model.results.at(output.result), room,
      lengths.empty() ? nullptr : lengths[0],
      decoding.sumsPaths ? rnn::Semiring::LogSumExp : rnn::Semiring::Max,
      states, arcs, fst.start, APFloat(decoding.beam), decoding.active);
  search->setLoc(model.locate(decoding.place));
  return search.getResults();
}

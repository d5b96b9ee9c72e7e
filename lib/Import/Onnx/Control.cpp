// If, Loop and Scan. A loop becomes a recurrence if its body can be a cell, and
// is otherwise unrolled, which needs a known number of steps.

#include "Graph.h"
#include "LoopCell.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

static Tensors importBothBranches(Node &node, const Tensor &condition,
                                  ArrayRef<const onnx::GraphProto *> branches) {
  Net &net = node.net;
  Tensors results[2];
  for (int side : {0, 1}) {
    Tensor outer = net.branchTaken ? net.branchTaken : net.scalar(boolean, 1);
    llvm::SaveAndRestore taken(
        net.branchTaken, map(net, boolean, {outer, condition}, [&](Point &p) {
          return both(p[0], side ? negate(p[1]) : p[1]);
        }));
    results[side] = Graph(node.graph, *branches[side], {}).import();
  }
  if (!llvm::equal(
          results[0], results[1], [](const Tensor &a, const Tensor &b) {
            return a.type == b.type && llvm::equal(a.shape, b.shape, areEqual);
          }))
    refuse("its branches give different shapes");
  for (auto [then, otherwise] : llvm::zip(results[0], results[1]))
    then = map(net, then.type, {then, otherwise, condition},
               [](Point &p) { return select(p[2], p[0], p[1]); });
  return results[0];
}

static Tensors importIf(Node &node) {
  Tensor condition = node.scalar(0, boolean);
  const onnx::GraphProto *branches[] = {&node.getGraph("then_branch"),
                                        &node.getGraph("else_branch")};
  if (condition.isConstant())
    return Graph(node.graph, *branches[condition.toNumber() == 0], {}).import();
  try {
    return importBothBranches(node, condition, branches);
  } catch (const Refusal &refusal) {
    if (StringRef(refusal.what()).contains("; pass --"))
      refuse("{0}; for the condition, {1}", refusal.what(),
             node.net.adviceToFix(condition));
    refuse("its condition depends on the inputs, and {0}; {1}", refusal.what(),
           node.net.adviceToFix(condition));
  }
}

namespace {
/// What Loop and Scan have in common.
struct Iteration {
  struct Result {
    /// Positive if another step follows. Null if only the count decides.
    AffineExpr goesOn;
    Tensors states, outputs;
  };

  Tensors run();

  Node &node;
  Tensors initial;
  /// The most steps, and whether the first one runs. Either may be null.
  AffineExpr limit, starts;
  function_ref<Result(AffineExpr step, ArrayRef<Tensor> states)> body;
  /// One step of a scanned input, which shows the rows if no state does.
  Tensor sample;

private:
  AffineExpr countSteps(AffineExpr goesOn) const;
  std::optional<Tensors> tryAsRecurrence(MutableArrayRef<int64_t> increments);
  Tensors unroll();
};
} // namespace

static AffineExpr counterOf(const Tensor &state) {
  std::optional<Shape> extents = state.type != float32 && state.size() == 1
                                     ? state.toExtents()
                                     : std::nullopt;
  return extents ? extents->front() : nullptr;
}

AffineExpr Iteration::countSteps(AffineExpr goesOn) const {
  Net &net = node.net;
  AffineExpr steps = limit;
  if (goesOn && goesOn != 1) {
    steps = simplify(goesOn + net.stepSymbol() + 1);
    if (steps.isFunctionOfSymbol(net.signature.sizes.size()))
      refuse("its condition does not count the steps");
    if (limit && isNonNegative(simplify(steps - limit)))
      steps = limit;
    else if (limit)
      net.requireAtLeast(limit, steps, "the trip count");
    if (!starts || starts == 1)
      net.requireAtLeast(simplify(goesOn + net.stepSymbol()), net.number(0),
                         "the condition's count");
  }
  if (!steps)
    refuse("nothing ends it");
  if (starts && starts != 1 && !areEqual(starts, steps))
    net.requireAtLeast(starts, net.number(1), "the first condition");
  net.requireAtLeast(steps, net.number(0), "the number of steps");
  return steps;
}

/// Integer states have to be counters. Nothing if `increments` were guessed
/// wrong.
std::optional<Tensors>
Iteration::tryAsRecurrence(MutableArrayRef<int64_t> increments) {
  Net &net = node.net;
  const Tensor *first = llvm::find_if_not(initial, counterOf);
  Tensor shown = first == initial.end() ? sample : *first;
  LoopCell cell(net, shown && shown.rank() > 0
                         ? shown.flatten(shown.rank() - 1).shape[0]
                         : net.number(1));
  auto counterAt = [&](size_t i, AffineExpr step) {
    return Tensor::ofExtents(
        net.context(), initial[i].type, *staticShape(initial[i].shape),
        {simplify(counterOf(initial[i]) + step * increments[i])});
  };
  Tensors states, carried;
  for (auto [i, state] : llvm::enumerate(initial))
    states.push_back(counterOf(state) ? counterAt(i, net.stepSymbol())
                                      : cell.addState(state));
  Result result = body(net.stepSymbol(), states);

  bool guessedRight = true;
  for (auto [before, after, increment] :
       llvm::zip(states, result.states, increments)) {
    net.requireShape(after, before.shape, "a state");
    if (before.type == float32) {
      carried.push_back(after);
      continue;
    }
    auto change =
        counterOf(after)
            ? constantOf(simplify(counterOf(after) - counterOf(before)))
            : std::nullopt;
    if (!change)
      refuse("an integer state is not a counter");
    guessedRight &= std::exchange(increment, *change) == *change;
  }
  if (!guessedRight)
    return std::nullopt;
  AffineExpr steps = countSteps(result.goesOn);
  Tensors results = cell.finish(steps, carried, result.outputs);
  for (auto [i, state] : llvm::enumerate(initial))
    if (counterOf(state))
      results.insert(results.begin() + i, counterAt(i, steps));
  return results;
}

Tensors Iteration::unroll() {
  Net &net = node.net;
  int64_t most =
      limit ? net.requireStatic(limit, "the number of steps") : INT64_MAX;
  Result result{starts, initial};
  std::vector<Tensors> stacks;
  for (int64_t step = 0; step < most; ++step) {
    if (result.goesOn && net.requireStatic(result.goesOn, "the condition") <= 0)
      break;
    constexpr int64_t mostUnrolled = 1024;
    if (step == mostUnrolled)
      refuse("more than {0} steps cannot be unrolled", mostUnrolled);
    result = body(net.number(step), result.states);
    stacks.resize(result.outputs.size());
    for (auto [stack, output] : llvm::zip(stacks, result.outputs))
      stack.push_back(output.insertAxis(0));
  }
  for (const Tensors &stack : stacks)
    result.states.push_back(concatenate(net, stack, 0));
  return result.states;
}

Tensors Iteration::run() {
  std::string obstacle = "its integer states do not count evenly";
  Integers increments(initial.size(), 1);
  size_t numRequirements = node.net.signature.requirements.size();
  try {
    for (int attempt = 0; attempt < 2; ++attempt)
      if (std::optional<Tensors> results = tryAsRecurrence(increments))
        return *results;
  } catch (const Refusal &refusal) {
    obstacle = refusal.what();
  }
  node.net.signature.requirements.resize(numRequirements);
  try {
    return unroll();
  } catch (const Refusal &refusal) {
    refuse("it is no recurrence ({0}), and cannot be unrolled: {1}", obstacle,
           refusal.what());
  }
}

static Iteration::Result splitResults(ArrayRef<Tensor> all,
                                      ArrayRef<Tensor> states) {
  if (all.size() < states.size() ||
      !llvm::all_of_zip(
          all.take_front(states.size()), states,
          [](const Tensor &a, const Tensor &b) { return a.type == b.type; }))
    refuse("its body does not give back the states that it takes");
  return {nullptr, Tensors(all.take_front(states.size())),
          Tensors(all.drop_front(states.size()))};
}

static Tensors importLoop(Node &node) {
  Net &net = node.net;
  const onnx::GraphProto &graph = node.getGraph("body");
  Tensors initial;
  for (size_t input = 2; input < node.inputs.size(); ++input)
    initial.push_back(node[input]);
  auto body = [&](AffineExpr step, ArrayRef<Tensor> states) {
    Tensors inputs = {Tensor::ofExtents(net.context(), int64, {}, {step}),
                      net.scalar(boolean, 1)};
    llvm::append_range(inputs, states);
    Tensors all = Graph(node.graph, graph, inputs).import();
    if (all.empty() || all[0].type != boolean)
      refuse("its body gives no condition");
    Iteration::Result result = splitResults(ArrayRef(all).drop_front(), states);
    result.goesOn = node.has(1) ? counterOf(all[0]) : nullptr;
    if (node.has(1) && !result.goesOn)
      refuse("its condition depends on data, and only counted loops are "
             "supported");
    return result;
  };
  AffineExpr limit = node.has(0) ? node.extent(0) : nullptr;
  if (limit && constantOf(limit) > 1 << 30)
    limit = nullptr;
  return Iteration{node, initial, limit, node.has(1) ? node.extent(1) : nullptr,
                   body}
      .run();
}

static Tensors importScan(Node &node) {
  const onnx::GraphProto &graph = node.getGraph("body");
  int64_t numScanned = node.getInt("num_scan_inputs"),
          numStates = std::ssize(node.inputs) - numScanned;
  if (node.opset < 9)
    refuse("it is supported from opset 9 on");
  if (numScanned < 1 || numStates < 0)
    refuse("'num_scan_inputs' is {0}, of {1} inputs", numScanned,
           node.inputs.size());
  auto list = [&](StringRef name, size_t count) {
    Integers values = node.findInts(name).value_or(Integers(count, 0));
    if (values.size() != count)
      refuse("'{0}' has {1} numbers, and must have {2}", name, values.size(),
             count);
    return values;
  };
  Tensors initial, scanned;
  for (int64_t input = 0; input < numStates; ++input)
    initial.push_back(node[input]);
  for (auto [axis, isReverse] :
       llvm::zip(list("scan_input_axes", numScanned),
                 list("scan_input_directions", numScanned))) {
    const Tensor &given = node[initial.size() + scanned.size()];
    Tensor sequence = given.moveAxis(normalizeAxis(axis, given.rank()), 0);
    scanned.push_back(isReverse ? sequence.reverse(0) : sequence);
    node.net.requireEqual(sequence.shape[0], scanned[0].shape[0],
                          "the length of a scanned input");
  }
  auto body = [&](AffineExpr step, ArrayRef<Tensor> states) {
    Tensors inputs(states);
    for (const Tensor &sequence : scanned)
      inputs.push_back(sequence.at(0, step));
    return splitResults(Graph(node.graph, graph, inputs).import(), states);
  };
  Tensors results =
      Iteration{node,    initial, scanned[0].shape[0],
                nullptr, body,    scanned[0].at(0, node.net.number(0))}
          .run();
  MutableArrayRef<Tensor> outputs =
      MutableArrayRef(results).drop_front(numStates);
  for (auto [output, axis, isReverse] :
       llvm::zip(outputs, list("scan_output_axes", outputs.size()),
                 list("scan_output_directions", outputs.size())))
    output = (isReverse ? output.reverse(0) : output)
                 .moveAxis(0, normalizeAxis(axis, output.rank()));
  return results;
}

Family importer::controlFamily() {
  static constexpr Operator operators[] = {{"If", 1, importIf},
                                           {"Loop", Operator::any, importLoop},
                                           {"Scan", Operator::any, importScan}};
  return {"Control flow", operators};
}

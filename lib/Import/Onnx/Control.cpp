// Loop and Scan. A loop becomes a recurrence if its body can be a cell, and is
// otherwise unrolled, which needs a known number of steps.

#include "Branches.h"
#include "Graph.h"
#include "LoopCell.h"
#include "LoopValues.h"

#include "llvm/ADT/ScopeExit.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

static constexpr int64_t mostUnrolled = 1024;

namespace {
/// What Loop and Scan have in common.
struct Iteration {
  struct Result {
    /// Positive if another step follows. Null if only the count decides.
    AffineExpr goesOn;
    Tensors states, outputs;
    /// In place of `goesOn`, if that depends on data.
    Tensor condition;
  };

  Tensors run();

  Node &node;
  Tensors initial;
  /// The most steps, and whether the first one runs. Either may be null.
  AffineExpr limit, starts;
  function_ref<Result(AffineExpr step, ArrayRef<Tensor> states)> body;
  /// One step of a scanned input, which shows the rows if no state does.
  Tensor sample;
  /// In place of `starts`, if that depends on data.
  Tensor firstCondition;

private:
  /// For each state that is taken for a counter, what a step adds.
  using Increments = SmallVector<std::optional<int64_t>>;
  AffineExpr lastStep(AffineExpr goesOn) const;
  AffineExpr countSteps(AffineExpr goesOn) const;
  SmallVector<LoopCell::Rows> candidateRows() const;
  std::optional<Tensors> tryAsRecurrence(Increments &increments,
                                         LoopCell::Rows rows);
  Tensors asRecurrence(LoopCell::Rows rows);
  Tensors unroll();
};
} // namespace

static AffineExpr counterOf(const Tensor &state) {
  std::optional<Shape> extents = state.type != float32 && state.size() == 1
                                     ? state.toExtents()
                                     : std::nullopt;
  return extents ? extents->front() : nullptr;
}

/// The first step after which the body's condition fails. Null if none does.
AffineExpr Iteration::lastStep(AffineExpr goesOn) const {
  Net &net = node.net;
  auto at = [&](AffineExpr step) {
    return simplify(goesOn.replace(net.stepSymbol(), step));
  };
  if (net.facts.proves(goesOn - 1))
    return nullptr;
  AffineExpr first = at(net.number(0));
  std::optional<int64_t> slope =
      constantOf(simplify(at(net.stepSymbol() + 1) - goesOn));
  if (slope && *slope < 0)
    return net.clampBelow(first.ceilDiv(-*slope), net.number(0), 0,
                          "the condition's count");
  if (slope && limit)
    return net.facts.choose(first - 1, limit, net.number(0));
  for (int64_t step = 0; step < mostUnrolled; ++step) {
    AffineExpr holds = at(net.number(step));
    if (net.facts.proves(-holds) ||
        (limit && net.facts.proves(step + 1 - limit)))
      return net.number(step);
    if (!net.facts.proves(holds - 1))
      break;
  }
  refuse("its condition does not count the steps");
}

AffineExpr Iteration::countSteps(AffineExpr goesOn) const {
  Net &net = node.net;
  AffineExpr steps = limit;
  if (AffineExpr last = goesOn ? lastStep(goesOn) : nullptr)
    steps = limit ? net.facts.min(last + 1, limit) : last + 1;
  if (!steps)
    refuse("nothing ends it");
  return starts ? net.facts.choose(starts - 1, steps, net.number(0)) : steps;
}

/// The ways to read a batch into the states, likeliest first. The last has the
/// last axis for its channels, and ties the sizes of all others to its rows.
SmallVector<LoopCell::Rows> Iteration::candidateRows() const {
  Net &net = node.net;
  const Tensor *first = llvm::find_if_not(initial, counterOf);
  Shape shape = first != initial.end() ? first->shape
                : sample               ? sample.shape
                                       : Shape();
  AffineExpr vectors =
      product(ArrayRef(shape).drop_back(!shape.empty()), net.context());
  Shape open = llvm::filter_to_vector(
      shape, [](AffineExpr extent) { return !constantOf(extent); });
  AffineExpr batch = shape.size() > 2 ? shape[0] : vectors;
  if (!open.empty())
    batch = cancel(product(open, net.context()),
                   net.number(
                       product(open, net.context()).getLargestKnownDivisor()))
                .first;
  SmallVector<LoopCell::Rows> candidates;
  for (LoopCell::Rows rows : {LoopCell::Rows{batch, batch != vectors},
                              {vectors, true},
                              {batch},
                              {open.empty() ? net.number(1) : batch}})
    if (!llvm::is_contained(candidates, rows) &&
        !(rows.areVectors && batch == vectors))
      candidates.push_back(rows);
  candidates.push_back({.count = vectors, .areTied = true});
  return candidates;
}

/// Nothing if `increments` were guessed wrong.
std::optional<Tensors> Iteration::tryAsRecurrence(Increments &increments,
                                                  LoopCell::Rows rows) {
  Net &net = node.net;
  LoopCell cell(net, rows, limit);
  auto counterAt = [&](size_t i, AffineExpr step) {
    return Tensor::ofExtents(
        net.context(), initial[i].type, *staticShape(initial[i].shape),
        {simplify(counterOf(initial[i]) + step * *increments[i])});
  };
  Tensors states, carried;
  for (auto [i, state] : llvm::enumerate(initial))
    states.push_back(increments[i] ? counterAt(i, net.stepSymbol())
                                   : cell.addState(state));
  Result result = body(net.stepSymbol(), states);
  Increments guessed = increments;
  for (auto [before, after, increment] :
       llvm::zip(states, result.states, increments)) {
    net.requireShape(after, before.shape, "a state");
    if (!increment)
      carried.push_back(after);
    else if (counterOf(after) && !result.condition)
      increment = constantOf(simplify(counterOf(after) - counterOf(before)));
    else
      increment.reset();
  }
  if (increments != guessed)
    return std::nullopt;
  if (result.condition && !constantOf(rows.count))
    net.requireStatic(rows.count,
                      "with a condition that depends on data, the batch");
  if (result.condition && !limit)
    refuse(
        "its condition depends on data, so it needs a trip count as its bound");

  AffineExpr steps = countSteps(result.goesOn);
  Tensors results = cell.finish(steps, carried, result.outputs,
                                result.condition, firstCondition);
  if (result.condition) {
    Tensor reached = results.pop_back_val();
    for (const Tensor &output : ArrayRef(results).drop_front(carried.size()))
      net.reachedSteps[output.storage] = reached;
  }
  for (auto [i, increment] : llvm::enumerate(increments))
    if (increment)
      results.insert(results.begin() + i, counterAt(i, steps));
  return results;
}

/// An attempt that fails requires nothing of the sizes.
Tensors Iteration::asRecurrence(LoopCell::Rows rows) {
  Net &net = node.net;
  Increments increments;
  for (const Tensor &state : initial)
    increments.push_back(counterOf(state) ? std::optional(1) : std::nullopt);
  Net::Mark start = net.mark();
  llvm::scope_exit undo([&] { net.undo(start); });
  constexpr int mostGuesses = 4;
  for (int attempt = 0;; ++attempt) {
    if (attempt == mostGuesses)
      llvm::fill(increments, std::nullopt);
    if (std::optional<Tensors> all = tryAsRecurrence(increments, rows)) {
      undo.release();
      return *all;
    }
    net.undo(start);
  }
}

Tensors Iteration::unroll() {
  Net &net = node.net;
  Result result{starts, initial};
  std::vector<Tensors> stacks;
  auto holds = [&](AffineExpr condition, StringRef what) {
    if (!condition || net.facts.proves(condition - 1))
      return true;
    return !net.facts.proves(-condition) &&
           net.requireStatic(condition, what) > 0;
  };
  int64_t step = 0;
  for (; !(limit && net.facts.proves(step - limit)) &&
         holds(result.goesOn, "the condition") &&
         holds(limit ? limit - step : nullptr, "the number of steps");
       ++step) {
    if (step == mostUnrolled)
      refuse("more than {0} steps cannot be unrolled", mostUnrolled);
    result = body(net.number(step), result.states);
    if (result.condition)
      refuse("its condition depends on data, so the batch has to be fixed with "
             "--shape");
    stacks.resize(result.outputs.size());
    for (auto [stack, output] : llvm::zip(stacks, result.outputs))
      stack.push_back(output.insertAxis(0));
  }
  if (step == 0 && node.numOutputs() > initial.size()) {
    // A step that never runs shows the shapes of the empty outputs.
    Net::Mark start = net.mark();
    for (const Tensor &output : body(net.number(0), initial).outputs) {
      Shape shape = output.shape;
      shape.insert(shape.begin(), net.number(0));
      stacks.push_back({net.scalar(output.type, 0).broadcast(shape)});
    }
    net.undo(start);
  }
  for (const Tensors &stack : stacks)
    result.states.push_back(concatenate(net, stack, 0));
  return result.states;
}

Tensors Iteration::run() {
  Net &net = node.net;
  if (limit)
    limit = net.clampBelow(limit, net.number(0), 1, "the number of steps");
  std::string obstacle, obstacleToUnrolling;
  SmallVector<LoopCell::Rows> candidates = candidateRows();
  for (LoopCell::Rows rows : llvm::drop_end(candidates)) {
    try {
      return asRecurrence(rows);
    } catch (const Refusal &refusal) {
      obstacle = refusal.what();
    }
  }
  Net::Mark start = net.mark();
  try {
    if (firstCondition)
      node.extent(1); // Refuses, with the flag that would fix it.
    return unroll();
  } catch (const Refusal &refusal) {
    obstacleToUnrolling = refusal.what();
    net.undo(start);
  }
  // A cell's tensors all have its rows, so as a last resort those sizes are
  // one.
  try {
    return asRecurrence(candidates.back());
  } catch (const Refusal &) {
    // A fault that one step has by itself is no matter of cells or unrolling.
    try {
      body(net.number(0), initial);
    } catch (const Refusal &refusal) {
      if (refusal.what() == obstacle)
        throw;
    }
    refuse("it is no recurrence ({0}), and cannot be unrolled: {1}", obstacle,
           obstacleToUnrolling);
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
  LoopValues values(node, graph);
  Tensor firstCondition =
      node.has(1) && !node[1].toExtents() ? node.scalar(1, boolean) : Tensor();
  auto body = [&](AffineExpr step, ArrayRef<Tensor> states) {
    Tensors inputs = {Tensor::ofExtents(net.context(), int64, {}, {step}),
                      net.scalar(boolean, 1)};
    llvm::append_range(inputs, values.forBody(states));
    Tensors all = Graph(node.graph, graph, inputs).import();
    if (all.empty() || all[0].type != boolean)
      refuse("its body gives no condition");
    Iteration::Result result =
        splitResults(values.fromBody(ArrayRef(all).drop_front()), states);
    result.goesOn =
        node.has(1) && !firstCondition ? counterOf(all[0]) : nullptr;
    if (node.has(1) && !result.goesOn) {
      if (all[0].size() != 1)
        refuse("its condition has the shape {0}", net.describe(all[0].shape));
      result.condition = all[0];
    }
    return result;
  };
  AffineExpr limit = node.has(0) ? node.extent(0) : nullptr;
  if (limit && constantOf(limit) > largestSize)
    limit = nullptr;
  AffineExpr starts = node.has(1) && !firstCondition ? node.extent(1) : nullptr;
  return values.toResults(
      Iteration{node, values.states, limit, starts, body, {}, firstCondition}
          .run());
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
  static constexpr Operator operators[] = {
      {"If", 1, importIf},
      {"Loop", Operator::any, importLoop, Operator::any},
      {"Scan", Operator::any, importScan}};
  return {"Control flow", operators};
}

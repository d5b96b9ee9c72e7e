#include "Widths.h"

#include "mlir/Dialect/Traits.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::language;

namespace {
struct Inference : Reader {
  Inference(Network &network, Evaluator &evaluator)
      : network(network), evaluator(evaluator) {}

  Term read(const std::string &name, ArrayRef<int64_t> offsets) override {
    if (!offsets.empty() && network.variables.at(name).stage != evaluator.stage)
      results.insert({Result::EachStep, name});
    return {network.widthOf(name, evaluator.stage)};
  }
  Term readEnd(const Result &result) override {
    results.insert(result);
    return {network.widthOf(result.variable, evaluator.stage)};
  }
  Term attend(const Term &, const std::string &keys,
              const std::string &values) override {
    readEnd({Result::EachStep, keys});
    return readEnd({Result::EachStep, values});
  }
  Term hasStarted() override { return {1}; }
  void propagate();
  void learnFromInits(const Stage &stage);
  void addRests();

  Network &network;
  Evaluator &evaluator;
  std::set<Result> results;
};
} // namespace

/// A vector's width is final. A shape grows as more of its operands are known.
static bool learn(Variable &variable, const Term &term) {
  bool learned = term.width > 0 && term.numbers > variable.numbers;
  if (learned)
    variable.numbers = term.numbers;
  if (term.width == 0 || (variable.width > 0 && term.axes == variable.axes) ||
      std::pair(term.axes.size(), term.width) <
          std::pair(variable.axes.size(), variable.width))
    return learned;
  variable.width = term.width;
  variable.axes = term.axes;
  return true;
}

void Inference::propagate() {
  // Shapes that never settle are refused when their equation is built.
  constexpr int mostChanges = 32;
  std::map<std::string, int> changes;
  for (bool learned = true; std::exchange(learned, false);) {
    evaluator.mismatch.reset();
    for (const Equation &equation : network.equations) {
      try {
        for (auto [target, term] :
             llvm::zip(equation.targets, evaluator.evaluate(equation)))
          if (changes[target] < mostChanges &&
              learn(network.variables[target], term))
            learned = ++changes[target];
      } catch (const ShapeError &error) {
        evaluator.postpone(error);
      }
    }
  }
}

void Inference::learnFromInits(const Stage &stage) {
  evaluator.stage = &stage;
  for (const auto &[name, bound] : stage.inits) {
    Term init = evaluator.evaluate(bound);
    Variable &variable = network.variables[name];
    SmallVector<int64_t> joined;
    bool spreads =
        !init.axes.empty() &&
        OpTrait::util::getBroadcastedShape(
            Term{.width = variable.width, .axes = variable.axes}.shape(),
            init.axes, joined) &&
        joined == init.axes;
    if ((variable.width == 0 || spreads) && !init.number)
      learn(variable, init);
    if (init.width > 0)
      variable.numbers = std::max(variable.numbers, init.numbers);
  }
  propagate();
}

/// Gives each exact variable a second one for its rest.
void Inference::addRests() {
  std::map<std::string, Variable> rests;
  for (auto &[name, variable] : network.variables) {
    if (variable.numbers == Numbers::Exact && variable.width > 1)
      variable.numbers = Numbers::Float;
    if (variable.numbers == Numbers::Exact)
      rests[restOf(name)] = {variable.stage, 1, {}, Numbers::Float};
  }
  for (const Output &output : network.outputs)
    if (output.isInteger)
      results.insert(output.result);
  for (const Result &result : std::set(results))
    if (rests.contains(restOf(result.variable)))
      results.insert({result.kind, restOf(result.variable)});
  network.variables.merge(rests);
  evaluator.readsRests = true;
}

std::set<Result> language::inferWidths(Network &network, Evaluator &evaluator) {
  Inference inference(network, evaluator);
  llvm::SaveAndRestore<Reader *> reading(evaluator.reader, &inference);
  inference.propagate();
  // What only feeds on itself has the width of its init, or else the least.
  for (const Stage &stage : network.stages)
    inference.learnFromInits(stage);
  evaluator.algebra.assumesNarrow = true;
  inference.propagate();
  if (std::optional<ShapeError> error = evaluator.mismatch)
    throw ShapeError(*error);
  for (const Equation &equation : network.equations) {
    for (const std::string &target : equation.targets) {
      if (network.variables[target].width == 0)
        refuseAt(
            equation.place,
            "nothing sets the width of '{0}', which lies in or after a cycle",
            target);
      if (network.widthOf(target, nullptr) > rnn::maxWidth)
        refuseAt(equation.place, "the hypotheses of '{0}' are wider than {1}",
                 target, rnn::maxWidth);
    }
  }
  inference.addRests();
  return inference.results;
}

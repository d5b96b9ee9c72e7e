#include "Widths.h"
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

  Network &network;
  Evaluator &evaluator;
  std::set<Result> results;
};
} // namespace

void Inference::propagate() {
  for (bool learned = true; std::exchange(learned, false);)
    for (const Equation &equation : network.equations)
      for (auto [target, term] :
           llvm::zip(equation.targets, evaluator.evaluate(equation)))
        if (int64_t &width = network.variables[target].width;
            width == 0 && term.width > 0)
          learned = (width = term.width);
}

std::set<Result> language::inferWidths(Network &network, Evaluator &evaluator) {
  Inference inference(network, evaluator);
  llvm::SaveAndRestore<Reader *> reading(evaluator.reader, &inference);
  inference.propagate();
  // What only feeds on itself has the width of its init, or else the least.
  for (const Stage &stage : network.stages) {
    evaluator.stage = &stage;
    for (const auto &[name, bound] : stage.inits)
      if (Term init = evaluator.evaluate(bound);
          network.variables[name].width == 0 && !init.number)
        network.variables[name].width = init.width;
    inference.propagate();
  }
  evaluator.algebra.assumesNarrow = true;
  inference.propagate();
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
  return inference.results;
}

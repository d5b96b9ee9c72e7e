#include "Completion.h"
#include "ModelFile.h"

#include <chrono>

using namespace rnnc;
using namespace rnnc::importer;

/// The integers that the graph tests for, such as sample rates, and then 1.
static llvm::SetVector<int64_t> likelyValues(const ModelFile &file) {
  const onnx::GraphProto &graph = file.model.graph();
  llvm::StringMap<const onnx::TensorProto *> constants;
  for (const onnx::TensorProto &tensor : graph.initializer())
    constants[tensor.name()] = &tensor;
  llvm::SetVector<int64_t> values;
  for (const onnx::NodeProto &node : graph.node()) {
    if (node.op_type() == "Constant" && node.output_size() == 1 &&
        node.attribute_size() == 1)
      constants[node.output(0)] = &node.attribute(0).t();
    for (const std::string &name : node.input())
      if (const onnx::TensorProto *tensor = constants.lookup(name);
          node.op_type() == "Equal" && tensor &&
          tensor->data_type() == onnx::TensorProto::INT64)
        if (auto array = file.read(*tensor); array->size() == 1)
          values.insert(array->getInt(0));
  }
  values.insert(1);
  return values;
}

/// `rank` is for an input that has no shape.
static InputChoices meet(InputChoices choices, const Need &need, int64_t value,
                         int64_t size, size_t rank) {
  for (const auto &[name, count] : need.values)
    choices.constants[name] =
        llvm::join(std::vector(count, std::to_string(value)), ",");
  for (const auto &[name, isFixed] : need.shapes) {
    std::vector<AxisSize> &shape = choices.shapes[name];
    shape.resize(isFixed.empty() ? rank : isFixed.size(), asDeclared.str());
    for (size_t axis = 0; axis < isFixed.size(); ++axis)
      if (isFixed[axis])
        shape[axis] = size;
  }
  return choices;
}

std::optional<InputChoices> importer::complete(const ModelFile &file,
                                               const InputChoices &choices,
                                               const Needs &needs,
                                               Attempt attempt) {
  static constexpr int64_t likelySizes[] = {1, 16, 64, 100, 256, 512, 1024};
  static constexpr size_t likelyRanks[] = {3, 2, 4, 1};
  // The refusal itself has been shown by now.
  auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
  constexpr size_t mostAttempts = 100;
  llvm::SetVector<int64_t> values = likelyValues(file);
  std::vector<InputChoices> tried = {choices};
  auto search = [&](auto &self, const InputChoices &given,
                    const Needs &met) -> std::optional<InputChoices> {
    // The last need is the outermost, such as the condition of a branch.
    for (const Need &need : llvm::reverse(met))
      for (int64_t value : values)
        for (int64_t size : likelySizes)
          for (size_t rank : likelyRanks) {
            InputChoices guess = meet(given, need, value, size, rank);
            if (tried.size() > mostAttempts ||
                std::chrono::steady_clock::now() > deadline)
              return std::nullopt;
            if (llvm::is_contained(tried, guess))
              continue;
            tried.push_back(guess);
            Needs next;
            if (attempt(guess, next))
              return guess;
            if (std::optional<InputChoices> found = self(self, guess, next))
              return found;
          }
    return std::nullopt;
  };
  return search(search, choices, needs);
}

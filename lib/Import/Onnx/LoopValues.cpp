#include "LoopValues.h"
#include "ModelFile.h"
#include "Sequences.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

/// For each value that only renames another, the first name.
static llvm::StringMap<StringRef> findAliases(const onnx::GraphProto &body) {
  llvm::StringMap<StringRef> sources;
  for (const onnx::ValueInfoProto &input : body.input())
    sources[input.name()] = input.name();
  for (const onnx::NodeProto &node : body.node()) {
    if (node.op_type() != "Identity" || node.input_size() != 1 ||
        node.output_size() != 1)
      continue;
    StringRef source = sources.lookup(node.input(0));
    sources[node.output(0)] = source;
  }
  return sources;
}

LoopValues::LoopValues(Node &loop, const onnx::GraphProto &body)
    : net(loop.net) {
  llvm::StringMap<StringRef> sources = findAliases(body);
  for (int input = 2; input < std::ssize(loop.inputs); ++input) {
    const Tensor &value = initial.emplace_back(loop[input]);
    bool isUnchanged = input < body.input_size() &&
                       input <= body.output_size() &&
                       sources.lookup(body.output(input - 1).name()) ==
                           body.input(input).name();
    roles.push_back(isUnchanged      ? Role::Unchanged
                    : value.sequence ? Role::List
                                     : Role::State);
    if (roles.back() == Role::State)
      states.push_back(value);
  }
}

Tensors LoopValues::forBody(ArrayRef<Tensor> current) const {
  Tensors all = initial;
  for (auto [value, role] : llvm::zip(all, roles)) {
    if (role == Role::State)
      value = current.consume_front();
    else if (role == Role::List)
      value = Sequence{{}, /*isTail=*/true}.toTensor(net, value.type);
  }
  return all;
}

Tensors LoopValues::fromBody(ArrayRef<Tensor> given) const {
  if (given.size() < roles.size())
    refuse("its body does not give back the states that it takes");
  Tensors all, appended;
  for (auto [value, role] : llvm::zip(given, roles)) {
    if (role == Role::State)
      all.push_back(value);
    if (role != Role::List)
      continue;
    if (!value.sequence || !value.sequence->isTail ||
        value.sequence->runs.empty())
      refuse("a loop can only append to a sequence that it carries");
    const Tensors &runs = value.sequence->runs;
    appended.push_back(concatenate(net, runs, 0));
  }
  all.append(appended);
  llvm::append_range(all, given.drop_front(roles.size()));
  if (llvm::any_of(all, [](const Tensor &value) { return value.sequence; }))
    refuse("its body gives a sequence in place of a tensor");
  return all;
}

Tensors LoopValues::toResults(ArrayRef<Tensor> finished) const {
  ArrayRef<Tensor> outputs = finished.drop_front(states.size());
  Tensors all = forBody(finished);
  for (auto [value, first, role] : llvm::zip(all, initial, roles)) {
    if (role != Role::List)
      continue;
    Sequence list = *first.sequence;
    if (outputs.empty()) {
      value = first;
      continue;
    }
    const Tensor &stacked = outputs.consume_front();
    if (net.reachedSteps.contains(stacked.storage))
      refuse("a loop that stops on data cannot append to a sequence");
    if (!list.runs.empty() && first.type != stacked.type)
      refuse("it appends {0} to a sequence of {1}", stacked.type->name,
             first.type->name);
    Shape shape(ArrayRef(stacked.shape).drop_front());
    shape[0] = shape[0] * stacked.shape[0];
    list.runs.push_back(stacked.reshape(shape));
    value = list.toTensor(net, stacked.type);
  }
  llvm::append_range(all, outputs);
  return all;
}

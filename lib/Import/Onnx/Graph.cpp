#include "Graph.h"

#include "Floats.h"
#include "FoundSizes.h"
#include "Limits.h"
#include "Operators.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

/// What a graph, a node or one of their names takes of the budget.
static constexpr int64_t stepsOfANode = 256, stepsOfAName = 16;

Graph::Graph(Net &net, const ModelFile &file, const onnx::GraphProto &proto,
             Graph *outer)
    : net(net), file(file), proto(proto), outer(outer) {
  constexpr int mostNested = 16;
  int depth = 0;
  for (const Graph *around = outer; around; around = around->outer)
    if (++depth > mostNested)
      refuse("graphs are nested deeper than the limit of {0}", mostNested);
  Budget::current().spendSteps(stepsOfANode +
                               stepsOfAName * proto.initializer_size());
  for (const onnx::TensorProto &tensor : proto.initializer())
    initializers[tensor.name()] = &tensor;
  if (proto.sparse_initializer_size() > 0)
    refuse("sparse initializers are not supported");
}

Graph::Graph(Graph &outer, const onnx::GraphProto &proto,
             ArrayRef<Tensor> inputs)
    : Graph(outer.net, outer.file, proto, &outer) {
  if (proto.input_size() != std::ssize(inputs))
    refuse("its body takes {0} inputs, and is given {1}", proto.input_size(),
           inputs.size());
  for (auto [input, tensor] : llvm::zip(proto.input(), inputs))
    define(input.name(), tensor);
}

void Graph::define(const std::string &name, const Tensor &tensor) {
  Budget::current().spendSteps(stepsOfAName);
  if (!values.try_emplace(name, withFloat32(net, tensor)).second)
    refuse("'{0}' is defined twice", name);
}

static Tensor withSizes(Tensor tensor,
                        const DenseMap<AffineExpr, AffineExpr> &sizes) {
  for (AffineExpr &part : llvm::concat<AffineExpr>(tensor.shape, tensor.index))
    part = part.replace(sizes);
  for (auto *form : {&tensor.asFloat, &tensor.whole, &tensor.scale})
    if (*form)
      *form = std::make_shared<Tensor>(withSizes(**form, sizes));
  return tensor;
}

Tensor Graph::lookUp(const std::string &name) {
  Budget::current().spendSteps(stepsOfAName);
  if (!values.contains(name) && hasInitializer(name))
    define(name,
           Tensor::ofArray(net.context(), file.read(*initializers[name])));
  if (values.contains(name))
    return values[name];
  if (!outer)
    refuse("'{0}' is no input, no initializer and no output of an earlier node",
           name);
  Tensor tensor = outer->lookUp(name);
  return fixedSizes.empty() ? tensor : withSizes(tensor, fixedSizes);
}

int Graph::findProducer(const std::string &name) const {
  Budget::current().spendSteps(proto.node_size());
  for (auto [position, node] : llvm::enumerate(proto.node()))
    if (llvm::is_contained(node.output(), name))
      return int(position);
  return -1;
}

static bool isInteger(const Tensor &tensor) {
  return tensor.type->kind != ElementType::Float && tensor.type != boolean;
}

/// For these, a size under the output's name is its length, not its value.
static bool findsOwnLength(const onnx::NodeProto &node) {
  return node.op_type() == "NonZero" || node.op_type() == "Range";
}

void Graph::askForSizesIn(const std::string &name) {
  // A branch that is not taken must not fail a call.
  if (net.clamps.isForChunks || net.branchTaken)
    return;
  SetVector<std::string, SmallVector<std::string>, std::set<std::string>> names;
  names.insert(name);
  for (size_t next = 0; next < names.size(); ++next) {
    Graph *owner = this;
    while (owner && !owner->values.contains(names[next]))
      owner = owner->outer;
    int position = owner ? owner->findProducer(names[next]) : -1;
    if (position < 0 || owner->values[names[next]].toExtents())
      continue;
    Tensor value = owner->values[names[next]];
    // The earliest form of a number serves all its readers.
    const onnx::NodeProto &node = owner->proto.node(position);
    if (llvm::is_contained({"Cast", "Concat", "Flatten", "Identity", "Reshape",
                            "Squeeze", "Unsqueeze"},
                           node.op_type()) &&
        isInteger(owner->lookUp(node.input(0))))
      names.insert_range(node.input());
    else if (value.size() != 1 &&
             llvm::is_contained({"Slice", "Transpose"}, node.op_type()))
      names.insert(node.input(0));
    else if (!owner->outer && value.size() == 1 && isInteger(value) &&
             !findsOwnLength(node))
      throw SizeNeeded{position, names[next]};
  }
}

AffineExpr Graph::sizeOfResult(const std::string &name, const Tensor &count) {
  if (AffineExpr size = outer ? nullptr : findSize(net, name, count))
    return size;
  if (std::optional<Shape> known = count.toExtents())
    return known->front();
  if (outer || net.clamps.isForChunks)
    refuse("its result's size depends on data, which it cannot in {0}",
           outer ? "a body, a branch or a function" : "a stream");
  throw SizeNeeded{findProducer(name), name};
}

/// A loop that stops on data pads its outputs, which only an operator that
/// keeps elements apart may see. Gives the steps that the loop reached.
static Tensor checkPadding(const Node &node) {
  for (const Tensor &input : node.inputs) {
    auto found = node.net.reachedSteps.find(input.storage);
    if (found == node.net.reachedSteps.end())
      continue;
    if (&input != node.inputs.data() ||
        !llvm::is_contained(
            {"Identity", "Cast", "Squeeze", "Unsqueeze", "Transpose"},
            node.op()))
      refuse("it reads the output of a loop that stops on data, whose length "
             "is open until then; "
             "make that an output of the model");
    return found->second;
  }
  return {};
}

Tensors Graph::callFunction(const onnx::NodeProto &call) {
  const onnx::GraphProto &body = file.functions.instantiate(call);
  Tensors inputs = Node(*this, call).inputs;
  // The last inputs may be left out.
  inputs.resize(std::max<size_t>(inputs.size(), body.input_size()));
  return Graph(*this, body, inputs).import();
}

Tensors Graph::applyOperator(const onnx::NodeProto &proto) {
  const Operator *op = findOperator(proto);
  if (!op)
    refuse("{0}", describeUnsupported(file, proto));
  Node node(*this, proto);
  if (node.inputs.size() > op->maxInputs)
    refuse("it has {0} inputs, and takes at most {1}", node.inputs.size(),
           op->maxInputs);
  Tensor reached = checkPadding(node);
  for (auto [index, input] : llvm::enumerate(node.inputs)) {
    if (input.sequence && index >= op->maxSequences)
      refuse("input '{0}' is a sequence", proto.input(int(index)));
    if (input &&
        !llvm::is_contained({"Cast", "CastLike", "Identity"}, op->name))
      input = asComputed(net, input);
  }
  Tensors results = op->import(node);
  if (reached)
    net.reachedSteps[results[0].storage] = reached;
  node.checkAllAttributesRead();
  return results;
}

void Graph::importNode(const onnx::NodeProto &proto) {
  Budget::current().spendSteps(stepsOfANode + std::ssize(net.place));
  Tensors results =
      file.functions.find(proto) ? callFunction(proto) : applyOperator(proto);
  for (auto [index, name] : llvm::enumerate(proto.output())) {
    if (name.empty())
      continue;
    if (index >= results.size())
      refuse("its output {0}, '{1}', is not supported", index, name);
    Tensor &result = results[index];
    if (!outer && !findsOwnLength(proto))
      if (AffineExpr size = findSize(net, name, result))
        result = Tensor::ofExtents(net.context(), result.type,
                                   Integers(result.rank(), 1), {size});
    define(name, result);
  }
}

Tensors Graph::import() {
  constexpr int64_t mostNodes = 200'000;
  net.numNodes += proto.node_size();
  if (net.numNodes > mostNodes)
    refuse("the model has, or unrolls to, more than {0} nodes", mostNodes);
  for (const onnx::NodeProto &node : proto.node()) {
    llvm::SaveAndRestore place(net.place, describeNode(node));
    llvm::SaveAndRestore<const void *> current(net.node, &node);
    llvm::SaveAndRestore ownName(net.nodeName, nameOf(node));
    net.builder.setLoc(NameLoc::get(net.builder.getStringAttr(net.place)));
    try {
      importNode(node);
    } catch (const Refusal &refusal) {
      refuse("{0}: {1}", net.place, refusal.what());
    }
  }
  Tensors outputs;
  for (const onnx::ValueInfoProto &output : proto.output())
    if (!outputs.emplace_back(lookUp(output.name())))
      refuse("the output '{0}' is an input that was left out", output.name());
  if (outer && llvm::any_of(outputs, [&](const Tensor &output) {
        return net.reachedSteps.contains(output.storage);
      }))
    refuse("the output of a loop that stops on data cannot leave a body or a "
           "branch");
  if (outer)
    for (Tensor &output : outputs)
      output = asComputed(net, output);
  return outputs;
}

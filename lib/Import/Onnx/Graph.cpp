#include "Graph.h"

#include "Limits.h"
#include "rnnc/Import/Import.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

/// What a graph, a node or one of their names takes of the budget.
static constexpr int64_t stepsOfANode = 256, stepsOfAName = 16;

static ArrayRef<Family> families() {
  static const Family all[] = {
      recurrentFamily(), linearAttentionFamily(), controlFamily(),
      productFamily(),   windowFamily(),          normalizationFamily(),
      reductionFamily(), activationFamily(),      arithmeticFamily(),
      layoutFamily(),    indexingFamily(),        constantFamily()};
  return all;
}

std::vector<std::pair<StringRef, std::vector<StringRef>>>
rnnc::listOnnxOperators() {
  std::vector<std::pair<StringRef, std::vector<StringRef>>> list;
  for (const Family &family : families()) {
    list.emplace_back().first = family.name;
    for (const Operator &op : family.operators)
      list.back().second.push_back(op.name);
  }
  return list;
}

static const Operator &findOperator(const onnx::NodeProto &node) {
  bool isMicrosofts =
      node.domain() == "com.microsoft" &&
      llvm::any_of(linearAttentionFamily().operators, [&](const Operator &op) {
        return op.name == node.op_type();
      });
  if (!node.domain().empty() && node.domain() != "ai.onnx" && !isMicrosofts)
    refuse("operators of the domain '{0}' are not supported", node.domain());
  for (const Family &family : families())
    for (const Operator &op : family.operators)
      if (op.name == node.op_type())
        return op;
  refuse("this operator is not supported");
}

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
  if (!values.try_emplace(name, tensor).second)
    refuse("'{0}' is defined twice", name);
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
  for (AffineExpr &part : llvm::concat<AffineExpr>(tensor.shape, tensor.index))
    part = part.replace(fixedSizes);
  return tensor;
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

void Graph::importNode(const onnx::NodeProto &proto) {
  Budget::current().spendSteps(stepsOfANode + std::ssize(net.place));
  const Operator &op = findOperator(proto);
  Node node(*this, proto);
  if (node.inputs.size() > op.maxInputs)
    refuse("it has {0} inputs, and takes at most {1}", node.inputs.size(),
           op.maxInputs);
  for (auto [input, name] : llvm::zip(node.inputs, proto.input()))
    if (input && !llvm::is_contained({"Cast", "CastLike", "Identity"}, op.name))
      supportedType(input.type->code, "'" + name + "'");
  Tensor reached = checkPadding(node);
  Tensors results = op.import(node);
  if (reached)
    net.reachedSteps[results[0].storage] = reached;
  node.checkAllAttributesRead();
  for (auto [index, name] : llvm::enumerate(proto.output())) {
    if (name.empty())
      continue;
    if (index >= results.size())
      refuse("its output {0}, '{1}', is not supported", index, name);
    define(name, results[index]);
  }
}

Tensors Graph::import() {
  constexpr int64_t mostNodes = 200'000;
  net.numNodes += proto.node_size();
  if (net.numNodes > mostNodes)
    refuse("the model has, or unrolls to, more than {0} nodes", mostNodes);
  for (const onnx::NodeProto &node : proto.node()) {
    auto named = llvm::find_if(node.output(),
                               [](StringRef name) { return !name.empty(); });
    std::string name = node.name().empty() && named != node.output().end()
                           ? *named
                           : node.name();
    llvm::SaveAndRestore place(net.place,
                               "node '" + name + "' (" + node.op_type() + ")");
    llvm::SaveAndRestore<const void *> current(net.node, &node);
    llvm::SaveAndRestore ownName(net.nodeName, name);
    net.builder.setLoc(NameLoc::get(net.builder.getStringAttr(net.place)));
    try {
      importNode(node);
    } catch (const Refusal &refusal) {
      refuse("{0}: {1}", net.place, refusal.what());
    }
  }
  Tensors outputs;
  for (const onnx::ValueInfoProto &output : proto.output())
    outputs.push_back(lookUp(output.name()));
  if (outer && llvm::any_of(outputs, [&](const Tensor &output) {
        return net.reachedSteps.contains(output.storage);
      }))
    refuse("the output of a loop that stops on data cannot leave a body or a "
           "branch");
  return outputs;
}

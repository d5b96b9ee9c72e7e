// The table of operators, and the message for those that are not in it.

#include "Operators.h"
#include "rnnc/Import/Import.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

static ArrayRef<Family> families() {
  static const Family all[] = {
      recurrentFamily(), linearAttentionFamily(), controlFamily(),
      productFamily(),   convolutionFamily(),     poolingFamily(),
      resizingFamily(),  signalFamily(),          quantizedFamily(),
      qLinearFamily(),   normalizationFamily(),   reductionFamily(),
      rankingFamily(),   activationFamily(),      arithmeticFamily(),
      layoutFamily(),    indexingFamily(),        sequenceFamily(),
      constantFamily()};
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

static bool isStandard(const onnx::NodeProto &node) {
  return node.domain().empty() || node.domain() == "ai.onnx";
}

const Operator *importer::findOperator(const onnx::NodeProto &node) {
  if (node.domain() == "rnnc" && node.op_type() == equationsOperator().name)
    return &equationsOperator();
  static constexpr StringLiteral microsofts[] = {
      "CausalConvWithState", "DequantizeLinear", "DynamicQuantizeLSTM",
      "GatedDeltaNet",       "LinearAttention",  "QuantizeLinear"};
  bool isMicrosofts =
      llvm::is_contained(microsofts, node.op_type()) ||
      llvm::any_of(qLinearFamily().operators, [&](const Operator &op) {
        return op.name == node.op_type();
      });
  if (!isStandard(node) && !(node.domain() == "com.microsoft" && isMicrosofts))
    return nullptr;
  for (const Family &family : families())
    for (const Operator &op : family.operators)
      if (op.name == node.op_type())
        return &op;
  return nullptr;
}

std::string importer::nameOf(const onnx::NodeProto &node) {
  auto named = llvm::find_if(node.output(),
                             [](StringRef name) { return !name.empty(); });
  return node.name().empty() && named != node.output().end() ? *named
                                                             : node.name();
}

std::string importer::describeNode(const onnx::NodeProto &node) {
  return "node '" + nameOf(node) + "' (" + node.op_type() + ")";
}

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

/// In the model's graph, and then in the functions that it calls.
static SmallVector<const onnx::NodeProto *>
findUnsupported(const ModelFile &file, bool entersBranches) {
  SmallVector<const onnx::NodeProto *> found;
  SetVector<const Nodes *> lists;
  lists.insert(&file.model.graph().node());
  for (size_t next = 0; next < lists.size(); ++next) {
    for (const onnx::NodeProto &node : *lists[next]) {
      if (const onnx::FunctionProto *function = file.functions.find(node))
        lists.insert(&function->node());
      else if (!findOperator(node))
        found.push_back(&node);
      if (entersBranches || node.op_type() != "If")
        for (const onnx::AttributeProto &attribute : node.attribute())
          lists.insert(&attribute.g().node());
    }
  }
  return found;
}

std::string importer::describeUnsupported(const ModelFile &file,
                                          const onnx::NodeProto &node) {
  auto fullName = [](const onnx::NodeProto &one) {
    return (isStandard(one) ? "" : one.domain() + ".") + one.op_type();
  };
  std::set<std::string> others;
  for (const onnx::NodeProto *other : findUnsupported(file, true))
    others.insert(fullName(*other));
  others.erase(fullName(node));
  std::string message = isStandard(node)
                            ? "this operator is not supported"
                            : "this operator of the domain '" + node.domain() +
                                  "' is not supported";
  return others.empty() ? message
                        : message + "; nor are these others in the model: " +
                              llvm::join(others, ", ");
}

void importer::checkOperators(const ModelFile &file) {
  for (const onnx::NodeProto *node : findUnsupported(file, false))
    refuse("{0}: {1}", describeNode(*node), describeUnsupported(file, *node));
}

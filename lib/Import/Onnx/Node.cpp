#include "Node.h"

#include "Advice.h"
#include "Graph.h"
#include "Limits.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;
using Attr = onnx::AttributeProto;

Node::Node(Graph &graph, const onnx::NodeProto &proto)
    : graph(graph), net(graph.net), opset(graph.file.opset), proto(proto) {
  for (const std::string &name : proto.input())
    inputs.push_back(name.empty() ? Tensor() : graph.lookUp(name));
}

void Node::checkAllAttributesRead() const {
  StringSet<> seen;
  for (const Attr &attribute : proto.attribute()) {
    if (!read.contains(attribute.name()))
      refuse("the attribute '{0}' is not supported here, in opset {1}",
             attribute.name(), opset);
    if (!seen.insert(attribute.name()).second)
      refuse("the attribute '{0}' is given twice", attribute.name());
  }
}

void Node::noteAttributesReadBy(const Node &other) {
  read.insert_range(other.read.keys());
}

StringRef Node::op() const { return proto.op_type(); }
bool Node::isStandard() const { return proto.domain() != "com.microsoft"; }
size_t Node::numOutputs() const { return proto.output_size(); }
bool Node::wantsOutput(size_t index) const {
  return index < numOutputs() && !proto.output(static_cast<int>(index)).empty();
}

const Tensor &Node::operator[](size_t input) const {
  if (!has(input))
    refuse("input {0} is missing", input);
  return inputs[input];
}

const Tensor &Node::typed(size_t input, const ElementType *type,
                          const Twine &name) const {
  const Tensor &tensor = (*this)[input];
  if (tensor.type != type)
    refuse("input {0}'{1}' has type {2}, and must have {3}",
           name.str().empty() ? "" : name.str() + " ",
           proto.input(static_cast<int>(input)), tensor.type->name, type->name);
  return tensor;
}

const Tensor &Node::numeric(size_t input) const {
  if ((*this)[input].type == boolean)
    refuse("input '{0}' has type bool, and must have numbers",
           proto.input(static_cast<int>(input)));
  return inputs[input];
}

Tensor Node::scalar(size_t input, const ElementType *type) const {
  net.requireEqual(typed(input, type).size(), net.number(1),
                   "the size of '" + proto.input(static_cast<int>(input)) +
                       "'");
  return inputs[input].reshape({});
}

AffineExpr Node::extent(size_t input) const {
  scalar(input, (*this)[input].type);
  return extents(input)[0];
}

Shape Node::shape(size_t input) const {
  Shape given = extents(input);
  llvm::for_each(given, checkMagnitude);
  for (AffineExpr one : given)
    net.requireAtLeast(one, net.number(0), "an extent");
  return given;
}

Shape Node::extents(size_t input) const {
  const Tensor &tensor = (*this)[input];
  const std::string &name = proto.input(static_cast<int>(input));
  if (tensor.type->kind == ElementType::Float)
    refuse("input '{0}' has type {1}, and must have integers", name,
           tensor.type->name);
  if (std::optional<Shape> known = tensor.toExtents())
    return *known;
  if (tensor.isConstant())
    refuse("input '{0}' has too many elements", name);
  graph.askForSizesIn(name);
  for (AffineExpr count : tensor.shape)
    net.requireStatic(count, "the number of sizes in '" + name + "'");
  refuse("a size depends on the values of '{0}'; {1}", name,
         adviceToFix(net, tensor));
}

AffineExpr Node::sizeOfResult(const Tensor &count) const {
  if (!wantsOutput(0))
    refuse("it has no output");
  return graph.sizeOfResult(proto.output(0), count);
}

Integers Node::integers(size_t input) const {
  return llvm::map_to_vector(extents(input), [&](AffineExpr extent) {
    return net.requireStatic(
        extent, "input '" + proto.input(static_cast<int>(input)) + "'");
  });
}

double Node::number(size_t input) const {
  Tensor tensor = scalar(input, (*this)[input].type);
  const std::string &name = proto.input(static_cast<int>(input));
  if (!tensor.isConstant())
    refuse("input '{0}' must be known when compiling; {1}", name,
           adviceToFix(net, tensor));
  return *tensor.toNumber();
}

const Attr *Node::find(StringRef name, int type) {
  read.insert(name);
  for (const Attr &attribute : proto.attribute()) {
    if (attribute.name() != name)
      continue;
    if (attribute.type() != type)
      refuse("the attribute '{0}' has type {1}, and must have {2}", name,
             Attr::AttributeType_Name(attribute.type()),
             Attr::AttributeType_Name(static_cast<Attr::AttributeType>(type)));
    return &attribute;
  }
  return nullptr;
}

std::optional<int64_t> Node::findInt(StringRef name) {
  const Attr *attribute = find(name, Attr::INT);
  return attribute ? std::optional(attribute->i()) : std::nullopt;
}

int64_t Node::getInt(StringRef name, std::optional<int64_t> fallback) {
  std::optional<int64_t> given = findInt(name);
  if (!given && !fallback)
    refuse("the attribute '{0}' is missing", name);
  return given ? *given : *fallback;
}

bool Node::getFlag(StringRef name, bool fallback) {
  int64_t value = getInt(name, fallback);
  if (value != 0 && value != 1)
    refuse("the attribute '{0}' is 0 or 1, not {1}", name, value);
  return value;
}

std::optional<float> Node::findFloat(StringRef name) {
  const Attr *attribute = find(name, Attr::FLOAT);
  return attribute ? std::optional(attribute->f()) : std::nullopt;
}

std::string Node::getString(StringRef name, StringRef fallback) {
  const Attr *attribute = find(name, Attr::STRING);
  return attribute ? attribute->s() : fallback.str();
}

std::string Node::getChoice(StringRef name, ArrayRef<StringRef> choices) {
  std::string given = getString(name, choices[0]);
  if (!llvm::is_contained(choices, given))
    refuse("the attribute '{0}' is one of {1}, not '{2}'", name,
           llvm::join(choices, ", "), given);
  return given;
}

std::optional<Integers> Node::findInts(StringRef name) {
  const Attr *attribute = find(name, Attr::INTS);
  if (!attribute)
    return std::nullopt;
  return Integers(attribute->ints().begin(), attribute->ints().end());
}

std::optional<std::vector<float>> Node::findFloats(StringRef name) {
  const Attr *attribute = find(name, Attr::FLOATS);
  if (!attribute)
    return std::nullopt;
  return std::vector<float>(attribute->floats().begin(),
                            attribute->floats().end());
}

std::vector<std::string> Node::getStrings(StringRef name) {
  const Attr *attribute = find(name, Attr::STRINGS);
  if (!attribute)
    return {};
  return {attribute->strings().begin(), attribute->strings().end()};
}

Tensor Node::findTensor(StringRef name) {
  const Attr *attribute = find(name, Attr::TENSOR);
  return attribute
             ? Tensor::ofArray(net.context(), graph.file.read(attribute->t()))
             : Tensor();
}

const onnx::GraphProto &Node::getGraph(StringRef name) {
  const Attr *attribute = find(name, Attr::GRAPH);
  if (!attribute)
    refuse("the attribute '{0}' is missing", name);
  return attribute->g();
}

std::optional<Integers> Node::findMovedInts(StringRef name, size_t input,
                                            int64_t since) {
  if (opset >= since)
    return has(input) ? std::optional(integers(input)) : std::nullopt;
  if (has(input))
    refuse("'{0}' is an attribute before opset {1}, not an input", name, since);
  return findInts(name);
}

int64_t importer::normalizeAxis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank)
    refuse("there is no axis {0} among {1}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Integers importer::normalizeAxes(Integers axes, int64_t rank) {
  DenseSet<int64_t> seen;
  for (int64_t &axis : axes) {
    axis = normalizeAxis(axis, rank);
    if (!seen.insert(axis).second)
      refuse("axis {0} is given twice", axis);
  }
  return axes;
}

void importer::requireRank(const Tensor &tensor, int64_t least, int64_t most,
                           const Twine &name) {
  if (tensor.rank() < least || tensor.rank() > most)
    refuse("{0} has {1} axes, and must have {2}{3}", name.str(), tensor.rank(),
           least == most           ? ""
           : tensor.rank() < least ? "at least "
                                   : "at most ",
           std::clamp(tensor.rank(), least, most));
}

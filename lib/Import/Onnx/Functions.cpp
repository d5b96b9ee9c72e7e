#include "Functions.h"
#include "Limits.h"
#include "rnnc/Support/Error.h"

using namespace rnnc;
using namespace rnnc::importer;

using Attributes = std::map<std::string, onnx::AttributeProto>;

/// The numbers of fields that are newer than the ONNX headers.
enum { NodeOverload = 8, FunctionDefaults = 11, FunctionOverload = 13 };

template <typename Message>
static std::vector<std::string> readField(const Message &message, int number) {
  const google::protobuf::UnknownFieldSet &fields = message.unknown_fields();
  std::vector<std::string> values;
  for (int i = 0; i < fields.field_count(); ++i)
    if (fields.field(i).number() == number &&
        fields.field(i).type() ==
            google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED)
      values.push_back(fields.field(i).length_delimited());
  return values;
}

void Functions::addAll(const onnx::ModelProto &model) {
  for (const onnx::FunctionProto &function : model.functions())
    definitions[{function.domain(), function.name(),
                 llvm::join(readField(function, FunctionOverload), "")}] =
        &function;
}

const onnx::FunctionProto *Functions::find(const onnx::NodeProto &call) const {
  auto found =
      definitions.find({call.domain(), call.op_type(),
                        llvm::join(readField(call, NodeOverload), "")});
  return found == definitions.end() ? nullptr : found->second;
}

/// An attribute that refers to one which is not given is left out.
static void fillIn(onnx::GraphProto &graph, const Attributes &given) {
  for (onnx::NodeProto &node : *graph.mutable_node()) {
    google::protobuf::RepeatedPtrField<onnx::AttributeProto> written;
    written.Swap(node.mutable_attribute());
    for (onnx::AttributeProto &attribute : written) {
      if (attribute.has_g())
        fillIn(*attribute.mutable_g(), given);
      if (attribute.ref_attr_name().empty()) {
        node.add_attribute()->Swap(&attribute);
      } else if (auto found = given.find(attribute.ref_attr_name());
                 found != given.end()) {
        Budget::current().spendBytes(int64_t(found->second.SpaceUsedLong()));
        (*node.add_attribute() = found->second).set_name(attribute.name());
      }
    }
  }
}

const onnx::GraphProto &
Functions::instantiate(const onnx::NodeProto &call) const {
  if (instances.contains(&call))
    return instances[&call];
  const onnx::FunctionProto &function = *find(call);
  Budget::current().spendBytes(int64_t(function.SpaceUsedLong()));
  Attributes given;
  for (const std::string &bytes : readField(function, FunctionDefaults)) {
    onnx::AttributeProto attribute;
    if (!attribute.ParseFromString(bytes))
      refuse("its function has a malformed attribute");
    given[attribute.name()] = attribute;
  }
  for (const onnx::AttributeProto &attribute : call.attribute()) {
    if (!given.contains(attribute.name()) &&
        !llvm::is_contained(function.attribute(), attribute.name()))
      refuse("its function has no attribute '{0}'", attribute.name());
    given[attribute.name()] = attribute;
  }
  onnx::GraphProto graph;
  *graph.mutable_node() = function.node();
  for (const std::string &name : function.input())
    graph.add_input()->set_name(name);
  for (const std::string &name : function.output())
    graph.add_output()->set_name(name);
  fillIn(graph, given);
  return instances[&call] = std::move(graph);
}

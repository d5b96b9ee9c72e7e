#ifndef RNNC_IMPORT_ONNX_FUNCTIONS_H
#define RNNC_IMPORT_ONNX_FUNCTIONS_H

#include <map>
#include <onnx/onnx_pb.h>

namespace rnnc::importer {

/// The functions that a model defines for itself.
class Functions {
public:
  void addAll(const onnx::ModelProto &model);
  /// Null unless the node calls one.
  const onnx::FunctionProto *find(const onnx::NodeProto &call) const;
  /// The function as a graph, with the call's attributes filled in.
  const onnx::GraphProto &instantiate(const onnx::NodeProto &call) const;

private:
  /// By domain, name and overload.
  std::map<std::array<std::string, 3>, const onnx::FunctionProto *> definitions;
  /// A node is known by its address, in every attempt at the import.
  mutable std::map<const onnx::NodeProto *, onnx::GraphProto> instances;
};

} // namespace rnnc::importer

#endif

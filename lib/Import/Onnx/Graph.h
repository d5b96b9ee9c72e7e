#ifndef RNNC_IMPORT_ONNX_GRAPH_H
#define RNNC_IMPORT_ONNX_GRAPH_H

#include "ModelFile.h"
#include "Node.h"

namespace rnnc::importer {

/// The names of one graph, which also sees those of the graphs around it.
class Graph {
public:
  Graph(Net &net, const ModelFile &file, const onnx::GraphProto &proto,
        Graph *outer = nullptr);
  /// The body of a node of `outer`, with its inputs.
  Graph(Graph &outer, const onnx::GraphProto &proto,
        llvm::ArrayRef<Tensor> inputs);

  bool hasInitializer(const std::string &name) const {
    return initializers.contains(name);
  }
  void define(const std::string &name, const Tensor &tensor);
  Tensor lookUp(const std::string &name);
  /// Asks for an import in which the numbers in `name` are sizes. Returns if
  /// they cannot be.
  void askForSizesIn(const std::string &name);
  /// The size that `count` is, for the node whose first output is `name`.
  AffineExpr sizeOfResult(const std::string &name, const Tensor &count);
  /// Imports the nodes, and gives the outputs.
  Tensors import();

  Net &net;
  const ModelFile &file;
  const onnx::GraphProto &proto;
  /// Open sizes of the outer graphs that are numbers within this one.
  llvm::DenseMap<AffineExpr, AffineExpr> fixedSizes;

private:
  /// -1 for an input or an initializer.
  int findProducer(const std::string &name) const;
  Tensors callFunction(const onnx::NodeProto &call);
  Tensors applyOperator(const onnx::NodeProto &proto);
  void importNode(const onnx::NodeProto &node);

  Graph *outer;
  llvm::StringMap<Tensor> values;
  llvm::StringMap<const onnx::TensorProto *> initializers;
};

} // namespace rnnc::importer

#endif

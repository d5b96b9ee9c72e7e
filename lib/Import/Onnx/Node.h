#ifndef RNNC_IMPORT_ONNX_NODE_H
#define RNNC_IMPORT_ONNX_NODE_H

#include "Assembly.h"

#include "llvm/ADT/StringSet.h"

namespace onnx {
class AttributeProto;
class GraphProto;
class NodeProto;
} // namespace onnx

namespace rnnc::importer {

class Graph;

/// An operator's view of its node. An attribute that it does not ask for is an
/// error, so that none is ever ignored.
class Node {
public:
  Node(Graph &graph, const onnx::NodeProto &proto);
  void checkAllAttributesRead() const;
  void noteAttributesReadBy(const Node &other);

  llvm::StringRef op() const;
  bool isStandard() const;
  size_t numOutputs() const;
  bool wantsOutput(size_t index) const;
  bool has(size_t input) const {
    return input < inputs.size() && inputs[input];
  }
  const Tensor &operator[](size_t input) const;
  /// The same, if it has this type.
  const Tensor &typed(size_t input, const ElementType *type,
                      const llvm::Twine &name = "") const;
  /// The same, if it is no bool.
  const Tensor &numeric(size_t input) const;
  /// An input of one element, without axes.
  Tensor scalar(size_t input, const ElementType *type) const;
  /// An input that has to follow from the sizes, or to be constant.
  Shape extents(size_t input) const;
  AffineExpr extent(size_t input) const;
  /// Extents, none of them negative.
  Shape shape(size_t input) const;
  Integers integers(size_t input) const;
  double number(size_t input) const;
  /// An integer that the operator has computed, as an extent of its result.
  AffineExpr sizeOfResult(const Tensor &count) const;

  std::optional<int64_t> findInt(llvm::StringRef name);
  int64_t getInt(llvm::StringRef name,
                 std::optional<int64_t> fallback = std::nullopt);
  bool getFlag(llvm::StringRef name, bool fallback = false);
  std::optional<float> findFloat(llvm::StringRef name);
  float getFloat(llvm::StringRef name, float fallback) {
    return findFloat(name).value_or(fallback);
  }
  std::string getString(llvm::StringRef name, llvm::StringRef fallback = "");
  /// The first choice is the default.
  std::string getChoice(llvm::StringRef name,
                        llvm::ArrayRef<llvm::StringRef> choices);
  std::optional<Integers> findInts(llvm::StringRef name);
  std::optional<std::vector<float>> findFloats(llvm::StringRef name);
  std::vector<std::string> getStrings(llvm::StringRef name);
  Tensor findTensor(llvm::StringRef name);
  const onnx::GraphProto &getGraph(llvm::StringRef name);
  /// An attribute that became an input in opset `since`.
  std::optional<Integers> findMovedInts(llvm::StringRef name, size_t input,
                                        int64_t since);

  Graph &graph;
  Net &net;
  int64_t opset;
  Tensors inputs;
  const onnx::NodeProto &proto;

private:
  const onnx::AttributeProto *find(llvm::StringRef name, int type);

  llvm::StringSet<> read;
};

/// Counts a negative axis from the end.
int64_t normalizeAxis(int64_t axis, int64_t rank);
/// The same, and refuses a repeated one.
Integers normalizeAxes(Integers axes, int64_t rank);
void requireRank(const Tensor &tensor, int64_t least, int64_t most,
                 const llvm::Twine &name);

struct Operator {
  static constexpr size_t any = 1 << 16;

  llvm::StringLiteral name;
  size_t maxInputs;
  Tensors (*import)(Node &);
  /// So many of its first inputs may be sequences.
  size_t maxSequences = 0;
};

struct Family {
  llvm::StringLiteral name;
  llvm::ArrayRef<Operator> operators;
};

Family recurrentFamily();
Family linearAttentionFamily();
Family controlFamily();
Family constantFamily();
Family layoutFamily();
Family indexingFamily();
Family arithmeticFamily();
Family activationFamily();
Family reductionFamily();
Family normalizationFamily();
Family productFamily();
Family convolutionFamily();
Family poolingFamily();
Family rankingFamily();
Family resizingFamily();
Family signalFamily();
Family sequenceFamily();
Family quantizedFamily();
Family qLinearFamily();
/// Of the domain `rnnc`.
const Operator &equationsOperator();

} // namespace rnnc::importer

#endif

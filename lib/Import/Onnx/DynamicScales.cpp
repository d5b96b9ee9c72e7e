#include "DynamicScales.h"
#include "Limits.h"

#include "llvm/ADT/SmallPtrSet.h"
#include "llvm/ADT/StringSet.h"

using namespace llvm;
using namespace rnnc::importer;

using Nodes = SmallPtrSet<const onnx::NodeProto *, 4>;

namespace {
class Readers {
public:
  explicit Readers(const onnx::GraphProto &graph) { add(graph, true); }

  /// Nothing unless each is a node of one of the `kinds`, and reads it once.
  std::optional<Nodes> of(StringRef name, ArrayRef<StringRef> kinds) const {
    Nodes found;
    for (const onnx::NodeProto *node : readers.lookup(name))
      if (!node || !is_contained(kinds, node->op_type()) ||
          !node->domain().empty() || node->output_size() != 1 ||
          !found.insert(node).second)
        return std::nullopt;
    return found;
  }

private:
  void add(const onnx::GraphProto &graph, bool isOwn) {
    Budget::current().spendSteps(graph.node_size());
    for (const onnx::ValueInfoProto &output : graph.output())
      readers[output.name()].push_back(nullptr);
    for (const onnx::NodeProto &node : graph.node()) {
      for (const std::string &name : node.input())
        readers[name].push_back(isOwn ? &node : nullptr);
      for (const std::string &name : node.output())
        if (!defined.insert(name).second)
          readers[name].push_back(nullptr);
      for (const onnx::AttributeProto &attribute : node.attribute())
        if (attribute.has_g())
          add(attribute.g(), isOwn && node.op_type() == "If");
    }
  }

  /// Null stands for an output, a node in a loop, or a name that two branches
  /// give to different values.
  StringMap<SmallVector<const onnx::NodeProto *, 1>> readers;
  StringSet<> defined;
};
} // namespace

static bool isToFloat(const onnx::NodeProto *cast) {
  return any_of(cast->attribute(), [](const onnx::AttributeProto &attribute) {
    return attribute.name() == "to" &&
           attribute.i() == onnx::TensorProto::FLOAT;
  });
}

bool rnnc::importer::isUndoneAtOnce(const onnx::GraphProto &graph,
                                    const onnx::NodeProto &quantize) {
  if (quantize.output_size() != 3)
    return false;
  Readers readers(graph);
  auto next = [&](const std::optional<Nodes> &nodes,
                  StringRef kind) -> std::optional<Nodes> {
    if (!nodes)
      return std::nullopt;
    Nodes all;
    for (const onnx::NodeProto *node : *nodes) {
      std::optional<Nodes> own = readers.of(node->output(0), kind);
      if (!own || any_of(*own, [&](auto *one) { return all.contains(one); }))
        return std::nullopt;
      all.insert_range(*own);
    }
    return all;
  };
  StringRef kinds[] = {"ConvInteger", "MatMulInteger"};
  std::optional<Nodes> products = readers.of(quantize.output(0), kinds),
                       casts = next(products, "Cast"),
                       scaled = next(casts, "Mul");
  return scaled && all_of(*casts, isToFloat) &&
         readers.of(quantize.output(2), kinds) == products &&
         next(readers.of(quantize.output(1), {"Mul"}), "Mul") == scaled &&
         all_of(*products, [&](const onnx::NodeProto *product) {
           return product->input_size() > 2 &&
                  product->input(0) == quantize.output(0) &&
                  product->input(2) == quantize.output(2);
         });
}

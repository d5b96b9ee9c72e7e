#include "Parameters.h"

#include "rnnc/Formats/Arrays.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

/// Whether an input sets an operator up, or holds statistics.
static bool isSetting(const onnx::NodeProto &node, size_t input) {
  static const llvm::StringMap<size_t> firstSettings = {
      {"BatchNormalization", 3},
      {"Clip", 1},
      {"DequantizeLinear", 1},
      {"Dropout", 1},
      {"OneHot", 1},
      {"Pad", 1},
      {"Pow", 1},
      {"QuantizeLinear", 1},
      {"Range", 0},
      {"Resize", 1},
      {"Upsample", 1}};
  return firstSettings.contains(node.op_type()) &&
         input >= firstSettings.at(node.op_type());
}

namespace {
/// How the nodes read one name, directly or through Identity nodes.
struct Use {
  bool isWeight = false, isSetting = false, isStatistic = false;
};
} // namespace

static void findUses(const onnx::GraphProto &graph,
                     llvm::StringMap<Use> &uses) {
  for (const onnx::NodeProto &node : llvm::reverse(graph.node())) {
    for (auto [index, name] : llvm::enumerate(node.input())) {
      bool sets = isSetting(node, index);
      Use own = {!sets, sets, sets && node.op_type() == "BatchNormalization"};
      if (node.op_type() == "Identity" && node.output_size() == 1 &&
          uses.contains(node.output(0)))
        own = uses.at(node.output(0));
      Use &all = uses[name];
      all = {all.isWeight || own.isWeight, all.isSetting || own.isSetting,
             all.isStatistic || own.isStatistic};
    }
    for (const onnx::AttributeProto &attribute : node.attribute())
      if (attribute.has_g())
        findUses(attribute.g(), uses);
  }
}

static void
replaceValues(std::vector<std::pair<std::string, Array>> &parameters,
              const std::string &path) {
  NamedArrays given = orRefuse(decodeSafetensors(*orRefuse(mapFile(path))));
  for (auto &[name, array] : parameters) {
    auto entry = given.extract(name);
    if (!entry)
      refuse("'{0}' has no tensor '{1}'", path, name);
    if (entry.mapped().type != float32 || entry.mapped().shape != array.shape)
      refuse("'{0}' has '{1}' as {2} {3}, the model expects float32 {4}", path,
             name, entry.mapped().type->name,
             describeShape(entry.mapped().shape), describeShape(array.shape));
    array = std::move(entry.mapped());
  }
  if (!given.empty())
    refuse("'{0}' has a tensor '{1}', which is no parameter of the model", path,
           given.begin()->first);
}

std::vector<std::pair<std::string, Array>>
importer::readParameters(const ModelFile &file, const WeightSource &source) {
  llvm::StringMap<Use> uses;
  findUses(file.model.graph(), uses);
  std::vector<std::pair<std::string, Array>> parameters;
  for (const onnx::TensorProto &tensor : file.model.graph().initializer()) {
    Use use = uses.lookup(tensor.name());
    // PyTorch's exporter keeps one of equal tensors, such as a new norm's ones.
    if (use.isWeight && use.isStatistic)
      refuse("initializer '{0}' is both a weight and a statistic of a "
             "BatchNormalization; give each a tensor of its own",
             tensor.name());
    if (!use.isWeight || use.isSetting || tensor.dims_size() == 0 ||
        llvm::is_contained(tensor.dims(), 0))
      continue;
    const ElementType *type = supportedType(
        tensor.data_type(), "initializer '" + tensor.name() + "'");
    if (tensor.data_type() == onnx::TensorProto::FLOAT)
      parameters.emplace_back(tensor.name(), *file.read(tensor));
    else if (type->kind == ElementType::Float)
      refuse("initializer '{0}' cannot be a parameter, since it is not float32",
             tensor.name());
  }
  if (!source.file.empty())
    replaceValues(parameters, source.file);
  if (source.count)
    *source.count = parameters.size();
  return parameters;
}

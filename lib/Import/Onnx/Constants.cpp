// Operators that make values from attributes and shapes.

#include "ModelFile.h"
#include "Node.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

template <typename Numbers>
static Tensor fromNumbers(Net &net, const ElementType *type,
                          ArrayRef<int64_t> shape, const Numbers &numbers) {
  Array array(type, shape);
  for (auto [i, number] : llvm::enumerate(numbers)) {
    if (type == float32)
      array.setFloat(i, number);
    else
      array.setInt(i, number);
  }
  return Tensor::ofArray(net.context(), array);
}

static Tensors importConstant(Node &node) {
  if (Tensor tensor = node.findTensor("value"))
    return {tensor};
  if (auto number = node.findFloat("value_float"))
    return {fromNumbers(node.net, float32, {}, ArrayRef(*number))};
  if (auto numbers = node.findFloats("value_floats"))
    return {fromNumbers(node.net, float32, std::ssize(*numbers), *numbers)};
  if (auto number = node.findInt("value_int"))
    return {fromNumbers(node.net, int64, {}, ArrayRef(*number))};
  if (auto numbers = node.findInts("value_ints"))
    return {fromNumbers(node.net, int64, std::ssize(*numbers), *numbers)};
  node.checkAllAttributesRead();
  refuse("it has no value");
}

static Tensors importConstantOfShape(Node &node) {
  Tensor value = node.findTensor("value");
  if (!value)
    value = node.net.scalar(float32, 0);
  node.net.requireEqual(value.size(), value.number(1), "the size of 'value'");
  return {value.reshape({}).broadcast(node.shape(0))};
}

static Tensors importShape(Node &node) {
  int64_t rank = node[0].rank();
  auto bound = [&](StringRef name, int64_t fallback) {
    int64_t given = node.getInt(name, fallback);
    return std::clamp<int64_t>(given < 0 ? given + rank : given, 0, rank);
  };
  int64_t start = bound("start", 0),
          count = std::max<int64_t>(bound("end", rank) - start, 0);
  return {
      Tensor::ofExtents(node.net.context(), int64, count,
                        Shape(ArrayRef(node[0].shape).slice(start, count)))};
}

static Tensors importSize(Node &node) {
  return {Tensor::ofExtents(node.net.context(), int64, {}, {node[0].size()})};
}

static Tensors importRange(Node &node) {
  Net &net = node.net;
  const ElementType *type = node[0].type;
  Tensor limit = node.typed(1, type), delta = node.typed(2, type);
  double step = node.number(2);
  if (step == 0 || !std::isfinite(step))
    refuse("its step is {0}", step);
  AffineExpr count;
  if (type == float32) {
    float span = static_cast<float>(node.number(1) - node.number(0));
    double steps = std::ceil(span / static_cast<float>(step));
    count = net.number(
        static_cast<int64_t>(steps > 0 ? std::min(steps, 0x1p40) : 0));
  } else {
    AffineExpr span = (node.extent(1) - node.extent(0)) * (step < 0 ? -1 : 1);
    count = simplify(
        span.ceilDiv(static_cast<int64_t>(std::min(std::abs(step), 0x1p62))));
    if (constantOf(count) && *constantOf(count) < 0)
      count = net.number(0);
    net.requireAtLeast(count, net.number(0), "the number of elements");
  }
  return {generate(
      net, type, {node[0].reshape({}).broadcast({count}), delta.reshape({})},
      [&](Point &p) { return p[0] + p.index(0).to(type) * p[1]; })};
}

static Tensors importIdentity(Node &node) { return {node[0]}; }

static Tensors importDropout(Node &node) {
  // At inference these have no effect.
  node.findFloat("ratio");
  node.findInt("seed");
  if (node.has(2) && node.number(2) != 0 &&
      (!node.has(1) || node.number(1) != 0))
    refuse("training_mode is not supported");
  return {node[0], node.net.scalar(node.opset < 10 ? node[0].type : boolean, 1)
                       .broadcast(node[0].shape)};
}

static Tensors importCast(Node &node) {
  // These are for 8-bit floats alone.
  node.findInt("saturate");
  node.getString("round_mode");
  const ElementType *type = supportedType(
      node.op() == "Cast" ? node.getInt("to") : node[1].type->code,
      "the result");
  if (node[0].type != float64)
    return {cast(node.net, node[0], type)};
  Array wide = node[0].toArray(), narrow(type, wide.shape);
  for (int64_t i = 0; i < wide.size(); ++i)
    narrow.setFloat(i,
                    type == boolean ? wide.getFloat(i) != 0 : wide.getFloat(i));
  return {Tensor::ofArray(node.net.context(), narrow)};
}

Family importer::constantFamily() {
  static constexpr Operator operators[] = {
      {"Cast", 1, importCast},
      {"CastLike", 2, importCast},
      {"Constant", 0, importConstant},
      {"ConstantOfShape", 1, importConstantOfShape},
      {"Dropout", 3, importDropout},
      {"Identity", 1, importIdentity},
      {"Range", 3, importRange},
      {"Shape", 1, importShape},
      {"Size", 1, importSize}};
  return {"Values and types", operators};
}

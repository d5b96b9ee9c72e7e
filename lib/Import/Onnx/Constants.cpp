// Operators that make values from attributes and shapes.

#include "Floats.h"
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

/// Exporters also count up to a size that they have cast to float.
static AffineExpr wholeNumber(Node &node, size_t input) {
  if (node[input].type != float32)
    return node.extent(input);
  if (std::optional<Shape> size = node.scalar(input, float32).toExtents())
    return size->front();
  double number = node.number(input);
  if (number != std::trunc(number) || std::abs(number) > maxElements)
    node.number(input == 1 ? 0 : 1); // Refuses the bound that is open.
  return node.net.number(static_cast<int64_t>(number));
}

static AffineExpr countRange(Node &node, double step) {
  Net &net = node.net;
  auto isData = [](const Tensor &bound) {
    return !bound.isConstant() && !bound.toExtents();
  };
  if (node[0].type == float32 && (isData(node[0]) || isData(node[1])))
    return node.sizeOfResult(map(
        net, int64, {node.scalar(0, float32), node.scalar(1, float32)},
        [&](Point &p) {
          return max(((p[1] - p[0]) / step).apply<math::CeilOp>(), 0).to(int64);
        }));
  if (node[0].type == float32 &&
      ((node[0].isConstant() && node[1].isConstant()) ||
       step != std::trunc(step))) {
    // As in ONNX Runtime, only the difference is rounded to float32.
    double span = static_cast<float>(node.number(1) - node.number(0));
    double steps = std::ceil(span / step);
    return net.number(
        static_cast<int64_t>(steps > 0 ? std::min(steps, 0x1p40) : 0));
  }
  AffineExpr first = wholeNumber(node, 0), end = wholeNumber(node, 1);
  AffineExpr span = net.clampBelow(step < 0 ? first - end : end - first,
                                   net.number(0), 0, "the range's length");
  return simplify(
      span.ceilDiv(static_cast<int64_t>(std::min(std::abs(step), 0x1p62))));
}

static Tensors importRange(Node &node) {
  Net &net = node.net;
  node.findInt("stash_type"); // It is for 16-bit floats alone.
  const ElementType *type = node.numeric(0).type;
  Tensor limit = node.typed(1, type), delta = node.typed(2, type);
  double step = node.number(2);
  if (step == 0 || !std::isfinite(step))
    refuse("its step is {0}", step);
  AffineExpr count = countRange(node, step);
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
  return {
      castToCode(node.net, node[0],
                 node.op() == "Cast" ? node.getInt("to") : node[1].type->code)};
}

Family importer::constantFamily() {
  static constexpr Operator operators[] = {
      {"Cast", 1, importCast},
      {"CastLike", 2, importCast},
      {"Constant", 0, importConstant},
      {"ConstantOfShape", 1, importConstantOfShape},
      {"Dropout", 3, importDropout},
      {"Identity", 1, importIdentity, 1},
      {"Range", 3, importRange},
      {"Shape", 1, importShape},
      {"Size", 1, importSize}};
  return {"Values and types", operators};
}

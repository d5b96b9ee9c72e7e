#include "Quantized.h"
#include "DynamicScales.h"
#include "Floats.h"
#include "Graph.h"
#include "Limits.h"
#include "ModelFile.h"
#include "Products.h"
#include "Reductions.h"
#include "kern/KernOps.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

/// Weights are too many for the interpreter.
static Tensor dequantizeConstant(Net &net, const Tensor &codes,
                                 const Tensor &scale, const Tensor &zero) {
  Array given = codes.toArray(), scales = scale.toArray(),
        zeros = zero.broadcast(scale.shape).toArray();
  Budget::current().spendBytes(given.size() * (int16->bytes + float32->bytes));
  Array whole(int16, given.shape), real(float32, given.shape);
  Integers extents = scales.shape, position(given.shape.size());
  extents.insert(extents.begin(), position.size() - extents.size(), 1);
  for (int64_t i = 0; i < given.size(); ++i, advance(position, given.shape)) {
    int64_t own = 0;
    for (auto [index, extent] : llvm::zip(position, extents))
      own = own * extent + (extent == 1 ? 0 : index);
    int64_t number = given.getInt(i) - zeros.getInt(own);
    whole.setInt(i, number);
    real.setFloat(i, double(number) * scales.getFloat(own));
  }
  Tensor result = Tensor::ofArray(net.context(), std::move(real));
  result.whole = std::make_shared<Tensor>(
      Tensor::ofArray(net.context(), std::move(whole)));
  return result;
}

static Tensor centre(Net &net, const Tensor &codes, const Tensor &zero,
                     const ElementType *type) {
  const ElementType *wide = codes.type->bytes < 4 ? int32 : int64;
  return map(net, type, {codes, zero}, [&](Point &p) {
    return (p[0].to(wide) - p[1].to(wide)).to(type);
  });
}

Tensor importer::dequantize(Net &net, const Tensor &codes, const Tensor &scale,
                            const Tensor &zero) {
  if (net.broadcastShapes({codes.shape, scale.shape, zero.shape}) !=
      codes.shape)
    refuse("the scale {0} or the zero point {1} does not fit the shape {2}",
           net.describe(scale.shape), net.describe(zero.shape),
           net.describe(codes.shape));
  Tensor scales =
      scale.broadcast(net.broadcastShapes({scale.shape, zero.shape}));
  Tensor result;
  if (codes.isConstant() && scale.isConstant() && zero.isConstant()) {
    // Written out, so that they vary wherever the zero points do.
    scales = Tensor::ofArray(net.context(), scales.toArray());
    result = dequantizeConstant(net, codes, scales, zero);
  } else {
    Tensor whole = centre(net, codes, zero, float32);
    result = scale.toNumber() == 1 ? whole
                                   : map(net, float32, {whole, scale},
                                         [](Point &p) { return p[0] * p[1]; });
    result.whole = std::make_shared<Tensor>(whole);
  }
  result.scale = std::make_shared<Tensor>(
      (scale.size() == 1 && !codes.isConstant() ? scale : scales)
          .broadcast(codes.shape));
  if (codes.type->bytes > 1)
    result.whole = result.scale = nullptr;
  return result;
}

/// Null if it varies along one of the axes from `first` on, which it loses.
static Tensor withoutAxes(Tensor scale, int64_t first) {
  for (int64_t axis = scale.rank(); axis-- > first;) {
    if (scale.dependsOn(axis))
      return {};
    scale = scale.at(axis, scale.number(0));
  }
  return scale;
}

Tensor importer::scalesOfOutputs(const Tensor &weights) {
  // The kernels scale each run of adjacent channels by itself.
  constexpr int64_t fewestChannels = 16;
  if (!weights.whole || weights.whole->type != int16 ||
      constantOf(weights.shape.back()) < fewestChannels ||
      constantOf(weights.flatten(1).shape[1]) > kern::deepestInt8)
    return {};
  return withoutAxes(*weights.scale, 1);
}

Tensor importer::takeScale(Net &net, Tensor &x, const Tensor &weights) {
  if (net.cell || !x.whole || x.whole->type != float32 ||
      !scalesOfOutputs(weights))
    return {};
  Tensor scale = withoutAxes(*x.scale, 0);
  if (scale)
    x = Tensor(*x.whole);
  return scale;
}

const Tensor &importer::readCodes(const Node &node, size_t input,
                                  int mostBytes) {
  const ElementType *type = node.numeric(input).type;
  if (type == float32 || type->bytes > mostBytes)
    refuse("input {0} has type {1}, and must have integers of at most {2} bits",
           input, type->name, 8 * mostBytes);
  return node[input];
}

/// Makes a scale or a zero point broadcast along `axis` of `x`.
static Tensor alongAxis(Net &net, const Tensor &factor, const Tensor &x,
                        int64_t axis, int64_t block = 0) {
  if (factor.size() == 1)
    return factor.reshape({});
  axis = normalizeAxis(axis, x.rank());
  if (block == 0) {
    net.requireShape(factor, x.shape[axis], "a scale or zero point");
    return factor.reshape(
        llvm::map_to_vector(llvm::seq(axis, x.rank()), [&](int64_t i) {
          return i == axis ? x.shape[axis] : x.number(1);
        }));
  }
  Shape blocks = x.shape, from = x.dims();
  blocks[axis] = simplify(blocks[axis].ceilDiv(block));
  from[axis] = from[axis].floorDiv(block);
  net.requireShape(factor, blocks, "a scale or zero point");
  return factor.view(x.shape, from);
}

/// Inputs 1 and 2 of QuantizeLinear and DequantizeLinear.
static std::pair<Tensor, Tensor> readFactors(Node &node,
                                             const ElementType *type) {
  int64_t axis = node.getInt("axis", 1), block = node.getInt("block_size", 0);
  if (block < 0 || block > largestSize)
    refuse("'block_size' is {0}", block);
  auto spread = [&](const Tensor &factor) {
    return alongAxis(node.net, factor, node[0], axis, block);
  };
  return {spread(node.typed(1, float32, "scale")),
          node.has(2) ? spread(node.typed(2, type, "zero point"))
                      : node.net.scalar(type, 0)};
}

Tensor importer::quantize(Net &net, const Tensor &x, const Tensor &scale,
                          const Tensor &zero) {
  const ElementType *type = zero.type;
  if (type->kind == ElementType::Float || type == boolean || type->bytes > 2)
    refuse("it quantises to integers of 8 or 16 bits, not to {0}", type->name);
  double count = std::ldexp(1, 8 * type->bytes),
         least = type->kind == ElementType::Signed ? -count / 2 : 0;
  return map(net, type, {x, scale, zero}, [&](Point &p) {
    Scalar code =
        (p[0].to(float32) / p[1]).apply<math::RoundEvenOp>() + p[2].to(float32);
    // This order of tests gives NaN the least code.
    code = select(less(least, code), code, least);
    code = select(less(code, least + count - 1), code, least + count - 1);
    if (net.cell)
      return code.to(type);
    return Scalar{code.builder,
                  arith::FPToSIOp::create(
                      *code.builder, code.builder->getI32Type(), code.value),
                  int32}
        .to(type);
  });
}

static Tensors importQuantize(Node &node) {
  // These are for other floats alone.
  node.findInt("saturate");
  node.findInt("precision");
  int64_t asked = node.getInt("output_dtype", 0);
  const ElementType *type = asked         ? supportedType(asked, "the result")
                            : node.has(2) ? node[2].type
                                          : ElementType::fromName("uint8");
  auto [scale, zero] = readFactors(node, type);
  return {quantize(node.net, node.numeric(0), scale, zero)};
}

static Tensors importDequantize(Node &node) {
  if (int64_t asked = node.getInt("output_dtype", 0);
      asked && computedType(supportedType(asked, "the result")) != float32)
    refuse("'output_dtype' must be a float");
  const Tensor &codes = readCodes(node, 0, 4);
  auto [scale, zero] = readFactors(node, codes.type);
  return {dequantize(node.net, codes, scale, zero)};
}

static Tensors importDynamicQuantize(Node &node) {
  Net &net = node.net;
  const Tensor &x = node.typed(0, float32);
  // The kernels round each row for itself, which is finer and needs no pass
  // over the whole tensor. So the floats stand for their own codes.
  if (isUndoneAtOnce(node.graph.proto, node.proto)) {
    Tensor codes = x, one = net.scalar(float32, 1);
    codes.whole = codes.scale = nullptr;
    codes.whole = std::make_shared<Tensor>(codes);
    codes.scale = std::make_shared<Tensor>(one.broadcast(x.shape));
    return {codes, one, net.scalar(float32, 0)};
  }
  Integers all = llvm::to_vector(llvm::seq(x.rank()));
  Tensor low = reduceBy(net, rnn::Reduction::Min, x, all).reshape({}),
         high = reduceBy(net, rnn::Reduction::Max, x, all).reshape({});
  Tensor scale = map(net, float32, {low, high}, [](Point &p) {
    Scalar range = max(p[1], 0) - min(p[0], 0);
    return select(equal(range, 0), 1, range / UINT8_MAX);
  });
  const ElementType *type = ElementType::fromName("uint8");
  Tensor zero = map(net, type, {low, scale}, [&](Point &p) {
    return (-min(p[0], 0) / p[1]).apply<math::RoundEvenOp>().to(type);
  });
  return {quantize(net, x, scale, zero), scale, zero};
}

Tensor importer::readFactor(Node &node, size_t input, const ElementType *type,
                            const Tensor &x, int64_t axis) {
  if (!node.has(input))
    return node.net.scalar(type, 0);
  const Tensor &factor = node.typed(input, type);
  return factor.rank() > 1 ? factor : alongAxis(node.net, factor, x, axis);
}

/// The axis of each operand whose indices may have factors of their own.
static int64_t ownAxis(const Node &node, int side) {
  if (node.op().contains("Conv"))
    return side == 0 ? 1 : 0;
  return side == 0 ? -2 : -1;
}

static Tensor applyProduct(Node &node, Tensors operands) {
  std::swap(node.inputs, operands);
  Tensor result =
      node.op().contains("Conv") ? convolveInputs(node) : multiplyInputs(node);
  std::swap(node.inputs, operands);
  return result;
}

/// A cast to float32 nearly always follows, and then only the kernels run.
static Tensors importIntegerProduct(Node &node) {
  Net &net = node.net;
  auto zeroOf = [&](int side) {
    const Tensor &codes = readCodes(node, side, 1);
    return readFactor(node, 2 + side, codes.type, codes, ownAxis(node, side));
  };
  if (node[0].whole && node.has(2) && node[2].type == float32)
    return {applyProduct(
        node, {node[0],
               dequantize(net, node[1], net.scalar(float32, 1), zeroOf(1))})};
  Tensors exact, real;
  for (int side : {0, 1}) {
    const Tensor &codes = node[side], zero = zeroOf(side);
    const Tensor &centred =
        real.emplace_back(dequantize(net, codes, net.scalar(float32, 1), zero));
    exact.push_back(centred.whole->type == int16
                        ? *centred.whole
                        : centre(net, codes, zero, int32));
  }
  if (exact[0].type == int16)
    exact[0] = cast(net, exact[0], int32);
  Tensor result = applyProduct(node, exact);
  result.asFloat = std::make_shared<Tensor>(applyProduct(node, real));
  return {result};
}

static Tensors importLinearProduct(Node &node) {
  Net &net = node.net;
  Tensors operands;
  for (int side : {0, 1}) {
    const Tensor &codes = readCodes(node, 3 * side, 1);
    int64_t axis = ownAxis(node, side);
    node.typed(3 * side + 1, float32);
    operands.push_back(dequantize(
        net, codes, readFactor(node, 3 * side + 1, float32, codes, axis),
        readFactor(node, 3 * side + 2, codes.type, codes, axis)));
  }
  if (node.has(8))
    operands.push_back(
        map(net, float32,
            {node.typed(8, int32, "B"), node.scalar(1, float32), node[4]},
            [](Point &p) { return p[0].to(float32) * (p[1] * p[2]); }));
  Tensor result = applyProduct(node, operands);
  int64_t axis = ownAxis(node, 0);
  node.typed(6, float32);
  return {quantize(net, result, readFactor(node, 6, float32, result, axis),
                   readFactor(node, 7, node[7].type, result, axis))};
}

Family importer::quantizedFamily() {
  static constexpr Operator operators[] = {
      {"ConvInteger", 4, importIntegerProduct},
      {"DequantizeLinear", 3, importDequantize},
      {"DynamicQuantizeLinear", 1, importDynamicQuantize},
      {"MatMulInteger", 4, importIntegerProduct},
      {"QLinearConv", 9, importLinearProduct},
      {"QLinearMatMul", 8, importLinearProduct},
      {"QuantizeLinear", 3, importQuantize}};
  return {"Quantised", operators};
}

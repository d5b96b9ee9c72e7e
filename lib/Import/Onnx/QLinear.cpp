// The operators of com.microsoft in QOperator files. Each is a standard one
// between dequantised inputs and a quantised result.

#include "Graph.h"
#include "Operators.h"
#include "Quantized.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

/// The codes, the scale and the zero point that start at input `first`.
static Tensor readOperand(Node &node, size_t first, int64_t axis = 0) {
  const Tensor &codes = readCodes(node, first, 1);
  node.typed(first + 1, float32);
  return dequantize(node.net, codes,
                    readFactor(node, first + 1, float32, codes, axis),
                    readFactor(node, first + 2, codes.type, codes, axis));
}

/// By the scale at input `first`, and the zero point after it.
static Tensor toCodes(Node &node, const Tensor &result, size_t first,
                      const ElementType *type) {
  return quantize(node.net, result, node.scalar(first, float32),
                  node.has(first + 1)
                      ? node.scalar(first + 1, node[first + 1].type)
                      : node.net.scalar(type, 0));
}

static Tensor applyStandard(Node &node, StringRef op, Tensors operands) {
  onnx::NodeProto proto = node.proto;
  proto.set_op_type(op.str());
  proto.clear_domain();
  Node standard(node.graph, proto);
  standard.inputs = std::move(operands);
  if (op == "Softmax")
    standard.opset = standard.getInt("opset");
  if (op.ends_with("Pool") && standard.getFlag("channels_last"))
    refuse("'channels_last' is not supported");
  Tensor result = findOperator(proto)->import(standard)[0];
  node.noteAttributesReadBy(standard);
  return result;
}

template <size_t NumOperands> static Tensors importQLinear(Node &node) {
  Tensors operands;
  for (size_t operand = 0; operand < NumOperands; ++operand)
    operands.push_back(readOperand(node, 3 * operand));
  Tensor result =
      applyStandard(node, node.op().drop_front(strlen("QLinear")), operands);
  return {toCodes(node, result, 3 * NumOperands, node[0].type)};
}

static Tensors importConcat(Node &node) {
  Tensors parts = {readOperand(node, 2)};
  for (size_t first = 5; first < node.inputs.size(); first += 3)
    parts.push_back(readOperand(node, first));
  return {toCodes(node, applyStandard(node, "Concat", parts), 0, node[2].type)};
}

static Tensors importWhere(Node &node) {
  Tensor result = applyStandard(
      node, "Where", {node[0], readOperand(node, 1), readOperand(node, 4)});
  return {toCodes(node, result, 7, node[1].type)};
}

static Tensors importGemm(Node &node) {
  Tensors operands = {readOperand(node, 0),
                      readOperand(node, 3, node.getInt("transB", 0) ? 0 : 1)};
  float alpha = node.getFloat("alpha", 1);
  if (node.has(6))
    operands.push_back(map(
        node.net, float32,
        {node.typed(6, int32, "C"), node.scalar(1, float32), node[4]},
        [&](Point &p) { return p[0].to(float32) * (alpha * p[1] * p[2]); }));
  Tensor result = applyStandard(node, "Gemm", operands);
  return {node.has(7) ? toCodes(node, result, 7, node[0].type) : result};
}

Family importer::qLinearFamily() {
  static constexpr Operator operators[] = {
      {"QGemm", 9, importGemm},
      {"QLinearAdd", 8, importQLinear<2>},
      {"QLinearAveragePool", 5, importQLinear<1>},
      {"QLinearConcat", Operator::any, importConcat},
      {"QLinearGlobalAveragePool", 5, importQLinear<1>},
      {"QLinearLeakyRelu", 5, importQLinear<1>},
      {"QLinearMul", 8, importQLinear<2>},
      {"QLinearSigmoid", 5, importQLinear<1>},
      {"QLinearSoftmax", 5, importQLinear<1>},
      {"QLinearWhere", 9, importWhere}};
  return {"Quantised, of com.microsoft", operators};
}

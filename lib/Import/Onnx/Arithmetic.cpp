// Elementwise arithmetic, comparisons and logic.

#include "Node.h"
#include "ShapeArithmetic.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

static Tensor apply(Node &node, const ElementType *type,
                    ArrayRef<Tensor> operands,
                    function_ref<Scalar(Point &)> body) {
  if (std::optional<Tensor> known =
          foldOnExtents(node.net, node.op(), type, operands))
    return *known;
  return map(node.net, type, operands, body);
}

template <typename Op> static Tensors importReal(Node &node) {
  return {map(node.net, float32, node.typed(0, float32),
              [](Point &p) { return p[0].apply<Op>(); })};
}

template <Scalar (*Function)(Scalar)> static Tensors importUnary(Node &node) {
  return {apply(node, node[0].type, node.numeric(0),
                [](Point &p) { return Function(p[0]); })};
}

/// Folds any number of operands from the left.
template <Scalar (*Function)(Operand, Operand)>
static Tensors importVariadic(Node &node) {
  Tensor result = node.numeric(0);
  for (size_t next = 1; next < node.inputs.size(); ++next)
    result = apply(node, result.type, {result, node.typed(next, result.type)},
                   [](Point &p) { return Function(p[0], p[1]); });
  return {result};
}

template <Scalar (*Function)(Operand, Operand)>
static Tensors importBinary(Node &node) {
  node.numeric(1);
  return importVariadic<Function>(node);
}

template <Scalar (*Function)(Operand, Operand), int First = 0>
static Tensors importComparison(Node &node) {
  return {apply(node, boolean, {node[0], node.typed(1, node[0].type)},
                [](Point &p) { return Function(p[First], p[1 - First]); })};
}

template <typename Op> static Tensors importLogic(Node &node) {
  return {apply(node, boolean, {node.typed(0, boolean), node.typed(1, boolean)},
                [](Point &p) { return p[0].apply<Op>(p[1]); })};
}

static Tensors importNot(Node &node) {
  return {apply(node, boolean, node.typed(0, boolean),
                [](Point &p) { return negate(p[0]); })};
}

static Tensors importWhere(Node &node) {
  return {apply(node, node[1].type,
                {node.typed(0, boolean), node[1], node.typed(2, node[1].type)},
                [](Point &p) { return select(p[0], p[1], p[2]); })};
}

static Tensors importMean(Node &node) {
  node.typed(0, float32);
  return {map(node.net, float32, importVariadic<importer::operator+ >(node),
              [&](Point &p) {
                return p[0] / static_cast<double>(node.inputs.size());
              })};
}

static Scalar sign(Scalar x) {
  return select(less(0, x), 1, select(less(x, 0), x.number(-1), x));
}

/// Division by 0 traps, and so does the lowest integer's by -1.
static Scalar divideIntegers(Scalar a, Scalar b, bool wantsRemainder) {
  Scalar negates = a.isSigned() ? equal(b, -1) : equal(b, 0);
  Scalar divisor = select(either(negates, equal(b, 0)), 1, b);
  Scalar quotient = a / divisor;
  return wantsRemainder ? a - quotient * divisor
                        : select(negates, -a, quotient);
}

static Tensors importDivision(Node &node) {
  const ElementType *type = node.numeric(0).type;
  Tensors operands = {node[0], node.typed(1, type)};
  bool isMod = node.op() == "Mod",
       takesDivisorSign = isMod && !node.getFlag("fmod");
  if (std::optional<Tensor> known = foldOnExtents(
          node.net, isMod && !takesDivisorSign ? "Fmod" : node.op(), type,
          operands))
    return {*known};
  if (type != float32)
    requireAll(node.net, cast(node.net, node[1], boolean),
               "an integer is divided by zero");
  return {map(node.net, type, operands, [&](Point &p) {
    Scalar result = type != float32 ? divideIntegers(p[0], p[1], isMod)
                    : isMod         ? p[0].apply<arith::RemFOp>(p[1])
                                    : p[0] / p[1];
    if (!takesDivisorSign)
      return result;
    Scalar differs = either(both(less(result, 0), less(0, p[1])),
                            both(less(0, result), less(p[1], 0)));
    return select(differs, result + p[1], result);
  })};
}

/// By squaring, which is exact where a float's 24 bits are not.
static Scalar integerPower(Scalar base, Scalar exponent) {
  Scalar result = base.number(1), square = base, rest = abs(exponent);
  // Past the sixth bit, only 0, 1 and -1 do not overflow, and they repeat.
  rest = select(less(rest, 64), rest,
                62 + rest.apply<arith::AndIOp>(rest.number(1)));
  for (int bit = 1; bit < 64; bit *= 2, square = square * square)
    result = select(equal(rest.apply<arith::AndIOp>(rest.number(bit)), 0),
                    result, result * square);
  return select(both(less(exponent, 0), negate(equal(abs(base), 1))), 0,
                result);
}

static Tensors importPow(Node &node) {
  const ElementType *type = node.numeric(0).type;
  std::optional<double> known = node.numeric(1).toNumber();
  return {map(node.net, type, {node[0], node[1]}, [&](Point &p) {
    if (known == 1 || known == 2 || known == 3)
      return known == 1 ? p[0] : known == 2 ? p[0] * p[0] : p[0] * p[0] * p[0];
    if (!p[0].isFloat() && !p[1].isFloat())
      return integerPower(p[0], p[1].to(int64));
    // An integer has more digits than a float32.
    const ElementType *real =
        p[0].isFloat() && p[1].isFloat() ? float32 : float64;
    Scalar base = p[0].to(real);
    return (known == 0.5 ? base.apply<math::SqrtOp>()
                         : base.apply<math::PowFOp>(p[1].to(real)))
        .to(type);
  })};
}

static Tensors importReciprocal(Node &node) {
  return {map(node.net, float32, node.typed(0, float32),
              [](Point &p) { return 1 / p[0]; })};
}

static Tensors importIsNaN(Node &node) {
  return {map(node.net, boolean, node.typed(0, float32),
              [](Point &p) { return negate(equal(p[0], p[0])); })};
}

static Tensors importIsInf(Node &node) {
  // Nothing equals NaN.
  double low = node.getFlag("detect_negative", true) ? -INFINITY : NAN;
  double high = node.getFlag("detect_positive", true) ? INFINITY : NAN;
  return {map(node.net, boolean, node.typed(0, float32), [&](Point &p) {
    return either(equal(p[0], low), equal(p[0], high));
  })};
}

Family importer::arithmeticFamily() {
  static constexpr Operator operators[] = {
      {"Abs", 1, importUnary<abs>},
      {"Acos", 1, importReal<math::AcosOp>},
      {"Acosh", 1, importReal<math::AcoshOp>},
      {"Add", 2, importBinary<importer::operator+ >},
      {"And", 2, importLogic<arith::AndIOp>},
      {"Asin", 1, importReal<math::AsinOp>},
      {"Asinh", 1, importReal<math::AsinhOp>},
      {"Atan", 1, importReal<math::AtanOp>},
      {"Atanh", 1, importReal<math::AtanhOp>},
      {"Ceil", 1, importReal<math::CeilOp>},
      {"Cos", 1, importReal<math::CosOp>},
      {"Cosh", 1, importReal<math::CoshOp>},
      {"Div", 2, importDivision},
      {"Equal", 2, importComparison<equal>},
      {"Erf", 1, importReal<math::ErfOp>},
      {"Exp", 1, importReal<math::ExpOp>},
      {"Floor", 1, importReal<math::FloorOp>},
      {"Greater", 2, importComparison<less, 1>},
      {"GreaterOrEqual", 2, importComparison<atMost, 1>},
      {"IsInf", 1, importIsInf},
      {"IsNaN", 1, importIsNaN},
      {"Less", 2, importComparison<less>},
      {"LessOrEqual", 2, importComparison<atMost>},
      {"Log", 1, importReal<math::LogOp>},
      {"Max", Operator::any, importVariadic<max>},
      {"Mean", Operator::any, importMean},
      {"Min", Operator::any, importVariadic<min>},
      {"Mod", 2, importDivision},
      {"Mul", 2, importBinary<importer::operator*>},
      {"Neg", 1, importUnary<importer::operator- >},
      {"Not", 1, importNot},
      {"Or", 2, importLogic<arith::OrIOp>},
      {"Pow", 2, importPow},
      {"Reciprocal", 1, importReciprocal},
      {"Round", 1, importReal<math::RoundEvenOp>},
      {"Sign", 1, importUnary<sign>},
      {"Sin", 1, importReal<math::SinOp>},
      {"Sinh", 1, importReal<math::SinhOp>},
      {"Sqrt", 1, importReal<math::SqrtOp>},
      {"Sub", 2, importBinary<importer::operator- >},
      {"Sum", Operator::any, importVariadic<importer::operator+ >},
      {"Tan", 1, importReal<math::TanOp>},
      {"Where", 3, importWhere},
      {"Xor", 2, importLogic<arith::XOrIOp>}};
  return {"Arithmetic and logic", operators};
}

#include "Terms.h"
#include "Network.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::language;

template <typename Op> static Value build(rnnc::Builder &builder, Value x) {
  return Op::create(builder, x);
}

static Value buildRelu(rnnc::Builder &builder, Value x) {
  return arith::MaximumFOp::create(builder, x,
                                   buildNumber(builder, x.getType(), 0));
}

static auto findElementwise(StringRef name) {
  return llvm::StringSwitch<Value (*)(rnnc::Builder &, Value)>(name)
      .Case("-", build<arith::NegFOp>)
      .Case("sigmoid", build<rnn::SigmoidOp>)
      .Case("tanh", build<math::TanhOp>)
      .Case("relu", buildRelu)
      .Case("exp", build<math::ExpOp>)
      .Case("log", build<math::LogOp>)
      .Case("sqrt", build<math::SqrtOp>)
      .Case("abs", build<math::AbsFOp>)
      .Case("softplus", buildSoftplus)
      .Case("sin", build<math::SinOp>)
      .Case("cos", build<math::CosOp>)
      .Case("log1p", build<math::Log1pOp>)
      .Case("expm1", build<math::ExpM1Op>)
      .Case("erf", build<math::ErfOp>)
      .Case("floor", build<math::FloorOp>)
      .Case("round", build<math::RoundEvenOp>)
      .Default(nullptr);
}

bool language::isArithmetic(StringRef name) {
  return isReserved(name) || findElementwise(name) || name == "argmax" ||
         name == "logsumexp";
}

// This list cannot grow: a model may have a cell of any other name.
bool language::isReserved(StringRef name) {
  return llvm::is_contained({"sigmoid", "tanh", "relu", "exp", "log", "sqrt",
                             "abs", "softplus", "sum", "mean", "max", "min",
                             "split", "slice", "concat", "first", "last"},
                            name);
}

void language::requireVector(StringRef place, const Term &term) {
  if (term.isMatrix)
    refuseAt(place, "a matrix can only stand on the left of '@'");
}

Value Algebra::materialize(const Term &term, int64_t width) {
  auto type = rnn::vectorType(builder->getContext(), width);
  if (term.number)
    return buildNumber(*builder, type, *term.number);
  return term.width == width
             ? term.value
             : rnn::BroadcastOp::create(*builder, type, term.value);
}

Term Algebra::range(int64_t width) {
  Value &known = ranges[width];
  constexpr int64_t mostElements = 4 * rnn::maxWidth;
  if (!known &&
      llvm::sum_of(llvm::make_first_range(ranges), int64_t(0)) > mostElements)
    refuse("the model's ranges are wider than the limit of {0} in all",
           mostElements);
  auto start = OpBuilder::atBlockBegin(outside);
  if (!known)
    known = buildVector(start, width, [](int64_t i) { return double(i); });
  return {width, known};
}

Term Algebra::multiplyMatrix(StringRef symbol, const Term &matrix,
                             const Term &vector) {
  if (!matrix.isMatrix || matrix.entries)
    refuseAt(symbol, "the left of '@' must be a parameter matrix");
  requireVector(symbol, vector);
  if (!builder)
    return {matrix.width};
  int64_t columns = matrix.columns;
  if (columns != vector.width)
    refuseAt(symbol, "the matrix has {0} columns, the vector has width {1}",
             columns, vector.width);
  return {matrix.width,
          rnn::MatvecOp::create(
              *builder, rnn::vectorType(builder->getContext(), matrix.width),
              matrix.value, 0, 0, materialize(vector, columns),
              matrix.isTransposed)};
}

static double fold(StringRef name, double a, double b) {
  double result = llvm::StringSwitch<double>(name)
                      .Case("+", a + b)
                      .Case("-", a - b)
                      .Case("*", a * b)
                      .Case("/", a / b)
                      .Case("%", a - std::floor(a / b) * b)
                      .Case("^", std::pow(a, b))
                      .Case("==", a == b)
                      .Case("<", a < b)
                      .Case(">", a > b)
                      .Case("max", std::max(a, b))
                      .Default(std::min(a, b));
  bool keepsInfinity = std::isinf(result) && (std::isinf(a) || std::isinf(b));
  if (!std::isfinite(static_cast<float>(result)) && !keepsInfinity)
    refuseAt(name, "this gives no finite number");
  return result;
}

Term Algebra::combine(StringRef name, const Term &left, const Term &right) {
  if (left.number && right.number)
    return Term::ofNumber(fold(name, *left.number, *right.number));
  int64_t width = std::max(left.width, right.width);
  int64_t narrower = std::min(left.width, right.width);
  if (!builder)
    return {width == 1 && narrower == 0 && !assumesNarrow ? 0 : width};
  if (name == "^" || name == "%")
    refuseAt(name, "'{0}' takes numbers, not vectors", name);
  if (narrower != width && narrower != 1)
    refuseAt(name, "the operands of '{0}' have widths {1} and {2}", name,
             left.width, right.width);
  Value a = materialize(left, width), b = materialize(right, width);
  if (name == "==" || name == "<" || name == ">") {
    using enum arith::CmpFPredicate;
    Value holds = arith::CmpFOp::create(*builder,
                                        name == "=="  ? OEQ
                                        : name == "<" ? OLT
                                                      : OGT,
                                        a, b);
    return {width, arith::UIToFPOp::create(*builder, a.getType(), holds)};
  }
  StringRef operation = llvm::StringSwitch<StringRef>(name)
                            .Case("+", arith::AddFOp::getOperationName())
                            .Case("-", arith::SubFOp::getOperationName())
                            .Case("*", arith::MulFOp::getOperationName())
                            .Case("/", arith::DivFOp::getOperationName())
                            .Case("max", arith::MaximumFOp::getOperationName())
                            .Default(arith::MinimumFOp::getOperationName());
  OperationState state(builder->getLoc(), operation, {a, b}, a.getType());
  return {width, builder->OpBuilder::create(state)->getResult(0)};
}

Term Algebra::reduce(StringRef name, const Term &vector) {
  if (!builder)
    return {1};
  auto kind = rnn::symbolizeReduction(name).value_or(rnn::Reduction::Sum);
  auto type = rnn::vectorType(builder->getContext(), 1);
  Value result = rnn::ReduceOp::create(*builder, type, kind,
                                       materialize(vector, vector.width));
  if (name == "mean")
    result = arith::DivFOp::create(
        *builder, result,
        buildNumber(*builder, type, static_cast<double>(vector.width)));
  return {1, result};
}

Term Algebra::concatenate(StringRef place, ArrayRef<Term> parts) {
  int64_t width = 0;
  SmallVector<Value> vectors;
  for (const Term &part : parts) {
    if (part.width == 0)
      return {};
    width += part.width;
    if (builder)
      vectors.push_back(materialize(part, part.width));
  }
  if (width > rnn::maxWidth)
    refuseAt(place, "a vector's width is at most {0}", rnn::maxWidth);
  return {width, builder ? buildConcat(*builder, vectors) : nullptr};
}

Terms Algebra::split(StringRef place, const Term &vector, int64_t parts) {
  requireVector(place, vector);
  constexpr int64_t mostParts = 1024;
  if (parts < 1 || parts > mostParts)
    refuseAt(place, "'split' gives 1 to {0} parts, not {1}", mostParts, parts);
  if (vector.width % parts != 0)
    refuseAt(place, "a width of {0} does not split into {1} equal parts",
             vector.width, parts);
  int64_t width = vector.width / parts;
  Terms terms(parts, {width});
  if (builder)
    for (auto [index, term] : llvm::enumerate(terms))
      term.value = buildSlice(*builder, materialize(vector, vector.width),
                              static_cast<int64_t>(index) * width, width);
  return terms;
}

Term Algebra::slice(StringRef place, const Term &vector, int64_t first,
                    int64_t end) {
  requireVector(place, vector);
  if (!builder)
    return {std::max<int64_t>(end - first, 0)};
  if (first < 0 || first >= end || end > vector.width)
    refuseAt(place, "a width of {0} has no channels from {1} up to {2}",
             vector.width, first, end);
  return {end - first, buildSlice(*builder, materialize(vector, vector.width),
                                  first, end - first)};
}

Term Algebra::applyOperator(StringRef symbol, ArrayRef<Term> operands) {
  if (symbol == "@")
    return multiplyMatrix(symbol, operands[0], operands[1]);
  if (operands.size() == 1 && operands[0].number)
    return Term::ofNumber(-*operands[0].number);
  if (operands.size() == 1)
    return applyFunction(symbol, operands);
  for (const Term &operand : operands)
    requireVector(symbol, operand);
  return combine(symbol, operands[0], operands[1]);
}

Term Algebra::applyFunction(StringRef name, ArrayRef<Term> operands) {
  for (const Term &operand : operands)
    requireVector(name, operand);
  if (name == "concat" && !operands.empty())
    return concatenate(name, operands);
  if ((name == "max" || name == "min") && operands.size() == 2)
    return combine(name, operands[0], operands[1]);
  if (operands.size() != 1)
    refuseAt(name, "'{0}' cannot take {1} arguments", name, operands.size());
  const Term &x = operands[0];
  if (!findElementwise(name) && name != "concat")
    return reduce(name, x);
  return {x.width,
          builder ? findElementwise(name)(*builder, materialize(x, x.width))
                  : nullptr};
}

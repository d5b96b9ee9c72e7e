#include "Terms.h"
#include "Integers.h"
#include "Products.h"
#include "mlir/Dialect/Traits.h"
#include "rnnc/Support/Array.h"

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

static Value buildSilu(rnnc::Builder &builder, Value x) {
  return arith::MulFOp::create(builder, x, rnn::SigmoidOp::create(builder, x));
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
      .Case("silu", buildSilu)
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

Term Term::ofNumber(double number) {
  bool isWhole = std::isfinite(number) && number == std::trunc(number),
       isLarge = std::abs(number) >= 0x1p24 && std::abs(number) <= 0x1p53;
  return {.width = 1,
          .number = number,
          .numbers = !isWhole  ? Numbers::Float
                     : isLarge ? Numbers::Exact
                               : Numbers::Small};
}

Term Term::ofShape(ArrayRef<int64_t> shape, Value value) {
  if (llvm::is_contained(shape, 0))
    return {};
  if (std::ssize(shape) > mostAxes)
    refuse("a value has at most {0} axes, and {1} has more", mostAxes,
           describeShape(shape));
  return {.width = checkedWidth(shape),
          .value = value,
          .axes = shape.size() > 1 ? rnn::Extents(shape) : rnn::Extents()};
}

std::string Term::describe() const { return describeShape(shape()); }

std::string Term::describeSize() const {
  return axes.empty() ? "width " + std::to_string(width)
                      : "the shape " + describe();
}

Value Algebra::flatten(Value parameter) {
  Value &flat = flattened[parameter];
  OpBuilder after(parameter.getContext());
  after.setInsertionPointAfterValue(parameter);
  if (!flat)
    flat = tensor::CollapseShapeOp::create(
        after, parameter.getLoc(), parameter,
        ArrayRef{llvm::to_vector<2>(
            llvm::seq(std::ssize(rnn::shapeOf(parameter))))});
  return flat;
}

Term Algebra::asTensor(StringRef place, const Term &term) {
  if (!term.isMatrix)
    return term;
  if (term.entries)
    refuseAt(place, "an FST's matrix can only stand in 'maxplus', 'logplus', "
                    "'lookup' and 'transpose'");
  Term tensor = Term::ofShape({term.width, term.columns});
  if (term.value && !term.isTransposed)
    tensor.value = flatten(term.value);
  else if (builder)
    tensor.value = Shaped{flatten(term.value), {term.columns, term.width}}
                       .transpose(*builder, {1, 0})
                       .vector;
  return tensor;
}

Value Algebra::broadcast(const Term &term, ArrayRef<int64_t> shape) {
  return term.width == 1
             ? materialize(term, llvm::product_of(shape))
             : Shaped{term.value, term.shape()}.broadcast(*builder, shape);
}

Term Algebra::join(StringRef name, ArrayRef<Term> operands) const {
  Term result = {1};
  bool isUnknown = false;
  Numbers numbers = Numbers::Small;
  for (const Term &operand : operands) {
    numbers = std::max(numbers, operand.numbers);
    isUnknown |= operand.width == 0;
    SmallVector<int64_t> shape;
    if (operand.width == 0)
      continue;
    if (OpTrait::util::getBroadcastedShape(result.shape(), operand.shape(),
                                           shape))
      result = Term::ofShape(shape);
    else if (!result.axes.empty() || !operand.axes.empty())
      refuseShapes(name, "the operands of '{0}' have the shapes {1} and {2}",
                   name, result.describe(), operand.describe());
    else if (builder)
      refuseAt(name, "the operands of '{0}' have widths {1} and {2}", name,
               result.width, operand.width);
    else
      result.width = std::max(result.width, operand.width);
  }
  if (isUnknown && !assumesNarrow && llvm::is_contained(result.shape(), 1))
    result = {};
  result.numbers =
      numbers == Numbers::Exact && result.width > 1 ? Numbers::Float : numbers;
  return result;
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
  return {.width = width, .value = known, .numbers = Numbers::Small};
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
  Term result = join(name, {left, right});
  bool compares = name == "==" || name == "<" || name == ">";
  if (name == "%" && result.numbers == Numbers::Small && result.width == 1)
    result.numbers = Numbers::Exact;
  bool isExact = result.numbers == Numbers::Exact && name != "/" &&
                 name != "^" && (!compares || comparesExactly(left, right));
  // A sum of what integers' comparisons give is an integer too.
  if (compares && result.numbers != Numbers::Exact)
    result.numbers = Numbers::Small;
  else if (name == "/")
    result.numbers = Numbers::Float;
  if (!builder)
    return result;
  if (name == "^" || (name == "%" && !isExact))
    refuseAt(name, "'{0}' takes numbers, {1}", name,
             name == "%" ? "or an integer and a whole number" : "not vectors");
  auto operandOf = [&](const Term &term) {
    return isExact ? exactOf(*this, term) : broadcast(term, result.shape());
  };
  Value a = operandOf(left), b = operandOf(right);
  if (compares) {
    using enum arith::CmpFPredicate;
    Value holds = arith::CmpFOp::create(*builder,
                                        name == "=="  ? OEQ
                                        : name == "<" ? OLT
                                                      : OGT,
                                        a, b);
    result.value = arith::UIToFPOp::create(
        *builder, rnn::vectorType(builder->getContext(), result.width), holds);
    return result;
  }
  if (name == "%")
    return ofExact(*this, buildRemainder(*builder, a, b));
  StringRef operation = llvm::StringSwitch<StringRef>(name)
                            .Case("+", arith::AddFOp::getOperationName())
                            .Case("-", arith::SubFOp::getOperationName())
                            .Case("*", arith::MulFOp::getOperationName())
                            .Case("/", arith::DivFOp::getOperationName())
                            .Case("max", arith::MaximumFOp::getOperationName())
                            .Default(arith::MinimumFOp::getOperationName());
  OperationState state(builder->getLoc(), operation, {a, b}, a.getType());
  result.value = builder->OpBuilder::create(state)->getResult(0);
  return isExact ? ofExact(*this, result.value) : result;
}

Term Algebra::reduce(StringRef name, const Term &vector) {
  Term one = {.width = 1,
              .numbers = name == "argmax" ? Numbers::Small : Numbers::Float};
  if (!builder)
    return one;
  auto kind = rnn::symbolizeReduction(name).value_or(rnn::Reduction::Sum);
  auto type = rnn::vectorType(builder->getContext(), 1);
  Value result = rnn::ReduceOp::create(*builder, type, kind,
                                       materialize(vector, vector.width));
  if (name == "mean")
    result = arith::DivFOp::create(
        *builder, result,
        buildNumber(*builder, type, static_cast<double>(vector.width)));
  one.value = result;
  return one;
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
  constexpr int64_t mostParts = 1024;
  if (parts < 1 || parts > mostParts)
    refuseAt(place, "'split' gives 1 to {0} parts, not {1}", mostParts, parts);
  if (vector.width % parts != 0)
    refuseAt(place, "a width of {0} does not split into {1} equal parts",
             vector.width, parts);
  int64_t width = vector.width / parts;
  Terms terms(parts, {width});
  if (builder && width > 0)
    for (auto [index, term] : llvm::enumerate(terms))
      term.value = buildSlice(*builder, materialize(vector, vector.width),
                              static_cast<int64_t>(index) * width, width);
  return terms;
}

Term Algebra::slice(StringRef place, const Term &vector, int64_t first,
                    int64_t end) {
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
    return multiply(*this, symbol, operands[0], operands[1]);
  if (operands.size() == 2)
    return combine(symbol, asTensor(symbol, operands[0]),
                   asTensor(symbol, operands[1]));
  if (operands[0].number)
    return Term::ofNumber(-*operands[0].number);
  if (operands[0].numbers == Numbers::Exact)
    return combine(symbol, Term::ofNumber(0), operands[0]);
  Term negated = applyFunction(symbol, operands);
  negated.numbers = operands[0].numbers;
  return negated;
}

Term Algebra::applyFunction(StringRef name, ArrayRef<Term> given) {
  auto operands = llvm::map_to_vector(
      given, [&](const Term &term) { return asTensor(name, term); });
  if (name == "concat" && !operands.empty())
    return concatenate(name, operands);
  if ((name == "max" || name == "min") && operands.size() == 2)
    return combine(name, operands[0], operands[1]);
  if (operands.size() != 1)
    refuseAt(name, "'{0}' cannot take {1} arguments", name, operands.size());
  const Term &x = operands[0];
  if (!findElementwise(name) && name != "concat")
    return reduce(name, x);
  if (name == "abs" && x.numbers == Numbers::Exact)
    return combine("max", x, applyOperator("-", x));
  return Term::ofShape(
      x.shape(), builder
                     ? findElementwise(name)(*builder, materialize(x, x.width))
                     : nullptr);
}

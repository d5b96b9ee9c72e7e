#include "Constants.h"

#include "rnn/RnnOps.h"

using namespace llvm;
using namespace rnnc;
using namespace rnnc::language;

// Products of two such numbers still fit in 64 bits.
static constexpr int64_t largest = int64_t(1) << 31;

static int64_t power(StringRef place, int64_t base, int64_t exponent) {
  if (exponent < 0)
    refuseAt(place, "the exponent {0} is negative", exponent);
  if (std::abs(base) <= 1 && exponent > 2)
    exponent = 2 - exponent % 2;
  int64_t result = 1;
  while (exponent-- > 0 && std::abs(result) <= largest)
    result *= base;
  return result;
}

static int64_t applyOperator(StringRef symbol, int64_t left, int64_t right) {
  if ((symbol == "/" || symbol == "%") && right == 0)
    refuseAt(symbol, "division by zero");
  switch (symbol[0]) {
  case '+':
    return left + right;
  case '-':
    return left - right;
  case '*':
    return left * right;
  case '/':
    if (left % right != 0)
      refuseAt(symbol, "{0} / {1} is not an integer", left, right);
    return left / right;
  case '%':
    return left - divideFloorSigned(left, right) * right;
  case '^':
    return power(symbol, left, right);
  default:
    refuseAt(symbol, "'{0}' cannot stand in an integer constant", symbol);
  }
}

std::optional<int64_t> language::evaluateConstant(const Expression &expression,
                                                  const Constants &constants) {
  StringRef text = expression.text;
  int64_t value = 0;
  if (expression.kind == Expression::Number) {
    if (text.getAsInteger(10, value))
      refuseAt(text, "expected an integer, found {0}", text);
  } else if (expression.kind == Expression::Operator) {
    std::optional<int64_t> left = 0;
    if (expression.operands.size() == 2)
      left = evaluateConstant(expression.operands[0], constants);
    auto right = evaluateConstant(expression.operands.back(), constants);
    if (!left || !right)
      return std::nullopt;
    value = applyOperator(text, *left, *right);
  } else if (expression.kind == Expression::Name &&
             expression.indices.empty() && constants.contains(text)) {
    return constants.at(text);
  } else {
    refuseAt(text, "'{0}' is not a size or a loop's index", text);
  }
  if (std::abs(value) > largest)
    refuseAt(text, "this constant is beyond the limit of 2^31");
  return value;
}

static bool mentions(const Expression &expression, StringRef name) {
  return expression.text == name ||
         any_of(expression.operands,
                [&](const Expression &part) { return mentions(part, name); });
}

int64_t language::evaluateOffset(const Expression &index, StringRef axis,
                                 const Constants &constants) {
  if (index.kind == Expression::Name && index.text == axis &&
      index.indices.empty())
    return 0;
  if ((index.text == "+" || index.text == "-") && index.operands.size() == 2) {
    const Expression *moving = &index.operands[0], *fixed = &index.operands[1];
    if (index.text == "+" && mentions(*fixed, axis))
      std::swap(moving, fixed);
    if (!mentions(*fixed, axis)) {
      int64_t offset =
          applyOperator(index.text, evaluateOffset(*moving, axis, constants),
                        *evaluateConstant(*fixed, constants));
      if (std::abs(offset) > rnn::maxOffset)
        refuseAt(index.text, "an offset is at most {0} steps", rnn::maxOffset);
      return offset;
    }
  }
  refuseAt(index.text, "this index must be {0} plus or minus a constant", axis);
}

std::optional<int64_t> language::evaluateExtent(const Expression &expression,
                                                const Constants &constants) {
  std::optional<int64_t> extent = evaluateConstant(expression, constants);
  if (extent && (*extent < 1 || *extent > rnn::maxWidth))
    refuseAt(expression.text, "an extent is from 1 to {0}, not {1}",
             rnn::maxWidth, *extent);
  return extent;
}

rnn::Extents language::evaluateShape(const Declaration &declaration,
                                     const Constants &constants) {
  if (std::ssize(declaration.shape) > mostAxes)
    refuseAt(declaration.name.text, "a value has at most {0} axes", mostAxes);
  return rnn::Extents(
      map_range(declaration.shape, [&](const Expression &extent) {
        return evaluateExtent(extent, constants).value_or(0);
      }));
}

#include "ShapeArithmetic.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

static bool isAtLeast(AffineExpr a, AffineExpr b) {
  return isNonNegative(simplify(a - b));
}

static AffineExpr smaller(AffineExpr a, AffineExpr b) {
  return isAtLeast(a, b) ? b : isAtLeast(b, a) ? a : nullptr;
}

static AffineExpr larger(AffineExpr a, AffineExpr b) {
  return isAtLeast(a, b) ? a : isAtLeast(b, a) ? b : nullptr;
}

/// 0 or 1 where the sizes do not matter.
static AffineExpr decide(Net &net, AffineExpr condition) {
  // Loops count up to "infinity", which is above any number of steps.
  AffineExpr atLimit = condition.replace(net.stepSymbol(), net.number(1 << 30));
  if (isAtLeast(condition, net.number(1)) ||
      (constantOf(atLimit) > 0 &&
       constantOf(condition.replace(net.stepSymbol(), net.number(0))) > 0))
    return net.number(1);
  return isAtLeast(net.number(0), condition) ? net.number(0) : condition;
}

static AffineExpr foldLogic(Net &net, StringRef op, ArrayRef<AffineExpr> x) {
  AffineExpr a = x.front(), b = x.back();
  if (op == "Equal" && areEqual(a, b))
    return net.number(1);
  if (op == "Equal" && (isAtLeast(a, b + 1) || isAtLeast(b, a + 1)))
    return net.number(0);
  if (op == "And" && (constantOf(a) || constantOf(b)))
    return a == 0 || b == 1 ? a : b;
  if (op == "Or" && (constantOf(a) || constantOf(b)))
    return a == 1 || b == 0 ? a : b;
  return llvm::StringSwitch<AffineExpr>(op)
      .Case("Less", b - a)
      .Case("Greater", a - b)
      .Case("LessOrEqual", b - a + 1)
      .Case("GreaterOrEqual", a - b + 1)
      .Case("Not", 1 - a)
      .Case("And", smaller(a, b))
      .Case("Or", larger(a, b))
      .Default(nullptr);
}

static AffineExpr foldArithmetic(Net &net, StringRef op,
                                 ArrayRef<AffineExpr> x) {
  AffineExpr a = x.front(), b = x.back();
  if (op == "Where")
    return a == 1 ? x[1] : a == 0 ? x[2] : nullptr;
  if (op == "Div" && divideExactly(a, b))
    return divideExactly(a, b);
  if ((op == "Div" || op == "Mod") && constantOf(b) > 0) {
    net.requireAtLeast(a, net.number(0), "a dividend");
    return op == "Div" ? a.floorDiv(b) : a % b;
  }
  return llvm::StringSwitch<AffineExpr>(op)
      .Case("Add", a + b)
      .Case("Sub", a - b)
      .Case("Mul", a * b)
      .Case("Neg", -a)
      .Case("Abs", larger(a, -a))
      .Case("Min", smaller(a, b))
      .Case("Max", larger(a, b))
      .Default(nullptr);
}

std::optional<Tensor> importer::foldOnExtents(Net &net, StringRef op,
                                              const ElementType *type,
                                              ArrayRef<Tensor> operands) {
  if (llvm::none_of(operands,
                    [](const Tensor &one) { return one.storage->extents; }) ||
      operands.back().type == float32)
    return std::nullopt;
  Shape shape = net.broadcastShapes(llvm::map_to_vector(
      operands, [](const Tensor &one) { return one.shape; }));
  SmallVector<Shape> lists;
  for (const Tensor &operand : operands) {
    std::optional<Shape> elements = operand.broadcast(shape).toExtents();
    if (!elements)
      return std::nullopt;
    lists.push_back(*elements);
  }
  Shape results;
  for (size_t i = 0; i < lists[0].size(); ++i) {
    Shape x =
        llvm::map_to_vector(lists, [&](const Shape &list) { return list[i]; });
    bool isLogic = type == boolean && op != "Where";
    if (op == "Equal" && operands[0].type == boolean)
      return std::nullopt;
    AffineExpr result =
        isLogic ? foldLogic(net, op, x) : foldArithmetic(net, op, x);
    if (!result)
      return std::nullopt;
    results.push_back(isLogic ? decide(net, simplify(result))
                              : simplify(result));
  }
  return Tensor::ofExtents(net.context(), type, *staticShape(shape), results);
}

#include "ShapeArithmetic.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

/// Loops count up to "infinity". Such a number compares rightly as a smaller
/// one, whose differences do not overflow.
static AffineExpr tamed(AffineExpr x) {
  constexpr int64_t far = int64_t(1) << 59;
  std::optional<int64_t> known = constantOf(x);
  return known ? getAffineConstantExpr(std::clamp(*known, -far, far),
                                       x.getContext())
               : x;
}

AffineExpr importer::toZeroOrOne(Net &net, AffineExpr condition) {
  return net.facts.choose(condition - 1, net.number(1), net.number(0));
}

static AffineExpr whereEqual(Net &net, AffineExpr a, AffineExpr b) {
  return net.facts.min(a - b, b - a) + 1;
}

static AffineExpr foldLogic(Net &net, StringRef op, bool takesBools,
                            ArrayRef<AffineExpr> x) {
  AffineExpr a = tamed(x.front()), b = tamed(x.back());
  if (op == "And")
    return constantOf(a)   ? (a == 0 ? a : b)
           : constantOf(b) ? (b == 0 ? b : a)
                           : net.facts.min(a, b);
  if (op == "Or")
    return constantOf(a)   ? (a == 0 ? b : a)
           : constantOf(b) ? (b == 0 ? a : b)
                           : net.facts.max(a, b);
  if (op == "Not")
    return 1 - a;
  if (takesBools)
    return op == "Xor" ? net.facts.choose(a - 1, 1 - b, b)
                       : net.facts.choose(a - 1, b, 1 - b);
  if (op == "Equal")
    return whereEqual(net, a, b);
  return llvm::StringSwitch<AffineExpr>(op)
      .Case("Less", b - a)
      .Case("Greater", a - b)
      .Case("LessOrEqual", b - a + 1)
      .Case("GreaterOrEqual", a - b + 1)
      .Default(nullptr);
}

/// Div and Fmod round towards zero, and Mod rounds down.
static AffineExpr foldDivision(Net &net, StringRef op, AffineExpr a,
                               AffineExpr b) {
  if (b == 0)
    return nullptr;
  Facts &facts = net.facts;
  AffineExpr size = facts.max(b, -b);
  if (AffineExpr quotient = op == "Div" ? divideExactly(a, size) : nullptr)
    return facts.choose(b, quotient, -quotient);
  net.requireAtLeast(size, net.number(1), "a divisor");
  if (op == "Mod")
    return facts.choose(b, a % size, -(-a % size));
  if (op == "Fmod")
    return facts.choose(a, a % size, -(-a % size));
  AffineExpr quotient = facts.choose(a, a.floorDiv(size), -(-a).floorDiv(size));
  return facts.choose(b, quotient, -quotient);
}

static AffineExpr foldArithmetic(Net &net, StringRef op,
                                 ArrayRef<AffineExpr> x) {
  AffineExpr a = x.front(), b = x.back();
  bool isHuge =
      llvm::any_of(x, [](AffineExpr one) { return tamed(one) != one; });
  if (op == "Where" || op == "Min" || op == "Max") {
    AffineExpr test = op == "Where" ? a - 1
                      : op == "Min" ? tamed(b) - tamed(a)
                                    : tamed(a) - tamed(b);
    AffineExpr then = x[x.size() - 2];
    if (!isHuge)
      return net.facts.choose(test, then, b);
    return net.facts.proves(test)      ? then
           : net.facts.disproves(test) ? b
                                       : nullptr;
  }
  if (isHuge && !staticShape(x))
    return nullptr;
  if (op == "Div" || op == "Mod" || op == "Fmod")
    return isHuge && b != 1 ? nullptr : foldDivision(net, op, a, b);
  if (op == "Abs")
    return isHuge ? nullptr : net.facts.max(a, -a);
  if (op == "Sign")
    return toZeroOrOne(net, tamed(a)) - toZeroOrOne(net, -tamed(a));
  AffineExpr result = op == "Add"   ? a + b
                      : op == "Sub" ? a - b
                      : op == "Mul" ? a * b
                      : op == "Neg" ? -a
                                    : nullptr;
  // Numbers that overflow stay unfolded.
  return result && staticShape(x) && !constantOf(result) ? nullptr : result;
}

/// 0 or 1 where the sizes do not matter.
static AffineExpr decide(Net &net, AffineExpr condition) {
  return net.facts.proves(condition - 1) ? net.number(1)
         : net.facts.proves(-condition)  ? net.number(0)
                                         : condition;
}

Tensor importer::castExtents(Net &net, const Tensor &tensor,
                             const ElementType *type) {
  const Storage &storage = *tensor.storage;
  Shape converted;
  for (AffineExpr extent : *storage.extents) {
    if (tensor.type == boolean)
      extent = toZeroOrOne(net, extent);
    else if (type == boolean)
      extent = decide(net, net.facts.max(tamed(extent), -tamed(extent)));
    // What may not fit the type is converted at run time, as any tensor is.
    else if (type->bytes < 4 ||
             (type->kind == ElementType::Unsigned &&
              !net.facts.proves(extent)) ||
             (type->bytes == 4 &&
              !llvm::isInt<32>(constantOf(extent).value_or(0))))
      return {};
    converted.push_back(extent);
  }
  return Tensor::ofExtents(net.context(), type, *staticShape(storage.shape),
                           converted)
      .view(tensor.shape, tensor.index);
}

/// tf2onnx compares a loop's counter with its bound as floats.
static Tensor asWholeNumber(Net &net, const Tensor &x) {
  double number = x.type == float32 ? x.toNumber().value_or(NAN) : NAN;
  return number == std::trunc(number) && std::abs(number) <= maxElements
             ? net.scalar(int64, number)
             : x;
}

std::optional<Tensor> importer::foldOnExtents(Net &net, StringRef op,
                                              const ElementType *type,
                                              ArrayRef<Tensor> operands) {
  if (llvm::none_of(operands,
                    [](const Tensor &one) { return one.storage->extents; }) ||
      (operands.back().type == float32 && type != boolean))
    return std::nullopt;
  Shape shape = net.broadcastShapes(llvm::map_to_vector(
      operands, [](const Tensor &one) { return one.shape; }));
  SmallVector<Shape> lists;
  for (const Tensor &operand : operands) {
    std::optional<Shape> elements =
        asWholeNumber(net, operand).broadcast(shape).toExtents();
    if (!elements)
      return std::nullopt;
    lists.push_back(*elements);
  }
  Shape results;
  for (size_t i = 0; i < lists[0].size(); ++i) {
    Shape x =
        llvm::map_to_vector(lists, [&](const Shape &list) { return list[i]; });
    bool isLogic = type == boolean && op != "Where";
    auto staysInType = [&](AffineExpr value) {
      return operands.back().type->kind != ElementType::Unsigned ||
             net.facts.proves(value);
    };
    if (!llvm::all_of(ArrayRef(x).take_back(2), staysInType))
      return std::nullopt;
    AffineExpr result = isLogic
                            ? foldLogic(net, op, operands[0].type == boolean, x)
                            : foldArithmetic(net, op, x);
    if (!result || (!isLogic && !staysInType(result)))
      return std::nullopt;
    result = simplify(result);
    results.push_back(type == boolean ? decide(net, result) : result);
  }
  return Tensor::ofExtents(net.context(), type, *staticShape(shape), results);
}

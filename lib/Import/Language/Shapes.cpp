#include "Shapes.h"
#include "Functions.h"
#include "Products.h"
#include "mlir/Dialect/Traits.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "rnnc/Support/Array.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::language;
using rnn::Extents;

static Extents keyword(const ShapeCall &call, StringRef name,
                       int64_t fallback) {
  return call.keywords.contains(name) ? call.keywords.at(name)
                                      : Extents{fallback};
}

static int64_t oneNumber(const ShapeCall &call, StringRef name,
                         int64_t fallback) {
  Extents numbers = keyword(call, name, fallback);
  if (numbers.size() != 1)
    refuseAt(call.name, "'{0}' takes one number for '{1}'", call.name, name);
  return numbers[0];
}

static int64_t axisOf(const ShapeCall &call, const Term &x, int64_t axis) {
  int64_t rank = std::ssize(x.shape());
  if (axis < -rank || axis >= rank)
    refuseShapes(call.name, "the shape {0} has no axis {1}", x.describe(),
                 axis);
  return axis < 0 ? axis + rank : axis;
}

static Terms tensorsOf(Algebra &algebra, const ShapeCall &call,
                       std::optional<size_t> count) {
  if (count ? call.arguments.size() != count : call.arguments.empty())
    refuseAt(call.name, "'{0}' cannot take {1} arguments", call.name,
             call.arguments.size());
  return Terms(llvm::map_range(call.arguments, [&](const Term &term) {
    return algebra.asTensor(call.name, term);
  }));
}

static bool anyUnknown(ArrayRef<Term> terms) {
  return llvm::any_of(terms, [](const Term &term) { return term.width == 0; });
}

static Shaped shapedOf(Algebra &algebra, const Term &x) {
  return {algebra.materialize(x, x.width), x.shape()};
}

template <typename Build>
static Term withValue(Algebra &algebra, ArrayRef<int64_t> shape, Build build) {
  Term term = Term::ofShape(shape);
  term.value = algebra.builder ? build(*algebra.builder) : nullptr;
  return term;
}

static Term reshaped(Term x, ArrayRef<int64_t> shape) {
  x.axes = Term::ofShape(shape).axes;
  return x;
}

static Terms reshape(Algebra &algebra, const ShapeCall &call) {
  Term x = tensorsOf(algebra, call, 1)[0];
  Extents shape = call.name == "flatten" ? Extents{-1} : call.integers;
  int64_t *open = llvm::find(shape, -1);
  if (open != shape.end())
    *open = 1;
  if (shape.empty() || *llvm::min_element(shape) < 1)
    refuseAt(call.name, "'reshape' takes a value, then positive extents, of "
                        "which one may be -1");
  if (x.width == 0)
    return {open == shape.end() ? Term::ofShape(shape) : Term()};
  if (open != shape.end())
    *open = x.width / checkedWidth(shape);
  if (countElements(shape) != x.width)
    refuseShapes(call.name, "the shape {0} cannot become {1}", x.describe(),
                 describeShape(call.integers));
  return {reshaped(x, shape)};
}

static Terms broadcast(Algebra &algebra, const ShapeCall &call) {
  Term x = tensorsOf(algebra, call, 1)[0];
  if (call.integers.empty() || *llvm::min_element(call.integers) < 1)
    refuseAt(call.name, "'broadcast' takes a value, then positive extents");
  if (SmallVector<int64_t> joined;
      x.width > 0 &&
      !(OpTrait::util::getBroadcastedShape(x.shape(), call.integers, joined) &&
        joined == call.integers))
    refuseShapes(call.name, "the shape {0} does not broadcast to {1}",
                 x.describe(), describeShape(call.integers));
  return {withValue(algebra, call.integers, [&](rnnc::Builder &) {
    return algebra.broadcast(x, call.integers);
  })};
}

static Terms transpose(Algebra &algebra, const ShapeCall &call) {
  if (call.arguments.size() == 1 && call.arguments[0].isMatrix &&
      (call.integers.empty() || call.integers == Extents{1, 0}))
    return {applyLibraryFunction(algebra, call.name, call.arguments)};
  Term x = tensorsOf(algebra, call, 1)[0];
  if (x.width == 0)
    return {Term()};
  Extents order(llvm::map_range(
      call.integers, [&](int64_t axis) { return axisOf(call, x, axis); }));
  if (order.empty() && !x.axes.empty()) {
    llvm::append_range(order, llvm::seq(std::ssize(x.axes)));
    std::swap(order.end()[-2], order.back());
  }
  if (order.size() != x.shape().size() || !isPermutationVector(order))
    refuseShapes(call.name,
                 "'transpose' takes a matrix, or a value and each of its axes "
                 "once; this has the shape {0}",
                 x.describe());
  return {withValue(
      algebra, applyPermutation(x.shape(), order), [&](rnnc::Builder &builder) {
        return shapedOf(algebra, x).transpose(builder, order).vector;
      })};
}

static Term sliceAlong(Algebra &algebra, const Term &x, int64_t axis,
                       int64_t first, int64_t count) {
  Extents shape = x.shape();
  shape[axis] = count;
  return withValue(algebra, shape, [&](rnnc::Builder &builder) {
    return shapedOf(algebra, x).slice(builder, axis, first, count);
  });
}

static Terms slice(Algebra &algebra, const ShapeCall &call) {
  if (call.integers.size() != 2)
    refuseAt(call.name,
             "'slice' takes a vector, its first channel and its end");
  Term x = tensorsOf(algebra, call, 1)[0];
  int64_t first = call.integers[0], end = call.integers[1];
  if (x.axes.empty() && call.keywords.empty())
    return {algebra.slice(call.name, x, first, end)};
  if (x.width == 0)
    return {Term()};
  int64_t axis = axisOf(call, x, oneNumber(call, "axis", 0));
  if (first < 0 || first >= end || end > x.shape()[axis])
    refuseShapes(call.name,
                 "axis {0} of the shape {1} has no elements from {2} up to {3}",
                 axis, x.describe(), first, end);
  return {sliceAlong(algebra, x, axis, first, end - first)};
}

static Terms split(Algebra &algebra, const ShapeCall &call) {
  if (call.integers.size() != 1)
    refuseAt(call.name, "'split' takes a vector and a number of parts");
  Term x = tensorsOf(algebra, call, 1)[0];
  int64_t count = call.integers[0];
  if (x.width == 0 || (x.axes.empty() && call.keywords.empty()))
    return algebra.split(call.name, x, count);
  Terms parts = algebra.split(call.name, Term(), count);
  int64_t axis = axisOf(call, x, oneNumber(call, "axis", 0)),
          each = x.shape()[axis] / count;
  if (x.shape()[axis] % count != 0)
    refuseShapes(
        call.name,
        "axis {0} of the shape {1} does not split into {2} equal parts", axis,
        x.describe(), count);
  for (auto [index, part] : llvm::enumerate(parts))
    part = sliceAlong(algebra, x, axis, int64_t(index) * each, each);
  return parts;
}

static Terms concatenate(Algebra &algebra, const ShapeCall &call) {
  Terms parts = tensorsOf(algebra, call, std::nullopt);
  if (anyUnknown(parts))
    return {Term()};
  int64_t axis = oneNumber(call, "axis", 0);
  if (call.name == "stack") {
    for (const Term &part : parts)
      if (part.shape() != parts[0].shape())
        refuseShapes(call.name, "'stack' takes equal shapes, not {0} and {1}",
                     parts[0].describe(), part.describe());
    Extents shape = parts[0].shape();
    int64_t rank = std::ssize(shape) + 1;
    if (axis < -rank || axis >= rank)
      refuseShapes(call.name, "a stack of the shape {0} has no axis {1}",
                   parts[0].describe(), axis);
    shape.insert(shape.begin() + (axis + rank) % rank, 1);
    for (Term &part : parts)
      part = reshaped(part, shape);
  }
  axis = axisOf(call, parts[0], axis);
  if (llvm::all_of(parts, [](const Term &part) { return part.axes.empty(); }))
    return {algebra.applyFunction(call.name, parts)};
  Extents shape = parts[0].shape();
  int64_t total = 0;
  for (const Term &part : parts) {
    if (part.shape().size() == shape.size())
      total += shape[axis] = part.shape()[axis];
    if (part.shape() != shape)
      refuseShapes(call.name, "the shapes {0} and {1} differ off axis {2}{3}",
                   parts[0].describe(), part.describe(), axis,
                   part.axes.empty() || parts[0].axes.empty()
                       ? "; a sliding window gets its shape from an init"
                       : "");
  }
  shape[axis] = total;
  return {withValue(algebra, shape, [&](rnnc::Builder &builder) {
    return Shaped::concatenate(
        builder,
        llvm::map_to_vector(
            parts, [&](const Term &part) { return shapedOf(algebra, part); }),
        axis);
  })};
}

/// Keeps the axes, with one element.
static Term reduceAlong(Algebra &algebra, StringRef name, const Term &x,
                        ArrayRef<int64_t> axes) {
  Extents shape = x.shape();
  for (int64_t axis : axes)
    shape[axis] = 1;
  Term result = withValue(algebra, shape, [&](rnnc::Builder &builder) {
    if (name == "argmax")
      return shapedOf(algebra, x)
          .argMax(builder, axes[0], algebra.range(x.shape()[axes[0]]).value);
    return shapedOf(algebra, x)
        .reduce(builder,
                rnn::symbolizeReduction(name).value_or(rnn::Reduction::Sum),
                axes);
  });
  int64_t terms = x.width / result.width;
  return name == "mean" ? algebra.applyOperator(
                              "/", {result, Term::ofNumber(double(terms))})
                        : result;
}

/// `x` less a pivot, that pivot, and the logarithm of the sum of the first's
/// exponentials.
static std::array<Term, 3> centre(Algebra &algebra, const Term &x,
                                  ArrayRef<int64_t> axes) {
  constexpr double largest = std::numeric_limits<float>::max();
  Term pivot = reduceAlong(algebra, "max", x, axes);
  pivot = algebra.applyFunction("max", {pivot, Term::ofNumber(-largest)});
  pivot = algebra.applyFunction("min", {pivot, Term::ofNumber(largest)});
  Term centred = algebra.applyOperator("-", {x, pivot});
  Term sum =
      reduceAlong(algebra, "sum", algebra.applyFunction("exp", centred), axes);
  return {centred, pivot, algebra.applyFunction("log", sum)};
}

static Extents axesOf(const ShapeCall &call, const Term &x) {
  Extents axes;
  for (int64_t given : keyword(call, "axis", -1)) {
    if (llvm::is_contained(axes, axisOf(call, x, given)) ||
        (call.name == "argmax" && !axes.empty()))
      refuseAt(call.name, "'{0}' cannot take the axes {1}", call.name,
               describeShape(keyword(call, "axis", -1)));
    axes.push_back(axisOf(call, x, given));
  }
  llvm::sort(axes);
  return axes;
}

static Terms reduce(Algebra &algebra, const ShapeCall &call) {
  if (call.keywords.empty())
    return {algebra.applyFunction(call.name, call.arguments)};
  Term x = tensorsOf(algebra, call, 1)[0], result;
  if (x.width == 0)
    return {Term()};
  bool isWhole = !call.keywords.contains("axis");
  Extents axes = isWhole ? llvm::to_vector<4>(llvm::seq(std::ssize(x.shape())))
                         : axesOf(call, x);
  if (axes.size() == x.shape().size()) {
    result =
        reshaped(algebra.applyFunction(call.name, x), Extents(axes.size(), 1));
  } else if (call.name == "logsumexp") {
    auto [centred, pivot, excess] = centre(algebra, x, axes);
    result = algebra.applyOperator("+", {pivot, excess});
  } else {
    result = reduceAlong(algebra, call.name, x, axes);
  }
  Extents shape = result.shape();
  if (oneNumber(call, "keepdims", 0) == 0)
    for (int64_t axis : llvm::reverse(axes))
      shape.erase(shape.begin() + axis);
  return {reshaped(result, shape)};
}

static Terms softmax(Algebra &algebra, const ShapeCall &call) {
  Term x = tensorsOf(algebra, call, 1)[0];
  if (x.width == 0)
    return {Term()};
  Extents axes = axesOf(call, x);
  if (axes.size() == x.shape().size())
    return {
        reshaped(applyLibraryFunction(algebra, call.name, reshaped(x, x.width)),
                 x.shape())};
  auto [centred, pivot, excess] = centre(algebra, x, axes);
  Term logarithms = algebra.applyOperator("-", {centred, excess});
  return {call.name == "softmax" ? algebra.applyFunction("exp", logarithms)
                                 : logarithms};
}

static Terms outer(Algebra &algebra, const ShapeCall &call) {
  Terms x = tensorsOf(algebra, call, 2);
  if (anyUnknown(x))
    return {Term()};
  Extents columns = x[0].shape(), rows = x[1].shape();
  if (SmallVector<int64_t> joined; !OpTrait::util::getBroadcastedShape(
          ArrayRef(columns).drop_back(), ArrayRef(rows).drop_back(), joined))
    refuseShapes(call.name,
                 "the shapes {0} and {1} differ before their last axes",
                 x[0].describe(), x[1].describe());
  columns.push_back(1);
  rows.insert(rows.end() - 1, 1);
  auto factor = [&](Term term, ArrayRef<int64_t> shape) {
    return withValue(algebra, shape, [&](rnnc::Builder &) {
      return algebra.materialize(term, term.width);
    });
  };
  return {
      algebra.applyOperator("*", {factor(x[0], columns), factor(x[1], rows)})};
}

static Terms applyEinsum(Algebra &algebra, const ShapeCall &call) {
  if (!call.text)
    refuseAt(call.name, "'einsum' takes its equation first, in double quotes");
  return {einsum(algebra, *call.text, tensorsOf(algebra, call, std::nullopt))};
}

static Terms applyConvolution(Algebra &algebra, const ShapeCall &call) {
  Terms x = tensorsOf(algebra, call, 2);
  return {convolve(algebra, call.name, x[0], x[1],
                   {keyword(call, "stride", 1), keyword(call, "dilation", 1),
                    keyword(call, "pad", 0), oneNumber(call, "groups", 1)})};
}

const ShapeFunction *ShapeFunction::find(StringRef name) {
  static constexpr ShapeFunction all[] = {
      {"reshape", true, "", reshape},
      {"flatten", false, "", reshape},
      {"broadcast", true, "", broadcast},
      {"transpose", true, "", transpose},
      {"slice", true, "axis", slice},
      {"split", true, "axis", split},
      {"concat", false, "axis", concatenate},
      {"stack", false, "axis", concatenate},
      {"sum", false, "axis keepdims", reduce},
      {"mean", false, "axis keepdims", reduce},
      {"max", false, "axis keepdims", reduce},
      {"min", false, "axis keepdims", reduce},
      {"logsumexp", false, "axis keepdims", reduce},
      {"argmax", false, "axis keepdims", reduce},
      {"softmax", false, "axis", softmax},
      {"log_softmax", false, "axis", softmax},
      {"outer", false, "", outer},
      {"einsum", false, "", applyEinsum},
      {"conv", false, "stride dilation pad groups", applyConvolution}};
  const ShapeFunction *found = llvm::find_if(
      all, [&](const ShapeFunction &one) { return one.name == name; });
  return found == std::end(all) ? nullptr : found;
}

#include "Products.h"
#include "mlir/Dialect/Traits.h"
#include "rnnc/Support/Array.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::language;
using rnn::Extents;
using rnn::Layout;

namespace {
/// A tensor with a letter for each axis.
struct Labelled {
  Term term;
  std::string labels;
};
} // namespace

/// Sums the operands' product over the labels that are not `kept`. An axis of
/// one element broadcasts.
static Labelled contract(Algebra &algebra, ArrayRef<Labelled> operands,
                         StringRef kept) {
  llvm::MapVector<char, int64_t, std::map<char, unsigned>> extents;
  for (char label : kept)
    extents[label] = 1;
  for (const auto &[term, labels] : operands)
    for (auto [label, extent] : llvm::zip(labels, term.shape()))
      extents[label] = std::max(extents[label], extent);
  rnn::Loops loops{Extents(llvm::make_second_range(extents))};
  auto addLayout = [&](StringRef labels, ArrayRef<int64_t> shape) {
    Layout &layout =
        loops.layouts.emplace_back(Layout{Extents(extents.size())});
    for (auto [label, extent, stride] :
         llvm::zip(labels, shape, Layout::rowMajor(shape).strides))
      layout.strides[extents.find(label) - extents.begin()] +=
          extent > 1 ? stride : 0;
  };
  Extents shape(ArrayRef(loops.extents).take_front(kept.size()));
  Term result = Term::ofShape(shape);
  if (!algebra.builder)
    return {result, kept.str()};
  SmallVector<Value> vectors;
  for (const auto &[term, labels] : operands) {
    addLayout(labels, term.shape());
    vectors.push_back(algebra.materialize(term, term.width));
  }
  addLayout(kept, shape);
  result.value = buildFold(*algebra.builder, rnn::Reduction::Sum, vectors,
                           loops, result.width);
  return {result, kept.str()};
}

static Term multiplyVector(Algebra &algebra, StringRef place,
                           const Term &matrix, const Term &vector,
                           bool isOnTheRight) {
  int64_t rows = isOnTheRight ? matrix.columns : matrix.width;
  int64_t depth = isOnTheRight ? matrix.width : matrix.columns;
  if (!algebra.builder)
    return {rows};
  if (depth != vector.width)
    refuseAt(place, "the matrix has {0} {1}, the vector has width {2}", depth,
             isOnTheRight ? "rows" : "columns", vector.width);
  return {rows, rnn::MatvecOp::create(
                    *algebra.builder,
                    rnn::vectorType(algebra.builder->getContext(), rows),
                    matrix.value, 0, 0, algebra.materialize(vector, depth),
                    matrix.isTransposed != isOnTheRight)};
}

Term language::multiply(Algebra &algebra, StringRef place, const Term &left,
                        const Term &right) {
  auto suitsKernels = [](const Term &matrix, const Term &vector) {
    return matrix.isMatrix && !matrix.entries && !vector.isMatrix &&
           vector.axes.empty();
  };
  if (suitsKernels(left, right))
    return multiplyVector(algebra, place, left, right, false);
  if (suitsKernels(right, left))
    return multiplyVector(algebra, place, right, left, true);
  Term a = algebra.asTensor(place, left), b = algebra.asTensor(place, right);
  if (a.width == 0 || b.width == 0)
    return {};
  auto batchOf = [](const Term &term) {
    return ArrayRef(term.axes).drop_back(term.axes.empty() ? 0 : 2);
  };
  SmallVector<int64_t> batch;
  if (a.shape().back() != b.shape()[batchOf(b).size()] ||
      !OpTrait::util::getBroadcastedShape(batchOf(a), batchOf(b), batch))
    refuseShapes(place, "'@' cannot multiply the shapes {0} and {1}",
                 a.describe(), b.describe());
  auto leading = [](ArrayRef<int64_t> axes) {
    return StringRef("ABCDEFGH").take_back(axes.size()).str();
  };
  std::string rows = a.axes.empty() ? "" : "i",
              columns = b.axes.empty() ? "" : "j";
  return contract(algebra,
                  {{a, leading(batchOf(a)) + rows + "k"},
                   {b, leading(batchOf(b)) + "k" + columns}},
                  leading(batch) + rows + columns)
      .term;
}

Term language::einsum(Algebra &algebra, StringRef equation,
                      ArrayRef<Term> operands) {
  std::string text = equation.str();
  llvm::erase(text, ' ');
  auto [inputs, output] = StringRef(text).split("->");
  auto terms = llvm::to_vector(llvm::split(inputs, ','));
  auto areLetters = [](StringRef labels) {
    return llvm::all_of(labels, llvm::isAlpha);
  };
  if (!StringRef(text).contains("->") || terms.size() != operands.size() ||
      !llvm::all_of(terms, areLetters) || !areLetters(output))
    refuseAt(equation,
             "expected letters for the axes of {0} value{1} and of the result, "
             "as in \"hk,hkv->hv\"",
             operands.size(), operands.size() == 1 ? "" : "s");
  for (char label : output)
    if (output.count(label) > 1 || !inputs.contains(label))
      refuseAt(equation, "the result repeats '{0}', or no operand has it",
               label);
  if (llvm::any_of(operands, [](const Term &term) { return term.width == 0; }))
    return {};
  std::map<char, std::pair<int64_t, const Term *>> known;
  for (auto [labels, term] : llvm::zip(terms, operands)) {
    if (labels.size() != term.shape().size() &&
        !(labels.empty() && term.width == 1))
      refuseShapes(equation, "'{0}' does not fit the shape {1}", labels,
                   term.describe());
    for (auto [label, extent] : llvm::zip(labels, term.shape()))
      if (auto [first, other] =
              known.try_emplace(label, extent, &term).first->second;
          first != extent)
        refuseShapes(equation, "'{0}' is {1} in the shape {2}, and {3} in {4}",
                     label, first, other->describe(), extent, term.describe());
  }
  // From the left, and each label is summed as soon as nothing later has it.
  Labelled result{operands[0], terms[0].str()};
  for (size_t next = 1; next < operands.size(); ++next) {
    std::string later = llvm::join(ArrayRef(terms).drop_front(next + 1), "") +
                        output.str(),
                kept;
    for (char label : result.labels + terms[next].str())
      if (llvm::is_contained(later, label) && !llvm::is_contained(kept, label))
        kept += label;
    result = contract(algebra, {result, {operands[next], terms[next].str()}},
                      next + 1 == operands.size() ? output : kept);
  }
  return operands.size() == 1 ? contract(algebra, result, output).term
                              : result.term;
}

Term language::convolve(Algebra &algebra, StringRef place, const Term &x,
                        const Term &weights, Convolution options) {
  if (x.width == 0 || weights.width == 0)
    return {};
  auto [strides, dilations, pads, groups] = std::move(options);
  Extents shape = x.shape(), kernel = weights.shape();
  size_t count = shape.size() - 1;
  if (count == 0 || kernel.size() != count + 2 || groups < 1 ||
      kernel[1] * groups != shape[0] || kernel[0] % groups != 0)
    refuseShapes(place,
                 "'conv' takes [C, ...] and [O, C / groups, ...] with as many "
                 "further axes, not {0} and {1}",
                 x.describe(), weights.describe());
  for (Extents *list : {&strides, &dilations, &pads}) {
    if (list->size() == 1)
      list->assign(count, list->front());
    if (list == &pads && pads.size() == count)
      pads.append(Extents(pads));
    if (list->size() != (list == &pads ? 2 : 1) * count ||
        *llvm::min_element(*list) < (list != &pads) ||
        *llvm::max_element(*list) > rnn::maxWidth)
      refuseShapes(place, "{0} is no stride, dilation or padding for {1}",
                   describeShape(*list), x.describe());
  }
  Extents padded = shape, first = {0}, outputs = {kernel[0]};
  for (size_t axis = 0; axis < count; ++axis) {
    first.push_back(pads[axis]);
    int64_t slack = (padded[axis + 1] += pads[axis] + pads[count + axis]) -
                    (kernel[axis + 2] - 1) * dilations[axis] - 1;
    if (slack < 0)
      refuseShapes(place, "the kernel {0} reaches beyond {1} and its padding",
                   weights.describe(), x.describe());
    outputs.push_back(slack / strides[axis] + 1);
  }
  Term result = Term::ofShape(outputs);
  if (!algebra.builder)
    return result;

  Value source = Shaped{algebra.materialize(x, x.width), shape}.pad(
      *algebra.builder, padded, first, Extents(count + 1, 1));
  Extents from = Layout::rowMajor(padded).strides,
          by = Layout::rowMajor(kernel).strides,
          to = Layout::rowMajor(outputs).strides;
  rnn::Loops loops{{}, SmallVector<Layout, 3>(3)};
  auto addLoop = [&](int64_t extent, std::array<int64_t, 3> steps) {
    loops.extents.push_back(extent);
    for (auto [layout, step] : llvm::zip(loops.layouts, steps))
      layout.strides.push_back(step);
  };
  int64_t share = kernel[0] / groups;
  addLoop(groups, {kernel[1] * from[0], share * by[0], share * to[0]});
  addLoop(share, {0, by[0], to[0]});
  for (size_t axis = 0; axis < count; ++axis)
    addLoop(outputs[axis + 1],
            {strides[axis] * from[axis + 1], 0, to[axis + 1]});
  addLoop(kernel[1], {from[0], by[1], 0});
  for (size_t axis = 0; axis < count; ++axis)
    addLoop(kernel[axis + 2],
            {dilations[axis] * from[axis + 1], by[axis + 2], 0});
  result.value =
      buildFold(*algebra.builder, rnn::Reduction::Sum,
                {source, algebra.materialize(weights, weights.width)}, loops,
                result.width);
  return result;
}

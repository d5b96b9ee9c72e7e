#include "rnnc/Support/Shaped.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"
#include "rnnc/Support/Array.h"
#include "rnnc/Support/Error.h"

using namespace mlir;
using namespace rnnc;
using rnn::Extents;
using rnn::Layout;
using rnn::Loops;

int64_t rnnc::checkedWidth(ArrayRef<int64_t> shape) {
  int64_t width = countElements(shape).value_or(0);
  if (width < 1 || width > rnn::maxWidth)
    refuse(
        "a value in a step has 1 to {0} elements, which the shape {1} has not",
        rnn::maxWidth, describeShape(shape));
  return width;
}

Value rnnc::buildView(Builder &builder, Value source, ArrayRef<int64_t> extents,
                      const Layout &layout) {
  int64_t width = checkedWidth(extents);
  auto type = rnn::vectorType(builder.getContext(), width);
  if (SplatElementsAttr splat; matchPattern(source, m_Constant(&splat)))
    return buildNumber(builder, type, splat.getSplatValue<float>());
  Loops loops{Extents(extents), {layout}};
  loops.simplify();
  const Layout &from = loops.layouts[0];
  if (from.strides.empty() || from.strides == Extents{1})
    return buildSlice(builder, source, from.offset, width);
  if (from.strides == Extents{0})
    return rnn::BroadcastOp::create(
        builder, type, buildSlice(builder, source, from.offset, 1));
  return rnn::ViewOp::create(builder, type, source, loops.extents,
                             from.toAttribute(builder.getContext()));
}

/// The products of the operands, for each index in order.
static Value buildTerms(rnnc::Builder &builder, ValueRange sources,
                        const Loops &loops) {
  Value product;
  for (auto [source, layout] : llvm::zip(sources, loops.layouts)) {
    Value factor = buildView(builder, source, loops.extents, layout);
    product =
        product ? arith::MulFOp::create(builder, product, factor) : factor;
  }
  return product;
}

/// Puts the loops in the order in which they walk all of a vector, if they do.
static bool follow(Loops &loops, size_t vector, int64_t width) {
  std::optional<Extents> order = loops.denseOrder(loops.layouts[vector], width);
  if (!order || loops.size() != width)
    return false;
  loops.reorder(*order);
  loops.simplify();
  return true;
}

Value rnnc::buildFold(Builder &builder, rnn::Reduction kind, ValueRange sources,
                      Loops loops, int64_t width) {
  double iterations = 1;
  for (int64_t extent : loops.extents)
    iterations *= double(extent);
  if (iterations > double(rnn::maxIterations))
    refuse("a sum over the extents {0} has more than the limit of 2^36 terms",
           describeShape(loops.extents));
  auto type = rnn::vectorType(builder.getContext(), checkedWidth(width));
  if (follow(loops, sources.size(), width))
    return buildTerms(builder, sources, loops);
  // The operand that is walked in order need not be stored.
  for (auto [index, source] : llvm::enumerate(sources))
    if (follow(loops, index, rnn::widthOf(source)))
      break;
  if (width == 1 && loops.size() <= rnn::maxWidth)
    return rnn::ReduceOp::create(builder, type, kind,
                                 buildTerms(builder, sources, loops));
  Loops merged = loops;
  merged.simplify();
  if (llvm::all_of(merged.extents,
                   [](int64_t extent) { return extent <= rnn::maxWidth; }))
    loops = merged;
  MLIRContext *context = builder.getContext();
  auto layouts = llvm::map_to_vector(llvm::drop_end(loops.layouts),
                                     [&](const Layout &layout) -> Attribute {
                                       return layout.toAttribute(context);
                                     });
  return rnn::FoldOp::create(builder, type, kind, sources, loops.extents,
                             builder.getArrayAttr(layouts),
                             loops.result().toAttribute(context));
}

/// How a tensor of `shape` is read by the indices of one that it broadcasts to.
static Layout broadcastLayout(ArrayRef<int64_t> shape, size_t rank) {
  Layout layout = Layout::rowMajor(shape);
  for (auto [stride, extent] : llvm::zip(layout.strides, shape))
    stride *= extent > 1;
  layout.strides.insert(layout.strides.begin(), rank - shape.size(), 0);
  return layout;
}

Value Shaped::broadcast(Builder &builder, ArrayRef<int64_t> to) const {
  return buildView(builder, vector, to, broadcastLayout(shape, to.size()));
}

Shaped Shaped::transpose(Builder &builder, ArrayRef<int64_t> order) const {
  Loops loops{shape, {Layout::rowMajor(shape)}};
  loops.reorder(order);
  return {buildView(builder, vector, loops.extents, loops.layouts[0]),
          loops.extents};
}

Value Shaped::slice(Builder &builder, size_t axis, int64_t first,
                    int64_t count) const {
  Layout layout = Layout::rowMajor(shape);
  layout.offset = first * layout.strides[axis];
  Extents part = shape;
  part[axis] = count;
  return buildView(builder, vector, part, layout);
}

Value Shaped::reduce(Builder &builder, rnn::Reduction kind,
                     ArrayRef<int64_t> axes) const {
  Extents kept = shape;
  for (int64_t axis : axes)
    kept[axis] = 1;
  return buildFold(
      builder, kind, vector,
      {shape, {Layout::rowMajor(shape), broadcastLayout(kept, kept.size())}},
      llvm::product_of(kept));
}

Value Shaped::argMax(Builder &builder, size_t axis, Value range) const {
  if (shape[axis] == rnn::widthOf(vector))
    return rnn::ReduceOp::create(builder,
                                 rnn::vectorType(builder.getContext(), 1),
                                 rnn::Reduction::ArgMax, vector);
  Extents kept = shape, along(shape.size() - axis, 1);
  along[0] = std::exchange(kept[axis], 1);
  Value largest =
      Shaped{reduce(builder, rnn::Reduction::Max, int64_t(axis)), kept}
          .broadcast(builder, shape);
  using enum arith::CmpFPredicate;
  Value isLargest = arith::CmpFOp::create(builder, OGE, vector, largest);
  Value isNan = arith::CmpFOp::create(builder, UNO, vector, vector);
  Value wins = arith::OrIOp::create(builder, isLargest, isNan);
  Value places = Shaped{range, along}.broadcast(builder, shape);
  Value last = buildNumber(builder, vector.getType(), double(shape[axis] - 1));
  return Shaped{arith::SelectOp::create(builder, wins, places, last), shape}
      .reduce(builder, rnn::Reduction::Min, int64_t(axis));
}

Value Shaped::pad(Builder &builder, ArrayRef<int64_t> whole,
                  ArrayRef<int64_t> first, ArrayRef<int64_t> spreads) const {
  int64_t width = checkedWidth(whole);
  Layout target = Layout::rowMajor(whole);
  for (auto [stride, start, spread, extent] :
       llvm::zip(target.strides, first, spreads, shape)) {
    target.offset += start * stride;
    stride *= extent > 1 ? spread : 1;
  }
  return buildFold(builder, rnn::Reduction::Sum, vector,
                   {shape, {Layout::rowMajor(shape), target}}, width);
}

Value Shaped::concatenate(Builder &builder, ArrayRef<Shaped> parts,
                          size_t axis) {
  // With that axis in front, the parts lie end to end.
  auto order = llvm::to_vector(llvm::seq(std::ssize(parts[0].shape)));
  std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + 1);
  SmallVector<Value> vectors;
  Extents whole = Extents(applyPermutation(ArrayRef(parts[0].shape), order));
  whole[0] = 0;
  for (const Shaped &part : parts) {
    vectors.push_back(part.transpose(builder, order).vector);
    whole[0] += part.shape[axis];
  }
  checkedWidth(whole);
  return Shaped{buildConcat(builder, vectors), whole}
      .transpose(builder, invertPermutationVector(order))
      .vector;
}

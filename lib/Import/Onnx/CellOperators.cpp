// What the operators do to tensors that vary with a loop's step.

#include "Assembly.h"
#include "IntegerParts.h"
#include "LoopCell.h"
#include "Reductions.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

static Shape commonShape(Net &net, ArrayRef<Tensor> operands) {
  return net.broadcastShapes(llvm::map_to_vector(
      operands, [](const Tensor &one) { return one.shape; }));
}

static void requireFloats(const Tensor &x, StringRef verb) {
  if (x.type != float32)
    refuse("a cell can {0} only float32, not {1}", verb, x.type->name);
}

static RowSplit withoutAxes(RowSplit split, ArrayRef<int64_t> axes) {
  for (int64_t axis : axes)
    if (!split.holdsRows(axis))
      split = split.with(axis, 1);
  return split;
}

Tensor LoopCell::map(const ElementType *type, ArrayRef<Tensor> operands,
                     function_ref<Scalar(Point &)> body) {
  RowSplit split = splitOf(commonShape(net, operands));
  Point point{net};
  for (const Tensor &operand : operands)
    point.elements.push_back(vectorOf(operand.broadcast(split.shape), split));
  return wrap({&builder, body(point).value, type}, split);
}

Tensor LoopCell::concatenate(ArrayRef<Tensor> parts, int64_t axis) {
  RowSplit split = splitOf(parts[0].shape, axis);
  if (split.holdsRows(axis))
    refuse("a cell cannot join tensors on axis {0} of {1}", axis,
           net.describe(split.shape));
  SmallVector<Shaped> shaped;
  Scalars vectors;
  int64_t total = 0;
  for (const Tensor &part : parts) {
    RowSplit own = split.with(
        axis, net.requireStatic(part.shape[axis], "the joined axis"));
    vectors.push_back(vectorOf(part, own));
    shaped.push_back({nullptr, own.inner});
    total += own.inner[axis];
  }
  auto join = [&](ValueRange floats) {
    for (auto [part, vector] : llvm::zip(shaped, floats))
      part.vector = vector;
    return Shaped::concatenate(builder, shaped, axis);
  };
  return wrap(moveParts(vectors, join), split.with(axis, total));
}

Tensor LoopCell::reduce(rnn::Reduction kind, const Tensor &x,
                        ArrayRef<int64_t> axes) {
  if (x.type == boolean)
    return cast(net, reduce(kind, cast(net, x, float32), axes), boolean);
  requireFloats(x, "reduce");
  RowSplit split = splitOf(x.shape, axes), kept = withoutAxes(split, axes);
  auto [vector, place] = locate(x, split);
  // A pool's windows need not be laid out one by one.
  std::optional<rnn::Layout> layout = linearLayoutOf(place, split.inner);
  rnn::Layout target = rnn::Layout::rowMajor(kept.inner);
  for (auto [stride, extent] : llvm::zip(target.strides, kept.inner))
    stride *= extent > 1;
  Value result =
      buildFold(builder, kind, layout ? vector.value : vectorOf(x, split).value,
                {split.inner,
                 {layout.value_or(rnn::Layout::rowMajor(split.inner)), target}},
                checkedWidth(kept.inner));
  return wrap({&builder, result, float32}, kept);
}

Tensor LoopCell::contract(ArrayRef<Tensor> operands, ArrayRef<int64_t> axes) {
  requireFloats(operands[0], "multiply");
  if (operands.size() == 1)
    return reduce(rnn::Reduction::Sum, operands[0], axes);
  if (operands.size() > 2) {
    Tensors fewer(operands.drop_front());
    fewer[0] = importer::map(net, float32, operands.take_front(2),
                             [](Point &p) { return p[0] * p[1]; });
    return contract(fewer, axes);
  }
  RowSplit split = splitOf(commonShape(net, operands), axes),
           kept = withoutAxes(split, axes);
  rnn::Loops loops{split.inner};
  SmallVector<Value> vectors;
  auto addCompact = [&](ArrayRef<int64_t> shape) {
    rnn::Layout &layout =
        loops.layouts.emplace_back(rnn::Layout::rowMajor(shape));
    for (auto [stride, extent] : llvm::zip(layout.strides, shape))
      stride *= extent > 1;
  };
  for (const Tensor &given : operands) {
    Tensor operand = given.broadcast(split.shape);
    auto [vector, place] = locate(operand, split);
    if (std::optional<rnn::Layout> layout =
            linearLayoutOf(place, split.inner)) {
      vectors.push_back(vector.value);
      loops.layouts.push_back(*layout);
      continue;
    }
    RowSplit own = split;
    for (int64_t axis = 0; axis < operand.rank(); ++axis) {
      if (split.holdsRows(axis) || operand.dependsOn(axis))
        continue;
      operand = operand.slice(axis, net.number(0), net.number(1));
      own = own.with(axis, 1);
    }
    vectors.push_back(vectorOf(operand, own).value);
    addCompact(own.inner);
  }
  addCompact(kept.inner);
  return wrap({&builder,
               buildFold(builder, rnn::Reduction::Sum, vectors, loops,
                         checkedWidth(kept.inner)),
               float32},
              kept);
}

Tensor LoopCell::applyLinear(ArrayRef<Linear> parts) {
  Tensors results;
  for (const auto &[x, weights, bias, scaleOfX] : parts) {
    int64_t numKept = x.rank() - (weights.rank() - 1),
            width = *constantOf(weights.shape[0]);
    Integers summed = llvm::to_vector(llvm::seq(numKept, x.rank()));
    RowSplit split = splitOf(x.shape, summed);
    Tensor result;
    if (weights.rank() == 2 && !varies(weights) &&
        checkedWidth(split.inner) == split.inner.back() &&
        !split.holdsRows(numKept)) {
      Value vector = vectorOf(x, split).value;
      Value product = rnn::MatvecOp::create(
          builder, rnn::vectorType(net.context(), checkedWidth(width)),
          materialize(net, weights), 0, 0, vector);
      result = wrap({&builder, product, float32}, split.with(numKept, width));
    } else if (weights.rank() == 2 && !varies(weights) && rows.areVectors) {
      refuse("weights meet several vectors in a row");
    } else {
      // The outputs come before the positions, as ONNX has them next.
      int64_t axis = std::min<int64_t>(
          numKept,
          weights.rank() > 2 ? std::max<int64_t>(split.end, 1) : numKept);
      Tensor spread = weights;
      for (int64_t position = axis; position < numKept; ++position)
        spread = spread.insertAxis(1);
      for (int64_t &one : summed)
        ++one;
      result = dropAxes(contract({x.insertAxis(axis), spread}, summed), summed)
                   .moveAxis(axis, numKept);
      if (bias)
        result =
            importer::map(
                net, float32,
                {result.moveAxis(numKept, axis),
                 bias.reshape(Shape(
                     ArrayRef(spread.shape).take_front(numKept - axis + 1)))},
                [](Point &p) { return p[0] + p[1]; })
                .moveAxis(axis, numKept);
      results.push_back(result);
      continue;
    }
    results.push_back(bias ? map(float32, {result, bias},
                                 [](Point &p) { return p[0] + p[1]; })
                           : result);
  }
  return importer::concatenate(net, results, results[0].rank() - 1);
}

Tensor LoopCell::pad(const Tensor &x, const Tensor &value, const Shape &whole,
                     ArrayRef<AffineExpr> before, ArrayRef<int64_t> spreads) {
  requireFloats(x, "pad");
  // The axes stay in the order that they have in memory.
  Integers order = x.memoryOrder(), padded;
  llvm::stable_sort(order,
                    [](int64_t a, int64_t b) { return a == 0 && b != 0; });
  Tensor ordered = x.transpose(order);
  for (auto [axis, from] : llvm::enumerate(order))
    if (!areEqual(whole[from], x.shape[from]))
      padded.push_back(int64_t(axis));
  RowSplit split = splitOf(ordered.shape, padded), larger = split;
  Integers first(order.size());
  for (int64_t axis : padded) {
    if (split.holdsRows(axis))
      refuse("a cell cannot pad the axis that holds its rows");
    larger = larger.with(
        axis, net.requireStatic(whole[order[axis]], "a padded axis"));
    first[axis] = net.requireStatic(before[order[axis]], "the padding");
  }
  auto place = [&](Value vector) {
    return wrap(
        {&builder,
         Shaped{vector, split.inner}.pad(builder, larger.inner, first,
                                         applyPermutation(spreads, order)),
         float32},
        larger);
  };
  Value vector = vectorOf(ordered, split).value;
  Tensor result = place(vector);
  if (value.toNumber() != 0)
    result =
        map(float32,
            {place(buildNumber(builder, vector.getType(), 1)), result, value},
            [](Point &p) { return select(equal(p[0], 0), p[2], p[1]); });
  return result.transpose(invertPermutationVector(order));
}

Tensor LoopCell::argMax(const Tensor &x, int64_t axis) {
  requireFloats(x, "rank");
  RowSplit split = splitOf(x.shape, axis);
  if (split.holdsRows(axis))
    return net.scalar(int64, 0).broadcast(x.shape);
  Value range = buildVector(net.builder, split.inner[axis],
                            [](int64_t i) { return double(i); });
  Scalar index{&builder,
               Shaped{vectorOf(x, split).value, split.inner}.argMax(
                   builder, axis, range),
               float32};
  return wrap(joinParts(index, int64), split.with(axis, 1));
}

Tensor LoopCell::lookUp(const Tensor &table, const Tensor &indices) {
  constexpr int64_t mostIndices = 64, mostRows = 1 << 24;
  requireFloats(table, "look up");
  Tensor matrix = table.flatten(1);
  int64_t count = net.requireStatic(matrix.shape[0], "the table's rows");
  int64_t width =
      checkedWidth(net.requireStatic(matrix.shape[1], "the table's width"));
  RowSplit split = splitOf(indices.shape);
  if (checkedWidth(split.inner) > mostIndices || count < 1 || count > mostRows)
    refuse("a cell looks up at most {0} of 1 to {1} rows", mostIndices,
           mostRows);
  Scalar index = vectorOf(indices, split).to(int64);
  Value wrapped =
      select(less(index, 0), index + double(count), index).to(float32).value;
  SmallVector<Value> vectors;
  for (int64_t one = 0; one < rnn::widthOf(wrapped); ++one)
    vectors.push_back(rnn::LookupOp::create(
        builder, net.builder.getLoc(), rnn::vectorType(net.context(), width),
        materialize(net, matrix), buildSlice(builder, wrapped, one, 1)));
  for (AffineExpr extent : ArrayRef(table.shape).drop_front()) {
    split.shape.push_back(extent);
    split.inner.push_back(*constantOf(extent));
  }
  checkedWidth(split.inner);
  return wrap({&builder, buildConcat(builder, vectors), float32}, split);
}

Tensor LoopCell::take(const Tensor &x, const Tensor &indices, int64_t axis) {
  RowSplit from = splitOf(x.shape, axis), to = splitOf(indices.shape, axis);
  if (from.holdsRows(axis) || from.rows != to.rows || from.first != to.first ||
      from.end != to.end ||
      !llvm::equal(withoutAxes(to, axis).inner, withoutAxes(from, axis).inner,
                   std::less_equal()))
    refuse("the indices {0} do not fit the data {1}",
           net.describe(indices.shape), net.describe(x.shape));
  int64_t width = checkedWidth(to.inner), extent = from.inner[axis];
  rnn::Extents strides = rnn::Layout::rowMajor(from.inner).strides;
  int64_t stride = std::exchange(strides[axis], 0);
  Value starts = buildVector(net.builder, width, [&](int64_t i) {
    return double(linearize(
        delinearize(i, rnn::Layout::rowMajor(to.inner).strides), strides));
  });
  Scalar index = vectorOf(indices, to).to(int64);
  index = select(less(index, 0), index + double(extent), index);
  // One that is outside its axis has to be outside the vector too.
  Scalar places = select(both(atMost(0, index), less(index, double(extent))),
                         index.to(float32) * double(stride) +
                             Scalar{&builder, starts, float32},
                         -1);
  return wrap(moveParts(vectorOf(x, from),
                        [&](ValueRange part) -> Value {
                          return rnn::TakeOp::create(
                              builder, net.builder.getLoc(), starts.getType(),
                              part[0], places.value);
                        }),
              to);
}

Tensors LoopCell::applyToVectors(
    ArrayRef<Tensor> matrices,
    function_ref<Scalars(rnnc::Builder &, Scalars)> compute) {
  Scalars vectors;
  RowSplit split;
  for (const Tensor &matrix : matrices) {
    split = splitOf(matrix.shape, 1);
    if (split.inner[0] != 1)
      refuse("a recurrent layer in a cell needs the loop's rows for its batch");
    vectors.push_back(vectorOf(matrix, split));
  }
  return Tensors(llvm::map_range(compute(builder, vectors), [&](Scalar vector) {
    return wrap(vector, split.with(1, rnn::widthOf(vector.value)));
  }));
}

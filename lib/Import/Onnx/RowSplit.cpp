#include "RowSplit.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

std::optional<RowSplit> RowSplit::find(const Shape &shape, AffineExpr rows) {
  MLIRContext *context = rows.getContext();
  RowSplit split{shape, rows};
  int64_t rank = std::ssize(shape);
  for (auto [axis, extent] : llvm::enumerate(shape)) {
    split.inner.push_back(constantOf(extent).value_or(1));
    if (!constantOf(extent)) {
      split.first = split.end == 0 ? int64_t(axis) : split.first;
      split.end = int64_t(axis) + 1;
    }
  }
  bool isStatic = split.end == 0;
  // The axes that hold the rows grow to the right, and then to the left.
  while (rows != 1 && isStatic == constantOf(rows).has_value()) {
    AffineExpr rest = divideExactly(
        product(ArrayRef(shape).slice(split.first, split.end - split.first),
                context),
        rows);
    if (rest && constantOf(rest) && split.end > 0) {
      if (isStatic && split.end == rank && rank > 1 && rest != 1)
        break;
      std::fill(&split.inner[split.first], &split.inner[split.end - 1], 1);
      split.inner[split.end - 1] = *constantOf(rest);
      return split;
    }
    if (split.end < rank - !isStatic)
      ++split.end;
    else if (split.first-- == 0)
      break;
  }
  if (!isStatic)
    return std::nullopt;
  return RowSplit{shape, getAffineConstantExpr(1, context),
                  rnn::Extents(*staticShape(shape))};
}

Tensor RowSplit::apart(const Tensor &tensor) const {
  Shape spread = getAffineConstantExprs(inner, rows.getContext());
  spread.insert(spread.begin() + first, rows);
  return tensor.reshape(spread).moveAxis(first, 0);
}

Tensor RowSplit::together(const Tensor &matrix) const {
  Shape whole(ArrayRef(matrix.shape).drop_back(2)), spread = whole;
  int64_t rowAxis = std::ssize(whole);
  spread.push_back(rows);
  spread.append(getAffineConstantExprs(inner, rows.getContext()));
  whole.append(shape);
  return matrix.reshape(spread)
      .moveAxis(rowAxis, rowAxis + first)
      .reshape(whole);
}

RowSplit RowSplit::with(int64_t axis, int64_t extent) const {
  RowSplit other = *this;
  other.shape[axis] =
      getAffineConstantExpr(other.inner[axis] = extent, rows.getContext());
  return other;
}

std::optional<rnn::Layout> importer::linearLayoutOf(AffineExpr place,
                                                    ArrayRef<int64_t> extents) {
  Integers index(extents.size());
  rnn::Layout layout{{}, evaluate(place, index, {})};
  AffineExpr rest = place - layout.offset;
  for (auto [axis, extent] : llvm::enumerate(extents)) {
    index[axis] = extent > 1;
    layout.strides.push_back(evaluate(place, index, {}) - layout.offset);
    index[axis] = 0;
    rest = rest -
           getAffineDimExpr(axis, place.getContext()) * layout.strides.back();
  }
  return simplify(rest, getAffineConstantExprs(extents, place.getContext())) ==
                 0
             ? std::optional(layout)
             : std::nullopt;
}

std::optional<rnn::Loops> importer::loopsThrough(std::vector<int64_t> places) {
  rnn::Loops loops{{}, {{{}, places[0]}}};
  while (places.size() > 1) {
    // The innermost loop's length divides every position at which a run breaks.
    int64_t stride = places[1] - places[0];
    size_t run = places.size();
    for (size_t next = 1; next < places.size(); ++next)
      if (places[next] - places[next - 1] != stride)
        run = std::gcd(run, next);
    if (run == 1)
      return std::nullopt;
    loops.extents.insert(loops.extents.begin(), int64_t(run));
    loops.layouts[0].strides.insert(loops.layouts[0].strides.begin(), stride);
    for (size_t next = 0; next * run < places.size(); ++next)
      places[next] = places[next * run];
    places.resize(places.size() / run);
  }
  return loops;
}

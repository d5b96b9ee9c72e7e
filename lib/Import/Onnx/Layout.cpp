// Operators that rearrange elements. Most only change a view.

#include "Limits.h"
#include "Node.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

static AffineExpr inferExtent(Net &net, AffineExpr total, AffineExpr known) {
  if (AffineExpr quotient = divideExactly(total, known))
    return quotient;
  // After a stride, the sizes cancel only where they are multiples of it. The
  // caller's check of the total then refuses calls with other sizes.
  constexpr int64_t multipleOfStrides = 53760;
  DenseMap<AffineExpr, AffineExpr> multiples;
  known.walk([&](AffineExpr part) {
    if (isa<AffineSymbolExpr>(part))
      multiples[part] = part * multipleOfStrides;
  });
  AffineExpr quotient =
      divideExactly(total.replace(multiples), known.replace(multiples));
  if (quotient && quotient.replace(multiples) == quotient)
    return quotient;
  if (known == 0)
    refuse("-1 cannot stand beside an extent of 0");
  auto [dividend, divisor] = cancel(total, known);
  net.requireAtLeast(divisor, net.number(1), "the size beside -1");
  return simplify(dividend.floorDiv(divisor));
}

static Tensors importReshape(Node &node) {
  Net &net = node.net;
  const Tensor &x = node[0];
  bool allowsZero = node.getFlag("allowzero");
  Shape shape = node.extents(1);
  llvm::for_each(shape, checkMagnitude);
  AffineExpr *inferred = nullptr;
  for (auto [axis, extent] : llvm::enumerate(shape)) {
    if (extent == 0 && !allowsZero)
      extent = x.shape[normalizeAxis(axis, x.rank())];
    if (extent == -1 && !inferred)
      *(inferred = &extent) = net.number(1);
    net.requireAtLeast(extent, net.number(0), "an extent");
  }
  if (inferred)
    *inferred = inferExtent(net, x.size(), product(shape, net.context()));
  net.requireEqual(product(shape, net.context()), x.size(),
                   "for an input of " + net.describe(x.shape) +
                       ", the size of " + net.describe(shape));
  return {x.reshape(shape)};
}

static Tensors importFlatten(Node &node) {
  int64_t axis = node.getInt("axis", 1);
  return {node[0].flatten(
      axis == node[0].rank() ? axis : normalizeAxis(axis, node[0].rank()))};
}

static Tensors importTranspose(Node &node) {
  int64_t rank = node[0].rank();
  Integers order = normalizeAxes(node.findInts("perm").value_or(llvm::to_vector(
                                     llvm::reverse(llvm::seq(rank)))),
                                 rank);
  if (std::ssize(order) != rank)
    refuse("'perm' has {0} axes, and the input {1}", order.size(), rank);
  return {node[0].transpose(order)};
}

static Tensors importSqueeze(Node &node) {
  Tensor x = node[0];
  Integers axes = normalizeAxes(
      node.findMovedInts("axes", 1, 13).value_or(Integers()), x.rank());
  for (int64_t axis = x.rank() - 1; axis >= 0; --axis) {
    if (axes.empty() ? node.net.requireStatic(
                           x.shape[axis], "without 'axes', each extent") == 1
                     : llvm::is_contained(axes, axis)) {
      node.net.requireEqual(x.shape[axis], x.number(1), "axis " + Twine(axis));
      x = x.at(axis, x.number(0));
    }
  }
  return {x};
}

static Tensors importUnsqueeze(Node &node) {
  Tensor x = node[0];
  std::optional<Integers> given = node.findMovedInts("axes", 1, 13);
  if (!given)
    refuse("'axes' is missing");
  Integers axes = normalizeAxes(*given, x.rank() + std::ssize(*given));
  llvm::sort(axes);
  for (int64_t axis : axes)
    x = x.insertAxis(axis);
  return {x};
}

static Tensors importExpand(Node &node) {
  return {node[0].broadcast(
      node.net.broadcastShapes({node[0].shape, node.shape(1)}))};
}

static Tensors importTile(Node &node) {
  const Tensor &x = node[0];
  Shape shape = node.shape(1), from = x.dims();
  if (std::ssize(shape) != x.rank())
    refuse("'repeats' has {0} axes, and the input {1}", shape.size(), x.rank());
  for (auto [repeats, index, extent] : llvm::zip(shape, from, x.shape)) {
    if (repeats != 1 && extent != 0)
      index = index % extent;
    repeats = repeats * extent;
  }
  return {x.view(shape, from)};
}

static Tensors importConcat(Node &node) {
  for (size_t input = 0; input < node.inputs.size(); ++input)
    node.typed(input, node[0].type);
  return {concatenate(node.net, node.inputs,
                      normalizeAxis(node.getInt("axis"), node[0].rank()))};
}

static Shape splitSizes(Node &node, AffineExpr total) {
  int64_t count = static_cast<int64_t>(node.numOutputs());
  if (node.has(1))
    return node.shape(1);
  if (std::optional<Integers> given = node.findMovedInts("split", 1, 13))
    return getAffineConstantExprs(*given, node.net.context());
  if (node.getInt("num_outputs", count) != count || count == 0)
    refuse("'num_outputs' differs from its {0} outputs", count);
  Shape sizes(count, simplify(total.ceilDiv(count)));
  if (node.opset >= 18)
    sizes.back() = total - sizes.front() * (count - 1);
  return sizes;
}

static Tensors importSplit(Node &node) {
  const Tensor &x = node[0];
  int64_t axis = normalizeAxis(node.getInt("axis", 0), x.rank());
  AffineExpr offset = x.number(0);
  Tensors parts;
  for (AffineExpr size : splitSizes(node, x.shape[axis])) {
    node.net.requireAtLeast(size, x.number(0), "a part's size");
    parts.push_back(x.slice(axis, offset, size));
    offset = offset + size;
  }
  node.net.requireEqual(simplify(offset), x.shape[axis],
                        "the sum of the parts' sizes");
  return parts;
}

/// Brings a slice's bound into `low` to `extent` + `low`, where `low` is 0 or
/// -1.
static AffineExpr resolveBound(Net &net, AffineExpr bound, AffineExpr extent,
                               int64_t axis, int64_t low) {
  // No extent is this large.
  constexpr int64_t far = (int64_t(1) << 31) - 2;
  if (std::optional<int64_t> known = constantOf(bound);
      known && (*known >= far || *known <= -far ||
                (std::abs(*known) > largestSize && !constantOf(extent)))) {
    // Only a product of sizes could reach it, and calls are refused that do.
    if (*known < far && *known > -far)
      net.requireAtLeast(net.number(std::abs(*known) - 1), extent,
                         "the slice's bound");
    return *known > 0 ? extent + low : net.number(low);
  }
  if (net.facts.disproves(bound))
    return net.clampBelow(bound + extent, net.number(low), axis, "a bound");
  AffineExpr fromStart = net.clampBelow(bound, net.number(0), axis, "a bound");
  fromStart = net.clampAbove(fromStart, extent + low, axis, "the sliced axis");
  if (net.dependsOnStep(bound))
    return fromStart;
  return net.facts.choose(bound, fromStart,
                          net.facts.max(bound + extent, net.number(low)));
}

static Tensor sliceAxis(Net &net, const Tensor &x, int64_t axis,
                        AffineExpr start, AffineExpr end, int64_t step) {
  if (step == 0)
    refuse("a step is 0");
  step = std::clamp(step, -maxElements, maxElements);
  AffineExpr extent = x.shape[axis];
  int64_t low = step < 0 ? -1 : 0;
  start = resolveBound(net, start, extent, axis, low);
  end = resolveBound(net, end, extent, axis, low);
  if (step < 0)
    start = net.clampBelow(start, net.facts.min(extent - 1, net.number(0)),
                           axis, "the slice's start");
  AffineExpr span = net.clampBelow(step < 0 ? start - end : end - start,
                                   net.number(0), axis, "the slice's length");
  // Where an empty slice starts does not matter.
  Facts::Scope hasElements(net.facts, span - 1);
  return x.slice(axis, net.facts.refine(start), span.ceilDiv(std::abs(step)),
                 step);
}

static Tensors importSlice(Node &node) {
  auto bounds = [&](StringRef name, size_t input) -> Shape {
    if (node.opset >= 10)
      return node.extents(input);
    return getAffineConstantExprs(
        node.findMovedInts(name, input, 10).value_or(Integers()),
        node.net.context());
  };
  Tensor x = node[0];
  Shape starts = bounds("starts", 1), ends = bounds("ends", 2);
  Integers axes = normalizeAxes(
      node.findMovedInts("axes", 3, 10)
          .value_or(llvm::to_vector(llvm::seq(std::ssize(starts)))),
      x.rank());
  Integers steps = node.has(4) ? node.integers(4) : Integers(starts.size(), 1);
  if (!llvm::all_equal({starts.size(), ends.size(), axes.size(), steps.size()}))
    refuse("its starts, ends, axes and steps differ in number");
  for (auto [axis, start, end, step] : llvm::zip(axes, starts, ends, steps))
    x = sliceAxis(node.net, x, axis, start, end, step);
  return {x};
}

/// The `count` elements that continue `x` past its end.
static Tensor continuation(Net &net, const Tensor &x, int64_t axis,
                           AffineExpr count, StringRef mode) {
  AffineExpr extent = x.shape[axis];
  if (count == 0)
    return x.slice(axis, count, count);
  net.requireAtLeast(extent, net.facts.min(count, net.number(1)),
                     "a padded axis");
  if (mode == "edge" || extent == 1)
    return x.slice(axis, extent - 1, count, 0);
  bool wraps = mode == "wrap";
  AffineExpr most = wraps ? extent : extent - 1;
  if (constantOf(count - most) > 0 ||
      (wraps && !net.facts.proves(most - count))) {
    Tensor period = wraps ? x
                          : concatenate(net,
                                        {x.slice(axis, most - 1, most, -1),
                                         x.slice(axis, net.number(1), most)},
                                        axis);
    Shape shape = x.shape, from = x.dims();
    shape[axis] = count;
    from[axis] = from[axis] % period.shape[axis];
    return period.view(shape, from);
  }
  net.requireAtLeast(net.facts.max(most, net.number(0)), count,
                     "the part of an axis that pads it");
  return wraps ? x.slice(axis, net.number(0), count)
               : x.slice(axis, extent - 2, count, -1);
}

static Tensors importPad(Node &node) {
  Net &net = node.net;
  Tensor x = node[0];
  std::string mode =
      node.getChoice("mode", {"constant", "reflect", "edge", "wrap"});
  Shape pads = node.opset >= 11
                   ? node.extents(1)
                   : getAffineConstantExprs(
                         node.findMovedInts("pads", 1, 11).value_or(Integers()),
                         net.context());
  llvm::for_each(pads, checkMagnitude);
  Integers axes = node.has(3) ? normalizeAxes(node.integers(3), x.rank())
                              : llvm::to_vector(llvm::seq(x.rank()));
  if (pads.size() != 2 * axes.size())
    refuse("'pads' has {0} numbers for {1} axes", pads.size(), axes.size());
  Tensor value =
      node.has(2) && node[2].size() != 0
          ? node.scalar(2, x.type)
          : net.scalar(x.type, node.opset < 11 ? node.getFloat("value", 0) : 0);

  // A negative pad crops: after constant padding, and before any other.
  Shape zeros(x.rank(), net.number(0));
  std::array<Shape, 2> added = {zeros, zeros}, removed = added;
  for (auto [position, given] : llvm::enumerate(pads)) {
    size_t side = position / axes.size(), axis = axes[position % axes.size()];
    added[side][axis] = net.clampBelow(given, net.number(0), axis, "a pad");
    removed[side][axis] = simplify(added[side][axis] - given);
  }
  if (mode == "constant")
    x = pad(net, x, value, added[0], added[1], Integers(x.rank(), 1),
            x.memoryOrder());
  for (int64_t axis : axes) {
    AffineExpr lost = removed[0][axis] + removed[1][axis];
    net.requireAtLeast(x.shape[axis], lost, "a cropped axis");
    x = x.slice(axis, removed[0][axis], x.shape[axis] - lost);
    if (mode == "constant")
      continue;
    Tensor head = continuation(net, x.reverse(axis), axis, added[0][axis], mode)
                      .reverse(axis);
    x = concatenate(
        net, {head, x, continuation(net, x, axis, added[1][axis], mode)}, axis);
  }
  return {x};
}

static Tensors importBlocks(Node &node) {
  Net &net = node.net;
  const Tensor &x = node[0];
  requireRank(x, 4, 4, "the input");
  int64_t size = node.getInt("blocksize");
  constexpr int64_t largest = 1 << 15;
  if (size < 1 || size > largest)
    refuse("'blocksize' is {0}, and must be from 1 to {1}", size, largest);
  bool isDepthLast = node.getChoice("mode", {"DCR", "CRD"}) == "DCR";
  auto divided = [&](int64_t axis, int64_t divisor) {
    AffineExpr quotient = simplify(x.shape[axis].floorDiv(divisor));
    net.requireEqual(x.shape[axis], quotient * divisor,
                     "in whole blocks, axis " + Twine(axis));
    return quotient;
  };
  AffineExpr batch = x.shape[0], block = net.number(size);
  // From [N, C, H, block, W, block] to the order of the deep tensor's axes.
  Integers order =
      isDepthLast ? Integers{0, 3, 5, 1, 2, 4} : Integers{0, 1, 3, 5, 2, 4};
  if (node.op() == "SpaceToDepth") {
    AffineExpr height = divided(2, size), width = divided(3, size);
    return {
        compact(net, x.reshape({batch, x.shape[1], height, block, width, block})
                         .transpose(order))
            .reshape({batch, x.shape[1] * size * size, height, width})};
  }
  AffineExpr depth = divided(1, size * size);
  Shape spread = {batch, depth, x.shape[2], block, x.shape[3], block};
  return {compact(net, x.reshape(applyPermutation(spread, order))
                           .transpose(invertPermutationVector(order)))
              .reshape({batch, depth, x.shape[2] * size, x.shape[3] * size})};
}

Family importer::layoutFamily() {
  static constexpr Operator operators[] = {
      {"Concat", Operator::any, importConcat},
      {"DepthToSpace", 1, importBlocks},
      {"Expand", 2, importExpand},
      {"Flatten", 1, importFlatten},
      {"Pad", 4, importPad},
      {"Reshape", 2, importReshape},
      {"Slice", 5, importSlice},
      {"SpaceToDepth", 1, importBlocks},
      {"Split", 2, importSplit},
      {"Squeeze", 2, importSqueeze},
      {"Tile", 2, importTile},
      {"Transpose", 1, importTranspose},
      {"Unsqueeze", 2, importUnsqueeze}};
  return {"Layout", operators};
}

// Resizing, one axis at a time: a table says which inputs each output reads,
// and with what weights.

#include "Advice.h"
#include "Limits.h"
#include "Node.h"
#include "Reductions.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

namespace {
struct Axis {
  int64_t index;
  AffineExpr inputs, outputs;
  /// Without one, it is the ratio of the extents.
  std::optional<float> scale;
  double start = 0, end = 1;
};

class Resizer {
public:
  explicit Resizer(Node &node);
  Tensor resize(Tensor x);

private:
  void applySizes(const Shape &sizes);
  Scalar sourceOf(const Point &p, const Axis &axis) const;
  Scalar weightAt(Scalar distance) const;
  Tensor pickNearest(const Tensor &x, const Axis &axis);
  Tensor interpolate(const Tensor &x, const Axis &axis);
  Tensor extrapolate(const Tensor &x, const Axis &axis);

  Node &node;
  Net &net;
  std::string mode, coordinates, rounding;
  bool antialiases, excludesOutside;
  float cubicA, outsideValue;
  SmallVector<Axis> axes;
};
} // namespace

static Array readFloats(Node &node, size_t input, size_t count,
                        StringRef name) {
  node.net.requireShape(node.typed(input, float32, name),
                        node.net.number(int64_t(count)), name);
  if (!node[input].isConstant())
    refuse("'{0}' must be known when compiling; {1}", name,
           adviceToFix(node.net, node[input]));
  return node[input].toArray();
}

/// An open extent needs a scale that is a simple fraction.
static AffineExpr scaleExtent(Net &net, AffineExpr extent, float scale) {
  constexpr int64_t largestPart = 1 << 12;
  if (!(scale > 0 && scale <= largestPart))
    refuse("a scale is {0}, and must be above 0 and at most {1}", scale,
           largestPart);
  for (int64_t below = 1; below <= largestPart && !constantOf(extent); ++below)
    if (double above = std::round(double(scale) * double(below));
        float(above / double(below)) == scale)
      return simplify((extent * int64_t(above)).floorDiv(below));
  int64_t known = net.requireStatic(extent, "a resized axis");
  return net.number(scale == 1 ? known : int64_t(float(known) * scale));
}

Resizer::Resizer(Node &node) : node(node), net(node.net) {
  bool isOld = node.opset < 11 || node.op() == "Upsample";
  mode = node.getChoice("mode", {"nearest", "linear", "cubic"});
  coordinates =
      isOld
          ? "asymmetric"
          : node.getChoice("coordinate_transformation_mode",
                           {"half_pixel", "half_pixel_symmetric",
                            "pytorch_half_pixel", "align_corners", "asymmetric",
                            "tf_half_pixel_for_nn", "tf_crop_and_resize"});
  rounding = isOld ? ""
                   : node.getChoice("nearest_mode",
                                    {"round_prefer_floor", "round_prefer_ceil",
                                     "floor", "ceil"});
  antialiases = node.getFlag("antialias");
  excludesOutside = node.getFlag("exclude_outside");
  cubicA = node.getFloat("cubic_coeff_a", -0.75);
  outsideValue = node.getFloat("extrapolation_value", 0);
  const Tensor &x = node[0];
  for (int64_t index : normalizeAxes(
           node.findInts("axes").value_or(llvm::to_vector(llvm::seq(x.rank()))),
           x.rank()))
    axes.push_back({index, x.shape[index]});

  auto isGiven = [&](size_t input) {
    return node.has(input) && node[input].size() != 0;
  };
  size_t scalesInput = isOld ? 1 : 2;
  if (isGiven(scalesInput) == isGiven(3))
    refuse("it needs either scales or sizes");
  if (isGiven(3)) {
    applySizes(node.shape(3));
  } else {
    node.getChoice("keep_aspect_ratio_policy", {"stretch"});
    Array scales = readFloats(node, scalesInput, axes.size(), "scales");
    for (auto [i, axis] : llvm::enumerate(axes)) {
      axis.scale = float(scales.getFloat(int64_t(i)));
      axis.outputs = scaleExtent(net, axis.inputs, *axis.scale);
    }
  }
  if (coordinates != "tf_crop_and_resize")
    return;
  Array region = readFloats(node, 1, 2 * axes.size(), "roi");
  for (auto [i, axis] : llvm::enumerate(axes)) {
    axis.start = region.getFloat(int64_t(i));
    axis.end = region.getFloat(int64_t(i + axes.size()));
  }
}

void Resizer::applySizes(const Shape &sizes) {
  if (sizes.size() != axes.size())
    refuse("'sizes' has {0} numbers for {1} axes", sizes.size(), axes.size());
  std::string policy = node.getChoice("keep_aspect_ratio_policy",
                                      {"stretch", "not_larger", "not_smaller"});
  SmallVector<float> ratios;
  for (auto [axis, size] : llvm::zip(axes, sizes)) {
    axis.outputs = size;
    if (policy != "stretch")
      ratios.push_back(
          float(net.requireStatic(size, "a size")) /
          float(std::max<int64_t>(
              net.requireStatic(axis.inputs, "a resized axis"), 1)));
  }
  if (policy == "stretch")
    return;
  for (Axis &axis : axes) {
    axis.scale = policy == "not_larger" ? *llvm::min_element(ratios)
                                        : *llvm::max_element(ratios);
    axis.outputs =
        net.number(std::llround(*axis.scale * float(*constantOf(axis.inputs))));
  }
}

/// Where output `p.index(0)` lies among the inputs. Each step is rounded to
/// float32, as in ONNX Runtime, even in a table that is folded.
Scalar Resizer::sourceOf(const Point &p, const Axis &axis) const {
  auto rounded = [](Scalar x) { return x.to(float32).to(float64); };
  Scalar output = p.index(0).to(float64),
         inputs = p.evaluate(axis.inputs).to(float64),
         outputs = p.evaluate(axis.outputs).to(float64);
  Scalar scale =
      axis.scale ? output.number(*axis.scale) : rounded(outputs / inputs);
  Scalar isSingle = equal(outputs, 1),
         spread = rounded(output * (inputs - 1) / max(outputs - 1, 1));
  if (coordinates == "asymmetric")
    return rounded(output / scale);
  if (coordinates == "align_corners")
    return spread;
  if (coordinates == "tf_crop_and_resize")
    return rounded(
        select(isSingle, (axis.start + axis.end) / 2 * (inputs - 1),
               axis.start * (inputs - 1) + (axis.end - axis.start) * spread));
  Scalar centre = rounded((output + 0.5) / scale);
  if (coordinates == "tf_half_pixel_for_nn")
    return centre;
  if (coordinates == "half_pixel_symmetric")
    centre = centre + inputs / 2 * (1 - outputs / rounded(scale * inputs));
  return select(coordinates == "pytorch_half_pixel" ? isSingle
                                                    : less(output, 0),
                0, rounded(centre - 0.5));
}

static Tensor tabulate(Net &net, const ElementType *type, const Shape &shape,
                       function_ref<Scalar(Point &)> body) {
  return generateInOrder(net, type, net.scalar(type, 0).broadcast(shape), body);
}

static Scalar clampedIndex(const Point &p, Scalar place, const Axis &axis) {
  return clamp(place.to(int64), 0, p.evaluate(axis.inputs - 1));
}

Tensor Resizer::pickNearest(const Tensor &x, const Axis &axis) {
  Tensor indices = tabulate(net, int64, {axis.outputs}, [&](Point &p) {
    Scalar source = sourceOf(p, axis);
    if (rounding == "round_prefer_floor")
      source = source - 0.5;
    else if (rounding == "round_prefer_ceil")
      source = source + 0.5;
    bool roundsUp = rounding == "ceil" || rounding == "round_prefer_floor" ||
                    (rounding.empty() && axis.scale < 1);
    return clampedIndex(p,
                        roundsUp ? source.apply<math::CeilOp>()
                                 : source.apply<math::FloorOp>(),
                        axis);
  });
  Shape shape = x.shape;
  shape[axis.index] = axis.outputs;
  return generateInOrder(net, x.type, indices.view(shape, x.dim(axis.index)),
                         [&](Point &p) {
                           Scalars position = p.indices(0, x.rank());
                           position[axis.index] = p[0];
                           return p.read(x, position);
                         });
}

Scalar Resizer::weightAt(Scalar distance) const {
  Scalar d = abs(distance);
  if (mode == "linear")
    return max(1 - d, 0);
  double a = cubicA;
  return select(atMost(d, 1), ((a + 2) * d - (a + 3)) * d * d + 1,
                select(less(d, 2), a * (((d - 5) * d + 8) * d - 4), 0));
}

Tensor Resizer::interpolate(const Tensor &x, const Axis &axis) {
  // Against aliasing, the filter is stretched by as much as the axis shrinks.
  double shrink = 1;
  if (antialiases)
    shrink = std::fmin(
        axis.scale
            ? *axis.scale
            : double(net.requireStatic(axis.outputs, "a size")) /
                  double(net.requireStatic(axis.inputs, "a resized axis")),
        1);
  auto reach = int64_t(std::fmin(std::ceil((mode == "linear" ? 1 : 2) / shrink),
                                 double(largestSize)));
  Shape table = {axis.outputs, net.number(2 * reach)};
  auto placeOf = [&](Point &p) {
    return sourceOf(p, axis).apply<math::FloorOp>() + p.index(1).to(float64) -
           double(reach - 1);
  };
  Tensor indices = tabulate(net, int64, table, [&](Point &p) {
    return clampedIndex(p, placeOf(p), axis);
  });
  Tensor weights = tabulate(net, float32, table, [&](Point &p) {
    Scalar place = placeOf(p),
           weight = weightAt((place - sourceOf(p, axis)) * shrink);
    if (excludesOutside)
      weight = select(equal(clampedIndex(p, place, axis), place.to(int64)),
                      weight, 0);
    return weight.to(float32);
  });
  if (antialiases || excludesOutside)
    weights = map(net, float32,
                  {weights, reduceBy(net, rnn::Reduction::Sum, weights, 1)},
                  [](Point &p) { return p[0] / p[1]; });
  Shape shape = x.shape, from = {x.dim(axis.index), x.dim(x.rank())};
  shape[axis.index] = axis.outputs;
  shape.push_back(table[1]);
  Tensor sums = reduce(
      net, {indices.view(shape, from), weights.view(shape, from)}, x.rank(),
      net.scalar(float32, 0),
      [&](Point &p) {
        Scalars position = p.indices(0, x.rank());
        position[axis.index] = p[0];
        return Scalars{p[2] + p[1] * p.read(x, position)};
      },
      Order::RowMajor)[0];
  return dropAxes(sums, {x.rank()});
}

Tensor Resizer::extrapolate(const Tensor &x, const Axis &axis) {
  Tensor isInside = tabulate(net, boolean, {axis.outputs}, [&](Point &p) {
    Scalar source = sourceOf(p, axis);
    return both(atMost(0, source),
                atMost(source, p.evaluate(axis.inputs - 1).to(float64)));
  });
  return map(net, x.type, {x, isInside.view(x.shape, x.dim(axis.index))},
             [&](Point &p) { return select(p[1], p[0], outsideValue); });
}

Tensor Resizer::resize(Tensor x) {
  llvm::erase_if(axes, [](const Axis &axis) {
    return areEqual(axis.inputs, axis.outputs) && axis.scale.value_or(1) == 1 &&
           axis.start == 0 && axis.end == 1;
  });
  // The result lies in memory as the input does.
  Integers order = x.memoryOrder(), inverse = invertPermutationVector(order);
  x = x.transpose(order);
  for (Axis &axis : axes)
    axis.index = inverse[axis.index];
  // An inner axis costs most for each element, so it comes while they are few.
  llvm::sort(axes,
             [](const Axis &a, const Axis &b) { return a.index > b.index; });
  for (const Axis &axis : axes) {
    checkMagnitude(axis.outputs);
    net.requireAtLeast(axis.inputs, net.facts.min(axis.outputs, net.number(1)),
                       "a resized axis");
    x = mode == "nearest" ? pickNearest(x, axis) : interpolate(x, axis);
  }
  if (coordinates == "tf_crop_and_resize")
    for (const Axis &axis : axes)
      x = extrapolate(x, axis);
  return x.transpose(inverse);
}

static Tensors importResize(Node &node) {
  if (node.getString("mode", "nearest") != "nearest")
    node.typed(0, float32);
  return {Resizer(node).resize(node[0])};
}

Family importer::resizingFamily() {
  static constexpr Operator operators[] = {{"Resize", 4, importResize},
                                           {"Upsample", 2, importResize}};
  return {"Resizing", operators};
}

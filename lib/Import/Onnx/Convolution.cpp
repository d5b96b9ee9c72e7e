// Convolutions and pools. They keep channels innermost, whatever ONNX's order.

#include "Limits.h"
#include "LoopCell.h"
#include "Reductions.h"
#include "Systems.h"
#include "Windows.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

static Integers tapAxes(size_t count) {
  return llvm::to_vector(llvm::seq<int64_t>(count + 1, 2 * count + 1));
}

/// Drops the taps that only ever meet padding, as on a very short input.
static void pruneTaps(const Tensor &x, Tensor &weights, WindowAxes &axes) {
  for (auto [i, axis] : llvm::enumerate(axes)) {
    std::optional<Integers> known =
        staticShape({x.shape[i + 2], axis.before, axis.outputs});
    if (!known)
      continue;
    int64_t filled = ((*known)[0] - 1) * axis.spread + 1, before = (*known)[1],
            outputs = (*known)[2];
    int64_t first = llvm::divideCeilSigned(before - (outputs - 1) * axis.stride,
                                           axis.dilation);
    first = std::clamp<int64_t>(first, 0, axis.taps - 1);
    int64_t last =
        std::clamp(llvm::divideFloorSigned(before + filled - 1, axis.dilation),
                   first, axis.taps - 1);
    axis.taps = last - first + 1;
    axis.before = axis.before - first * axis.dilation;
    weights = weights.slice(i + 2, x.number(first), x.number(axis.taps));
  }
}

/// For groups too narrow or too many for the packed kernels.
static Tensor convolveByLoops(Net &net, const Tensor &windows,
                              const Tensor &weights, const Tensor &bias,
                              int64_t groups, size_t count) {
  auto grouped = [&](const Tensor &tensor, int64_t axis) {
    Shape shape = tensor.shape;
    shape[axis] = shape[axis].floorDiv(groups);
    shape.insert(shape.begin() + axis, net.number(groups));
    return tensor.reshape(shape);
  };
  // Both as [..., K..., group, output in the group, input in the group].
  int64_t groupAxis = windows.rank() - 1;
  Tensor x = grouped(windows, groupAxis).insertAxis(groupAxis + 1);
  Tensor w = grouped(weights.moveAxis(0, count), count);
  Integers summed = tapAxes(count);
  summed.push_back(groupAxis + 2);
  Shape shape(ArrayRef(windows.shape).take_front(count + 1));
  shape.push_back(weights.shape[0]);
  Tensor result =
      dropAxes(contract(net, {x, w}, summed), summed).reshape(shape);
  return bias ? map(net, float32, {result, bias},
                    [](Point &p) { return p[0] + p[1]; })
              : result;
}

/// `weights` are [M, C / groups, K...].
static Tensor convolve(Node &node, Tensor weights, WindowAxes axes,
                       int64_t groups) {
  Net &net = node.net;
  Tensor x = node.typed(0, float32),
         bias = node.has(2) ? node.typed(2, float32, "B") : Tensor();
  int64_t last = x.rank() - 1;
  int64_t outputs = *constantOf(weights.shape[0]) / groups,
          inputs = *constantOf(weights.shape[1]);
  net.requireEqual(x.shape[1], net.number(inputs * groups),
                   "for the input " + net.describe(x.shape) + " and W " +
                       net.describe(node[1].shape) +
                       ", the number of channels");
  if (bias)
    net.requireShape(bias, weights.shape[0], "B");
  pruneTaps(x, weights, axes);
  weights = weights.moveAxis(1, last);
  Tensor windows = gatherWindows(net, x, axes, net.scalar(float32, 0));
  bool isInCell = net.cell && net.cell->varies(x);
  if (!isInCell && windows.storage == x.storage && x.shape[1] != 1 &&
      x.memoryOrder().back() != 1)
    windows =
        gatherWindows(net, compact(net, x.moveAxis(1, last)).moveAxis(last, 1),
                      axes, net.scalar(float32, 0));

  constexpr int64_t mostGroups = 16;
  if (groups > mostGroups || (groups > 1 && inputs == 1))
    return convolveByLoops(net, windows, weights, bias, groups, axes.size())
        .moveAxis(last, 1);
  std::vector<Linear> parts;
  for (int64_t group = 0; group < groups; ++group) {
    auto share = [&](const Tensor &tensor, int64_t axis, int64_t size) {
      return tensor ? tensor.slice(axis, net.number(group * size),
                                   net.number(size))
                    : tensor;
    };
    parts.push_back({share(windows, windows.rank() - 1, inputs),
                     share(weights, 0, outputs), share(bias, 0, outputs)});
  }
  return applyLinear(net, parts).moveAxis(last, 1);
}

static std::pair<WindowAxes, int64_t> readKernel(Node &node) {
  const Tensor &weights = node.typed(1, float32, "W");
  requireRank(node[0], 3, INT64_MAX, "the input");
  requireRank(weights, node[0].rank(), node[0].rank(), "W");
  Integers shape = llvm::map_to_vector(weights.shape, [&](AffineExpr extent) {
    return node.net.requireStatic(extent, "the shape of W");
  });
  int64_t groups = node.getInt("group", 1);
  if (groups < 1 || shape[0] % groups != 0 || llvm::is_contained(shape, 0))
    refuse("W, of shape {0}, does not fall into {1} groups",
           describeShape(shape), groups);
  return {readWindows(node, ArrayRef(shape).drop_front(2)), groups};
}

static Tensors importConv(Node &node) {
  auto [axes, groups] = readKernel(node);
  countOutputs(node, axes, false);
  return {convolve(node, node[1], axes, groups)};
}

/// A convolution, with the kernel flipped, of the input spread out by the
/// stride.
static Tensors importConvTranspose(Node &node) {
  Net &net = node.net;
  auto [axes, groups] = readKernel(node);
  std::string mode = readAutoPad(node);
  Integers extra = readPerAxis(node, "output_padding", axes.size(), 0);
  std::optional<Integers> wanted = node.findInts("output_shape");
  if (wanted && wanted->size() != axes.size() &&
      wanted->size() != axes.size() + 2)
    refuse("'output_shape' has {0} numbers for {1} axes", wanted->size(),
           axes.size());

  Shape shape = node[1].shape;
  shape[0] = shape[0].floorDiv(groups);
  shape.insert(shape.begin(), net.number(groups));
  Tensor weights = node[1].reshape(shape).moveAxis(1, 2);
  shape = weights.shape;
  shape[1] = shape[1] * groups;
  weights = weights.reshape(Shape(ArrayRef(shape).drop_front()));
  for (auto [i, axis] : llvm::enumerate(axes)) {
    AffineExpr extent = node[0].shape[i + 2];
    net.requireAtLeast(extent, net.number(1), "a spatial axis");
    AffineExpr full = (extent - 1) * axis.stride + axis.reach() + extra[i];
    axis.outputs = simplify(full - axis.before - axis.after);
    if (wanted || StringRef(mode).starts_with("SAME")) {
      axis.outputs =
          wanted ? net.number(ArrayRef(*wanted).take_back(axes.size())[i])
                 : extent * axis.stride;
      checkMagnitude(axis.outputs);
      int64_t total = std::max<int64_t>(
          net.requireStatic(simplify(full - axis.outputs), "the padding"), 0);
      axis.before =
          net.number(mode == "SAME_UPPER" ? total / 2 : total - total / 2);
    }
    net.requireAtLeast(axis.outputs, net.number(0), "an axis of the result");
    axis.before = axis.reach() - 1 - axis.before;
    axis.spread = std::exchange(axis.stride, 1);
    axis.after = simplify(axis.outputs + axis.reach() - 2 - axis.before -
                          (extent - 1) * axis.spread);
    weights = weights.reverse(i + 2);
  }
  return {convolve(node, weights, axes, groups)};
}

static Tensors importMaxPool(Node &node) {
  Net &net = node.net;
  const Tensor &x = node.numeric(0);
  WindowAxes axes = readWindows(node, {});
  countOutputs(node, axes, node.getFlag("ceil_mode"));
  bool isColumnMajor = node.getFlag("storage_order");
  Integers taps = tapAxes(axes.size());
  Tensor windows = gatherWindows(net, x, axes, extreme(net, x.type, -1));
  Tensor largest = reduceBy(net, rnn::Reduction::Max, windows, taps);
  Tensors results = {largest};
  if (node.wantsOutput(1)) {
    // Among equal elements the first wins, and padding never does.
    auto placeOf = [&](bool columnMajor) {
      Tensor places = generate(net, int64, x, [&](Point &p) {
        AffineExpr place = x.dim(0) * x.shape[1] + x.dim(1);
        for (int64_t i = 2; i < x.rank(); ++i) {
          int64_t axis = columnMajor ? x.rank() + 1 - i : i;
          place = place * x.shape[axis] + x.dim(axis);
        }
        return p.evaluate(place);
      });
      return gatherWindows(net, places, axes, extreme(net, int64, 1));
    };
    Tensor none = extreme(net, int64, 1);
    results.push_back(reduce(
        net, {windows, largest, placeOf(false), placeOf(isColumnMajor)}, taps,
        {none, none}, [](Point &p) {
          Scalar wins = both(negate(less(p[0], p[1])), less(p[2], p[4]));
          return Scalars{select(wins, p[2], p[4]), select(wins, p[3], p[5])};
        })[1]);
  }
  for (Tensor &result : results)
    result = dropAxes(result, taps).moveAxis(x.rank() - 1, 1);
  return results;
}

static Tensors importAveragePool(Node &node) {
  Net &net = node.net;
  const Tensor &x = node.typed(0, float32);
  WindowAxes axes = readWindows(node, {});
  countOutputs(node, axes, node.getFlag("ceil_mode"));
  Integers taps = tapAxes(axes.size());
  auto sumWindows = [&](const Tensor &tensor) {
    Tensor windows = gatherWindows(net, tensor, axes, net.scalar(float32, 0));
    return dropAxes(reduceBy(net, rnn::Reduction::Sum, windows, taps), taps);
  };
  Tensor sums = sumWindows(x);
  Shape counted = x.shape;
  counted[0] = counted[1] = net.number(1);
  if (node.getFlag("count_include_pad"))
    for (auto [i, axis] : llvm::enumerate(axes))
      counted[i + 2] =
          simplify(counted[i + 2] + std::exchange(axis.before, net.number(0)) +
                   std::exchange(axis.after, net.number(0)));
  Tensor counts = sumWindows(net.scalar(float32, 1).broadcast(counted));
  return {map(net, float32, {sums, counts}, [](Point &p) {
            return p[0] / p[1];
          }).moveAxis(x.rank() - 1, 1)};
}

static Tensors importGlobalPool(Node &node) {
  const Tensor &x = node.typed(0, float32);
  requireRank(x, 2, INT64_MAX, "the input");
  Integers axes = llvm::to_vector(llvm::seq<int64_t>(2, x.rank()));
  return {node.op() == "GlobalMaxPool"
              ? reduceBy(node.net, rnn::Reduction::Max, x, axes)
              : mean(node.net, x, axes)};
}

Family importer::windowFamily() {
  static constexpr Operator operators[] = {
      {"AveragePool", 1, importAveragePool},
      {"Conv", 3, importConv},
      {"ConvTranspose", 3, importConvTranspose},
      {"GlobalAveragePool", 1, importGlobalPool},
      {"GlobalMaxPool", 1, importGlobalPool},
      {"MaxPool", 1, importMaxPool}};
  return {"Convolution and pooling", operators};
}

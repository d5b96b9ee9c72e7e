// Convolutions keep channels innermost, whatever ONNX's order.

#include "Limits.h"
#include "LoopCell.h"
#include "Products.h"
#include "Quantized.h"
#include "Reductions.h"
#include "Systems.h"
#include "Windows.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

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
static Tensor convolve(Node &node, Tensor weights, const Tensor &bias,
                       WindowAxes axes, int64_t groups) {
  Net &net = node.net;
  Tensor x = node[0];
  int64_t last = x.rank() - 1;
  int64_t outputs = *constantOf(weights.shape[0]) / groups,
          inputs = *constantOf(weights.shape[1]);
  net.requireEqual(x.shape[1], net.number(inputs * groups),
                   "for the input " + net.describe(x.shape) + " and W " +
                       net.describe(node[1].shape) +
                       ", the number of channels");
  pruneTaps(x, weights, axes);
  weights = weights.moveAxis(1, last);
  constexpr int64_t mostGroups = 16;
  bool needsLoops =
      x.type != float32 || groups > mostGroups || (groups > 1 && inputs == 1);
  Tensor scaleOfX = needsLoops ? Tensor() : takeScale(net, x, weights),
         zero = net.scalar(x.type, 0);
  Tensor windows = gatherWindows(net, x, axes, zero);
  bool isInCell = net.cell && net.cell->varies(x);
  if (!isInCell && windows.storage == x.storage && x.shape[1] != 1 &&
      x.memoryOrder().back() != 1)
    windows = gatherWindows(
        net, compact(net, x.moveAxis(1, last)).moveAxis(last, 1), axes, zero);

  if (needsLoops)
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
                     share(weights, 0, outputs), share(bias, 0, outputs),
                     scaleOfX});
  }
  return applyLinear(net, parts).moveAxis(last, 1);
}

static std::pair<WindowAxes, int64_t> readKernel(Node &node) {
  const Tensor &weights = node[1];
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

static Tensor readBias(Node &node, AffineExpr channels) {
  if (!node.has(2))
    return {};
  node.net.requireShape(node.typed(2, float32, "B"), channels, "B");
  return node[2];
}

Tensor importer::convolveInputs(Node &node) {
  auto [axes, groups] = readKernel(node);
  countOutputs(node, axes, false);
  return convolve(node, node[1], readBias(node, node[1].shape[0]), axes,
                  groups);
}

static void requireFloats(const Node &node) {
  node.typed(0, float32);
  node.typed(1, float32, "W");
}

static Tensors importConv(Node &node) {
  requireFloats(node);
  return {convolveInputs(node)};
}

/// An output meets only every stride-th tap of a transposed convolution. So
/// those that lie between two inputs are the channels of a plain one, with
/// fewer taps. `weights` are [M, C / groups, K...].
static Tensor convolveByPhases(Node &node, Tensor weights, Tensor bias,
                               const WindowAxes &axes, int64_t groups) {
  Net &net = node.net;
  int64_t count = std::ssize(axes), rank = count + 2;
  AffineExpr outputs = weights.shape[0].floorDiv(groups);
  Shape zeros(rank, net.number(0)), after = zeros;
  Integers spreads(rank, 1);
  WindowAxes coarse;
  for (auto [i, axis] : llvm::enumerate(axes)) {
    int64_t taps = llvm::divideCeilSigned(axis.reach(), axis.stride);
    after[i + 2] = net.number(taps * axis.stride - axis.reach());
    spreads[i + 2] = axis.dilation;
    AffineExpr blocks =
        simplify((axis.before + axis.outputs).ceilDiv(axis.stride));
    coarse.push_back({taps, 1, 1, 1, net.number(taps - 1),
                      simplify(blocks - node[0].shape[i + 2]), blocks});
  }
  weights = pad(net, weights, net.scalar(float32, 0), zeros, after, spreads,
                llvm::to_vector(llvm::seq(rank)));
  // As [group, phases..., output in the group, input in the group, taps...].
  Shape channels = {net.number(groups)}, kernel = {weights.shape[1]};
  Shape from = {weights.dim(0) * outputs + weights.dim(count + 1),
                weights.dim(rank)};
  for (auto [i, axis, window] : llvm::enumerate(axes, coarse)) {
    channels.push_back(net.number(axis.stride));
    kernel.push_back(net.number(window.taps));
    from.push_back((window.taps - 1 - weights.dim(rank + 1 + i)) * axis.stride +
                   weights.dim(1 + i));
  }
  channels.push_back(outputs);
  AffineExpr width = product(channels, net.context());
  weights = weights.view(
      llvm::to_vector(llvm::concat<AffineExpr>(channels, kernel)), from);
  kernel.insert(kernel.begin(), width);
  if (bias)
    bias = bias.view(channels, from[0]).reshape({width});
  Tensor y = convolve(node, weights.reshape(kernel), bias, coarse, groups)
                 .moveAxis(1, rank - 1);

  // From [N, blocks..., group, phases..., output] to [N, positions..., M].
  Shape shape(ArrayRef(y.shape).drop_back()), merged = {y.shape[0]};
  shape.append(channels);
  Integers order = {0};
  for (auto [i, axis] : llvm::enumerate(axes)) {
    order.append({int64_t(1 + i), int64_t(rank + i)});
    merged.push_back(shape[1 + i] * axis.stride);
  }
  order.append({count + 1, rank + count});
  merged.push_back(outputs * groups);
  y = compact(net, y.reshape(shape).transpose(order)).reshape(merged);
  y = net.adopt(float32, materialize(net, y), merged);
  for (auto [i, axis] : llvm::enumerate(axes))
    y = y.slice(1 + i, axis.before, axis.outputs);
  return y.moveAxis(rank - 1, 1);
}

static Tensors importConvTranspose(Node &node) {
  Net &net = node.net;
  requireFloats(node);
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
  double phases = 1, gaps = 1;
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
    phases *= double(axis.stride);
    gaps *= double(axis.dilation);
  }
  Tensor bias = readBias(node, weights.shape[0]);
  // The zeros of the other form cost less than the phases' last copy, where
  // they are few. A stream and a cell know only that form.
  constexpr double fewPhases = 2;
  if (phases > gaps * (groups > 1 ? fewPhases : 1) && !net.cell &&
      !net.clamps.isForChunks &&
      phases * double(*constantOf(weights.shape[0])) <= rnn::maxWidth)
    return {convolveByPhases(node, weights, bias, axes, groups)};
  // A convolution, with the kernel flipped, of the input spread by the stride.
  for (auto [i, axis] : llvm::enumerate(axes)) {
    AffineExpr extent = node[0].shape[i + 2];
    axis.before = axis.reach() - 1 - axis.before;
    axis.spread = std::exchange(axis.stride, 1);
    axis.after = simplify(axis.outputs + axis.reach() - 2 - axis.before -
                          (extent - 1) * axis.spread);
    weights = weights.reverse(i + 2);
  }
  return {convolve(node, weights, bias, axes, groups)};
}

Family importer::convolutionFamily() {
  static constexpr Operator operators[] = {
      {"Conv", 3, importConv}, {"ConvTranspose", 3, importConvTranspose}};
  return {"Convolution", operators};
}

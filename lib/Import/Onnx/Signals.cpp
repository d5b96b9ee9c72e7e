// Spectra, and the windows and filters that go with them.

#include "Floats.h"
#include "Fourier.h"
#include "Limits.h"
#include "Node.h"

#include <numbers>

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

static int64_t requireLength(Net &net, AffineExpr extent, const Twine &what) {
  int64_t length = net.requireStatic(extent, what);
  if (length < 1 || length > longestTransform)
    refuse("{0} is {1}, and must be from 1 to {2}", what.str(), length,
           longestTransform);
  return length;
}

static bool isComplex(Net &net, const Tensor &x) {
  int64_t parts = net.requireStatic(x.shape.back(), "the last axis");
  if (parts != 1 && parts != 2)
    refuse("the input has the shape {0}, and must end in 1 for real numbers or "
           "2 for complex ones",
           net.describe(x.shape));
  return parts == 2;
}

/// Cuts the signal's axis, or pads it with zeros.
static Tensor fitTo(Net &net, const Tensor &x, int64_t length) {
  int64_t axis = x.rank() - 2;
  Shape before(x.rank(), net.number(0)), after = before;
  after[axis] = net.facts.max(simplify(length - x.shape[axis]), net.number(0));
  return pad(net, x, net.scalar(float32, 0), before, after,
             Integers(x.rank(), 1), x.memoryOrder())
      .slice(axis, net.number(0), net.number(length));
}

static Tensor keepOneSide(const Tensor &spectrum) {
  int64_t axis = spectrum.rank() - 2;
  return spectrum.slice(axis, spectrum.number(0),
                        spectrum.shape[axis].floorDiv(2) + 1);
}

static Tensor tabulate(Net &net, ArrayRef<int64_t> shape,
                       function_ref<double(int64_t)> valueAt) {
  Budget::current().spendBytes(llvm::product_of(shape) * float32->bytes);
  Array array(float32, shape);
  for (int64_t i = 0; i < array.size(); ++i)
    array.setFloat(i, valueAt(i));
  return Tensor::ofArray(net.context(), std::move(array));
}

static Tensor times(Net &net, const Tensor &a, const Tensor &b,
                    const ElementType *type = float32) {
  return map(net, type, {cast(net, a, type), cast(net, b, type)},
             [](Point &p) { return p[0] * p[1]; });
}

static Tensors importDft(Node &node) {
  Net &net = node.net;
  Tensor x = node.typed(0, float32);
  requireRank(x, 2, INT64_MAX, "the input");
  int64_t last = x.rank() - 1;
  int64_t axis = normalizeAxis(
      node.opset < 20 ? node.getInt("axis", 1)
      : node.has(2)   ? net.requireStatic(node.extent(2), "the axis")
                      : -2,
      x.rank());
  if (axis == last)
    refuse("the last axis holds the parts of a number, not a signal");
  bool isInverse = node.getFlag("inverse"),
       isOneSided = node.getFlag("onesided");
  if (isComplex(net, x) != isInverse && isOneSided)
    refuse("with 'onesided', the input must be {0}",
           isInverse ? "complex" : "real");
  x = x.moveAxis(axis, last - 1);
  AffineExpr given = x.shape[last - 1];
  int64_t length = requireLength(net,
                                 node.has(1)               ? node.extent(1)
                                 : isInverse && isOneSided ? 2 * (given - 1)
                                                           : given,
                                 "the transform's length");
  if (!isInverse) {
    x = transform(net, fitTo(net, x, length), false);
    return {(isOneSided ? keepOneSide(x) : x).moveAxis(last - 1, axis)};
  }
  // On one side, a bin also stands for its mirror image.
  int64_t bins = isOneSided ? length / 2 + 1 : length;
  x = times(
      net, fitTo(net, x, bins), tabulate(net, {bins, 1}, [&](int64_t bin) {
        return (isOneSided && 2 * bin % length != 0 ? 2 : 1) / double(length);
      }));
  x = transform(net, fitTo(net, x, length), true);
  return {x.slice(last, net.number(0), net.number(isOneSided ? 1 : 2))
              .moveAxis(last - 1, axis)};
}

static Tensors importStft(Node &node) {
  Net &net = node.net;
  Tensor x = node.typed(0, float32, "signal");
  requireRank(x, 2, 3, "the signal");
  // PyTorch leaves out the last axis.
  if (x.rank() == 2)
    x = x.insertAxis(2);
  bool isOneSided = node.getFlag("onesided", true);
  if (isComplex(net, x) && isOneSided)
    refuse("with 'onesided', the input must be real");
  if (!node.has(2) && !node.has(3))
    refuse("it needs a window or a frame length");
  if (node.has(2))
    requireRank(node.typed(2, float32, "window"), 1, 1, "the window");
  int64_t step = requireLength(net, node.extent(1), "the frame step"),
          length = requireLength(
              net, node.has(3) ? node.extent(3) : node[2].shape[0],
              "the frame length");
  net.requireAtLeast(x.shape[1], net.number(length - step),
                     "the signal's length");
  Tensor frames =
      x.view({x.shape[0], simplify((x.shape[1] - length).floorDiv(step) + 1),
              net.number(length), x.shape[2]},
             {x.dim(0), x.dim(1) * step + x.dim(2), x.dim(3)});
  if (node.has(2)) {
    net.requireShape(node[2], net.number(length), "the window");
    frames =
        times(net, frames, node[2].insertAxis(1), transformType(net, length));
  }
  Tensor spectra = transform(net, frames, false);
  return {isOneSided ? keepOneSide(spectra) : spectra};
}

static Tensor asOutputType(Node &node, const Tensor &x) {
  return castToCode(node.net, x, node.getInt("output_datatype", float32->code));
}

static Tensors importWindow(Node &node) {
  int64_t length = requireLength(node.net, node.extent(0), "the size");
  auto period = double(node.getFlag("periodic", true) ? length : length - 1);
  // The weights of the cosines of 0, 1 and 2 periods.
  std::array<double, 3> weights = {0.5, 0.5, 0};
  if (node.op() == "BlackmanWindow")
    weights = {0.42, 0.5, 0.08};
  else if (node.op() == "HammingWindow" && node.opset < 29)
    weights = {25.0 / 46, 21.0 / 46, 0};
  else if (node.op() == "HammingWindow")
    weights = {node.getFloat("alpha", 0.54F), node.getFloat("beta", 0.46F), 0};
  return {asOutputType(node, tabulate(node.net, length, [&](int64_t i) {
                         double angle =
                             2 * std::numbers::pi * double(i) / period;
                         return weights[0] - weights[1] * std::cos(angle) +
                                weights[2] * std::cos(2 * angle);
                       }))};
}

/// Triangles between corners that are evenly spaced in mels, then rounded down
/// to bins.
static Tensors importMelWeightMatrix(Node &node) {
  Net &net = node.net;
  int64_t mels = requireLength(net, node.extent(0), "the number of mel bins"),
          length = requireLength(net, node.extent(1), "the transform's length"),
          bins = length / 2 + 1;
  double rate = node.number(2), low = node.number(3), high = node.number(4);
  if (!(0 <= low && low <= high && 2 * high <= rate && rate > 0))
    refuse("the edges, {0} and {1} Hz, must lie in order between 0 and half "
           "the sample rate of {2} Hz",
           low, high, rate);
  constexpr double knee = 700;
  auto cornerAt = [&](int64_t index) {
    double logarithm =
        std::lerp(std::log1p(low / knee), std::log1p(high / knee),
                  double(index) / double(mels + 2));
    return std::floor(double(length + 1) * knee * std::expm1(logarithm) / rate);
  };
  auto corners = llvm::map_to_vector(llvm::seq(mels + 2), cornerAt);
  return {asOutputType(node, tabulate(net, {bins, mels}, [&](int64_t i) {
                         auto [row, mel] = std::div(i, mels);
                         double bin = double(row), peak = corners[mel + 1],
                                foot = corners[bin < peak ? mel : mel + 2];
                         return bin == peak ? 1
                                : foot == peak
                                    ? 0
                                    : std::max(0.0,
                                               (bin - foot) / (peak - foot));
                       }))};
}

Family importer::signalFamily() {
  static constexpr Operator operators[] = {
      {"BlackmanWindow", 1, importWindow},
      {"DFT", 3, importDft},
      {"HammingWindow", 1, importWindow},
      {"HannWindow", 1, importWindow},
      {"MelWeightMatrix", 5, importMelWeightMatrix},
      {"STFT", 4, importStft}};
  return {"Signals", operators};
}

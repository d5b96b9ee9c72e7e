// A fast Fourier transform is a few products with tables, one for each factor
// of its length. They follow Stockham's order, which needs no final sorting.

#include "Fourier.h"
#include "Assembly.h"
#include "Limits.h"
#include "Reductions.h"

#include <complex>
#include <numbers>

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

/// A larger prime costs more than the detour through a convolution.
static constexpr int64_t largestRadix = 128;

/// From the largest prime on; small ones are joined up to 8.
static Integers radicesOf(int64_t length) {
  constexpr int64_t bestRadix = 8;
  Integers primes, radices;
  for (int64_t factor = 2; length > 1; ++factor)
    for (; length % factor == 0; length /= factor)
      primes.push_back(factor);
  for (int64_t prime : llvm::reverse(primes)) {
    if (radices.empty() || radices.back() * prime > bestRadix)
      radices.push_back(1);
    radices.back() *= prime;
  }
  return radices.empty() ? Integers{1} : radices;
}

/// Multiplying by a complex number, as [..., part of the product, part of the
/// other factor].
static Tensor rotations(Net &net, Integers shape,
                        function_ref<std::complex<double>(int64_t)> factorAt,
                        const ElementType *type = float32) {
  shape.append({2, 2});
  Budget::current().spendBytes(*countElements(shape) * type->bytes);
  Array table(type, shape);
  for (int64_t i = 0; i < table.size() / 4; ++i) {
    std::complex<double> factor = factorAt(i);
    for (auto [place, value] : llvm::enumerate(std::array{
             factor.real(), -factor.imag(), factor.imag(), factor.real()}))
      table.setFloat(4 * i + int64_t(place), value);
  }
  return Tensor::ofArray(net.context(), std::move(table));
}

/// Exact at the quarter turns, so that a real signal's first bin is real.
static std::complex<double> turn(int64_t part, int64_t whole, bool isInverse) {
  part %= whole;
  std::complex<double> point =
      std::polar(1.0, (isInverse ? 2 : -2) * std::numbers::pi * double(part) /
                          double(whole));
  return 4 * part % whole == 0
             ? std::complex(std::round(point.real()), std::round(point.imag()))
             : point;
}

/// Both `x` and the result are [..., parts, n]. Before a stage, place
/// k * m + j has bin k of the elements j, j + m, and so on.
static Tensor transformByStages(Net &net, Tensor x, bool isInverse) {
  int64_t outer = x.rank() - 2, length = *constantOf(x.shape.back()), bins = 1;
  auto withOuter = [&](ArrayRef<int64_t> inner) {
    Shape shape(ArrayRef(x.shape).take_front(outer));
    shape.append(getAffineConstantExprs(inner, net.context()));
    return shape;
  };
  const ElementType *type = transformType(net, length);
  for (int64_t radix : radicesOf(length)) {
    int64_t parts = *constantOf(x.shape[outer]), rest = length / bins / radix;
    Tensor table = rotations(
        net, {radix, bins, radix},
        [&](int64_t i) {
          return turn(i % radix * (i / radix), bins * radix, isInverse);
        },
        type);
    // The loops are [part, high digit of the bin, bin, j, old part, digit].
    Tensor factors =
        table.view(getAffineConstantExprs({2, radix, bins, 1, parts, radix},
                                          net.context()),
                   {x.dim(1), x.dim(2), x.dim(5), x.dim(0), x.dim(4)});
    Shape from(ArrayRef(x.dims()).take_front(outer));
    from.append({x.dim(outer + 4),
                 (x.dim(outer + 2) * radix + x.dim(outer + 5)) * rest +
                     x.dim(outer + 3)});
    Tensor terms = x.view(withOuter({1, 1, bins, rest, parts, radix}), from);
    x = contract(net, {terms, factors}, {outer + 4, outer + 5}, Order::RowMajor)
            .reshape(withOuter({2, length}));
    if (!(net.cell || x.isConstant()))
      x = net.adopt(type, materialize(net, x), x.shape);
    bins *= radix;
  }
  return cast(net, x, float32);
}

/// Multiplies [..., parts, n] by `factors`, as `rotations` gives them.
static Tensor rotate(Net &net, const Tensor &x, const Tensor &factors) {
  int64_t outer = x.rank() - 2;
  Tensor table =
      factors.slice(2, net.number(0), x.shape[outer]).transpose({1, 2, 0});
  return dropAxes(
      contract(net, {x.insertAxis(outer), table}, outer + 1, Order::RowMajor),
      {outer + 1});
}

/// Bluestein's algorithm: a convolution with a chirp, at a power of two.
static Tensor transformByChirp(Net &net, const Tensor &x, bool isInverse) {
  int64_t last = x.rank() - 1, length = *constantOf(x.shape.back()),
          padded = int64_t(llvm::PowerOf2Ceil(2 * length - 1));
  auto chirpAt = [&](int64_t i) { return turn(i * i, 2 * length, isInverse); };
  Tensor chirp = rotations(net, {length}, chirpAt);
  Tensor filter = rotations(net, {padded}, [&](int64_t i) {
    int64_t distance = std::min(i, padded - i);
    return distance < length ? std::conj(chirpAt(distance)) / double(padded)
                             : 0;
  });
  Tensor response = transformByStages(
      net, filter.at(2, net.number(0)).transpose({1, 0}), false);
  Shape before(x.rank(), net.number(0)), after = before;
  after[last] = net.number(padded - length);
  Tensor spectrum = transformByStages(
      net,
      pad(net, rotate(net, x, chirp), net.scalar(float32, 0), before, after,
          Integers(x.rank(), 1), llvm::to_vector(llvm::seq(x.rank()))),
      false);
  // The real and the imaginary part of the response, each times its unit.
  Tensor units = rotations(net, {2}, [](int64_t part) {
    return part == 0 ? 1 : std::complex<double>(0, 1);
  });
  Tensor factors = dropAxes(
      contract(net, {response.insertAxis(2).insertAxis(3), units.insertAxis(1)},
               0, Order::RowMajor),
      {0});
  Tensor convolved =
      transformByStages(net, rotate(net, spectrum, factors), true);
  return rotate(net, convolved.slice(last, net.number(0), net.number(length)),
                chirp);
}

const ElementType *importer::transformType(const Net &net, int64_t length) {
  // Vocoders take the phase of short frames. In float32, a bin that only the
  // window's rounding keeps from zero would cancel, and its phase be 0 / 0.
  constexpr int64_t longestExact = 64;
  return length <= longestExact && !net.cell ? float64 : float32;
}

Tensor importer::transform(Net &net, const Tensor &x, bool isInverse) {
  int64_t last = x.rank() - 1;
  bool isSmooth = radicesOf(*constantOf(x.shape[last - 1]))[0] <= largestRadix;
  Tensor parts = x.moveAxis(last, last - 1);
  return (isSmooth ? transformByStages(net, parts, isInverse)
                   : transformByChirp(net, parts, isInverse))
      .moveAxis(last - 1, last);
}

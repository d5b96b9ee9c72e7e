#include "Int8.h"
#include "Vectors.h"
#include "rnnc/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "rnnc/Runtime/Program.h"

#include <cmath>
#include <cstring>

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

size_t cpu::placeInPairs(size_t index) {
  size_t k = index / panelWidth, lane = index % panelWidth;
  return (k / 2 * panelWidth + lane) * 2 + k % 2;
}

bool cpu::offsetWeights(ArrayRef<float> weights, char *to) {
  std::array<int32_t, panelWidth> least;
  least.fill(UINT8_MAX);
  for (auto [i, weight] : llvm::enumerate(weights))
    least[i % panelWidth] = std::min(least[i % panelWidth], int32_t(weight));
  for (auto [i, weight] : llvm::enumerate(weights)) {
    int32_t distance = int32_t(weight) - least[i % panelWidth];
    if (distance > UINT8_MAX || std::abs(weight) > UINT8_MAX)
      return false;
    to[placeInPairs(i)] = static_cast<char>(distance);
  }
  std::memcpy(to + llvm::alignTo(weights.size(), 2 * panelWidth), least.data(),
              sizeof least);
  return true;
}

bool cpu::quantizeWeights(ArrayRef<float> weights, char *to) {
  if (!llvm::all_of(weights, [](float x) { return std::isfinite(x); }))
    return false;
  float scales[panelWidth] = {};
  for (auto [i, weight] : llvm::enumerate(weights))
    scales[i % panelWidth] =
        std::max(scales[i % panelWidth], std::abs(weight) / INT8_MAX);
  for (auto [i, weight] : llvm::enumerate(weights))
    if (float scale = scales[i % panelWidth]; std::isnormal(scale))
      to[placeInPairs(i)] = static_cast<char>(std::lround(weight / scale));
  std::memcpy(to + llvm::alignTo(weights.size(), 2 * panelWidth), scales,
              sizeof scales);
  return true;
}

int64_t cpu::floatsToQuantize(int64_t depth) {
  return llvm::alignTo(llvm::divideCeil(depth, 2) + 2, panelWidth);
}

Value cpu::loadOperandScale(Emitter &e, Value operand, int64_t depth) {
  return e.load(e.getF32Type(), operand, llvm::divideCeilSigned(depth, 2));
}

Value cpu::loadOperandSum(Emitter &e, Value operand, int64_t depth) {
  return e.load(e.getI32Type(), operand, llvm::divideCeilSigned(depth, 2) + 1);
}

/// The next power of two above `x`, or NaN if that is not finite.
static Value roundUpToPower(Emitter &e, Value x) {
  constexpr int64_t exponentBits = 0x7f800000;
  Value bits = arith::BitcastOp::create(e, e.getI32Type(),
                                        arith::AddFOp::create(e, x, x));
  Value power = arith::BitcastOp::create(
      e, x.getType(),
      arith::AndIOp::create(e, bits,
                            arith::ConstantIntOp::create(e, exponentBits, 32)));
  return arith::AddFOp::create(e, power, arith::SubFOp::create(e, x, x));
}

/// Floats order as their bits do, and a NaN comes last, so it reaches the sums.
static Value emitLargestMagnitude(Emitter &e, Value from, int64_t depth) {
  Value mask = arith::ConstantIntOp::create(e, INT32_MAX, 32);
  auto magnitudes = [&](int64_t lanes, IntOperand first) -> Value {
    return arith::AndIOp::create(
        e, e.load(VectorType::get(lanes, e.getI32Type()), from, first),
        splat(e, floatVector(e, lanes), mask));
  };
  // The last vector may overlap the one before it.
  int64_t lanes = std::min(depth, panelWidth);
  Value largest =
      e.forLoop(
           0, depth - lanes, lanes, magnitudes(lanes, depth - lanes),
           [&](Int first, ValueRange known) -> Emitter::Values {
             return {
                 arith::MaxSIOp::create(e, known[0], magnitudes(lanes, first))};
           },
           /*unroll=*/4)
          .front();
  return arith::BitcastOp::create(
      e, e.getF32Type(),
      vector::ReductionOp::create(e, vector::CombiningKind::MAXSI, largest));
}

void cpu::emitQuantize(Emitter &e, Value from, int64_t depth, bool isWhole,
                       Value to) {
  int64_t limit = std::min<int64_t>(
      INT16_MAX, INT32_MAX / ((isWhole ? UINT8_MAX : INT8_MAX) * depth));
  Value range = number(e, e.getF32Type(), static_cast<double>(limit));
  Value largest = emitLargestMagnitude(e, from, depth),
        scale = arith::DivFOp::create(e, largest, range);
  if (isWhole) {
    largest = scale = roundUpToPower(e, scale);
    range = number(e, e.getF32Type(), 1);
  }
  int64_t pairs = llvm::divideCeilSigned(depth, 2),
          lanes = std::min(depth, panelWidth);
  e.store(scale, to, pairs);
  Value factor = arith::DivFOp::create(e, range, largest);
  // Gives the sum of so many integers.
  auto convert = [&](IntOperand first, int64_t count) -> Value {
    VectorType type = floatVector(e, count), wide = type.clone(e.getI32Type());
    // Adding this leaves the rounded integer in a float's low bits.
    Value rounder = number(e, type, 0x1.8p23);
    Value scaled = arith::MulFOp::create(e, e.load(type, from, first),
                                         splat(e, type, factor));
    Value bits = arith::BitcastOp::create(
        e, wide, arith::AddFOp::create(e, scaled, rounder));
    e.store(arith::TruncIOp::create(e, type.clone(e.getI16Type()), bits), to,
            first);
    return arith::SubIOp::create(e, bits,
                                 arith::BitcastOp::create(e, wide, rounder));
  };
  auto total = [&](Value sums) -> Value {
    return vector::ReductionOp::create(e, vector::CombiningKind::ADD, sums);
  };
  Value zeros = arith::ConstantOp::create(
      e, e.getZeroAttr(VectorType::get(lanes, e.getI32Type())));
  int64_t rest = depth % lanes;
  Value sum = total(e.forLoop(
      0, depth - rest, lanes, zeros,
      [&](Int first, ValueRange sums) -> Emitter::Values {
        return {arith::AddIOp::create(e, sums[0], convert(first, lanes))};
      })[0]);
  if (rest > 0)
    sum = arith::AddIOp::create(e, sum, total(convert(depth - rest, rest)));
  if (isWhole)
    e.store(sum, to, pairs + 1);
}

Value cpu::loadOperandPair(Emitter &e, int64_t lanes, Value operand, Int pair) {
  Value both =
      splat(e, floatVector(e, lanes), e.load(e.getI32Type(), operand, pair));
  return vector::BitCastOp::create(
      e, VectorType::get(2 * lanes, e.getI16Type()), both);
}

Value cpu::loadWeightPairs(Emitter &e, int64_t lanes, Value weights,
                           bool isWhole) {
  auto type = VectorType::get(2 * lanes, e.getI16Type());
  Value bytes = e.load(type.clone(e.getI8Type()), weights);
  if (isWhole)
    return arith::ExtUIOp::create(e, type, bytes);
  return arith::ExtSIOp::create(e, type, bytes);
}

// In plain arithmetic, LLVM would reorder the additions and lose the
// instruction that forms a pair's sum.
Value cpu::addPairProducts(Emitter &e, const target::Description &cpu, Value a,
                           Value b, Value sums) {
  auto type = cast<VectorType>(sums.getType());
  StringRef intrinsic = cpu.pairLanes() == 16  ? "llvm.x86.avx512.pmaddw.d.512"
                        : cpu.pairLanes() == 8 ? "llvm.x86.avx2.pmadd.wd"
                                               : "llvm.x86.sse2.pmadd.wd";
  if (cpu.unit == target::VectorUnit::Neon) {
    Type wide = cast<VectorType>(a.getType()).clone(e.getI32Type());
    a = arith::ExtSIOp::create(e, wide, a);
    b = arith::ExtSIOp::create(e, wide, b);
    Value products = arith::MulIOp::create(e, a, b);
    a = vector::ShuffleOp::create(e, products, products,
                                  ArrayRef<int64_t>{0, 1, 2, 3});
    b = vector::ShuffleOp::create(e, products, products,
                                  ArrayRef<int64_t>{4, 5, 6, 7});
    intrinsic = "llvm.aarch64.neon.addp";
  }
  auto pairs = LLVM::CallIntrinsicOp::create(
      e, type, e.getStringAttr(intrinsic), ValueRange{a, b});
  return arith::AddIOp::create(e, sums, pairs.getResult(0));
}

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

bool cpu::quantizeWeights(ArrayRef<float> weights, char *to) {
  if (!llvm::all_of(weights, [](float x) { return std::isfinite(x); }))
    return false;
  float scales[panelWidth] = {};
  for (auto [i, weight] : llvm::enumerate(weights))
    scales[i % panelWidth] =
        std::max(scales[i % panelWidth], std::abs(weight) / INT8_MAX);
  for (auto [i, weight] : llvm::enumerate(weights)) {
    size_t k = i / panelWidth, lane = i % panelWidth;
    if (std::isnormal(scales[lane]))
      to[(k / 2 * panelWidth + lane) * 2 + k % 2] =
          static_cast<char>(std::lround(weight / scales[lane]));
  }
  std::memcpy(to + llvm::alignTo(weights.size(), 2 * panelWidth), scales,
              sizeof scales);
  return true;
}

int64_t cpu::floatsToQuantize(int64_t depth) {
  return llvm::alignTo(llvm::divideCeil(depth, 2) + 1, panelWidth);
}

Value cpu::loadOperandScale(Emitter &e, Value operand, int64_t depth) {
  return e.load(e.getF32Type(), operand, llvm::divideCeilSigned(depth, 2));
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

void cpu::emitQuantize(Emitter &e, Value from, int64_t depth, Value to) {
  int64_t limit = std::min<int64_t>(INT16_MAX, INT32_MAX / (INT8_MAX * depth));
  Value range = number(e, e.getF32Type(), static_cast<double>(limit));
  Value largest = emitLargestMagnitude(e, from, depth);
  e.store(arith::DivFOp::create(e, largest, range), to,
          llvm::divideCeilSigned(depth, 2));

  int64_t lanes = std::min(depth, panelWidth);
  Value factor =
      splat(e, floatVector(e, lanes), arith::DivFOp::create(e, range, largest));
  // Adding this leaves the rounded integer in a float's low bits.
  Value rounder = number(e, factor.getType(), 0x1.8p23);
  auto type = cast<VectorType>(factor.getType());
  auto convert = [&](IntOperand first) {
    Value scaled = arith::MulFOp::create(e, e.load(type, from, first), factor);
    Value bits =
        arith::BitcastOp::create(e, type.clone(e.getI32Type()),
                                 arith::AddFOp::create(e, scaled, rounder));
    e.store(arith::TruncIOp::create(e, type.clone(e.getI16Type()), bits), to,
            first);
  };
  e.forLoop(0, depth - lanes, lanes, [&](Int first) { convert(first); });
  convert(depth - lanes);
}

Value cpu::loadOperandPair(Emitter &e, int64_t lanes, Value operand, Int pair) {
  Value both =
      splat(e, floatVector(e, lanes), e.load(e.getI32Type(), operand, pair));
  return vector::BitCastOp::create(
      e, VectorType::get(2 * lanes, e.getI16Type()), both);
}

Value cpu::loadWeightPairs(Emitter &e, int64_t lanes, Value weights) {
  return arith::ExtSIOp::create(
      e, VectorType::get(2 * lanes, e.getI16Type()),
      e.load(VectorType::get(2 * lanes, e.getI8Type()), weights));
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

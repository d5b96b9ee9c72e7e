#include "Vectors.h"
#include "Activities.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/Support/FormatVariadic.h"
#include <numbers>

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

using Kind = vector::CombiningKind;
using Predicate = arith::CmpFPredicate;

static constexpr double largestFloat = std::numeric_limits<float>::max();

VectorType cpu::floatVector(Emitter &e, int64_t lanes) {
  return VectorType::get(lanes, e.getF32Type());
}

Value cpu::splat(Emitter &e, Type like, Value scalar) {
  auto type = dyn_cast<VectorType>(like);
  return type ? vector::BroadcastOp::create(e, type.clone(scalar.getType()),
                                            scalar)
              : scalar;
}

Value cpu::number(Emitter &e, Type type, double value) {
  TypedAttr constant = e.getF32FloatAttr(static_cast<float>(value));
  if (auto shaped = dyn_cast<VectorType>(type))
    constant = DenseElementsAttr::get(shaped, Attribute(constant));
  return arith::ConstantOp::create(e, constant);
}

Value cpu::loadStrided(Emitter &e, Value first, int64_t stride, int64_t lanes) {
  VectorType type = floatVector(e, lanes);
  if (stride == 1 || lanes == 1)
    return e.load(type, first);
  if (stride == 0)
    return splat(e, type, e.load(e.getF32Type(), first));
  return vector::FromElementsOp::create(
      e, type, llvm::map_to_vector(llvm::seq(lanes), [&](int64_t lane) {
        return e.load(e.getF32Type(), first, lane * stride);
      }));
}

void cpu::fillFloats(Emitter &e, Value first, int64_t count, double value) {
  int64_t whole = count / panelWidth * panelWidth;
  if (whole > 0)
    e.forLoop(0, whole, panelWidth, [&](Int next) {
      e.store(number(e, floatVector(e, panelWidth), value), first, next);
    });
  if (whole < count)
    e.store(number(e, floatVector(e, count - whole), value), first, whole);
}

Value cpu::foldChannels(Emitter &e, Kind kind, int64_t width,
                        Channels channels) {
  Value result;
  auto finish = [&](Value partial) {
    Value scalar = vector::ReductionOp::create(e, kind, partial,
                                               arith::FastMathFlags::reassoc);
    result =
        result ? vector::makeArithReduction(e, e.getLoc(), kind, result, scalar)
               : scalar;
  };
  // Several registers at once, to hide the latency of the additions.
  constexpr int64_t stride = 2 * panelWidth;
  int64_t whole = width / stride * stride;
  if (whole > 0) {
    VectorType wide = floatVector(e, stride);
    finish(
        e.forLoop(stride, whole, stride, channels(e(0), wide),
                  [&](Int next, ValueRange partial) -> Emitter::Values {
                    return {vector::makeArithReduction(
                        e, e.getLoc(), kind, partial[0], channels(next, wide))};
                  })[0]);
  }
  if (whole < width)
    finish(channels(e(whole), floatVector(e, width - whole)));
  return result;
}

Value cpu::emitDot(Emitter &e, Value a, Value b, int64_t width) {
  return foldChannels(e, Kind::ADD, width, [&](Int first, VectorType type) {
    return arith::MulFOp::create(e, e.load(type, a, first),
                                 e.load(type, b, first));
  });
}

void cpu::emitAddScaled(Emitter &e, Value to, Value factor, Value from,
                        int64_t width) {
  auto add = [&](Int first, int64_t lanes) {
    VectorType type = floatVector(e, lanes);
    e.store(vector::FMAOp::create(e, splat(e, type, factor),
                                  e.load(type, from, first),
                                  e.load(type, to, first)),
            to, first);
  };
  constexpr int64_t stride = 2 * panelWidth;
  int64_t whole = width / stride * stride;
  e.forLoop(0, whole, stride, [&](Int first) { add(first, stride); });
  if (whole < width)
    add(e(whole), width - whole);
}

Value cpu::emitArgMax(Emitter &e, Value source, int64_t width) {
  Value largest =
      foldChannels(e, Kind::MAXIMUMF, width, [&](Int first, VectorType type) {
        return e.load(type, source, first);
      });
  Value index =
      foldChannels(e, Kind::MINSI, width, [&](Int first, VectorType type) {
        Value x = e.load(type, source, first);
        Value wins = arith::OrIOp::create(
            e,
            arith::CmpFOp::create(e, Predicate::OEQ, x,
                                  splat(e, type, largest)),
            arith::CmpFOp::create(e, Predicate::UNO, x, x));
        Value numbers = arith::AddIOp::create(
            e,
            splat(e, type, arith::TruncIOp::create(e, e.getI32Type(), first)),
            arith::ConstantOp::create(
                e, e.getI32VectorAttr(llvm::to_vector(llvm::seq(
                       static_cast<int32_t>(type.getNumElements()))))));
        return e.select(
            wins, numbers,
            splat(e, type, arith::ConstantIntOp::create(e, width - 1, 32)));
      });
  return arith::SIToFPOp::create(e, e.getF32Type(), index);
}

/// One instruction, which passes over a NaN in `x`.
static Value pick(Emitter &e, Predicate wins, Value x, Value known) {
  return e.select(arith::CmpFOp::create(e, wins, x, known), x, known);
}

// The largest term starts finite, so that impossible terms give 0 and not NaN.
LogSum::LogSum(Emitter &e, Type type)
    : largest(number(e, type, -largestFloat)), sum(number(e, type, 0)) {}

// The exponent is never positive, which halves the work of a general `exp`.
Value LogSum::relative(Emitter &e, Value term) const {
  Type type = term.getType();
  Value power =
      arith::MulFOp::create(e, arith::SubFOp::create(e, term, largest),
                            number(e, type, std::numbers::log2e));
  constexpr int bias = 127, mantissaBits = 23;
  power = pick(e, Predicate::OGT, number(e, type, -bias), power);
  // Adding this leaves the rounded, biased exponent in a float's low bits.
  Value rounder = number(e, type, 0x1.8p23 + bias);
  Value rounded = arith::AddFOp::create(e, power, rounder);
  Value fraction = arith::SubFOp::create(
      e, power, arith::SubFOp::create(e, rounded, rounder));
  Value shift =
      splat(e, type, arith::ConstantIntOp::create(e, mantissaBits, 32));
  Value scale = arith::BitcastOp::create(
      e, type,
      arith::ShLIOp::create(
          e, arith::BitcastOp::create(e, shift.getType(), rounded), shift));
  // Six terms of Taylor's series reach float32's precision.
  Value series;
  for (int k = 6; k >= 0; --k) {
    Value coefficient =
        number(e, type, std::pow(std::numbers::ln2, k) / std::tgamma(k + 1));
    series = series ? LLVM::FMulAddOp::create(e, series, fraction, coefficient)
                    : coefficient;
  }
  return arith::MulFOp::create(e, series, scale);
}

Value LogSum::add(Emitter &e, ValueRange terms) {
  Value before = largest;
  for (Value term : terms)
    largest = pick(e, Predicate::OGT, term, largest);
  Value shrinking = relative(e, before);
  sum = arith::MulFOp::create(e, sum, shrinking);
  for (Value term : terms)
    sum = arith::AddFOp::create(e, sum, relative(e, term));
  return shrinking;
}

Value LogSum::total(Emitter &e) const {
  Value isInfinite = arith::CmpFOp::create(
      e, Predicate::OEQ, largest, number(e, largest.getType(), INFINITY));
  return e.select(
      isInfinite, largest,
      arith::AddFOp::create(e, largest, math::LogOp::create(e, sum)));
}

Value cpu::emitPivot(Emitter &e, Value source, int64_t width) {
  // Without a NaN, the maximum is one instruction. The excess keeps that NaN.
  int64_t lanes = std::min(width, panelWidth);
  VectorType type = floatVector(e, lanes);
  auto include = [&](IntOperand first, Value known) {
    return pick(e, Predicate::OGT, e.load(type, source, first), known);
  };
  // The last vector may overlap the one before it.
  Value largest = e.forLoop(
      0, width - lanes, lanes,
      include(width - lanes, number(e, type, -largestFloat)),
      [&](Int first, ValueRange known) -> Emitter::Values {
        return {include(first, known[0])};
      },
      /*unroll=*/4)[0];
  return vector::ReductionOp::create(e, Kind::MAXNUMF, largest,
                                     arith::FastMathFlags::nnan);
}

LogSum cpu::emitLogSumExp(Emitter &e, Value source, int64_t width,
                          function_ref<void(Int, int64_t, Value)> visit) {
  int64_t lanes = std::min(width, panelWidth), block = 4 * lanes;
  VectorType type = floatVector(e, lanes);
  auto addBlock = [&](Int first, int64_t count, LogSum sums) {
    Emitter::Values terms;
    Value largest;
    for (int64_t offset = 0; offset < count; offset += lanes) {
      VectorType part = floatVector(e, std::min(lanes, count - offset));
      Value term = e.load(part, source, first + offset);
      if (part != type)
        term = vector::InsertStridedSliceOp::create(
            e, term, number(e, type, -INFINITY), ArrayRef<int64_t>{0},
            ArrayRef<int64_t>{1});
      terms.push_back(term);
      largest = largest ? pick(e, Predicate::OGT, term, largest) : term;
    }
    if (visit)
      visit(first, count, largest);
    sums.add(e, terms);
    return sums.carried();
  };
  int64_t whole = width / block * block;
  Emitter::Values carried = LogSum(e, type).carried();
  if (whole > 0)
    carried =
        e.forLoop(0, whole, block, carried, [&](Int first, ValueRange sums) {
          return addBlock(first, block, sums);
        });
  if (whole < width)
    carried = addBlock(e(whole), width - whole, ValueRange(carried));

  Value largest = vector::ReductionOp::create(e, Kind::MAXNUMF, carried[0]);
  Value shares =
      LogSum({splat(e, type, largest), carried[1]}).relative(e, carried[0]);
  Value sum = vector::ReductionOp::create(
      e, Kind::ADD, arith::MulFOp::create(e, shares, carried[1]),
      arith::FastMathFlags::reassoc);
  return LogSum({largest, sum});
}

Value cpu::emitCheckedIndex(Emitter &e, Value index, int64_t count,
                            Value context, Location loc) {
  Type type = index.getType(), integers = e.getI32Type();
  if (auto shaped = dyn_cast<VectorType>(type))
    integers = shaped.clone(integers);
  Value bounded = pick(e, Predicate::OLT,
                       pick(e, Predicate::OGT, index, number(e, type, 0)),
                       number(e, type, static_cast<double>(count - 1)));
  Value result = arith::FPToSIOp::create(e, integers, bounded);
  Value isBad = arith::CmpFOp::create(e, Predicate::UNE, index,
                                      arith::SIToFPOp::create(e, type, result));
  if (isa<VectorType>(type))
    isBad = vector::ReductionOp::create(e, Kind::OR, isBad);
  e.ifThen(isBad, [&] {
    emitFailure(e, context,
                llvm::formatv("{0}: an index is no whole number from 0 to {1}",
                              describeSource(loc), count - 1)
                    .str());
  });
  return result;
}

Value cpu::emitGather(Emitter &e, Value source, Value indices) {
  auto type = cast<VectorType>(indices.getType());
  Emitter::Values elements;
  for (int64_t lane = 0; lane < type.getNumElements(); ++lane)
    elements.push_back(
        e.load(e.getF32Type(), source,
               e.toInt(vector::ExtractOp::create(e, indices, lane))));
  return vector::FromElementsOp::create(e, type.clone(e.getF32Type()),
                                        elements);
}

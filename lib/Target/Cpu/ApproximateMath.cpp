#include "rnnc/Passes.h"

#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

#include <cfloat>
#include <numbers>

using namespace mlir;
using namespace rnnc;

namespace rnnc {
#define GEN_PASS_DEF_APPROXIMATEMATHPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

namespace {
/// Arithmetic on f32 scalars or vectors of one type.
struct Arithmetic {
  Arithmetic(Operation *op, PatternRewriter &rewriter)
      : builder(op->getLoc(), rewriter), type(op->getResult(0).getType()) {}

  Type typeOf(Type element) const {
    auto vector = dyn_cast<VectorType>(type);
    return vector ? vector.clone(element) : element;
  }
  Value constant(TypedAttr element) {
    auto vector = dyn_cast<VectorType>(typeOf(element.getType()));
    return arith::ConstantOp::create(
        builder, vector ? DenseElementsAttr::get(vector, element) : element);
  }
  Value number(float value) { return constant(builder.getF32FloatAttr(value)); }
  Value wide(double value) { return constant(builder.getF64FloatAttr(value)); }
  Value widen(Value x) {
    return arith::ExtFOp::create(builder, typeOf(builder.getF64Type()), x);
  }
  Value bitsOf(Value x) {
    return arith::BitcastOp::create(builder, typeOf(builder.getI32Type()), x);
  }
  Value flipBits(Value x, Value mask) {
    return arith::BitcastOp::create(
        builder, type, arith::XOrIOp::create(builder, bitsOf(x), bitsOf(mask)));
  }
  /// Fused where the CPU can, where `math.fma` would call libm if it cannot.
  Value multiplyAdd(Value a, Value b, Value c) {
    return LLVM::FMulAddOp::create(builder, a, b, c);
  }
  /// Keeps a NaN in `x`, and is one instruction, unlike `arith.maximumf`.
  Value bound(arith::CmpFPredicate beyond, Value x, Value limit) {
    return arith::SelectOp::create(
        builder, arith::CmpFOp::create(builder, beyond, x, limit), limit, x);
  }
  Value shiftBits(Value x, int count) {
    Value shifted = arith::ShLIOp::create(
        builder, bitsOf(x), constant(builder.getI32IntegerAttr(count)));
    return arith::BitcastOp::create(builder, type, shifted);
  }
  Value polynomial(Value x, ArrayRef<float> highestFirst) {
    Value sum = number(highestFirst.front());
    for (float coefficient : highestFirst.drop_front())
      sum = multiplyAdd(sum, x, number(coefficient));
    return sum;
  }
  /// `far` runs only if some lane needs it.
  Value chooseLazily(Value isFar, Value near, function_ref<Value()> far) {
    Value anyIsFar = isFar;
    if (isa<VectorType>(type))
      anyIsFar = vector::ReductionOp::create(builder, vector::CombiningKind::OR,
                                             isFar);
    auto choice =
        scf::IfOp::create(builder, type, anyIsFar, /*withElseRegion=*/true);
    builder.setInsertionPointToEnd(choice.thenBlock());
    scf::YieldOp::create(
        builder,
        arith::SelectOp::create(builder, isFar, far(), near).getResult());
    builder.setInsertionPointToEnd(choice.elseBlock());
    scf::YieldOp::create(builder, near);
    return choice.getResult(0);
  }

  ImplicitLocOpBuilder builder;
  Type type;
};
} // namespace

/// 2^n and r, where `sign` * x = n log(2) + `sign` * r, and n is from -127 to
/// 128.
static std::pair<Value, Value> splitExponent(Arithmetic &a, Value x,
                                             float sign) {
  // Adding this leaves the rounded, biased n in a float's low bits.
  constexpr int bias = 127, mantissaBits = 23;
  Value rounder = a.number(0x1.8p23F + bias);
  Value rounded =
      a.multiplyAdd(x, a.number(sign * std::numbers::log2e_v<float>), rounder);
  Value n = arith::SubFOp::create(a.builder, rounded, rounder);
  // log(2) comes in two parts, of which the first gives an exact product.
  constexpr float high = 0x1.62e4p-1F, low = std::numbers::ln2 - high;
  Value rest = a.multiplyAdd(n, a.number(-sign * low),
                             a.multiplyAdd(n, a.number(-sign * high), x));
  return {a.shiftBits(rounded, mantissaBits), rest};
}

/// 1 / (1 + exp(-x)). Unlike a shifted tanh, this keeps its relative accuracy
/// as it nears 0.
static LogicalResult expandSigmoid(rnn::SigmoidOp op,
                                   PatternRewriter &rewriter) {
  if (isa<TensorType>(op.getType()))
    return failure();
  Arithmetic a(op, rewriter);
  // At these bounds the result is 0, as 2^n is infinite, and 1.
  Value x = a.bound(arith::CmpFPredicate::OLT, op.getOperand(), a.number(-89));
  x = a.bound(arith::CmpFPredicate::OGT, x, a.number(32));
  auto [scale, rest] = splitExponent(a, x, -1);
  // Fitted to exp(-v) for the least relative error, up to |v| = log(2) / 2.
  Value power =
      a.polynomial(rest, {-0.00829028338F, 0.0418980978F, -0.166676372F,
                          0.499991477F, -0.999999702F, 1});
  rewriter.replaceOpWithNewOp<arith::DivFOp>(
      op, a.number(1), a.multiplyAdd(power, scale, a.number(1)));
  return success();
}

/// As accurate as upstream's, in two thirds of the instructions. It rounds
/// differently, so only what asks for it gets it.
static LogicalResult expandExponential(math::ExpOp op,
                                       PatternRewriter &rewriter) {
  if (!arith::bitEnumContainsAll(op.getFastmath(), arith::FastMathFlags::afn) ||
      !isa<VectorType>(op.getType()))
    return failure();
  Arithmetic a(op, rewriter);
  // At these bounds 2^n is 0, and infinite.
  Value x = a.bound(arith::CmpFPredicate::OLT, op.getOperand(), a.number(-88));
  x = a.bound(arith::CmpFPredicate::OGT, x, a.number(89));
  auto [scale, rest] = splitExponent(a, x, 1);
  Value power =
      a.polynomial(rest, {0.00138144638F, 0.00836878071F, 0.0416683943F,
                          0.166665201F, 0.499999934F, 1, 1});
  rewriter.replaceOpWithNewOp<arith::MulFOp>(op, power, scale);
  return success();
}

/// The sine of x >= 0, after `quarters` of a turn are added.
static Value sineOf(Arithmetic &a, Value x, float quarters) {
  ImplicitLocOpBuilder &b = a.builder;
  // Adding this leaves the nearest number of half turns in a float's low bits.
  Value rounder = a.number(0x1.8p23F), shift = a.number(quarters / 2);
  Value rounded = arith::AddFOp::create(
      b, a.multiplyAdd(x, a.number(std::numbers::inv_pi_v<float>), shift),
      rounder);
  Value turns = a.widen(arith::SubFOp::create(
      b, arith::SubFOp::create(b, rounded, rounder), shift));
  // Pi comes in two parts, of which the first gives an exact product.
  Value rest = a.widen(x);
  for (double part : {0x1.921fb544p+1, 0x1.0b4611a626331p-33})
    rest = a.multiplyAdd(turns, a.wide(-part), rest);
  rest = arith::TruncFOp::create(b, a.type, rest);
  // Fitted for the least relative error, up to a little more than pi / 2.
  Value square = arith::MulFOp::create(b, rest, rest);
  Value series = a.polynomial(square, {2.60517595e-06F, -0.000198093447F,
                                       0.00833306275F, -0.166666597F});
  Value sine =
      a.multiplyAdd(arith::MulFOp::create(b, series, square), rest, rest);
  constexpr int signBit = 31;
  return a.flipBits(sine, a.shiftBits(rounded, signBit));
}

/// Only large arguments go to libm, a lane at a time.
template <typename Op>
static LogicalResult expandWave(Op op, PatternRewriter &rewriter) {
  if (isa<TensorType>(op.getType()) || !getElementTypeOrSelf(op).isF32())
    return failure();
  Arithmetic a(op, rewriter);
  ImplicitLocOpBuilder &b = a.builder;
  Value x = op.getOperand(), size = math::AbsFOp::create(b, x);
  Value near = std::is_same_v<Op, math::CosOp>
                   ? sineOf(a, size, 1)
                   : a.flipBits(sineOf(a, size, 0), a.flipBits(x, size));
  Value isFar = arith::CmpFOp::create(b, arith::CmpFPredicate::OGT, size,
                                      a.number(0x1p14F));
  rewriter.replaceOp(op, a.chooseLazily(isFar, near, [&] {
    return arith::TruncFOp::create(b, a.type, Op::create(b, a.widen(x)));
  }));
  return success();
}

/// The logarithm to base 2 of a positive, normal x, in float64.
static Value wideLogarithm(Arithmetic &a, Value x) {
  ImplicitLocOpBuilder &b = a.builder;
  auto integer = [&](int value) {
    return a.constant(b.getI32IntegerAttr(value));
  };
  // x is 2^n m, with m between the roots of 1/2 and of 2.
  constexpr int mantissaBits = 23, rootOfHalf = 0x3f3504f3;
  Value n = arith::ShRSIOp::create(
      b, arith::SubIOp::create(b, a.bitsOf(x), integer(rootOfHalf)),
      integer(mantissaBits));
  Value m = a.widen(arith::BitcastOp::create(
      b, a.type,
      arith::SubIOp::create(
          b, a.bitsOf(x), arith::ShLIOp::create(b, n, integer(mantissaBits)))));
  // log(m) = 2 atanh(s), whose series has the odd powers.
  Value s = arith::DivFOp::create(b, arith::SubFOp::create(b, m, a.wide(1)),
                                  arith::AddFOp::create(b, m, a.wide(1)));
  Value square = arith::MulFOp::create(b, s, s), series;
  for (int power = 13; power > 0; power -= 2) {
    Value term = a.wide(2 * std::numbers::log2e / power);
    series = series ? a.multiplyAdd(series, square, term) : term;
  }
  return a.multiplyAdd(series, s, arith::SIToFPOp::create(b, m.getType(), n));
}

/// Works in float64, so that it rounds as libm does nearly always. libm takes
/// what is not a normal, positive number, as a base or as a result.
static LogicalResult expandPower(math::PowFOp op, PatternRewriter &rewriter) {
  if (isa<TensorType>(op.getType()) || !getElementTypeOrSelf(op).isF32())
    return failure();
  Arithmetic a(op, rewriter);
  ImplicitLocOpBuilder &b = a.builder;
  Value x = op.getLhs(), y = op.getRhs();
  Value exponent = arith::MulFOp::create(b, a.widen(y), wideLogarithm(a, x));
  // Adding this leaves the rounded, biased exponent in a float's low bits.
  constexpr int bias = 127, mantissaBits = 23;
  Value rounder = a.number(0x1.8p23F + bias),
        narrow = arith::TruncFOp::create(b, a.type, exponent);
  Value rounded = arith::AddFOp::create(b, narrow, rounder);
  Value rest = arith::SubFOp::create(
      b, exponent, a.widen(arith::SubFOp::create(b, rounded, rounder)));
  Value series;
  for (int power = 9; power >= 0; --power) {
    Value term =
        a.wide(std::pow(std::numbers::ln2, power) / std::tgamma(power + 1));
    series = series ? a.multiplyAdd(series, rest, term) : term;
  }
  Value near =
      arith::MulFOp::create(b, arith::TruncFOp::create(b, a.type, series),
                            a.shiftBits(rounded, mantissaBits));
  auto test = [&](arith::CmpFPredicate beyond, Value value, float limit) {
    return arith::CmpFOp::create(b, beyond, value, a.number(limit));
  };
  using enum arith::CmpFPredicate;
  Value isFar = arith::OrIOp::create(
      b, test(UGT, math::AbsFOp::create(b, narrow), 125),
      arith::OrIOp::create(b, test(ULT, x, FLT_MIN), test(UGT, x, FLT_MAX)));
  rewriter.replaceOp(op, a.chooseLazily(isFar, near, [&] {
    return LLVM::PowOp::create(b, x, y);
  }));
  return success();
}

/// Upstream's arctangent is off by up to 2e-6.
static LogicalResult expandArctangent(math::AtanOp op,
                                      PatternRewriter &rewriter) {
  if (isa<TensorType>(op.getType()) || !getElementTypeOrSelf(op).isF32())
    return failure();
  Arithmetic a(op, rewriter);
  ImplicitLocOpBuilder &b = a.builder;
  Value x = op.getOperand(), size = math::AbsFOp::create(b, x);
  Value isSteep =
      arith::CmpFOp::create(b, arith::CmpFPredicate::OGT, size, a.number(1));
  Value slope = arith::SelectOp::create(
      b, isSteep, arith::DivFOp::create(b, a.number(1), size), size);
  // Fitted for the least relative error, up to a slope of 1.
  Value square = arith::MulFOp::create(b, slope, slope);
  Value series = a.polynomial(
      square, {0.0029206241F, -0.0163676757F, 0.0432114862F, -0.0755218565F,
               0.106659926F, -0.142110527F, 0.199937731F, -0.333331525F});
  Value angle =
      a.multiplyAdd(arith::MulFOp::create(b, series, square), slope, slope);
  angle = arith::SelectOp::create(
      b, isSteep,
      arith::SubFOp::create(b, a.number(std::numbers::pi_v<float> / 2), angle),
      angle);
  rewriter.replaceOp(op, a.flipBits(angle, a.flipBits(x, size)));
  return success();
}

/// The arcsine and the arccosine, as arctangents that stay accurate near 1.
template <typename Op>
static LogicalResult expandArc(Op op, PatternRewriter &rewriter) {
  if (isa<TensorType>(op.getType()) || !getElementTypeOrSelf(op).isF32())
    return failure();
  Arithmetic a(op, rewriter);
  ImplicitLocOpBuilder &b = a.builder;
  Value x = op.getOperand(), below = arith::SubFOp::create(b, a.number(1), x),
        above = arith::AddFOp::create(b, a.number(1), x);
  if (std::is_same_v<Op, math::AsinOp>) {
    Value side =
        math::SqrtOp::create(b, arith::MulFOp::create(b, below, above));
    rewriter.replaceOpWithNewOp<math::AtanOp>(
        op, arith::DivFOp::create(b, x, side));
    return success();
  }
  Value half = math::AtanOp::create(
      b, math::SqrtOp::create(b, arith::DivFOp::create(b, below, above)));
  rewriter.replaceOpWithNewOp<arith::AddFOp>(op, half, half);
  return success();
}

static LogicalResult relaxFma(math::FmaOp op, PatternRewriter &rewriter) {
  if (isa<TensorType>(op.getType()))
    return failure();
  rewriter.replaceOp(
      op,
      Arithmetic(op, rewriter).multiplyAdd(op.getA(), op.getB(), op.getC()));
  return success();
}

template <typename Op, arith::CmpFPredicate Beyond>
static LogicalResult boundByConstant(Op op, PatternRewriter &rewriter) {
  APFloat limit(0.0F);
  if (!matchPattern(op.getRhs(), m_ConstantFloat(&limit)) || limit.isNaN())
    return failure();
  rewriter.replaceOp(
      op, Arithmetic(op, rewriter).bound(Beyond, op.getLhs(), op.getRhs()));
  return success();
}

namespace {
struct ApproximateMath : rnnc::impl::ApproximateMathPassBase<ApproximateMath> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(expandSigmoid);
    patterns.add(expandExponential, /*benefit=*/2);
    patterns.add(expandWave<math::SinOp>);
    patterns.add(expandWave<math::CosOp>);
    patterns.add(expandPower);
    patterns.add(expandArctangent);
    patterns.add(expandArc<math::AsinOp>);
    patterns.add(expandArc<math::AcosOp>);
    patterns.add(relaxFma);
    arith::populateExpandBFloat16Patterns(patterns);
    patterns.add(boundByConstant<arith::MaximumFOp, arith::CmpFPredicate::OLT>);
    patterns.add(boundByConstant<arith::MinimumFOp, arith::CmpFPredicate::OGT>);
    populateMathPolynomialApproximationPatterns(patterns, [](StringRef name) {
      return llvm::is_contained({"math.tanh", "math.exp", "math.expm1",
                                 "math.log", "math.log1p", "math.erf"},
                                name);
    });
    // Most ops are loops and addresses, which need not be visited.
    SmallVector<Operation *> ops;
    getOperation().walk([&](Operation *op) {
      if (isa<rnn::SigmoidOp, arith::MaximumFOp, arith::MinimumFOp,
              arith::ExtFOp, arith::TruncFOp>(op) ||
          isa_and_present<math::MathDialect>(op->getDialect()))
        ops.push_back(op);
    });
    if (failed(applyOpPatternsGreedily(
            ops, std::move(patterns),
            GreedyRewriteConfig().setStrictness(
                GreedyRewriteStrictness::ExistingAndNewOps))))
      signalPassFailure();
  }
};
} // namespace

#include "rnnc/Passes.h"

#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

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

  Value number(float value) {
    TypedAttr attribute = builder.getF32FloatAttr(value);
    if (auto vector = dyn_cast<VectorType>(type))
      attribute = DenseElementsAttr::get(vector, value);
    return arith::ConstantOp::create(builder, attribute);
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
    Type integers = builder.getI32Type();
    TypedAttr distance = builder.getI32IntegerAttr(count);
    if (auto vector = dyn_cast<VectorType>(type))
      distance = DenseElementsAttr::get(
          cast<VectorType>(integers = vector.clone(integers)), count);
    Value shifted = arith::ShLIOp::create(
        builder, arith::BitcastOp::create(builder, integers, x),
        arith::ConstantOp::create(builder, distance));
    return arith::BitcastOp::create(builder, type, shifted);
  }
  Value polynomial(Value x, ArrayRef<float> highestFirst) {
    Value sum = number(highestFirst.front());
    for (float coefficient : highestFirst.drop_front())
      sum = multiplyAdd(sum, x, number(coefficient));
    return sum;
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
    patterns.add(relaxFma);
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
      if (isa<rnn::SigmoidOp, arith::MaximumFOp, arith::MinimumFOp>(op) ||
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

#include "rnnc/Passes.h"

#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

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
  Value multiply(Value a, Value b) {
    return arith::MulFOp::create(builder, a, b);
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

static LogicalResult expandSigmoid(rnn::SigmoidOp op,
                                   PatternRewriter &rewriter) {
  if (isa<TensorType>(op.getType()))
    return failure();
  Arithmetic a(op, rewriter);
  Value half = a.number(0.5);
  Value tanh =
      math::TanhOp::create(a.builder, a.multiply(op.getOperand(), half));
  rewriter.replaceOp(op, a.multiplyAdd(tanh, half, half));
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
    patterns.add(relaxFma);
    patterns.add(boundByConstant<arith::MaximumFOp, arith::CmpFPredicate::OLT>);
    patterns.add(boundByConstant<arith::MinimumFOp, arith::CmpFPredicate::OGT>);
    populateMathPolynomialApproximationPatterns(patterns, [](StringRef name) {
      return llvm::is_contained({"math.tanh", "math.exp", "math.expm1",
                                 "math.log", "math.log1p", "math.erf"},
                                name);
    });
    if (failed(applyPatternsGreedily(getOperation(), std::move(patterns))))
      signalPassFailure();
  }
};
} // namespace

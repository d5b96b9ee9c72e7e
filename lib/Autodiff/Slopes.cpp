#include "Slopes.h"

#include "rnnc/Support/Error.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <numbers>

using namespace mlir;
using namespace rnnc;
using namespace rnnc::autodiff;

void autodiff::refuseGradient(Operation *op, const Twine &what) {
  auto node = op->getLoc()->findInstanceOf<NameLoc>();
  refuse("{0}{1} has no derivative in rnnc",
         node ? node.getName().str() + ": " : "", what.str());
}

bool autodiff::hasSlope(Operation *op) {
  return isa<FloatType>(getElementTypeOrSelf(op->getResult(0))) &&
         !isa<arith::UIToFPOp, arith::SIToFPOp, math::FloorOp, math::CeilOp,
              math::RoundEvenOp>(op);
}

Value autodiff::buildSlope(rnnc::Builder &builder, Operation *op, unsigned i,
                           Value g, function_ref<Value(Value)> primal) {
  auto number = [&](double value) {
    return buildNumber(builder, g.getType(), value);
  };
  auto times = [&](Value a, Value b) -> Value {
    return arith::MulFOp::create(builder, a, b);
  };
  auto over = [&](Value a, Value b) -> Value {
    return arith::DivFOp::create(builder, a, b);
  };
  auto minus = [&](Value a, Value b) -> Value {
    return arith::SubFOp::create(builder, a, b);
  };
  auto negated = [&](Value a) -> Value {
    return arith::NegFOp::create(builder, a);
  };
  auto above = [&](Value a, Value b) -> Value {
    return arith::CmpFOp::create(builder, arith::CmpFPredicate::OGT, a, b);
  };
  auto pick = [&](Value condition, Value a, Value b) -> Value {
    return arith::SelectOp::create(builder, condition, a, b);
  };
  auto x = [&](unsigned operand) { return primal(op->getOperand(operand)); };
  auto y = [&] { return primal(op->getResult(0)); };

  auto plus = [&](Value a, Value b) -> Value {
    return arith::AddFOp::create(builder, a, b);
  };
  // At a tie the second operand takes all, which makes relu's slope 0 at 0.
  auto gate = [&](Value firstWins) {
    return i == 0 ? pick(firstWins, g, number(0))
                  : pick(firstWins, number(0), g);
  };
  Value term =
      llvm::TypeSwitch<Operation *, Value>(op)
          .Case([&](arith::AddFOp) { return g; })
          .Case([&](arith::SubFOp) { return i == 0 ? g : negated(g); })
          .Case([&](arith::NegFOp) { return negated(g); })
          .Case([&](arith::SelectOp) {
            return i == 1 ? pick(x(0), g, number(0)) : pick(x(0), number(0), g);
          })
          .Case([&](arith::MulFOp) { return times(g, x(1 - i)); })
          .Case([&](arith::DivFOp) {
            return i == 0 ? over(g, x(1))
                          : negated(times(over(g, x(1)), over(x(0), x(1))));
          })
          .Case([&](arith::MaximumFOp) { return gate(above(y(), x(1))); })
          .Case([&](arith::MinimumFOp) { return gate(above(x(1), y())); })
          .Case([&](rnn::SigmoidOp) {
            return times(g, times(y(), minus(number(1), y())));
          })
          .Case([&](math::TanhOp) {
            return times(g, minus(number(1), times(y(), y())));
          })
          .Case([&](math::ExpOp) { return times(g, y()); })
          .Case([&](math::LogOp) { return over(g, x(0)); })
          .Case([&](math::Log1pOp) { return over(g, plus(x(0), number(1))); })
          .Case([&](math::ExpM1Op) {
            return times(g, math::ExpOp::create(builder, x(0)));
          })
          .Case([&](math::SinOp) {
            return times(g, math::CosOp::create(builder, x(0)));
          })
          .Case([&](math::CosOp) {
            return negated(times(g, math::SinOp::create(builder, x(0))));
          })
          .Case([&](math::ErfOp) {
            return times(
                times(g, number(2 * std::numbers::inv_sqrtpi)),
                math::ExpOp::create(builder, negated(times(x(0), x(0)))));
          })
          .Case([&](math::SqrtOp) { return over(times(g, number(0.5)), y()); })
          .Case([&](math::AbsFOp) {
            return pick(above(x(0), number(0)), g,
                        pick(above(number(0), x(0)), negated(g), number(0)));
          })
          .Case([&](math::AtanOp) {
            return over(g, plus(number(1), times(x(0), x(0))));
          })
          .Case([&](math::PowFOp) {
            return times(
                g, i == 0
                       ? times(x(1), math::PowFOp::create(
                                         builder, x(0), minus(x(1), number(1))))
                       : times(y(), math::LogOp::create(builder, x(0))));
          })
          .Case([&](arith::ExtFOp) -> Value {
            return arith::TruncFOp::create(builder, op->getOperand(0).getType(),
                                           g);
          })
          .Case([&](arith::TruncFOp) -> Value {
            return arith::ExtFOp::create(builder, op->getOperand(0).getType(),
                                         g);
          })
          .Default(nullptr);
  if (!term)
    refuseGradient(op, "'" + op->getName().getStringRef() + "'");
  return term;
}

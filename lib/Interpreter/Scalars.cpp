#include "Machine.h"
#include "rnnc/Support/Error.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace rnnc;
using namespace rnnc::interpreter;

static unsigned bitsOf(Value value) {
  Type type = getElementTypeOrSelf(value);
  return type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
}

static std::optional<double> applyReal(Operation *op, double a, double b) {
  bool unordered = std::isnan(a) || std::isnan(b);
  return TypeSwitch<Operation *, std::optional<double>>(op)
      .Case([&](arith::AddFOp) { return a + b; })
      .Case([&](arith::MulFOp) { return a * b; })
      .Case([&](arith::SubFOp) { return a - b; })
      .Case([&](arith::DivFOp) { return a / b; })
      .Case([&](rnn::SigmoidOp) { return 1 / (1 + std::exp(-a)); })
      .Case([&](math::TanhOp) { return std::tanh(a); })
      .Case([&](arith::RemFOp) { return std::fmod(a, b); })
      .Case([&](arith::NegFOp) { return -a; })
      .Case([&](arith::ExtFOp) { return a; })
      .Case([&](arith::TruncFOp) {
        auto type = cast<FloatType>(getElementTypeOrSelf(op->getResult(0)));
        // float32 stands for the real numbers here; narrower types round.
        APFloat rounded(a);
        bool losesDigits = false;
        if (!type.isF32())
          rounded.convert(type.getFloatSemantics(),
                          APFloat::rmNearestTiesToEven, &losesDigits);
        return rounded.convertToDouble();
      })
      .Case([&](arith::MaximumFOp) { return unordered ? NAN : std::max(a, b); })
      .Case([&](arith::MinimumFOp) { return unordered ? NAN : std::min(a, b); })
      .Case([&](math::AbsFOp) { return std::abs(a); })
      .Case([&](math::ExpOp) { return std::exp(a); })
      .Case([&](math::ExpM1Op) { return std::expm1(a); })
      .Case([&](math::LogOp) { return std::log(a); })
      .Case([&](math::Log1pOp) { return std::log1p(a); })
      .Case([&](math::SqrtOp) { return std::sqrt(a); })
      .Case([&](math::PowFOp) { return std::pow(a, b); })
      .Case([&](math::ErfOp) { return std::erf(a); })
      .Case([&](math::FloorOp) { return std::floor(a); })
      .Case([&](math::CeilOp) { return std::ceil(a); })
      .Case([&](math::RoundEvenOp) { return std::nearbyint(a); })
      .Case([&](math::SinOp) { return std::sin(a); })
      .Case([&](math::CosOp) { return std::cos(a); })
      .Case([&](math::TanOp) { return std::tan(a); })
      .Case([&](math::AsinOp) { return std::asin(a); })
      .Case([&](math::AcosOp) { return std::acos(a); })
      .Case([&](math::AtanOp) { return std::atan(a); })
      .Case([&](math::SinhOp) { return std::sinh(a); })
      .Case([&](math::CoshOp) { return std::cosh(a); })
      .Case([&](math::AsinhOp) { return std::asinh(a); })
      .Case([&](math::AcoshOp) { return std::acosh(a); })
      .Case([&](math::AtanhOp) { return std::atanh(a); })
      .Default(std::nullopt);
}

static std::optional<APInt> applyInteger(Operation *op, const APInt &a,
                                         const APInt &b) {
  if (isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(op) &&
      b.isZero())
    refuse("an integer is divided by zero");
  unsigned bits = bitsOf(op->getResult(0));
  return TypeSwitch<Operation *, std::optional<APInt>>(op)
      .Case([&](arith::AddIOp) { return a + b; })
      .Case([&](arith::SubIOp) { return a - b; })
      .Case([&](arith::MulIOp) { return a * b; })
      .Case([&](arith::DivSIOp) { return a.sdiv(b); })
      .Case([&](arith::DivUIOp) { return a.udiv(b); })
      .Case([&](arith::RemSIOp) { return a.srem(b); })
      .Case([&](arith::RemUIOp) { return a.urem(b); })
      .Case([&](arith::AndIOp) { return a & b; })
      .Case([&](arith::OrIOp) { return a | b; })
      .Case([&](arith::XOrIOp) { return a ^ b; })
      .Case([&](arith::MaxSIOp) { return llvm::APIntOps::smax(a, b); })
      .Case([&](arith::MinSIOp) { return llvm::APIntOps::smin(a, b); })
      .Case([&](arith::MaxUIOp) { return llvm::APIntOps::umax(a, b); })
      .Case([&](arith::MinUIOp) { return llvm::APIntOps::umin(a, b); })
      .Case([&](math::AbsIOp) { return a.abs(); })
      .Case<arith::ExtSIOp, arith::TruncIOp, arith::IndexCastOp>(
          [&](auto) { return a.sextOrTrunc(bits); })
      .Case([&](arith::ExtUIOp) { return a.zext(bits); })
      .Case([&](arith::CmpIOp compare) {
        return APInt(1, arith::applyCmpPredicate(compare.getPredicate(), a, b));
      })
      .Default(std::nullopt);
}

Scalar interpreter::applyScalar(Operation *op, ArrayRef<Scalar> operands) {
  Scalar a = operands.front(), b = operands.back();
  if (isa<arith::SelectOp>(op))
    return operands[a.integer ? 1 : 2];
  if (isa<FloatType>(getElementTypeOrSelf(op->getOperand(0)))) {
    if (auto compare = dyn_cast<arith::CmpFOp>(op))
      return {.integer = -int64_t(arith::applyCmpPredicate(
                  compare.getPredicate(), APFloat(a.real), APFloat(b.real)))};
    if (isa<arith::FPToSIOp, arith::FPToUIOp>(op)) {
      llvm::APSInt result(bitsOf(op->getResult(0)), isa<arith::FPToUIOp>(op));
      bool exact = false;
      APFloat(a.real).convertToInteger(result, APFloat::rmTowardZero, &exact);
      return {.integer = result.getSExtValue()};
    }
    if (std::optional<double> result = applyReal(op, a.real, b.real))
      return {.real = *result};
  } else {
    unsigned bits = bitsOf(op->getOperand(0));
    APInt left(bits, a.integer, /*isSigned=*/true);
    APInt right(bits, b.integer, /*isSigned=*/true);
    if (isa<arith::SIToFPOp, arith::UIToFPOp>(op))
      return {.real = left.roundToDouble(isa<arith::SIToFPOp>(op))};
    if (std::optional<APInt> result = applyInteger(op, left, right))
      return {.integer = result->getSExtValue()};
  }
  refuse("the interpreter does not know '{0}'", op->getName().getStringRef());
}

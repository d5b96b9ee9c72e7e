#include "Integers.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::language;

static Type withElements(Value like, Type element) {
  auto shaped = dyn_cast<ShapedType>(like.getType());
  return shaped ? shaped.clone(element) : element;
}

static Value widen(rnnc::Builder &builder, Value x) {
  return arith::ExtFOp::create(builder, withElements(x, builder.getF64Type()),
                               x);
}

static Value narrow(rnnc::Builder &builder, Value x) {
  return arith::TruncFOp::create(builder, withElements(x, builder.getF32Type()),
                                 x);
}

static Value sumOfParts(rnnc::Builder &builder, Value nearest, Value rest) {
  Value first = widen(builder, nearest);
  return arith::AddFOp::create(builder, first, widen(builder, rest));
}

/// Zero beyond the floats' range, so that infinity does not turn into NaN.
static Value restAfter(rnnc::Builder &builder, Value exact) {
  Value rest = narrow(
      builder, arith::SubFOp::create(builder, exact,
                                     widen(builder, narrow(builder, exact))));
  Value size = math::AbsFOp::create(builder, rest);
  Value isFinite =
      arith::CmpFOp::create(builder, arith::CmpFPredicate::OLT, size,
                            buildNumber(builder, rest.getType(), INFINITY));
  return arith::SelectOp::create(builder, isFinite, rest,
                                 buildNumber(builder, rest.getType(), 0));
}

Value language::exactOf(Algebra &algebra, const Term &term) {
  rnnc::Builder &builder = *algebra.builder;
  if (term.number)
    return buildNumber(builder, RankedTensorType::get(1, builder.getF64Type()),
                       *term.number);
  return term.exact ? term.exact : widen(builder, term.value);
}

Term language::ofExact(Algebra &algebra, Value exact) {
  return {.width = 1,
          .value = narrow(*algebra.builder, exact),
          .numbers = Numbers::Exact,
          .exact = exact};
}

Term language::joinParts(Algebra &algebra, const Term &nearest,
                         const Term &rest) {
  Term term = nearest;
  term.perRowRest = rest.perRow;
  if (algebra.builder)
    term.exact = sumOfParts(*algebra.builder, nearest.value, rest.value);
  return term;
}

Value language::buildRest(Algebra &algebra, const Term &term) {
  return term.exact || term.number
             ? restAfter(*algebra.builder, exactOf(algebra, term))
             : algebra.materialize(Term::ofNumber(0), 1);
}

bool language::comparesExactly(const Term &left, const Term &right) {
  auto mayBeLarge = [](const Term &term) {
    return term.number ? std::abs(*term.number) >= 0x1p24
                       : term.numbers == Numbers::Exact;
  };
  return mayBeLarge(left) && mayBeLarge(right);
}

Value language::buildRemainder(rnnc::Builder &builder, Value dividend,
                               Value divisor) {
  Value times = math::FloorOp::create(
      builder, arith::DivFOp::create(builder, dividend, divisor));
  return arith::SubFOp::create(builder, dividend,
                               arith::MulFOp::create(builder, times, divisor));
}

Term language::toInteger(Algebra &algebra, StringRef place, const Term &term) {
  if (term.width > 1 || term.isMatrix)
    refuseShapes(place, "within an expression, 'int' takes one number, not {0}",
                 algebra.asTensor(place, term).describe());
  if (!algebra.builder)
    return {.width = 1, .numbers = Numbers::Exact};
  rnnc::Builder &builder = *algebra.builder;
  Value x = exactOf(algebra, term), down = math::FloorOp::create(builder, x);
  Value up = arith::NegFOp::create(
      builder,
      math::FloorOp::create(builder, arith::NegFOp::create(builder, x)));
  Value isNegative =
      arith::CmpFOp::create(builder, arith::CmpFPredicate::OLT, x,
                            buildNumber(builder, x.getType(), 0));
  return ofExact(algebra,
                 arith::SelectOp::create(builder, isNegative, up, down));
}

Value language::buildRests(rnnc::Builder &builder, Value integers,
                           RankedTensorType type, ValueRange extents) {
  return buildElementwise(builder, integers, type, extents, [&](ValueRange x) {
    return restAfter(
        builder, arith::SIToFPOp::create(builder, builder.getF64Type(), x[0]));
  });
}

Value language::buildIntegers(rnnc::Builder &builder, Value nearest,
                              Value rests, RankedTensorType type,
                              ValueRange extents) {
  return buildElementwise(
      builder, {nearest, rests}, type, extents, [&](ValueRange x) {
        return buildInt32(builder, sumOfParts(builder, x[0], x[1]));
      });
}

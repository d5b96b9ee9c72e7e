#include "Scalar.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

Scalar Scalar::number(double number) const {
  Type element = getElementTypeOrSelf(value);
  TypedAttr constant =
      isFloat()
          ? TypedAttr(builder->getFloatAttr(element, number))
          : builder->getIntegerAttr(element, static_cast<int64_t>(number));
  if (auto shaped = dyn_cast<ShapedType>(value.getType()))
    constant = DenseElementsAttr::get(shaped, Attribute(constant));
  return {builder, arith::ConstantOp::create(*builder, constant), type};
}

Scalar Scalar::to(const ElementType *other) const {
  if (other == type)
    return *this;
  if (other == boolean)
    return negate(equal(*this, 0));
  Type result = other->toMlir(builder->getContext());
  if (auto shaped = dyn_cast<ShapedType>(value.getType()))
    result = shaped.clone(result);
  auto convert = [&]<typename Op>(Op, Scalar from) {
    return Scalar{builder, Op::create(*builder, result, from.value), other};
  };
  if (other->kind == ElementType::Float && isFloat())
    return {builder,
            other->bytes > type->bytes
                ? arith::ExtFOp::create(*builder, result, value).getResult()
                : arith::TruncFOp::create(*builder, result, value).getResult(),
            other};
  if (other->kind == ElementType::Float)
    return isSigned() ? convert(arith::SIToFPOp(), *this)
                      : convert(arith::UIToFPOp(), *this);
  if (isFloat()) {
    bool toSigned = other->kind == ElementType::Signed;
    double limit = std::ldexp(1.0, 8 * other->bytes - toSigned);
    Scalar inside = select(less(*this, limit), *this, 0);
    inside = max(inside, toSigned ? -limit : 0);
    Scalar whole = toSigned ? convert(arith::FPToSIOp(), inside)
                            : convert(arith::FPToUIOp(), inside);
    // No float holds the largest integer, whose bits are the least one's
    // flipped.
    Scalar largest = whole.number(toSigned ? -limit : 0)
                         .apply<arith::XOrIOp>(whole.number(-1));
    return select(atMost(limit, *this), largest, whole);
  }
  if (result == value.getType())
    return {builder, value, other};
  if (other->bytes < type->bytes)
    return convert(arith::TruncIOp(), *this);
  return isSigned() ? convert(arith::ExtSIOp(), *this)
                    : convert(arith::ExtUIOp(), *this);
}

static std::pair<Scalar, Scalar> resolve(Operand a, Operand b) {
  return {a.scalar.value ? a.scalar : b.scalar.number(a.number),
          b.scalar.value ? b.scalar : a.scalar.number(b.number)};
}

template <typename Float, typename Signed, typename Unsigned = Signed>
static Scalar binary(Operand left, Operand right) {
  auto [a, b] = resolve(left, right);
  return a.isFloat()    ? a.apply<Float>(b)
         : a.isSigned() ? a.apply<Signed>(b)
                        : a.apply<Unsigned>(b);
}

Scalar importer::operator+(Operand a, Operand b) {
  return binary<arith::AddFOp, arith::AddIOp>(a, b);
}
Scalar importer::operator-(Operand a, Operand b) {
  return binary<arith::SubFOp, arith::SubIOp>(a, b);
}
Scalar importer::operator*(Operand a, Operand b) {
  return binary<arith::MulFOp, arith::MulIOp>(a, b);
}
Scalar importer::operator/(Operand a, Operand b) {
  return binary<arith::DivFOp, arith::DivSIOp, arith::DivUIOp>(a, b);
}
Scalar importer::operator-(Scalar a) {
  return a.isFloat() ? a.apply<arith::NegFOp>() : 0 - a;
}
Scalar importer::max(Operand a, Operand b) {
  return binary<arith::MaximumFOp, arith::MaxSIOp, arith::MaxUIOp>(a, b);
}
Scalar importer::min(Operand a, Operand b) {
  return binary<arith::MinimumFOp, arith::MinSIOp, arith::MinUIOp>(a, b);
}
Scalar importer::clamp(Scalar x, Operand low, Operand high) {
  return min(max(x, low), high);
}
Scalar importer::abs(Scalar x) {
  return x.isFloat()    ? x.apply<math::AbsFOp>()
         : x.isSigned() ? x.apply<math::AbsIOp>()
                        : x;
}

static Scalar compare(Operand left, Operand right, arith::CmpFPredicate real,
                      arith::CmpIPredicate withSign,
                      arith::CmpIPredicate without) {
  auto [a, b] = resolve(left, right);
  if (a.isFloat())
    return {a.builder,
            arith::CmpFOp::create(*a.builder, real, a.value, b.value), boolean};
  return {a.builder,
          arith::CmpIOp::create(*a.builder, a.isSigned() ? withSign : without,
                                a.value, b.value),
          boolean};
}

Scalar importer::less(Operand a, Operand b) {
  return compare(a, b, arith::CmpFPredicate::OLT, arith::CmpIPredicate::slt,
                 arith::CmpIPredicate::ult);
}
Scalar importer::atMost(Operand a, Operand b) {
  return compare(a, b, arith::CmpFPredicate::OLE, arith::CmpIPredicate::sle,
                 arith::CmpIPredicate::ule);
}
Scalar importer::equal(Operand a, Operand b) {
  return compare(a, b, arith::CmpFPredicate::OEQ, arith::CmpIPredicate::eq,
                 arith::CmpIPredicate::eq);
}
Scalar importer::both(Scalar a, Scalar b) { return a.apply<arith::AndIOp>(b); }
Scalar importer::either(Scalar a, Scalar b) { return a.apply<arith::OrIOp>(b); }
Scalar importer::negate(Scalar condition) {
  return condition.apply<arith::XOrIOp>(condition.number(1));
}

Scalar importer::select(Scalar condition, Operand then, Operand otherwise) {
  auto [a, b] = resolve(then, otherwise);
  return {
      a.builder,
      arith::SelectOp::create(*a.builder, condition.value, a.value, b.value),
      a.type};
}

static Scalar softplus(Scalar x) {
  return {x.builder, buildSoftplus(*x.builder, x.value), x.type};
}

static Scalar elu(Scalar x, double alpha, double = 0) {
  return select(less(x, 0), alpha * x.apply<math::ExpM1Op>(), x);
}

static Scalar hardSigmoid(Scalar x, double alpha, double beta) {
  return clamp(alpha * x + beta, 0, 1);
}

static const Activation activations[] = {
    {"Relu", [](Scalar x, double, double) { return max(x, 0); }},
    {"Tanh", [](Scalar x, double, double) { return x.apply<math::TanhOp>(); }},
    {"Sigmoid",
     [](Scalar x, double, double) { return x.apply<rnn::SigmoidOp>(); }},
    {"Softsign", [](Scalar x, double, double) { return x / (1 + abs(x)); }},
    {"Softplus", [](Scalar x, double, double) { return softplus(x); }},
    {"Affine", [](Scalar x, double a, double b) { return a * x + b; }, 1, 0},
    {"ScaledTanh",
     [](Scalar x, double a, double b) {
       return a * (b * x).apply<math::TanhOp>();
     },
     1, 1},
    {"LeakyRelu",
     [](Scalar x, double a, double) { return select(less(x, 0), a * x, x); },
     0.01},
    {"ThresholdedRelu",
     [](Scalar x, double a, double) { return select(atMost(x, a), 0, x); }, 1},
    {"HardSigmoid", hardSigmoid, 0.2, 0.5},
    {"Elu", elu, 1},
    {"Celu",
     [](Scalar x, double a, double) {
       return select(less(x, 0), a * (x / a).apply<math::ExpM1Op>(), x);
     },
     1},
    {"HardSwish",
     [](Scalar x, double, double) { return x * hardSigmoid(x, 1.0 / 6, 0.5); }},
    {"Swish",
     [](Scalar x, double a, double) {
       return x * (a * x).apply<rnn::SigmoidOp>();
     },
     1},
    {"Mish", [](Scalar x, double, double) {
       return x * softplus(x).apply<math::TanhOp>();
     }}};

const Activation *Activation::find(StringRef name) {
  const Activation *found =
      llvm::find_if(activations, [&](const Activation &one) {
        return name.equals_insensitive(one.name);
      });
  return found == std::end(activations) ? nullptr : found;
}

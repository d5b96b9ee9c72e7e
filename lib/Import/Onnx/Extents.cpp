#include "Extents.h"

#include "Limits.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

static void flatten(AffineExpr expr, AffineExprKind kind, Shape &parts) {
  if (expr.getKind() != kind) {
    parts.push_back(expr);
    return;
  }
  flatten(cast<AffineBinaryOpExpr>(expr).getLHS(), kind, parts);
  flatten(cast<AffineBinaryOpExpr>(expr).getRHS(), kind, parts);
}

AffineExpr importer::product(ArrayRef<AffineExpr> factors,
                             MLIRContext *context) {
  AffineExpr result = getAffineConstantExpr(1, context);
  for (AffineExpr factor : factors)
    result = result * factor;
  return result;
}

/// Returns the constant factor, and leaves the others in `factors`.
static int64_t factorize(AffineExpr expr, Shape &factors) {
  Shape all;
  flatten(expr, AffineExprKind::Mul, all);
  uint64_t constant = 1;
  for (AffineExpr factor : all) {
    int64_t common =
        constantOf(factor).value_or(factor.getLargestKnownDivisor());
    constant *= common;
    if (!constantOf(factor))
      factors.push_back(common > 1 ? simplify(factor.floorDiv(common))
                                   : factor);
  }
  return static_cast<int64_t>(constant);
}

AffineExpr importer::divideExactly(AffineExpr dividend, AffineExpr divisor) {
  Shape above, below;
  int64_t numerator = factorize(dividend, above),
          denominator = factorize(divisor, below);
  if (denominator <= 0 || numerator % denominator != 0)
    return nullptr;
  for (AffineExpr factor : below) {
    AffineExpr *match = llvm::find(above, factor);
    if (match != above.end())
      above.erase(match);
    else if (numerator != 0)
      return nullptr;
  }
  return product(above, dividend.getContext()) * (numerator / denominator);
}

/// The quotient, if it is the same for all indices within `bounds`.
static AffineExpr fixedQuotient(AffineExpr rest, AffineExpr divisor,
                                ArrayRef<AffineExpr> bounds) {
  AffineExpr zero = getAffineConstantExpr(0, rest.getContext());
  auto dim = dyn_cast<AffineDimExpr>(rest);
  if (rest == zero || (dim && bounds[dim.getPosition()] == divisor))
    return zero;
  bool isBounded = rest.isPureAffine() && constantOf(divisor) > 0;
  rest.walk(
      [&](AffineExpr part) { isBounded &= !isa<AffineSymbolExpr>(part); });
  if (!isBounded)
    return nullptr;
  SmallVector<std::optional<int64_t>> lowest(bounds.size(), 0), highest;
  for (AffineExpr bound : bounds)
    highest.push_back(constantOf(bound - 1));
  auto low =
      getBoundForAffineExpr(rest, bounds.size(), 0, lowest, highest, false);
  auto high =
      getBoundForAffineExpr(rest, bounds.size(), 0, lowest, highest, true);
  if (!low || !high ||
      (zero + *low).floorDiv(divisor) != (zero + *high).floorDiv(divisor))
    return nullptr;
  return (zero + *low).floorDiv(divisor);
}

static AffineExpr removeDivisions(AffineExpr expr,
                                  ArrayRef<AffineExpr> bounds) {
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return bounds[dim.getPosition()] == 1
               ? getAffineConstantExpr(0, expr.getContext())
               : expr;
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (!binary)
    return expr;
  AffineExpr left = removeDivisions(binary.getLHS(), bounds);
  AffineExpr right = removeDivisions(binary.getRHS(), bounds);
  if (expr.getKind() == AffineExprKind::Mod ||
      expr.getKind() == AffineExprKind::FloorDiv) {
    Shape terms;
    flatten(left, AffineExprKind::Add, terms);
    AffineExpr whole = getAffineConstantExpr(0, expr.getContext()),
               rest = whole;
    for (AffineExpr term : terms) {
      if (AffineExpr quotient = divideExactly(term, right))
        whole = whole + quotient;
      else
        rest = rest + term;
    }
    if (AffineExpr quotient = fixedQuotient(rest, right, bounds))
      return expr.getKind() == AffineExprKind::Mod ? rest - quotient * right
                                                   : whole + quotient;
  }
  return getAffineBinaryOpExpr(expr.getKind(), left, right);
}

AffineExpr importer::simplify(AffineExpr expr, ArrayRef<AffineExpr> bounds) {
  auto flattened = [&](AffineExpr given) {
    unsigned numSymbols = 0;
    given.walk([&](AffineExpr part) {
      if (auto symbol = dyn_cast<AffineSymbolExpr>(part))
        numSymbols = std::max(numSymbols, symbol.getPosition() + 1);
    });
    return given.isPureAffine()
               ? simplifyAffineExpr(given, bounds.size(), numSymbols)
               : given;
  };
  if (constantOf(expr))
    return expr;
  countTerms(expr);
  return bounds.empty() ? flattened(expr)
                        : flattened(removeDivisions(flattened(expr), bounds));
}

bool importer::areEqual(AffineExpr a, AffineExpr b) {
  if (a == b || simplify(a - b) == 0)
    return true;
  AffineExpr quotient = divideExactly(a, b);
  return quotient && quotient == 1;
}

bool importer::isNonNegative(AffineExpr expr) {
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (!binary)
    return constantOf(expr).value_or(0) >= 0;
  return (expr.getKind() == AffineExprKind::Mod ||
          isNonNegative(binary.getLHS())) &&
         isNonNegative(binary.getRHS());
}

Integers importer::typeShape(ArrayRef<AffineExpr> shape) {
  return llvm::map_to_vector(shape, [](AffineExpr extent) {
    return constantOf(extent).value_or(ShapedType::kDynamic);
  });
}

std::optional<Integers> importer::staticShape(ArrayRef<AffineExpr> shape) {
  if (!llvm::all_of(shape, llvm::IsaPred<AffineConstantExpr>))
    return std::nullopt;
  return typeShape(shape);
}

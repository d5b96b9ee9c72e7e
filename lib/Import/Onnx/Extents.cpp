#include "Extents.h"

#include "Constraints.h"
#include "Limits.h"

#include <numeric>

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

std::pair<AffineExpr, AffineExpr> importer::cancel(AffineExpr dividend,
                                                   AffineExpr divisor) {
  Shape above, below;
  int64_t numerator = factorize(dividend, above),
          denominator = factorize(divisor, below);
  llvm::erase_if(below, [&](AffineExpr factor) {
    AffineExpr *match = llvm::find(above, factor);
    if (match == above.end())
      return numerator == 0;
    above.erase(match);
    return true;
  });
  int64_t common = denominator > 0 && numerator != INT64_MIN
                       ? std::gcd(numerator, denominator)
                       : 1;
  return {product(above, dividend.getContext()) * (numerator / common),
          product(below, dividend.getContext()) * (denominator / common)};
}

AffineExpr importer::divideExactly(AffineExpr dividend, AffineExpr divisor) {
  auto [quotient, rest] = cancel(dividend, divisor);
  return rest == 1 ? quotient : nullptr;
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

/// An order that is the same in every run.
static std::strong_ordering compare(AffineExpr a, AffineExpr b) {
  if (a == b || a.getKind() != b.getKind())
    return a.getKind() <=> b.getKind();
  if (auto left = dyn_cast<AffineBinaryOpExpr>(a)) {
    auto right = cast<AffineBinaryOpExpr>(b);
    return left.getLHS() == right.getLHS()
               ? compare(left.getRHS(), right.getRHS())
               : compare(left.getLHS(), right.getLHS());
  }
  auto numberOf = [](AffineExpr leaf) -> int64_t {
    if (auto dim = dyn_cast<AffineDimExpr>(leaf))
      return dim.getPosition();
    auto symbol = dyn_cast<AffineSymbolExpr>(leaf);
    return symbol ? symbol.getPosition() : *constantOf(leaf);
  };
  return numberOf(a) <=> numberOf(b);
}

static AffineExpr simplifyAffine(AffineExpr expr, size_t numDims) {
  unsigned numSymbols = 0;
  expr.walk([&](AffineExpr part) {
    if (auto symbol = dyn_cast<AffineSymbolExpr>(part))
      numSymbols = std::max(numSymbols, symbol.getPosition() + 1);
  });
  return simplifyAffineExpr(expr, numDims, numSymbols);
}

/// Upstream does this for the affine part. Products stay in their factors.
static AffineExpr collectTerms(AffineExpr expr, size_t numDims) {
  if (expr.isPureAffine())
    return simplifyAffine(expr, numDims);
  AffineExpr affine = getAffineConstantExpr(0, expr.getContext()), sum = affine;
  llvm::MapVector<AffineExpr, int64_t> others;
  auto add = [&](AffineExpr term, int64_t factor, auto &self) -> void {
    auto binary = dyn_cast<AffineBinaryOpExpr>(term);
    int64_t scaled = 0;
    if (term.isPureAffine()) {
      affine = affine + term * factor;
    } else if (term.getKind() == AffineExprKind::Add) {
      self(binary.getLHS(), factor, self);
      self(binary.getRHS(), factor, self);
    } else if (term.getKind() == AffineExprKind::Mul &&
               constantOf(binary.getRHS()) &&
               !llvm::MulOverflow(*constantOf(binary.getRHS()), factor,
                                  scaled)) {
      self(binary.getLHS(), scaled, self);
    } else {
      others[getAffineBinaryOpExpr(
          term.getKind(), collectTerms(binary.getLHS(), numDims),
          collectTerms(binary.getRHS(), numDims))] += factor;
    }
  };
  add(expr, 1, add);
  auto terms = others.takeVector();
  llvm::sort(terms, [](const auto &a, const auto &b) {
    return compare(a.first, b.first) < 0;
  });
  for (auto [term, factor] : terms)
    sum = sum + term * factor;
  sum = sum + simplifyAffine(affine, numDims);
  return sum.isPureAffine() ? simplifyAffine(sum, numDims) : sum;
}

AffineExpr importer::simplify(AffineExpr expr, ArrayRef<AffineExpr> bounds) {
  if (constantOf(expr))
    return expr;
  countTerms(expr);
  expr = collectTerms(expr, bounds.size());
  return bounds.empty()
             ? expr
             : collectTerms(removeDivisions(expr, bounds), bounds.size());
}

Shape importer::signsIn(AffineExpr expr) {
  SetVector<AffineExpr> signs;
  expr.walk([&](AffineExpr part) {
    if (operandOfSign(part))
      signs.insert(part);
  });
  return Shape(signs.getArrayRef());
}

bool importer::areEqual(AffineExpr a, AffineExpr b) {
  if (a == b || simplify(a - b) == 0)
    return true;
  return !(a.isPureAffine() && b.isPureAffine()) && isIdenticallyZero(a - b);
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

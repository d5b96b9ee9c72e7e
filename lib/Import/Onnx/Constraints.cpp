// Extents as constraints for the Presburger library. A product of sizes is a
// variable of its own, and each sign is tried both ways.

#include "Constraints.h"

#include "Limits.h"

#include "mlir/Analysis/Presburger/IntegerRelation.h"

#include <map>

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;
using llvm::DynamicAPInt;

namespace {
/// The numbers of its unknowns, in order. A constant has none.
using Monomial = std::vector<size_t>;
using Polynomial = std::map<Monomial, DynamicAPInt>;

class Constraints {
public:
  Polynomial expand(AffineExpr expr);
  void require(AffineExpr nonNegative) { rows.push_back(expand(nonNegative)); }
  bool haveNoSolution();

private:
  /// A size or what has no linear meaning, or else a quotient.
  struct Unknown {
    AffineExpr expr;
    Polynomial dividend;
    int64_t divisor;
    bool isNonNegative;
    bool operator==(const Unknown &) const = default;
  };

  Polynomial unknown(const Unknown &meaning);
  Polynomial quotient(const Polynomial &dividend, int64_t divisor);
  bool isNonNegative(const Monomial &monomial) const {
    return llvm::all_of(monomial,
                        [&](size_t i) { return unknowns[i].isNonNegative; });
  }

  std::vector<Unknown> unknowns;
  std::vector<Polynomial> rows;
};
} // namespace

static Polynomial number(int64_t value) {
  return value ? Polynomial{{Monomial(), DynamicAPInt(value)}} : Polynomial();
}

/// sum + a * b
static Polynomial addProduct(Polynomial sum, const Polynomial &a,
                             const Polynomial &b) {
  for (const auto &[left, x] : a) {
    for (const auto &[right, y] : b) {
      Monomial both;
      std::ranges::merge(left, right, std::back_inserter(both));
      sum[both] += x * y;
      if (sum[both] == 0)
        sum.erase(both);
    }
  }
  return sum;
}

static Polynomial negated(const Polynomial &a) {
  return addProduct({}, a, number(-1));
}

Polynomial Constraints::unknown(const Unknown &meaning) {
  size_t index = llvm::find(unknowns, meaning) - unknowns.begin();
  Polynomial self = {{Monomial{index}, DynamicAPInt(1)}};
  if (index < unknowns.size())
    return self;
  unknowns.push_back(meaning);
  if (isa_and_present<AffineSymbolExpr>(meaning.expr))
    rows.push_back(addProduct(number(largestSize), self, number(-1)));
  if (!meaning.expr) {
    Polynomial rest =
        addProduct(meaning.dividend, self, number(-meaning.divisor));
    rows.push_back(rest);
    rows.push_back(addProduct(number(meaning.divisor - 1), rest, number(-1)));
  }
  return self;
}

Polynomial Constraints::quotient(const Polynomial &dividend, int64_t divisor) {
  return unknown(
      {nullptr, dividend, divisor, llvm::all_of(dividend, [&](auto &term) {
         return term.second > 0 && isNonNegative(term.first);
       })});
}

Polynomial Constraints::expand(AffineExpr expr) {
  if (std::optional<int64_t> known = constantOf(expr))
    return number(*known);
  if (auto binary = dyn_cast<AffineBinaryOpExpr>(expr)) {
    AffineExprKind kind = expr.getKind();
    Polynomial left = expand(binary.getLHS()), right = expand(binary.getRHS());
    constexpr size_t mostTerms = 256;
    int64_t divisor = constantOf(binary.getRHS()).value_or(0);
    if (kind == AffineExprKind::Add)
      return addProduct(left, right, number(1));
    if (kind == AffineExprKind::Mul && left.size() * right.size() <= mostTerms)
      return addProduct({}, left, right);
    if (kind == AffineExprKind::FloorDiv && divisor > 0)
      return quotient(left, divisor);
    if (kind == AffineExprKind::CeilDiv && divisor > 0)
      return quotient(addProduct(left, number(divisor - 1), number(1)),
                      divisor);
    if (kind == AffineExprKind::Mod && divisor > 0)
      return addProduct(left, quotient(left, divisor), negated(right));
  }
  return unknown({expr, {}, 0, importer::isNonNegative(expr)});
}

bool Constraints::haveNoSolution() {
  std::map<Monomial, size_t> columns;
  for (const Polynomial &row : rows)
    for (const Monomial &monomial : llvm::make_first_range(row))
      if (!monomial.empty())
        columns.try_emplace(monomial, columns.size());
  constexpr size_t mostColumns = 16;
  if (columns.size() > mostColumns)
    return false;
  for (const Monomial &monomial : llvm::make_first_range(columns))
    if (isNonNegative(monomial))
      rows.push_back({{monomial, DynamicAPInt(1)}});
  constexpr int64_t stepsOfAnEntry = 128;
  Budget::current().spendSteps(stepsOfAnEntry * std::ssize(rows) *
                               std::ssize(columns));
  presburger::IntegerPolyhedron set(
      presburger::PresburgerSpace::getSetSpace(columns.size()));
  for (const Polynomial &row : rows) {
    SmallVector<DynamicAPInt> coefficients(columns.size() + 1);
    for (const auto &[monomial, factor] : row)
      coefficients[monomial.empty() ? columns.size() : columns[monomial]] =
          factor;
    set.addInequality(coefficients);
  }
  return set.isIntegerEmpty();
}

static bool areContradictory(ArrayRef<AffineExpr> nonNegative, int &casesLeft) {
  Constraints plain;
  AffineExpr sign;
  for (AffineExpr expr : nonNegative) {
    if (constantOf(expr).value_or(0) < 0)
      return true;
    Shape signs = signsIn(expr);
    if (signs.empty())
      plain.require(expr);
    else if (!sign)
      sign = signs.front();
  }
  if (plain.haveNoSolution())
    return true;
  if (!sign || --casesLeft < 0)
    return false;
  return llvm::all_of(ArrayRef{0, -1}, [&](int value) {
    Shape narrowed = llvm::map_to_vector(nonNegative, [&](AffineExpr expr) {
      return expr.replace(sign,
                          getAffineConstantExpr(value, sign.getContext()));
    });
    AffineExpr operand = operandOfSign(sign);
    narrowed.push_back(value == 0 ? operand : -operand - 1);
    return areContradictory(narrowed, casesLeft);
  });
}

bool importer::areContradictory(ArrayRef<AffineExpr> nonNegative) {
  int casesLeft = 64;
  return ::areContradictory(nonNegative, casesLeft);
}

bool importer::isIdenticallyZero(AffineExpr expr) {
  countTerms(expr);
  return Constraints().expand(expr).empty();
}

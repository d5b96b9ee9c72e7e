#include "Facts.h"

#include "Constraints.h"
#include "Limits.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

static SetVector<AffineExpr> symbolsIn(AffineExpr expr) {
  SetVector<AffineExpr> symbols;
  expr.walk([&](AffineExpr part) {
    if (isa<AffineSymbolExpr>(part))
      symbols.insert(part);
  });
  return symbols;
}

Shape Facts::factsBearingOn(AffineExpr expr) const {
  SetVector<AffineExpr> symbols = symbolsIn(expr), facts;
  bool isOfStep = symbols.contains(step);
  Budget::current().spendSteps(std::ssize(known));
  for (size_t before = 0;
       std::exchange(before, symbols.size()) != symbols.size();) {
    // The latest are the assumptions at hand, whose signs are tried first.
    for (AffineExpr fact : llvm::reverse(known)) {
      SetVector<AffineExpr> own = symbolsIn(fact);
      if ((isOfStep || !own.contains(step)) &&
          llvm::any_of(own, [&](auto one) { return symbols.contains(one); })) {
        facts.insert(fact);
        symbols.insert_range(own);
      }
    }
  }
  return Shape(facts.getArrayRef());
}

bool Facts::proves(AffineExpr nonNegative) {
  AffineExpr expr = simplify(nonNegative);
  if (isNonNegative(expr) || constantOf(expr))
    return isNonNegative(expr);
  if (auto product = dyn_cast<AffineBinaryOpExpr>(expr);
      expr.getKind() == AffineExprKind::Mul && proves(product.getRHS()) &&
      proves(product.getLHS()))
    return true;
  Shape constraints = {-expr - 1};
  constraints.append(factsBearingOn(expr));
  std::vector<const void *> key;
  for (AffineExpr constraint : constraints)
    key.push_back(constraint.getAsOpaquePointer());
  auto [verdict, isNew] = verdicts.try_emplace(key);
  if (isNew)
    verdict->second = areContradictory(constraints);
  return verdict->second;
}

bool Facts::provesEqual(AffineExpr a, AffineExpr b) {
  return areEqual(a, b) || (proves(a - b) && proves(b - a));
}

AffineExpr Facts::refine(AffineExpr expr) {
  expr = simplify(expr);
  for (AffineExpr sign : signsIn(expr)) {
    bool isZero = proves(operandOfSign(sign));
    if (isZero || disproves(operandOfSign(sign)))
      return refine(expr.replace(
          sign, getAffineConstantExpr(isZero ? 0 : -1, expr.getContext())));
  }
  return expr;
}

/// The same condition with fewer signs, so that chains of choices stay short.
AffineExpr Facts::simplestTest(AffineExpr test) {
  auto implies = [&](AffineExpr premise, AffineExpr conclusion) {
    Scope scope(*this, premise);
    return proves(conclusion);
  };
  for (AffineExpr sign : signsIn(test)) {
    for (int value : {0, -1}) {
      AffineExpr plainer = simplify(
          test.replace(sign, getAffineConstantExpr(value, test.getContext())));
      if (!constantOf(plainer) && implies(test, plainer) &&
          implies(plainer, test))
        return simplestTest(plainer);
    }
  }
  return test;
}

AffineExpr Facts::choose(AffineExpr test, AffineExpr then,
                         AffineExpr otherwise) {
  if (proves(test))
    return refine(then);
  if (disproves(test))
    return refine(otherwise);
  test = simplestTest(refine(test));
  AffineExpr tests[] = {test, simplify(-test - 1)}, sides[] = {then, otherwise};
  for (int side : {0, 1}) {
    Scope scope(*this, tests[side]);
    sides[side] = refine(sides[side]);
  }
  for (int side : {0, 1}) {
    Scope scope(*this, tests[side]);
    if (provesEqual(sides[0], sides[1]))
      return sides[1 - side];
  }
  // The side that stands twice is the shorter.
  int base = countTerms(sides[0]) > countTerms(sides[1]);
  AffineExpr sign = tests[base].floorDiv(signDivisor);
  return simplify(sides[base] + simplify(sides[base] - sides[1 - base]) * sign);
}

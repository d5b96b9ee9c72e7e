#ifndef RNNC_IMPORT_ONNX_FACTS_H
#define RNNC_IMPORT_ONNX_FACTS_H

#include "Extents.h"

#include <map>

namespace rnnc::importer {

/// What is known of the open sizes, and the arithmetic that uses it. A question
/// is proved, disproved, or left to run time as a choice within the extent.
class Facts {
public:
  /// Forgets, at its end, all that was learned in it.
  class Scope {
  public:
    explicit Scope(Facts &facts) : facts(facts), count(facts.known.size()) {}
    Scope(Facts &facts, AffineExpr assumed) : Scope(facts) {
      facts.known.push_back(assumed);
    }
    Scope(const Scope &) = delete;
    ~Scope() { facts.known.resize(count); }

  private:
    Facts &facts;
    size_t count;
  };

  bool proves(AffineExpr nonNegative);
  bool disproves(AffineExpr nonNegative) { return proves(-nonNegative - 1); }
  bool provesEqual(AffineExpr a, AffineExpr b);

  /// Without the choices that the facts decide.
  AffineExpr refine(AffineExpr expr);
  /// `then` where `test` is at least 0.
  AffineExpr choose(AffineExpr test, AffineExpr then, AffineExpr otherwise);
  AffineExpr min(AffineExpr a, AffineExpr b) { return choose(b - a, a, b); }
  AffineExpr max(AffineExpr a, AffineExpr b) { return choose(a - b, a, b); }

  /// Each is at least 0.
  Shape known;
  /// A loop's step. What does not depend on it is computed even if the loop has
  /// no steps, so facts about it are not used for that.
  AffineExpr step;

private:
  Shape factsBearingOn(AffineExpr expr) const;
  AffineExpr simplestTest(AffineExpr test);

  std::map<std::vector<const void *>, bool> verdicts;
};

} // namespace rnnc::importer

#endif

#ifndef RNNC_IMPORT_LANGUAGE_EVALUATOR_H
#define RNNC_IMPORT_LANGUAGE_EVALUATOR_H

#include "Network.h"
#include "Parameters.h"
#include "Terms.h"

namespace rnnc::language {

/// Evaluates the right sides of equations, with the cells that they call.
class Evaluator {
public:
  /// Gives a variable at some offsets, or a per-row input at none.
  using Reader =
      std::function<Term(const std::string &, llvm::ArrayRef<int64_t>)>;

  Evaluator(const Network &network, Parameters &parameters);
  /// One term for each target.
  Terms evaluate(const Equation &equation);
  Term evaluate(const Bound &bound);

  Algebra algebra;
  Reader read;

private:
  struct Scope {
    Constants constants;
    std::map<llvm::StringRef, Term> locals;
    /// Of a call: the cell, and how its parameters' names start.
    const Statement *cell = nullptr;
    std::string prefix;
    int depth = 0;
  };

  Terms evaluate(const Expression &expression, const Scope &scope);
  Terms evaluateAll(llvm::ArrayRef<Expression> expressions, const Scope &scope);
  Terms evaluateFor(size_t numTargets, llvm::StringRef place,
                    llvm::ArrayRef<Expression> expressions, const Scope &scope);
  Term evaluateOne(const Expression &expression, const Scope &scope);
  Term lookUp(const Expression &name, const Scope &scope);
  Term declareParameter(const Declaration &declaration, const Scope &scope,
                        bool forReal);
  void bindArguments(const Expression &call, const Scope &caller, Scope &scope);
  Terms callCell(const Expression &call, const Scope &caller);

  const Network &network;
  Parameters &parameters;
  std::map<llvm::StringRef, Term> globals;
  int64_t budget = 20'000'000;
};

} // namespace rnnc::language

#endif

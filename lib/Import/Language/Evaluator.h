#ifndef RNNC_IMPORT_LANGUAGE_EVALUATOR_H
#define RNNC_IMPORT_LANGUAGE_EVALUATOR_H

#include "Network.h"
#include "Parameters.h"
#include "Shapes.h"

namespace rnnc::language {

/// What an equation reads.
class Reader {
public:
  virtual ~Reader() = default;
  /// A variable at some offsets, or a per-row input at none.
  virtual Term read(const std::string &name,
                    llvm::ArrayRef<int64_t> offsets) = 0;
  /// An earlier stage's first or last step.
  virtual Term readEnd(const Result &result) = 0;
  /// Over two variables of an earlier stage.
  virtual Term attend(const Term &query, const std::string &keys,
                      const std::string &values) = 0;
  /// 0 at the first step, and 1 after it.
  virtual Term hasStarted() = 0;
};

/// Evaluates the right sides of equations, with the cells that they call.
class Evaluator {
public:
  Evaluator(const Network &network, Parameters &parameters,
            mlir::Block *function);
  /// One term for each target.
  Terms evaluate(const Equation &equation);
  Term evaluate(const Bound &bound);

  Algebra algebra;
  Reader *reader = nullptr;
  const Stage *stage = nullptr;
  /// Once inference has found the exact variables.
  bool readsRests = false;
  void postpone(const ShapeError &error);
  /// The first error that was postponed.
  std::optional<ShapeError> mismatch;

private:
  struct Scope {
    Constants constants;
    std::map<llvm::StringRef, Term> locals;
    /// Of a call: the cell, and how its parameters' names start.
    const SourceStatement *cell = nullptr;
    std::string prefix;
    int depth = 0;
    /// Within a gradient that `with_gradient` gives.
    bool isBackward = false;
  };

  Terms evaluate(const Expression &expression, const Scope &scope);
  Terms evaluateAll(llvm::ArrayRef<Expression> expressions, const Scope &scope);
  Terms evaluateFor(size_t numTargets, llvm::StringRef place,
                    llvm::ArrayRef<Expression> expressions, const Scope &scope);
  Term evaluateOne(const Expression &expression, const Scope &scope);
  /// For equations that visit every arc. `name` is the first one's use of it.
  void declareFst(llvm::StringRef name, const Fst &fst);
  std::string earlierVariable(const Expression &name, const Scope &scope);
  Term evaluateAttention(const Expression &call, const Scope &scope);
  Term evaluateWithGradient(const Expression &call, const Scope &scope);
  Terms evaluateShapeCall(const Expression &call, const ShapeFunction &function,
                          const Scope &scope);
  Term evaluateTensor(const Expression &expression, const Scope &scope);
  Term read(const std::string &name,
            llvm::function_ref<Term(const std::string &)> readPart);
  Terms evaluateCall(const Expression &call, const Scope &scope);
  Term lookUp(const Expression &name, const Scope &scope);
  Term declareParameter(const Declaration &declaration, const Scope &scope,
                        bool forReal);
  void bindArguments(const Expression &call, const Scope &caller, Scope &scope);
  Terms callCell(const Expression &call, const Scope &caller);

  const Network &network;
  Parameters &parameters;
  llvm::StringMap<Term> globals;
  /// An FST's arcs by field, which its matrices refer to.
  struct ArcColumns {
    std::vector<int32_t> sources, targets, inputs, outputs, numbers;
    std::vector<float> scores, zeros;
  };
  std::deque<ArcColumns> arcColumns;
  int64_t budget = 20'000'000;
};

} // namespace rnnc::language

#endif

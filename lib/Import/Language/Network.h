// A .rnn file with its loops unrolled and its names resolved.

#ifndef RNNC_IMPORT_LANGUAGE_NETWORK_H
#define RNNC_IMPORT_LANGUAGE_NETWORK_H

#include "Constants.h"

#include "llvm/ADT/SmallVector.h"

namespace rnnc::language {

/// An expression with the values of the loops around it.
struct Bound {
  const Expression *expression = nullptr;
  Constants constants;
};

struct Variable {
  /// 0 until it is inferred.
  int64_t width = 0;
  Bound init;
};

struct Equation {
  llvm::StringRef place;
  /// Names of variables, such as "h[2]".
  llvm::SmallVector<std::string> targets;
  llvm::ArrayRef<Expression> values;
  Constants constants;
};

struct Input {
  enum Kind { Sequence, PerRow, Lengths };

  Kind kind;
  llvm::StringRef name;
  int64_t width;
};

struct Output {
  enum Kind { EachStep, First, Last };

  Kind kind;
  llvm::StringRef name;
  std::string variable;
};

struct Network {
  Network(llvm::StringRef source, llvm::ArrayRef<Statement> statements);

  /// The variable that `name` stands for, given how many of its indices are
  /// steps.
  static std::string variableName(const Expression &name, size_t numSteps,
                                  const Constants &constants);
  /// Checks that it has an index for each axis, and gives their offsets.
  llvm::SmallVector<int64_t> offsetsOf(const Expression &read,
                                       const Constants &constants) const;
  const Input *findInput(llvm::StringRef name, Input::Kind kind) const;

  Constants sizes;
  llvm::SmallVector<llvm::StringRef> axes, axisSizes;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  std::vector<const Declaration *> parameters;
  std::map<llvm::StringRef, const Statement *> cells;
  std::map<std::string, Variable> variables;
  std::vector<Equation> equations;
};

/// Whether `name` is a function of the language.
bool isBuiltIn(llvm::StringRef name);

} // namespace rnnc::language

#endif

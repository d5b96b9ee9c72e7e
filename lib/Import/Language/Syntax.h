// The syntax tree of a .rnn file. Every StringRef lies in the source, and so
// also tells where its text stands.

#ifndef RNNC_IMPORT_LANGUAGE_SYNTAX_H
#define RNNC_IMPORT_LANGUAGE_SYNTAX_H

#include "rnnc/Support/Error.h"

#include <vector>

namespace rnnc::language {

constexpr int version = 1;
constexpr int64_t mostAxes = 6;

struct SourceError : Refusal {
  SourceError(llvm::StringRef place, const std::string &message)
      : Refusal(message), place(place) {}
  llvm::StringRef place;
};

template <typename... Arguments>
[[noreturn]] void refuseAt(llvm::StringRef place, const char *format,
                           Arguments &&...arguments) {
  throw SourceError(
      place, llvm::formatv(format, std::forward<Arguments>(arguments)...));
}

/// Gives a place to what `body` refuses without one.
template <typename Body> auto atPlace(llvm::StringRef place, Body body) {
  try {
    return body();
  } catch (const SourceError &) {
    throw;
  } catch (const Refusal &refusal) {
    throw SourceError(place, refusal.what());
  }
}

struct Token {
  enum Kind { Name, Number, String, Symbol, LineEnd, FileEnd };

  Kind kind;
  llvm::StringRef text;
};

std::vector<Token> tokenize(llvm::StringRef source);

struct Expression {
  /// The last three are only arguments: `axis=1`, its `[0, 1]`, and `"ij->j"`.
  enum Kind { Number, Name, Call, Operator, Keyword, List, String };

  Kind kind;
  llvm::StringRef text;
  /// Those in [], after a name or a callee.
  std::vector<Expression> indices;
  std::vector<Expression> operands;
};

/// `name[indices]: [shape] = value`, as far as the statement has these parts.
struct Declaration {
  Expression name;
  /// Empty for `int`.
  std::vector<Expression> shape;
  std::optional<Expression> value;
};

struct SourceStatement {
  enum Kind {
    Size,
    Axis,
    Input,
    Lengths,
    Param,
    Cell,
    For,
    Init,
    Output,
    Equation,
    Return,
    Beams,
    Stop,
    Fst
  };

  Kind kind;
  llvm::StringRef start;
  /// What it names. A cell's own name comes before its arguments, and has the
  /// name after `as` for its value.
  std::vector<Declaration> declared;
  /// An equation's right side, a loop's bounds, or what a cell returns.
  std::vector<Expression> values;
  std::vector<SourceStatement> body;
};

std::vector<SourceStatement> parse(llvm::StringRef source);

} // namespace rnnc::language

#endif

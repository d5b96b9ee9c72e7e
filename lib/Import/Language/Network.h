// A .rnn file with its loops unrolled and its names resolved.

#ifndef RNNC_IMPORT_LANGUAGE_NETWORK_H
#define RNNC_IMPORT_LANGUAGE_NETWORK_H

#include "Constants.h"
#include "rnnc/Graphs/Fst.h"
#include <deque>

#include "llvm/ADT/SmallVector.h"

namespace rnnc::language {

/// An expression with the values of the loops around it.
struct Bound {
  const Expression *expression = nullptr;
  Constants constants;
};

/// An `axis` line and the statements after it, which become one system.
struct Stage {
  /// Checks that a read has an index for each axis, and gives their offsets.
  llvm::SmallVector<int64_t> offsetsOf(const Expression &read,
                                       const Constants &constants) const;

  llvm::SmallVector<llvm::StringRef> axes, sizes, lengths;
  /// The last earlier stage with these sizes, whose steps it runs over.
  const Stage *predecessor = nullptr;
  int64_t beams = 1;
  /// The variable that holds its condition, if it can stop.
  std::string stop;
  std::map<std::string, Bound> inits;
};

/// How a value is held. Each kind also holds those before it.
enum class Numbers {
  /// Whole numbers, such as literals and indices, in one float.
  Small,
  /// An integer, in two floats: the nearest one, and the rest.
  Exact,
  Float
};

/// The hidden variable that holds the rest of an exact one.
inline std::string restOf(const std::string &name) { return name + " rest"; }

struct Variable {
  const Stage *stage = nullptr;
  /// 0 until it is inferred.
  int64_t width = 0;
  /// Its shape, unless it is a vector.
  rnn::Extents axes;
  Numbers numbers = Numbers::Small;
};

struct Equation {
  llvm::StringRef place;
  /// Names of variables, such as "h[2]".
  llvm::SmallVector<std::string> targets;
  llvm::ArrayRef<Expression> values;
  Constants constants;
  const Stage *stage;
};

struct Input {
  enum Kind { Sequence, PerRow, Lengths };
  Kind kind;
  llvm::StringRef name;
  int64_t width;
  bool isInteger;
  const Stage *stage;
  rnn::Extents axes;
};

/// A variable as a tensor, which outlasts its stage.
struct Result {
  enum Kind { EachStep, First, Last };
  auto operator<=>(const Result &) const = default;

  Kind kind;
  std::string variable;
};

/// A call of `best_path` or `total_weight`.
struct Decoding {
  llvm::StringRef place, graph;
  bool sumsPaths;
  float beam = Fst::impossible;
  int64_t active = INT32_MAX;
};

struct Output {
  llvm::StringRef name;
  /// With `decoding`, the scores that it reads.
  Result result;
  bool isInteger;
  std::optional<Decoding> decoding;
};

struct Network {
  Network(llvm::MemoryBufferRef file,
          llvm::ArrayRef<SourceStatement> statements);

  /// The variable that `name` stands for, given how many of its indices are
  /// steps.
  static std::string variableName(const Expression &name, size_t numSteps,
                                  const Constants &constants);
  const Input *findInput(llvm::StringRef name, Input::Kind kind) const;
  /// As `reader` sees it: another stage's hypotheses lie side by side.
  Variable describe(const std::string &name, const Stage *reader) const;
  int64_t widthOf(const std::string &name, const Stage *reader) const {
    return describe(name, reader).width;
  }

  Constants sizes;
  std::deque<Stage> stages = std::deque<Stage>(1);
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  std::vector<const Declaration *> parameters;
  std::map<llvm::StringRef, const SourceStatement *> cells;
  std::map<llvm::StringRef, Fst> fsts;
  std::map<std::string, Variable> variables;
  std::vector<Equation> equations;
  /// Names that the source does not spell out.
  std::set<std::string> derivedNames;
};

/// Whether `name` is a function that no cell may replace.
bool isReserved(llvm::StringRef name);

} // namespace rnnc::language

#endif

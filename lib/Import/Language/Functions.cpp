#include "Functions.h"
#include "Integers.h"
#include <cmath>

using namespace mlir;
using namespace rnnc;
using namespace rnnc::language;

namespace {
/// A call whose arguments are known to be of the right number and kinds.
struct BuiltinCall {
  /// An op on vectors. `leading` are its attributes and other operands.
  template <typename Op, typename... Leading>
  Term build(int64_t width, ArrayRef<Term> vectors, Leading... leading) const {
    if (!algebra.builder)
      return {width};
    SmallVector<Value> operands = {leading...};
    for (const Term &vector : vectors)
      operands.push_back(algebra.materialize(vector, vector.width));
    return {width, Op::create(*algebra.builder, typeOf(width), operands)};
  }
  Type typeOf(int64_t width) const {
    return rnn::vectorType(algebra.builder->getContext(), width);
  }
  void requireWidth(size_t argument, int64_t width) const {
    if (algebra.builder && arguments[argument].width != width)
      refuseAt(name, "argument {0} of '{1}' has width {2}, and needs {3}",
               argument + 1, name, arguments[argument].width, width);
  }
  Term combine(StringRef symbol, const Term &a, const Term &b) const {
    return algebra.applyOperator(symbol, {a, b});
  }
  Term where(const Term &condition, const Term &then,
             const Term &otherwise) const;
  Term multiply(rnn::Semiring semiring, const Term &vector) const;

  Algebra &algebra;
  StringRef name;
  ArrayRef<Term> arguments;
};
} // namespace

Term BuiltinCall::where(const Term &condition, const Term &then,
                        const Term &otherwise) const {
  Term result = algebra.join(name, {condition, then, otherwise});
  result.numbers = std::max(
      {then.numbers, otherwise.numbers,
       condition.numbers == Numbers::Exact ? Numbers::Exact : Numbers::Small});
  if (result.numbers == Numbers::Exact && result.width > 1)
    result.numbers = Numbers::Float;
  if (!algebra.builder)
    return result;
  auto spread = [&](const Term &term) {
    return algebra.broadcast(term, result.shape());
  };
  Value flags = spread(condition), zero = spread(Term::ofNumber(0));
  Value holds = arith::CmpFOp::create(*algebra.builder,
                                      arith::CmpFPredicate::UNE, flags, zero);
  bool isExact = result.numbers == Numbers::Exact;
  Value first = isExact ? exactOf(algebra, then) : spread(then);
  Value second = isExact ? exactOf(algebra, otherwise) : spread(otherwise);
  result.value =
      arith::SelectOp::create(*algebra.builder, holds, first, second);
  return isExact ? ofExact(algebra, result.value) : result;
}

Term BuiltinCall::multiply(rnn::Semiring semiring, const Term &vector) const {
  const Term &matrix = arguments[0];
  if (!algebra.builder)
    return {matrix.width};
  Type type = typeOf(matrix.width);
  Value operand = algebra.materialize(vector, matrix.columns);
  if (const std::optional<Entries> &entries = matrix.entries)
    return {matrix.width,
            rnn::SparseProductOp::create(*algebra.builder, type, semiring,
                                         operand, entries->rows,
                                         entries->columns, entries->weights)};
  return {matrix.width, rnn::SemiringProductOp::create(
                            *algebra.builder, type, semiring, matrix.value,
                            operand, matrix.isTransposed)};
}

static Term transpose(const BuiltinCall &call) {
  Term matrix = call.arguments[0];
  std::swap(matrix.width, matrix.columns);
  matrix.isTransposed = !matrix.isTransposed;
  if (matrix.entries)
    std::swap(matrix.entries->rows, matrix.entries->columns);
  return matrix;
}

static Term lookUp(const BuiltinCall &call) {
  const Term &matrix = call.arguments[0], &index = call.arguments[1];
  call.requireWidth(1, 1);
  if (!call.algebra.builder || (!matrix.entries && !matrix.isTransposed))
    return call.build<rnn::LookupOp>(matrix.columns, index, matrix.value);
  // A row that is not adjacent in memory is what a product picks out.
  Term numbers = call.algebra.range(matrix.width), transposed = transpose(call);
  Term checked = call.build<rnn::TakeOp>(1, {numbers, index});
  return BuiltinCall{call.algebra, call.name, transposed}.multiply(
      rnn::Semiring::Max,
      call.where(call.combine("==", numbers, checked), Term::ofNumber(0),
                 Term::ofNumber(-INFINITY)));
}

template <rnn::Semiring Semiring>
static Term multiply(const BuiltinCall &call) {
  call.requireWidth(1, call.arguments[0].columns);
  return call.multiply(Semiring, call.arguments[1]);
}

static Term take(const BuiltinCall &call) {
  Term taken = call.build<rnn::TakeOp>(call.arguments[1].width, call.arguments);
  taken.axes = call.arguments[1].axes;
  return taken;
}

static Term where(const BuiltinCall &call) {
  return call.where(call.arguments[0], call.arguments[1], call.arguments[2]);
}

/// The log-probability of `chosen`, some of the call's logits.
static Term normalize(const BuiltinCall &call, const Term &chosen) {
  auto partOfTotal = [&](StringRef name) {
    return call.algebra.applyFunction(name, call.arguments[0]);
  };
  Term centred = call.combine("-", chosen, partOfTotal("pivot"));
  return call.combine("-", centred, partOfTotal("excess"));
}

static Term logSoftmax(const BuiltinCall &call) {
  return normalize(call, call.arguments[0]);
}

static Term softmax(const BuiltinCall &call) {
  return call.algebra.applyFunction("exp", logSoftmax(call));
}

static Term crossEntropy(const BuiltinCall &call) {
  call.requireWidth(1, 1);
  return call.combine("-", Term::ofNumber(0), normalize(call, take(call)));
}

static Term detach(const BuiltinCall &call) {
  return withGradient(call.algebra, call.name, call.arguments[0], {}, {});
}

static Term follow(const BuiltinCall &call) {
  call.requireWidth(1, 1);
  Term followed =
      call.build<rnn::FollowOp>(call.arguments[0].width, call.arguments);
  followed.axes = call.arguments[0].axes;
  return followed;
}

namespace {
struct Function {
  /// For each argument, 'm' for a matrix or 'v' for a vector.
  StringRef name, takes;
  Term (*apply)(const BuiltinCall &);
};
} // namespace

static const Function *findFunction(StringRef name) {
  static constexpr Function all[] = {
      {"transpose", "m", transpose},
      {"lookup", "mv", lookUp},
      {"maxplus", "mv", multiply<rnn::Semiring::Max>},
      {"logplus", "mv", multiply<rnn::Semiring::LogSumExp>},
      {"take", "vv", take},
      {"where", "vvv", where},
      {"softmax", "v", softmax},
      {"log_softmax", "v", logSoftmax},
      {"cross_entropy", "vv", crossEntropy},
      {"detach", "v", detach},
      {"follow", "vv", follow}};
  const Function *found =
      llvm::find_if(all, [&](const Function &one) { return one.name == name; });
  return found == std::end(all) ? nullptr : found;
}

static void checkArguments(StringRef name, StringRef takes,
                           ArrayRef<Term> arguments) {
  if (arguments.size() != takes.size())
    refuseAt(name, "'{0}' takes {1} arguments, not {2}", name, takes.size(),
             arguments.size());
  for (auto [index, argument] : llvm::enumerate(arguments))
    if (argument.isMatrix != (takes[index] == 'm'))
      refuseAt(name, "argument {0} of '{1}' must be a {2}", index + 1, name,
               argument.isMatrix ? "vector" : "parameter matrix");
}

bool language::isLibraryFunction(StringRef name) { return findFunction(name); }

Term language::applyLibraryFunction(Algebra &algebra, StringRef name,
                                    ArrayRef<Term> arguments) {
  const Function *function = findFunction(name);
  Terms given(arguments);
  for (auto [argument, kind] : llvm::zip(given, function->takes))
    if (kind == 'v')
      argument = algebra.asTensor(name, argument);
  checkArguments(name, function->takes, given);
  return function->apply({algebra, name, given});
}

Term language::incomingGradient(Algebra &algebra, const Term &value) {
  return Term::ofShape(
      value.shape(),
      BuiltinCall{algebra}.build<rnn::GradientOp>(value.width, {}).value);
}

Term language::withGradient(Algebra &algebra, StringRef place,
                            const Term &value, ArrayRef<Term> targets,
                            ArrayRef<Term> gradients) {
  if (!algebra.builder)
    return Term::ofShape(value.shape());
  SmallVector<Value> receivers, received;
  for (auto [target, gradient] : llvm::zip(targets, gradients)) {
    if (gradient.shape() != target.shape() && gradient.width != 1)
      refuseAt(place,
               "a value of the shape {0} is given a gradient of the shape {1}",
               target.describe(), gradient.describe());
    receivers.push_back(algebra.materialize(target, target.width));
    received.push_back(algebra.materialize(gradient, target.width));
  }
  return Term::ofShape(
      value.shape(),
      rnn::WithGradientOp::create(*algebra.builder,
                                  algebra.materialize(value, value.width),
                                  receivers, received));
}

Terms language::search(Algebra &algebra, StringRef place, int64_t beams,
                       ArrayRef<Term> arguments, const Term &hasStarted) {
  checkArguments(place, "vvvv", arguments);
  if (!algebra.builder)
    return Terms(3, {1});
  BuiltinCall call{algebra, place, arguments};
  for (size_t argument : {1, 2, 3})
    call.requireWidth(argument, 1);
  const Term &logits = arguments[0], &score = arguments[1],
             &word = arguments[2];
  if (logits.width < beams)
    refuseAt(place, "{0} beams need as many words, not {1}", beams,
             logits.width);
  Term zero = Term::ofNumber(0), impossible = Term::ofNumber(-INFINITY);
  Terms best =
      algebra.split(place, call.build<rnn::TopKOp>(2 * beams, logits), 2);

  // A hypothesis that has ended offers only itself, at no cost.
  Term hasEnded =
      call.combine("*", hasStarted, call.combine("==", word, arguments[3]));
  Term gains = call.where(
      hasEnded, call.where(algebra.range(beams), impossible, zero), best[0]);
  Term labels = call.where(hasEnded, word, best[1]);
  // At first all hypotheses are alike, so only one of them counts.
  Term start =
      call.where(call.build<rnn::HypothesisOp>(1, {}), impossible, score);
  Term scores = call.combine("+", call.where(hasStarted, score, start), gains);
  return algebra.split(place, call.build<rnn::RankOp>(3, {scores, labels}), 3);
}

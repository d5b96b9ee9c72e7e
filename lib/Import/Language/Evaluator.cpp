#include "Evaluator.h"
#include "Functions.h"
#include "Integers.h"
#include "Shapes.h"
#include "rnnc/Support/Array.h"
#include <cmath>

using namespace mlir;
using namespace rnnc;
using namespace rnnc::language;

Evaluator::Evaluator(const Network &network, Parameters &parameters,
                     Block *function)
    : network(network), parameters(parameters) {
  algebra.outside = function;
  for (const Declaration *declaration : network.parameters)
    globals[declaration->name.text] =
        declareParameter(*declaration, {network.sizes}, /*forReal=*/true);
}

void Evaluator::declareFst(StringRef name, const Fst &fst) {
  int64_t states = fst.numStates(), arcs = std::ssize(fst.arcs);
  std::vector<int32_t> sources;
  for (int32_t state = 0; state < states; ++state)
    sources.resize(fst.firstArcs[state + 1], state);
  ArcColumns &columns = arcColumns.emplace_back();
  for (int32_t number = 0; number < arcs; ++number) {
    int32_t place = fst.lineOrder.empty() ? number : fst.lineOrder[number];
    auto [input, output, cost, target] = fst.arcs[place];
    if (input == 0)
      refuseAt(name,
               "state {0} of '{1}' has an arc with an epsilon input, and here "
               "every arc takes a "
               "step; best_path and total_weight take such arcs",
               sources[place], name);
    if (std::max<int64_t>({states - 1, arcs - 1, input, output}) >=
        rnn::maxWidth)
      refuseAt(name,
               "the states, arcs or labels of '{0}' are above the limit of {1} "
               "for equations; "
               "best_path and total_weight take more",
               name, rnn::maxWidth);
    columns.sources.push_back(sources[place]);
    columns.targets.push_back(target);
    columns.inputs.push_back(input);
    columns.outputs.push_back(output);
    columns.numbers.push_back(number);
    columns.scores.push_back(-cost);
  }
  columns.zeros.resize(arcs);
  auto builder = OpBuilder::atBlockBegin(algebra.outside);
  auto addVector = [&](StringRef member, const auto &elements) {
    globals[(name + member).str()] = {
        std::ssize(elements),
        buildVector(builder, std::ssize(elements),
                    [&](int64_t i) { return elements[i]; })};
  };
  std::vector<float> start(states, -INFINITY);
  start[fst.start] = 0;
  addVector(".start", start);
  addVector(".final", llvm::map_to_vector(fst.finals, std::negate()));
  addVector(".source", columns.sources);
  addVector(".input", columns.inputs);
  addVector(".output", columns.outputs);
  addVector(".weight", columns.scores);
  globals[name] = {
      .width = states,
      .isMatrix = true,
      .columns = states,
      .entries = Entries{columns.targets, columns.sources, columns.scores}};
  globals[(name + ".arriving").str()] = {
      .width = states,
      .isMatrix = true,
      .columns = arcs,
      .entries = Entries{columns.targets, columns.numbers, columns.zeros}};
}

Term Evaluator::declareParameter(const Declaration &declaration,
                                 const Scope &scope, bool forReal) {
  StringRef name = declaration.name.text;
  rnn::Extents shape = evaluateShape(declaration, scope.constants);
  Term term = shape.size() > 2
                  ? atPlace(name, [&] { return Term::ofShape(shape); })
                  : Term{shape[0], nullptr, std::nullopt, shape.size() == 2};
  term.columns = shape.back();
  if (!forReal)
    return term;
  std::optional<double> seedValue;
  if (declaration.value)
    seedValue = evaluateOne(*declaration.value, scope).number;
  if (declaration.value && !seedValue)
    refuseAt(declaration.value->text, "expected a number");
  term.value =
      parameters.get(scope.prefix + name.str(), shape, seedValue, name);
  if (shape.size() > 2)
    term.value = algebra.flatten(term.value);
  return term;
}

/// Adds what the reader does not know: the shape, and an integer's rest.
Term Evaluator::read(const std::string &name,
                     function_ref<Term(const std::string &)> readPart) {
  Term term = readPart(name);
  Variable variable = network.describe(name, stage);
  term.axes = variable.axes;
  term.numbers = variable.numbers == Numbers::Exact && variable.width > 1
                     ? Numbers::Float
                     : variable.numbers;
  return term.numbers == Numbers::Exact && readsRests
             ? joinParts(algebra, term, readPart(restOf(name)))
             : term;
}

Term Evaluator::lookUp(const Expression &name, const Scope &scope) {
  StringRef text = name.text;
  if (name.indices.empty()) {
    if (scope.locals.contains(text))
      return scope.locals.at(text);
    if (scope.constants.contains(text))
      return Term::ofNumber(
          static_cast<double>(scope.constants.at(text).value_or(1)));
    if (StringRef graph = text.split('.').first;
        network.fsts.contains(graph) && !globals.contains(graph))
      declareFst(graph, network.fsts.at(graph));
    if (globals.contains(text))
      return globals.at(text);
    if (!scope.cell && network.findInput(text, Input::PerRow) && reader)
      return read(text.str(), [&](const std::string &part) {
        return reader->read(part, {});
      });
    if (text == "inf")
      return Term::ofNumber(INFINITY);
  }
  if (scope.cell || !reader)
    refuseAt(
        text,
        name.indices.empty()
            ? "'{0}' is not defined here"
            : "'{0}' cannot be indexed here; pass a step of it as an argument",
        text);
  if (name.indices.empty() && !network.variables.contains(text.str()))
    refuseAt(text, "'{0}' is not defined", text);
  SmallVector<int64_t> offsets = stage->offsetsOf(name, scope.constants);
  std::string variable =
      Network::variableName(name, offsets.size(), scope.constants);
  if (!network.variables.contains(variable))
    refuseAt(text, "'{0}' is not defined", variable);
  const Stage *source = stage;
  while (source && source != network.variables.at(variable).stage)
    source = source->predecessor;
  if (!source)
    refuseAt(text, "'{0}' belongs to a later stage, or runs over other steps",
             variable);
  return read(variable, [&](const std::string &part) {
    return reader->read(part, offsets);
  });
}

std::string Evaluator::earlierVariable(const Expression &name,
                                       const Scope &scope) {
  if (name.kind != Expression::Name || scope.cell || !reader)
    refuseAt(name.text,
             "expected a variable without its step, outside any cell");
  std::string variable = Network::variableName(name, 0, scope.constants);
  if (!network.variables.contains(variable))
    refuseAt(name.text, "'{0}' is not defined", variable);
  for (const Stage &earlier : network.stages) {
    if (&earlier == stage)
      break;
    if (&earlier == network.variables.at(variable).stage)
      return variable;
  }
  refuseAt(
      name.text,
      "'{0}' can be read whole only by a later stage, or by an output that "
      "is just its 'first' or 'last'",
      variable);
}

Term Evaluator::evaluateAttention(const Expression &call, const Scope &scope) {
  if (call.operands.size() != 3)
    refuseAt(call.text, "'attend' takes a query, keys and values");
  Term query = evaluateTensor(call.operands[0], scope);
  std::string keys = earlierVariable(call.operands[1], scope);
  std::string values = earlierVariable(call.operands[2], scope);
  const Stage *source = network.variables.at(keys).stage;
  if (source != network.variables.at(values).stage ||
      source->axes.size() != 1 || stage->axes.size() != 1)
    refuseAt(call.text, "'attend' goes from one axis to keys and values that "
                        "share one axis");
  if (algebra.builder && query.width != network.widthOf(keys, stage))
    refuseAt(call.text, "the query has width {0}, and the keys {1}",
             query.width, network.widthOf(keys, stage));
  Term context = reader->attend(query, keys, values);
  context.axes = network.describe(values, stage).axes;
  return context;
}

Term Evaluator::evaluateWithGradient(const Expression &call,
                                     const Scope &scope) {
  if (call.operands.size() % 2 == 0)
    refuseAt(call.text, "'with_gradient' takes a value, then pairs of a vector "
                        "and its gradient");
  Term value = evaluateTensor(call.operands[0], scope);
  Scope backward = scope;
  backward.locals["gradient"] = incomingGradient(algebra, value);
  backward.isBackward = true;
  Terms targets, gradients;
  for (size_t next = 1; next < call.operands.size(); next += 2) {
    targets.push_back(evaluateTensor(call.operands[next], scope));
    gradients.push_back(evaluateTensor(call.operands[next + 1], backward));
  }
  // A gradient is not differentiated again.
  return scope.isBackward
             ? value
             : withGradient(algebra, call.text, value, targets, gradients);
}

static void bindLocal(std::map<StringRef, Term> &locals, const Expression &name,
                      const Term &term) {
  if (!name.indices.empty())
    refuseAt(name.text, "a name in a cell has no indices");
  if (!locals.try_emplace(name.text, term).second)
    refuseAt(name.text, "'{0}' already has a value in this cell", name.text);
}

void Evaluator::bindArguments(const Expression &call, const Scope &caller,
                              Scope &scope) {
  ArrayRef<Declaration> declared = ArrayRef(scope.cell->declared).drop_front();
  Terms arguments = evaluateAll(call.operands, caller);
  if (arguments.size() != declared.size())
    refuseAt(call.text, "'{0}' takes {1} arguments, not {2}", call.text,
             declared.size(), arguments.size());
  for (auto [declaration, argument] : llvm::zip(declared, arguments)) {
    argument = algebra.asTensor(call.text, argument);
    if (argument.width > 0 && !argument.number &&
        argument.shape().size() == declaration.shape.size())
      for (auto [extent, given] :
           llvm::zip(declaration.shape, argument.shape()))
        if (extent.kind == Expression::Name && !scope.constants[extent.text])
          scope.constants[extent.text] = given;
  }
  // A number fits any width, so it sets only one that no vector does.
  for (auto [declaration, argument] : llvm::zip(declared, arguments)) {
    const Expression &width = declaration.shape[0];
    auto isVectorOfIt = [&](const auto &pair) {
      return std::get<0>(pair).shape[0].text == width.text &&
             !std::get<1>(pair).number;
    };
    if (width.kind == Expression::Name && !scope.constants[width.text] &&
        llvm::none_of(llvm::zip(declared, arguments), isVectorOfIt))
      scope.constants[width.text] = 1;
  }
  for (auto [declaration, argument] : llvm::zip(declared, arguments)) {
    rnn::Extents shape = evaluateShape(declaration, scope.constants);
    Term local = Term::ofShape(shape);
    if (algebra.builder && !argument.number &&
        argument.shape().size() != shape.size())
      refuseAt(
          call.text,
          "'{0}' of '{1}' has {2} ax{3}s, but what is passed has the shape {4}",
          declaration.name.text, call.text, shape.size(),
          shape.size() == 1 ? "i" : "e", argument.describe());
    if (algebra.builder && argument.shape() != shape && !argument.number)
      refuseAt(call.text, "'{0}' of '{1}' has {2}, but what is passed has {3}",
               declaration.name.text, call.text, local.describeSize(),
               argument.describeSize());
    if (algebra.builder)
      local.value = algebra.materialize(argument, local.width);
    if (local.width <= 1 || argument.numbers != Numbers::Exact)
      local.numbers = argument.numbers;
    if (algebra.builder && local.width == 1 && local.numbers != Numbers::Float)
      local.exact =
          argument.number ? exactOf(algebra, argument) : argument.exact;
    bindLocal(scope.locals, declaration.name, local);
  }
}

Terms Evaluator::callCell(const Expression &call, const Scope &caller) {
  auto found = network.cells.find(call.text);
  if (found == network.cells.end() &&
      (call.text == "best_path" || call.text == "total_weight"))
    refuseAt(call.text, "'{0}' must be the whole right side of an 'output'",
             call.text);
  if (found == network.cells.end())
    refuseAt(call.text, "there is no cell or function '{0}'", call.text);
  const SourceStatement &cell = *found->second;
  if (caller.cell && cell.start.data() >= caller.cell->start.data())
    refuseAt(call.text,
             "a cell can only call earlier cells, and '{0}' is not one",
             call.text);
  const std::optional<Expression> &alias = cell.declared[0].value;
  Scope scope{network.sizes,
              {},
              &cell,
              caller.prefix + (alias ? alias->text : call.text).str() + ".",
              caller.depth + 1,
              caller.isBackward};
  constexpr int deepest = 16;
  if (scope.depth > deepest)
    refuseAt(call.text, "cells are nested deeper than the limit of {0}",
             deepest);
  for (const Expression &index : call.indices)
    scope.prefix +=
        std::to_string(evaluateConstant(index, caller.constants).value_or(0)) +
        ".";
  bindArguments(call, caller, scope);

  for (const SourceStatement &statement : ArrayRef(cell.body).drop_back()) {
    Terms terms;
    if (statement.kind == SourceStatement::Equation)
      terms = evaluateFor(statement.declared.size(), statement.start,
                          statement.values, scope);
    else
      for (const Declaration &declaration : statement.declared)
        terms.push_back(declareParameter(declaration, scope, algebra.builder));
    for (auto [declaration, term] : llvm::zip(statement.declared, terms))
      bindLocal(scope.locals, declaration.name, term);
  }
  return evaluateAll(cell.body.back().values, scope);
}

Terms Evaluator::evaluate(const Expression &expression, const Scope &scope) {
  StringRef text = expression.text;
  // Building costs far more than inferring.
  budget -= algebra.builder ? 100 : 1;
  if (budget < 0)
    refuseAt(text,
             "the model is too large: it unrolls to over 200,000 operations");
  if (expression.kind == Expression::Number) {
    double number = 0;
    if (text.getAsDouble(number) || !std::isfinite(static_cast<float>(number)))
      refuseAt(text, "{0} is out of the range of float32", text);
    return {Term::ofNumber(number)};
  }
  if (expression.kind == Expression::Name)
    return {lookUp(expression, scope)};
  if (expression.kind == Expression::Call)
    return atPlace(text, [&] { return evaluateCall(expression, scope); });
  if (expression.kind != Expression::Operator)
    refuseAt(text, "this function takes no {0}",
             expression.kind == Expression::String ? "text"
                                                   : "'" + text.str() + "='");
  auto operands =
      llvm::map_to_vector(expression.operands, [&](const Expression &one) {
        return evaluateOne(one, scope);
      });
  try {
    return {
        atPlace(text, [&] { return algebra.applyOperator(text, operands); })};
  } catch (const ShapeError &error) {
    postpone(error);
    return {Term()};
  }
}

/// During inference, the shapes may be guesses that are yet to grow.
void Evaluator::postpone(const ShapeError &error) {
  if (algebra.builder || readsRests)
    throw ShapeError(error);
  if (!mismatch)
    mismatch = error;
}

Terms Evaluator::evaluateShapeCall(const Expression &call,
                                   const ShapeFunction &function,
                                   const Scope &scope) {
  ShapeCall given{call.text};
  bool isKnown = true;
  auto integerOf = [&](const Expression &expression) {
    if (expression.kind == Expression::String)
      refuseAt(expression.text, "expected an integer, found text");
    std::optional<int64_t> integer =
        evaluateConstant(expression, scope.constants);
    isKnown &= integer.has_value();
    return integer.value_or(1);
  };
  for (const Expression &operand : call.operands) {
    if (operand.kind == Expression::Keyword) {
      const Expression &value = operand.operands[0];
      if (!llvm::is_contained(llvm::split(function.keywords, ' '),
                              operand.text))
        refuseAt(operand.text, "'{0}' takes no '{1}='", call.text,
                 operand.text);
      ArrayRef<Expression> list =
          value.kind == Expression::List ? ArrayRef(value.operands) : value;
      if (!given.keywords
               .try_emplace(operand.text, llvm::map_range(list, integerOf))
               .second)
        refuseAt(operand.text, "'{0}=' is given twice", operand.text);
    } else if (operand.kind == Expression::String && call.text == "einsum" &&
               &operand == call.operands.data()) {
      given.text = operand.text;
    } else if (!function.takesIntegers) {
      given.arguments.append(evaluate(operand, scope));
    } else if (given.arguments.empty()) {
      given.arguments.push_back(evaluateOne(operand, scope));
    } else {
      given.integers.push_back(integerOf(operand));
    }
  }
  if (!isKnown && call.text != "split")
    return {Term()};
  try {
    return function.apply(algebra, given);
  } catch (const ShapeError &error) {
    postpone(error);
    return Terms(call.text == "split" ? given.integers[0] : 1);
  }
}

Terms Evaluator::evaluateCall(const Expression &call, const Scope &scope) {
  StringRef text = call.text;
  if (network.cells.contains(text) ||
      !(isArithmetic(text) || isLibraryFunction(text) ||
        ShapeFunction::find(text) ||
        llvm::is_contained(
            {"range", "attend", "search", "int", "with_gradient"}, text)))
    return callCell(call, scope);
  if (!call.indices.empty())
    refuseAt(text, "'{0}' has no parameters, so it takes no indices", text);
  if (const ShapeFunction *function = ShapeFunction::find(text))
    return evaluateShapeCall(call, *function, scope);
  if (text == "range" || text == "int") {
    if (call.operands.size() != 1)
      refuseAt(text, "'{0}' takes {1}", text,
               text == "int" ? "one argument" : "a width");
    if (text == "int")
      return {toInteger(algebra, text, evaluateOne(call.operands[0], scope))};
    auto width = evaluateExtent(call.operands[0], scope.constants);
    return {width ? algebra.range(*width) : Term()};
  }
  if (text == "attend")
    return {evaluateAttention(call, scope)};
  if (text == "with_gradient")
    return {evaluateWithGradient(call, scope)};
  if (text == "detach" && scope.isBackward && call.operands.size() == 1)
    return {evaluateOne(call.operands[0], scope)};
  if (text == "first" || text == "last") {
    if (call.operands.size() != 1)
      refuseAt(text, "'{0}' takes one argument", text);
    std::string variable = earlierVariable(call.operands[0], scope);
    return {read(variable, [&](const std::string &part) {
      return reader->readEnd(
          {text == "last" ? Result::Last : Result::First, part});
    })};
  }
  Terms arguments = evaluateAll(call.operands, scope);
  if (text == "search") {
    if (!reader || stage->axes.size() != 1)
      refuseAt(text, "'search' belongs in an equation over one axis");
    return search(algebra, text, stage->beams, arguments, reader->hasStarted());
  }
  return {isArithmetic(text) ? algebra.applyFunction(text, arguments)
                             : applyLibraryFunction(algebra, text, arguments)};
}

Terms Evaluator::evaluateAll(ArrayRef<Expression> expressions,
                             const Scope &scope) {
  Terms terms;
  for (const Expression &expression : expressions)
    terms.append(evaluate(expression, scope));
  return terms;
}

Terms Evaluator::evaluateFor(size_t numTargets, StringRef place,
                             ArrayRef<Expression> expressions,
                             const Scope &scope) {
  Terms terms = evaluateAll(expressions, scope);
  if (terms.size() != numTargets)
    refuseAt(place, "{0} value{1} needed here, but the expression gives {2}",
             numTargets, numTargets == 1 ? " is" : "s are", terms.size());
  return terms;
}

Term Evaluator::evaluateOne(const Expression &expression, const Scope &scope) {
  return evaluateFor(1, expression.text, expression, scope)[0];
}

Term Evaluator::evaluateTensor(const Expression &expression,
                               const Scope &scope) {
  return atPlace(expression.text, [&] {
    return algebra.asTensor(expression.text, evaluateOne(expression, scope));
  });
}

Terms Evaluator::evaluate(const Equation &equation) {
  stage = equation.stage;
  Terms terms = evaluateFor(equation.targets.size(), equation.place,
                            equation.values, {equation.constants});
  for (Term &term : terms)
    term = atPlace(equation.place,
                   [&] { return algebra.asTensor(equation.place, term); });
  return terms;
}

Term Evaluator::evaluate(const Bound &bound) {
  return evaluateTensor(*bound.expression, {bound.constants});
}

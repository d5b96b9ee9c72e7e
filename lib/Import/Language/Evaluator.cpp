#include "Evaluator.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::language;

Evaluator::Evaluator(const Network &network, Parameters &parameters)
    : network(network), parameters(parameters) {
  for (const Declaration *declaration : network.parameters)
    globals[declaration->name.text] =
        declareParameter(*declaration, {network.sizes}, /*forReal=*/true);
}

Term Evaluator::declareParameter(const Declaration &declaration,
                                 const Scope &scope, bool forReal) {
  StringRef name = declaration.name.text;
  if (declaration.shape.size() > 2)
    refuseAt(name, "a parameter is a vector or a matrix");
  auto shape =
      llvm::map_to_vector(declaration.shape, [&](const Expression &extent) {
        return evaluateExtent(extent, scope.constants).value_or(0);
      });
  Term term{shape[0], nullptr, std::nullopt, shape.size() == 2};
  if (!forReal)
    return term;
  std::optional<double> seedValue;
  if (declaration.value)
    seedValue = evaluateOne(*declaration.value, scope).number;
  if (declaration.value && !seedValue)
    refuseAt(declaration.value->text, "expected a number");
  term.value =
      parameters.get(scope.prefix + name.str(), shape, seedValue, name);
  return term;
}

Term Evaluator::lookUp(const Expression &name, const Scope &scope) {
  StringRef text = name.text;
  if (name.indices.empty()) {
    if (scope.locals.contains(text))
      return scope.locals.at(text);
    if (scope.constants.contains(text))
      return Term::ofNumber(
          static_cast<double>(scope.constants.at(text).value_or(1)));
    if (globals.contains(text))
      return globals.at(text);
    if (!scope.cell && network.findInput(text, Input::PerRow) && read)
      return read(text.str(), {});
  }
  if (scope.cell || !read)
    refuseAt(
        text,
        name.indices.empty()
            ? "'{0}' is not defined here"
            : "'{0}' cannot be indexed here; pass a step of it as an argument",
        text);
  if (name.indices.empty() && !network.variables.contains(text.str()))
    refuseAt(text, "'{0}' is not defined", text);
  SmallVector<int64_t> offsets = network.offsetsOf(name, scope.constants);
  std::string variable =
      Network::variableName(name, offsets.size(), scope.constants);
  if (!network.variables.contains(variable))
    refuseAt(text, "'{0}' is not defined", variable);
  return read(variable, offsets);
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
    requireVector(call.text, argument);
    const Expression &width = declaration.shape[0];
    if (declaration.shape.size() != 1)
      refuseAt(width.text, "an argument is a vector, so it has one extent");
    if (width.kind == Expression::Name && !scope.constants[width.text] &&
        argument.width > 0)
      scope.constants[width.text] = argument.width;
  }
  for (auto [declaration, argument] : llvm::zip(declared, arguments)) {
    int64_t width =
        evaluateExtent(declaration.shape[0], scope.constants).value_or(0);
    if (algebra.builder && argument.width != width && !argument.number)
      refuseAt(call.text,
               "'{0}' of '{1}' has width {2}, but what is passed has width {3}",
               declaration.name.text, call.text, width, argument.width);
    bindLocal(scope.locals, declaration.name,
              {width, algebra.builder ? algebra.materialize(argument, width)
                                      : nullptr});
  }
}

Terms Evaluator::callCell(const Expression &call, const Scope &caller) {
  auto found = network.cells.find(call.text);
  if (found == network.cells.end())
    refuseAt(call.text, "there is no cell or function '{0}'", call.text);
  const Statement &cell = *found->second;
  if (caller.cell && cell.start.data() >= caller.cell->start.data())
    refuseAt(call.text,
             "a cell can only call earlier cells, and '{0}' is not one",
             call.text);
  Scope scope{network.sizes,
              {},
              &cell,
              caller.prefix + call.text.str() + ".",
              caller.depth + 1};
  constexpr int deepest = 16;
  if (scope.depth > deepest)
    refuseAt(call.text, "cells are nested deeper than the limit of {0}",
             deepest);
  for (const Expression &index : call.indices)
    scope.prefix +=
        std::to_string(evaluateConstant(index, caller.constants).value_or(0)) +
        ".";
  bindArguments(call, caller, scope);

  for (const Statement &statement : ArrayRef(cell.body).drop_back()) {
    Terms terms;
    if (statement.kind == Statement::Equation)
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
  if (expression.kind == Expression::Operator) {
    auto operands =
        llvm::map_to_vector(expression.operands, [&](const Expression &one) {
          return evaluateOne(one, scope);
        });
    return {algebra.applyOperator(text, operands)};
  }
  if (!isBuiltIn(text))
    return callCell(expression, scope);
  if (!expression.indices.empty())
    refuseAt(text, "'{0}' has no parameters, so it takes no indices", text);
  if (text == "slice") {
    if (expression.operands.size() != 3)
      refuseAt(text, "'slice' takes a vector, its first channel and its end");
    auto first = evaluateConstant(expression.operands[1], scope.constants);
    auto end = evaluateConstant(expression.operands[2], scope.constants);
    Term vector = evaluateOne(expression.operands[0], scope);
    return {first && end ? algebra.slice(text, vector, *first, *end) : Term()};
  }
  if (text != "split")
    return {
        algebra.applyFunction(text, evaluateAll(expression.operands, scope))};
  if (expression.operands.size() != 2)
    refuseAt(text, "'split' takes a vector and a number of parts");
  return algebra.split(
      text, evaluateOne(expression.operands[0], scope),
      evaluateConstant(expression.operands[1], scope.constants).value_or(1));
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

Terms Evaluator::evaluate(const Equation &equation) {
  Terms terms = evaluateFor(equation.targets.size(), equation.place,
                            equation.values, {equation.constants});
  for (const Term &term : terms)
    requireVector(equation.place, term);
  return terms;
}

Term Evaluator::evaluate(const Bound &bound) {
  Term term = evaluateOne(*bound.expression, {bound.constants});
  requireVector(bound.expression->text, term);
  return term;
}

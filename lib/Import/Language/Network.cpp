#include "Network.h"

#include "llvm/ADT/StringExtras.h"

#include <set>

using namespace llvm;
using namespace rnnc;
using namespace rnnc::language;

std::string Network::variableName(const Expression &name, size_t numSteps,
                                  const Constants &constants) {
  SmallVector<std::string> indices;
  for (const Expression &index : ArrayRef(name.indices).drop_back(numSteps))
    indices.push_back(std::to_string(*evaluateConstant(index, constants)));
  return name.text.str() +
         (indices.empty() ? "" : "[" + join(indices, ", ") + "]");
}

SmallVector<int64_t> Network::offsetsOf(const Expression &read,
                                        const Constants &constants) const {
  if (axes.empty())
    refuseAt(read.text, "declare the axis first, as in 'axis t: T'");
  if (read.indices.size() < axes.size())
    refuseAt(read.text, "'{0}' needs its step, as in {0}[{1}]", read.text,
             join(axes, ", "));
  SmallVector<int64_t> offsets;
  for (auto [index, axis] :
       zip(ArrayRef(read.indices).take_back(axes.size()), axes))
    offsets.push_back(evaluateOffset(index, axis, constants));
  return offsets;
}

const Input *Network::findInput(StringRef name, Input::Kind kind) const {
  auto input = find_if(inputs, [&](const Input &one) {
    return one.name == name && one.kind == kind;
  });
  return input == inputs.end() ? nullptr : &*input;
}

namespace {
class Unroller {
public:
  explicit Unroller(Network &network) : network(network) {}
  void add(const Statement &statement, const Constants &loops);
  /// Resolves what may refer to later equations.
  void finish();

private:
  void declareName(StringRef name);
  std::string define(const Expression &target, const Constants &constants);
  void addAxes(const Statement &statement);
  void addInput(const Declaration &input, const Constants &constants);
  void addOutput(const Declaration &output, const Constants &constants);
  void addLoop(const Statement &loop, const Constants &loops,
               const Constants &all);
  void declare(const Statement &statement, const Declaration &declaration,
               const Constants &constants);
  std::string refer(const Expression &name, const Constants &constants);

  Network &network;
  std::set<StringRef> names;
  std::vector<std::pair<std::string, StringRef>> references;
  std::map<std::string, Bound> inits;
  int64_t iterations = 0;
};
} // namespace

void Unroller::declareName(StringRef name) {
  if (!names.insert(name).second)
    refuseAt(name, "'{0}' is already declared", name);
}

std::string Unroller::define(const Expression &target,
                             const Constants &constants) {
  if (any_of(network.offsetsOf(target, constants),
             [](int64_t k) { return k != 0; }))
    refuseAt(target.text, "a definition is at [{0}] itself, without an offset",
             join(network.axes, ", "));
  std::string name =
      Network::variableName(target, network.axes.size(), constants);
  if (network.findInput(name, Input::PerRow) ||
      !network.variables.try_emplace(name).second)
    refuseAt(target.text, "'{0}' is already defined", name);
  constexpr size_t mostVariables = 4096;
  if (network.variables.size() > mostVariables)
    refuseAt(target.text, "a model has at most {0} variables", mostVariables);
  return name;
}

std::string Unroller::refer(const Expression &name,
                            const Constants &constants) {
  if (name.kind != Expression::Name)
    refuseAt(name.text, "expected a variable, without its step");
  return references
      .emplace_back(Network::variableName(name, 0, constants), name.text)
      .first;
}

void Unroller::addAxes(const Statement &statement) {
  if (!network.axes.empty() || statement.declared.size() > 2)
    refuseAt(statement.start,
             "a model has one 'axis' line, of one or two axes");
  for (const Declaration &axis : statement.declared) {
    StringRef size = axis.value->text;
    if (size == "N")
      refuseAt(size, "'N' is the size of the batch");
    declareName(axis.name.text);
    declareName(size);
    network.axes.push_back(axis.name.text);
    network.axisSizes.push_back(size);
  }
}

static int64_t widthOf(const Declaration &vector, const Constants &constants) {
  if (vector.shape.size() != 1)
    refuseAt(vector.name.text, "'{0}' is a vector, so it has one extent",
             vector.name.text);
  return *evaluateExtent(vector.shape[0], constants);
}

void Unroller::addInput(const Declaration &input, const Constants &constants) {
  const Expression &name = input.name;
  declareName(name.text);
  if (network.variables.contains(name.text.str()))
    refuseAt(name.text, "'{0}' is already defined", name.text);
  int64_t width = widthOf(input, constants);
  network.inputs.push_back(
      {name.indices.empty() ? Input::PerRow : Input::Sequence, name.text,
       width});
  if (name.indices.empty())
    return;
  if (define(name, constants) != name.text)
    refuseAt(name.text, "an input has no indices but the axes");
  network.variables[name.text.str()].width = width;
}

void Unroller::addOutput(const Declaration &output,
                         const Constants &constants) {
  StringRef name = output.name.text;
  if (any_of(network.outputs,
             [&](const Output &other) { return other.name == name; }))
    refuseAt(name, "there is already an output '{0}'", name);
  const Expression &value = *output.value;
  if (value.kind == Expression::Call &&
      (value.text == "last" || value.text == "first")) {
    if (value.operands.size() != 1 || !value.indices.empty())
      refuseAt(value.text, "'{0}' takes one variable", value.text);
    network.outputs.push_back(
        {value.text == "last" ? Output::Last : Output::First, name,
         refer(value.operands[0], constants)});
    return;
  }
  // No variable's own name has a space in this place.
  std::string variable = "output " + name.str();
  network.variables.try_emplace(variable);
  network.equations.push_back({name, {variable}, value, constants});
  network.outputs.push_back({Output::EachStep, name, variable});
}

void Unroller::addLoop(const Statement &loop, const Constants &loops,
                       const Constants &all) {
  StringRef index = loop.declared[0].name.text;
  if (all.contains(index) || names.contains(index))
    refuseAt(index, "'{0}' is already declared", index);
  int64_t first = *evaluateConstant(loop.values[0], all);
  int64_t last = *evaluateConstant(loop.values[1], all);
  constexpr int64_t mostIterations = 65536;
  iterations += std::max<int64_t>(last - first + 1, 0);
  if (iterations > mostIterations)
    refuseAt(loop.start, "loops may repeat {0} times in all", mostIterations);
  Constants inner = loops;
  for (int64_t value = first; value <= last; ++value) {
    inner[index] = value;
    for (const Statement &statement : loop.body) {
      if (!is_contained({Statement::Equation, Statement::Init, Statement::For},
                        statement.kind))
        refuseAt(statement.start, "a loop holds equations, 'init' and loops");
      add(statement, inner);
    }
  }
}

void Unroller::declare(const Statement &statement,
                       const Declaration &declaration,
                       const Constants &constants) {
  StringRef name = declaration.name.text;
  if (statement.kind == Statement::Input)
    return addInput(declaration, constants);
  if (statement.kind == Statement::Output)
    return addOutput(declaration, constants);
  if (statement.kind == Statement::Init) {
    std::string variable = refer(declaration.name, constants);
    if (!inits.try_emplace(variable, Bound{&*declaration.value, constants})
             .second)
      refuseAt(name, "'{0}' already has an init", variable);
    return;
  }
  declareName(name);
  if (statement.kind == Statement::Size)
    network.sizes[name] = evaluateConstant(*declaration.value, network.sizes);
  else if (statement.kind == Statement::Param)
    network.parameters.push_back(&declaration);
  else
    network.inputs.push_back({Input::Lengths, name, 1});
}

void Unroller::add(const Statement &statement, const Constants &loops) {
  Constants constants = network.sizes;
  constants.insert(loops.begin(), loops.end());
  switch (statement.kind) {
  case Statement::Axis:
    return addAxes(statement);
  case Statement::For:
    return addLoop(statement, loops, constants);
  case Statement::Return:
    refuseAt(statement.start, "'return' belongs in a cell");
  case Statement::Cell: {
    StringRef name = statement.declared[0].name.text;
    if (isBuiltIn(name) || !network.cells.try_emplace(name, &statement).second)
      refuseAt(name, "there is already a function '{0}'", name);
    return;
  }
  case Statement::Equation: {
    Equation equation{statement.start, {}, statement.values, constants};
    for (const Declaration &target : statement.declared)
      equation.targets.push_back(define(target.name, constants));
    network.equations.push_back(equation);
    return;
  }
  case Statement::Lengths:
    if (statement.declared.size() != network.axes.size() ||
        any_of(network.inputs,
               [](const Input &input) { return input.kind == Input::Lengths; }))
      refuseAt(statement.start,
               "one 'lengths' line follows 'axis', with a name for each axis");
    [[fallthrough]];
  default:
    for (const Declaration &declaration : statement.declared)
      declare(statement, declaration, constants);
  }
}

void Unroller::finish() {
  for (const auto &[variable, place] : references)
    if (!network.variables.contains(variable))
      refuseAt(place, "'{0}' is not defined", variable);
  for (const auto &[variable, init] : inits)
    network.variables[variable].init = init;
}

Network::Network(StringRef source, ArrayRef<Statement> statements) {
  Unroller unroller(*this);
  for (const Statement &statement : statements)
    unroller.add(statement, {});
  unroller.finish();
  if (none_of(inputs,
              [](const Input &input) { return input.kind == Input::Sequence; }))
    refuseAt(source,
             "the model has no input sequence, such as 'input x[t]: [8]'");
  if (outputs.empty())
    refuseAt(source, "the model has no output");
}

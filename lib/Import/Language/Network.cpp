#include "Network.h"
#include "Graphs.h"
#include "rnn/RnnOps.h"
#include "rnnc/Support/Files.h"
#include "rnnc/Support/Shaped.h"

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

SmallVector<int64_t> Stage::offsetsOf(const Expression &read,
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

Variable Network::describe(const std::string &name, const Stage *reader) const {
  if (const Input *input = findInput(name, Input::PerRow))
    return {nullptr, input->width, input->axes,
            input->isInteger ? Numbers::Exact : Numbers::Float};
  Variable variable = variables.at(name);
  if (int64_t beams = variable.stage->beams;
      variable.stage != reader && beams > 1) {
    variable.width *= beams;
    if (!variable.axes.empty())
      variable.axes.insert(variable.axes.begin(), beams);
  }
  return variable;
}

namespace {
class Unroller {
public:
  Unroller(Network &network, StringRef path) : network(network), path(path) {}
  void add(const SourceStatement &statement, const Constants &loops);
  /// Resolves what may refer to later equations.
  void finish();

private:
  Stage &stage() { return network.stages.back(); }
  void declareName(StringRef name);
  /// No variable of the user's has a space in its name.
  std::string defineHidden(StringRef place, const std::string &name,
                           const Expression &value, const Constants &constants);
  void addFst(const Declaration &declaration);
  std::string define(const Expression &target, const Constants &constants);
  void addAxes(const SourceStatement &statement);
  void addInput(const Declaration &input, const Constants &constants);
  void addOutput(const Declaration &output, const Constants &constants);
  void addLoop(const SourceStatement &loop, const Constants &loops,
               const Constants &all);
  void declare(const SourceStatement &statement, const Declaration &declaration,
               const Constants &constants);
  std::string refer(const Expression &name, const Constants &constants);

  Network &network;
  StringRef path;
  std::set<StringRef> names;
  std::vector<std::pair<std::string, StringRef>> references;
  int64_t iterations = 0;
};
} // namespace

void Unroller::declareName(StringRef name) {
  if (!names.insert(name).second)
    refuseAt(name, "'{0}' is already declared", name);
}

std::string Unroller::define(const Expression &target,
                             const Constants &constants) {
  if (any_of(stage().offsetsOf(target, constants),
             [](int64_t k) { return k != 0; }))
    refuseAt(target.text, "a definition is at [{0}] itself, without an offset",
             join(stage().axes, ", "));
  std::string name =
      Network::variableName(target, stage().axes.size(), constants);
  if (network.findInput(name, Input::PerRow) ||
      !network.variables.try_emplace(name, Variable{&stage()}).second)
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

std::string Unroller::defineHidden(StringRef place, const std::string &name,
                                   const Expression &value,
                                   const Constants &constants) {
  network.variables.try_emplace(name, Variable{&stage()});
  network.equations.push_back({place, {name}, value, constants, &stage()});
  return name;
}

void Unroller::addAxes(const SourceStatement &statement) {
  constexpr size_t mostStages = 64;
  if (statement.declared.size() > 2 || network.stages.size() == mostStages)
    refuseAt(statement.start,
             "a model has at most {0} 'axis' lines, of one or two axes each",
             mostStages);
  if (!stage().axes.empty())
    network.stages.emplace_back();
  for (const Declaration &axis : statement.declared) {
    if (axis.value->text == "N")
      refuseAt(axis.value->text, "'N' is the size of the batch");
    declareName(axis.name.text);
    stage().axes.push_back(axis.name.text);
    stage().sizes.push_back(axis.value->text);
  }
  for (const Stage &earlier : drop_end(network.stages))
    if (earlier.sizes == stage().sizes)
      stage().predecessor = &earlier;
  if (!stage().predecessor)
    for (StringRef size : stage().sizes)
      declareName(size);
}

void Unroller::addFst(const Declaration &declaration) {
  StringRef name = declaration.name.text;
  constexpr size_t mostFsts = 8;
  if (network.fsts.size() == mostFsts)
    refuseAt(name, "a model has at most {0} FSTs", mostFsts);
  Fst fst = evaluateGraph(*declaration.value, network, path);
  if (fst.arcs.empty() || fst.start < 0)
    refuseAt(declaration.value->text, "'{0}' has no arcs{1}", name,
             declaration.value->kind == Expression::Call
                 ? " on any path to a final state"
                 : ", or no start");
  auto addSize = [&](StringRef member, int64_t value) {
    network.sizes[*network.derivedNames.insert((name + member).str()).first] =
        value;
  };
  addSize(".states", fst.numStates());
  addSize(".arcs", std::ssize(fst.arcs));
  addSize(".labels", largestInput(fst));
  network.fsts[name] = std::move(fst);
}

void Unroller::addInput(const Declaration &input, const Constants &constants) {
  const Expression &name = input.name;
  declareName(name.text);
  if (network.variables.contains(name.text.str()))
    refuseAt(name.text, "'{0}' is already defined", name.text);
  rnn::Extents axes = evaluateShape(input, constants);
  int64_t width = atPlace(name.text, [&] { return checkedWidth(axes); });
  if (axes.size() == 1)
    axes.clear();
  network.inputs.push_back(
      {name.indices.empty() ? Input::PerRow : Input::Sequence, name.text, width,
       input.shape.empty(), &stage(), axes});
  if (name.indices.empty())
    return;
  if (define(name, constants) != name.text)
    refuseAt(name.text, "an input has no indices but the axes");
  network.variables[name.text.str()] = {&stage(), width, axes,
                                        input.shape.empty() ? Numbers::Exact
                                                            : Numbers::Float};
}

void Unroller::addOutput(const Declaration &output,
                         const Constants &constants) {
  StringRef name = output.name.text;
  if (any_of(network.outputs,
             [&](const Output &other) { return other.name == name; }))
    refuseAt(name, "there is already an output '{0}'", name);
  const Expression *value = &*output.value;
  if (std::optional<Decoding> decoding =
          findDecoding(*value, network, constants)) {
    std::string scores = defineHidden(name, "scores of " + name.str(),
                                      value->operands[1], constants);
    network.outputs.push_back(
        {name, {Result::EachStep, scores}, false, decoding});
    return;
  }
  auto unwrap = [&](StringRef function) {
    if (value->kind != Expression::Call || value->text != function ||
        network.cells.contains(function))
      return false;
    if (value->operands.size() != 1 || !value->indices.empty())
      refuseAt(value->text, "'{0}' takes one argument", function);
    value = value->operands.data();
    return true;
  };
  bool isInteger = unwrap("int");
  Result::Kind kind = unwrap("last")    ? Result::Last
                      : unwrap("first") ? Result::First
                                        : Result::EachStep;
  network.outputs.push_back(
      {name,
       {kind,
        kind == Result::EachStep
            ? defineHidden(name, "output " + name.str(), *value, constants)
            : refer(*value, constants)},
       isInteger});
}

void Unroller::addLoop(const SourceStatement &loop, const Constants &loops,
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
    for (const SourceStatement &statement : loop.body) {
      if (!is_contained({SourceStatement::Equation, SourceStatement::Init,
                         SourceStatement::For},
                        statement.kind))
        refuseAt(statement.start, "a loop holds equations, 'init' and loops");
      add(statement, inner);
    }
  }
}

void Unroller::declare(const SourceStatement &statement,
                       const Declaration &declaration,
                       const Constants &constants) {
  StringRef name = declaration.name.text;
  if (statement.kind == SourceStatement::Input)
    return addInput(declaration, constants);
  if (statement.kind == SourceStatement::Output)
    return addOutput(declaration, constants);
  if (statement.kind == SourceStatement::Init) {
    std::string variable = refer(declaration.name, constants);
    if (!stage()
             .inits.try_emplace(variable, Bound{&*declaration.value, constants})
             .second)
      refuseAt(name, "'{0}' already has an init", variable);
    return;
  }
  declareName(name);
  if (statement.kind == SourceStatement::Size)
    network.sizes[name] = evaluateConstant(*declaration.value, network.sizes);
  else if (statement.kind == SourceStatement::Param)
    network.parameters.push_back(&declaration);
  else if (statement.kind == SourceStatement::Fst)
    addFst(declaration);
  else
    network.inputs.push_back({Input::Lengths,
                              stage().lengths.emplace_back(name), 1, true,
                              &stage()});
}

void Unroller::add(const SourceStatement &statement, const Constants &loops) {
  Constants constants = network.sizes;
  constants.insert(loops.begin(), loops.end());
  switch (statement.kind) {
  case SourceStatement::Axis:
    return addAxes(statement);
  case SourceStatement::For:
    return addLoop(statement, loops, constants);
  case SourceStatement::Return:
    refuseAt(statement.start, "'return' belongs in a cell");
  case SourceStatement::Cell: {
    StringRef name = statement.declared[0].name.text;
    if (isReserved(name) || !network.cells.try_emplace(name, &statement).second)
      refuseAt(name, "there is already a function '{0}'", name);
    return;
  }
  case SourceStatement::Equation: {
    Equation equation{
        statement.start, {}, statement.values, constants, &stage()};
    for (const Declaration &target : statement.declared)
      equation.targets.push_back(define(target.name, constants));
    network.equations.push_back(equation);
    return;
  }
  case SourceStatement::Beams:
    if (stage().axes.empty() || stage().beams > 1)
      refuseAt(statement.start, "one 'beams' line follows 'axis'");
    stage().beams = *evaluateConstant(statement.values[0], constants);
    if (stage().beams < 1 || stage().beams > rnn::maxBeams)
      refuseAt(statement.start, "a stage has 1 to {0} beams", rnn::maxBeams);
    return;
  case SourceStatement::Stop:
    if (stage().axes.size() != 1 || !stage().stop.empty())
      refuseAt(statement.start,
               "one 'stop' line follows an 'axis' of one axis");
    stage().stop =
        defineHidden(statement.start, "stop " + stage().axes[0].str(),
                     statement.values[0], constants);
    return;
  case SourceStatement::Lengths:
    if (stage().predecessor)
      refuseAt(statement.start,
               "this stage has the lengths of the earlier one of its size");
    if (statement.declared.size() != stage().axes.size() ||
        !stage().lengths.empty())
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
}

Network::Network(MemoryBufferRef file, ArrayRef<SourceStatement> statements) {
  StringRef source = textOf(file);
  Unroller unroller(*this, file.getBufferIdentifier());
  for (const SourceStatement &statement : statements)
    unroller.add(statement, {});
  unroller.finish();
  // A stage that stops may start from per-row inputs alone.
  if (none_of(inputs, [&](const Input &input) {
        return input.kind == Input::Sequence || !stages[0].stop.empty();
      }))
    refuseAt(source,
             "the model has no input sequence, such as 'input x[t]: [8]'");
  if (outputs.empty())
    refuseAt(source, "the model has no output");
}

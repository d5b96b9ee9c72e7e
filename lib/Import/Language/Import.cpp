// Builds one rnn.system from a network, with a cell for each equation.

#include "Evaluator.h"
#include "rnnc/Support/Signature.h"

#include "mlir/IR/Verifier.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::language;

namespace {
class SystemBuilder {
public:
  SystemBuilder(Network &network, const WeightSource &weights,
                func::FuncOp function,
                function_ref<Location(StringRef)> locate);
  void build();

private:
  int64_t widthOf(const std::string &name) const;
  bool inferWidthsOnce();
  void inferWidths();
  void addInputs();
  Value initOf(const std::string &variable);
  void addEquation(const Equation &equation);
  Value addOutput(const Output &output);
  Signature::Tensor describe(StringRef name, bool hasSteps,
                             int64_t width) const;

  Network &network;
  func::FuncOp function;
  function_ref<Location(StringRef)> locate;
  Parameters parameters;
  Evaluator evaluator;
  std::unique_ptr<Block> body = std::make_unique<Block>();
  rnnc::Builder builder;
  Signature signature;
  /// By the name of a variable or a per-row input.
  std::map<std::string, Value> sequences, inits;
  SmallVector<Value> lengths;
};
} // namespace

SystemBuilder::SystemBuilder(Network &network, const WeightSource &weights,
                             func::FuncOp function,
                             function_ref<Location(StringRef)> locate)
    : network(network), function(function), locate(locate),
      parameters(weights, function.addEntryBlock()),
      evaluator(network, parameters),
      builder(function.getLoc(), function.getContext()) {}

int64_t SystemBuilder::widthOf(const std::string &name) const {
  const Input *input = network.findInput(name, Input::PerRow);
  return input ? input->width : network.variables.at(name).width;
}

bool SystemBuilder::inferWidthsOnce() {
  bool learned = false;
  for (const Equation &equation : network.equations)
    for (auto [target, term] :
         llvm::zip(equation.targets, evaluator.evaluate(equation)))
      if (int64_t &width = network.variables[target].width;
          width == 0 && term.width > 0)
        learned = (width = term.width);
  return learned;
}

void SystemBuilder::inferWidths() {
  evaluator.read = [&](const std::string &name, ArrayRef<int64_t>) {
    return Term{widthOf(name)};
  };
  while (inferWidthsOnce())
    ;
  // What only feeds on itself has the width of its init, or else the least.
  for (Variable &variable : llvm::make_second_range(network.variables))
    if (variable.width == 0 && variable.init.expression)
      if (Term init = evaluator.evaluate(variable.init); !init.number)
        variable.width = init.width;
  while (inferWidthsOnce())
    ;
  evaluator.algebra.assumesNarrow = true;
  while (inferWidthsOnce())
    ;
  for (const Equation &equation : network.equations)
    for (const std::string &target : equation.targets)
      if (widthOf(target) == 0)
        refuseAt(
            equation.place,
            "nothing sets the width of '{0}', which lies in or after a cycle",
            target);
}

Signature::Tensor SystemBuilder::describe(StringRef name, bool hasSteps,
                                          int64_t width) const {
  MLIRContext *context = builder.getContext();
  Signature::Tensor tensor{name.str(), width ? float32 : int32};
  unsigned numAxes = network.axes.size();
  for (unsigned size = hasSteps ? 0 : numAxes; size <= numAxes; ++size)
    tensor.shape.push_back(getAffineSymbolExpr(size, context));
  if (width)
    tensor.shape.push_back(getAffineConstantExpr(width, context));
  return tensor;
}

void SystemBuilder::addInputs() {
  for (StringRef size : network.axisSizes)
    signature.sizes.push_back(size.str());
  signature.sizes.emplace_back("N");
  for (size_t size = 0; size < signature.sizes.size(); ++size)
    function.front().insertArgument(size, builder.getIndexType(),
                                    builder.getLoc());
  for (const Input &input : network.inputs) {
    signature.inputs.push_back(
        describe(input.name, input.kind == Input::Sequence,
                 input.kind == Input::Lengths ? 0 : input.width));
    RankedTensorType type =
        signature.inputs.back().toMlir(builder.getContext());
    Value tensor = function.front().insertArgument(
        signature.sizes.size() + signature.inputs.size() - 1, type,
        builder.getLoc());
    if (input.kind == Input::Lengths) {
      lengths.push_back(tensor);
      continue;
    }
    sequences[input.name.str()] = rnn::InputOp::create(
        builder, builder.getType<rnn::SequenceType>(input.width), tensor,
        ValueRange(),
        AffineMap::getMinorIdentityMap(network.axes.size() + 2, type.getRank(),
                                       builder.getContext()));
  }
}

Value SystemBuilder::initOf(const std::string &name) {
  const Variable &variable = network.variables.at(name);
  const Expression *expression = variable.init.expression;
  if (!expression)
    return nullptr;
  Term term = evaluator.evaluate(variable.init);
  if (term.number) {
    Array array(float32, variable.width);
    for (int64_t i = 0; i < variable.width; ++i)
      array.setFloat(i, *term.number);
    auto outside = OpBuilder::atBlockBegin(&function.front());
    term = {variable.width, buildConstant(outside, builder.getLoc(), array)};
  } else if (expression->kind != Expression::Name ||
             !expression->indices.empty()) {
    refuseAt(expression->text,
             "an init is a per-row input, a parameter vector or a number");
  }
  if (term.width != variable.width)
    refuseAt(expression->text,
             "'{0}' has width {1}, but its init has width {2}", name,
             variable.width, term.width);
  return term.value
             ? buildUniformInput(builder, term.value, network.axes.size())
             : sequences.at(expression->text.str());
}

void SystemBuilder::addEquation(const Equation &equation) {
  builder.setLoc(locate(equation.place));
  auto block = std::make_unique<Block>();
  rnnc::Builder inside = builder;
  inside.setInsertionPointToEnd(block.get());
  SmallVector<Value> reads;
  evaluator.algebra.builder = &inside;
  evaluator.read = [&](const std::string &name, ArrayRef<int64_t> offsets) {
    Value sequence = sequences.at(name);
    if (llvm::any_of(offsets, [](int64_t offset) { return offset != 0; }))
      sequence = rnn::ShiftOp::create(builder, sequence, offsets, inits[name]);
    reads.push_back(sequence);
    int64_t width = widthOf(name);
    return Term{width,
                block->addArgument(rnn::vectorType(builder.getContext(), width),
                                   builder.getLoc())};
  };
  SmallVector<Value> yielded;
  for (auto [target, term] :
       llvm::zip(equation.targets, evaluator.evaluate(equation))) {
    if (term.width != widthOf(target))
      refuseAt(equation.place, "'{0}' cannot have both width {1} and width {2}",
               target, widthOf(target), term.width);
    yielded.push_back(evaluator.algebra.materialize(term, term.width));
  }
  rnn::CellOp cell = buildCell(builder, llvm::join(equation.targets, ", "),
                               reads, std::move(block), yielded);
  for (auto [target, result] : llvm::zip(equation.targets, cell.getResults())) {
    Value placeholder = std::exchange(sequences[target], result);
    placeholder.replaceAllUsesWith(result);
    placeholder.getDefiningOp()->erase();
  }
}

Value SystemBuilder::addOutput(const Output &output) {
  signature.outputs.push_back(describe(
      output.name, output.kind == Output::EachStep, widthOf(output.variable)));
  Type type = signature.outputs.back().toMlir(builder.getContext());
  Value sequence = sequences.at(output.variable);
  if (output.kind == Output::EachStep)
    return rnn::CollectOp::create(builder, type, sequence);
  return rnn::FinalOp::create(builder, type,
                              output.kind == Output::Last ? rnn::End::Last
                                                          : rnn::End::First,
                              sequence, inits[output.variable]);
}

void SystemBuilder::build() {
  inferWidths();
  builder.setInsertionPointToEnd(body.get());
  addInputs();
  for (const auto &[name, variable] : network.variables) {
    inits[name] = initOf(name);
    // Equations refer to each other in any order.
    if (!sequences.contains(name))
      sequences[name] =
          UnrealizedConversionCastOp::create(
              builder, builder.getType<rnn::SequenceType>(variable.width),
              ValueRange())
              .getResult(0);
  }
  for (const Equation &equation : network.equations)
    addEquation(equation);
  parameters.checkAllUsed();
  llvm::append_range(signature.inputs, parameters.inputs);

  builder.setLoc(function.getLoc());
  auto yielded = llvm::map_to_vector(
      network.outputs, [&](const Output &output) { return addOutput(output); });
  builder.setInsertionPointToEnd(&function.front());
  size_t numAxes = network.axes.size();
  rnn::SystemOp system = buildSystem(
      builder, function.getArguments().take_front(numAxes),
      function.getArgument(numAxes), lengths, std::move(body), yielded);
  func::ReturnOp::create(builder, system.getResults());
  signature.write(function);
}

OwningOpRef<ModuleOp> rnnc::importLanguage(MLIRContext *context,
                                           llvm::MemoryBufferRef file,
                                           const WeightSource &weights) {
  StringRef source = file.getBuffer();
  source.consume_front("\xEF\xBB\xBF");
  auto locate = [&](StringRef place) -> Location {
    StringRef before = source.take_front(place.data() - source.data());
    return FileLineColLoc::get(context, file.getBufferIdentifier(),
                               before.count('\n') + 1,
                               before.size() - before.rfind('\n'));
  };
  OwningOpRef module = ModuleOp::create(UnknownLoc::get(context));
  try {
    std::vector<Statement> statements = parse(source);
    Network network(source, statements);
    auto builder = OpBuilder::atBlockEnd(module->getBody());
    auto function =
        func::FuncOp::create(builder, locate(source), Signature::functionName,
                             builder.getFunctionType({}, {}));
    SystemBuilder(network, weights, function, locate).build();
  } catch (const SourceError &error) {
    emitError(locate(error.place), error.what());
    return nullptr;
  } catch (const Refusal &refusal) {
    emitError(module->getLoc(), refusal.what());
    return nullptr;
  }
  return succeeded(verify(*module)) ? std::move(module) : nullptr;
}

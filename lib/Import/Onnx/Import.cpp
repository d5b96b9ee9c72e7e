// A model's interface: its inputs, open sizes, outputs and state.

#include "rnnc/Import/Import.h"
#include "Advice.h"
#include "Floats.h"
#include "FoundSizes.h"
#include "Graph.h"
#include "Limits.h"
#include "Operators.h"
#include "Parameters.h"
#include "rnnc/Runtime/Program.h"

#include "mlir/IR/Iterators.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

namespace {
struct DeclaredInput {
  std::string name;
  const ElementType *type;
  std::vector<AxisSize> shape;
  std::optional<Array> constant;
  bool isWeight = false;
};
} // namespace

static void substitute(std::vector<DeclaredInput> &inputs,
                       const SizeFound &found) {
  for (DeclaredInput &input : inputs)
    llvm::replace(input.shape, AxisSize(found.size), found.value);
}

static DeclaredInput readInput(const onnx::ValueInfoProto &info,
                               const InputChoices &choices, Needs &needs) {
  const std::string &name = info.name();
  if (!info.type().has_tensor_type())
    refuse("input '{0}' is not a tensor", name);
  const onnx::TypeProto::Tensor &tensor = info.type().tensor_type();
  DeclaredInput input{
      name, supportedType(tensor.elem_type(), "input '" + name + "'")};
  if (tensor.shape().dim_size() > maxRank)
    refuse("input '{0}' has {1} axes, above the limit of {2}", name,
           tensor.shape().dim_size(), maxRank);
  for (auto [axis, dim] : llvm::enumerate(tensor.shape().dim())) {
    if (dim.has_dim_value() && dim.dim_value() >= 0)
      input.shape.emplace_back(dim.dim_value());
    else if (llvm::is_contained({"", "?", "None", "-1"}, dim.dim_param()))
      input.shape.emplace_back(name + "_" + std::to_string(axis));
    else
      input.shape.emplace_back(dim.dim_param());
  }
  if (tensor.has_shape())
    return input;
  if (choices.shapes.contains(name)) {
    for (size_t axis : llvm::seq(choices.shapes.at(name).size()))
      input.shape.emplace_back(name + "_" + std::to_string(axis));
  } else if (!choices.constants.contains(name)) {
    needs.emplace_back().shapes[name] = {};
    refuse(
        "input '{0}' has no shape; pass --shape {0}=SHAPE, such as {0}=Nx576",
        name);
  }
  return input;
}

/// The user's names carry this until all shapes are read, so that naming one
/// axis T does not tie it to an axis that the model calls T and the user
/// renames.
static constexpr char usersMark = '\0';

static void setShape(std::vector<DeclaredInput> &inputs, DeclaredInput &input,
                     ArrayRef<AxisSize> shape) {
  if (shape.size() != input.shape.size())
    refuse("input '{0}' has {1} axes, not {2}", input.name, input.shape.size(),
           shape.size());
  for (auto [axis, given] : llvm::enumerate(shape)) {
    const auto *name = std::get_if<std::string>(&given);
    AxisSize wanted = name ? usersMark + *name : given;
    if (name && *name == asDeclared)
      continue;
    if (auto *size = std::get_if<std::string>(&input.shape[axis]))
      substitute(inputs, {*size, wanted});
    else if (name)
      refuse(
          "input '{0}': axis {1} has size {2}, and cannot be opened as '{3}'",
          input.name, axis, std::get<int64_t>(input.shape[axis]), *name);
    else if (input.shape[axis] != given)
      refuse("input '{0}': axis {1} has size {2}, the model expects {3}",
             input.name, axis, std::get<int64_t>(given),
             std::get<int64_t>(input.shape[axis]));
  }
}

static bool parseElement(StringRef text, Array &array, int64_t index) {
  double real = 0;
  int64_t integer = text.equals_insensitive("true");
  if (array.type->kind == ElementType::Float) {
    bool isNumber = llvm::to_float(text, real);
    array.setFloat(index, real);
    return isNumber && !text.empty();
  }
  bool isWord =
      array.type == boolean && (integer || text.equals_insensitive("false"));
  if (!isWord && !llvm::to_integer(text, integer, 10))
    return false;
  array.setInt(index, integer);
  return array.getInt(index) == integer;
}

static void fixValue(std::vector<DeclaredInput> &inputs, DeclaredInput &input,
                     StringRef text) {
  SmallVector<StringRef> elements;
  if (!text.empty())
    text.split(elements, ',');
  // One open axis takes up all the numbers.
  Integers shape;
  for (const AxisSize &extent : input.shape)
    shape.push_back(extent.index() == 0 ? 1 : std::get<int64_t>(extent));
  auto open = llvm::find_if(
      input.shape, [](const AxisSize &extent) { return extent.index() == 0; });
  if (int64_t known = countElements(shape).value_or(0);
      known > 0 && open != input.shape.end())
    shape[open - input.shape.begin()] = std::ssize(elements) / known;
  if (countElements(shape) != std::ssize(elements))
    refuse("--const gives '{0}' {1} numbers, which do not fill its shape {2}",
           input.name, elements.size(), describeShape(shape));
  setShape(inputs, input, std::vector<AxisSize>(shape.begin(), shape.end()));
  input.constant.emplace(input.type, shape);
  for (auto [index, element] : llvm::enumerate(elements))
    if (!parseElement(element.trim(), *input.constant, index))
      refuse("--const gives '{0}' the value '{1}', which is no {2}", input.name,
             element, input.type->name);
}

static std::vector<DeclaredInput> readInputs(const onnx::GraphProto &graph,
                                             const InputChoices &choices,
                                             Needs &needs) {
  StringSet<> initialized;
  for (const onnx::TensorProto &tensor : graph.initializer())
    initialized.insert(tensor.name());
  std::vector<DeclaredInput> inputs;
  for (const onnx::ValueInfoProto &info : graph.input())
    if (!initialized.contains(info.name()))
      inputs.push_back(readInput(info, choices, needs));
  constexpr int64_t mostTensors = 4096;
  if (std::ssize(inputs) + graph.output_size() > mostTensors)
    refuse("the inputs and outputs are above the limit of {0}", mostTensors);
  auto find = [&](const std::string &name, StringRef flag) -> DeclaredInput & {
    auto found = llvm::find_if(
        inputs, [&](const DeclaredInput &input) { return input.name == name; });
    if (found == inputs.end())
      refuse("{0} names '{1}', but the inputs are: {2}", flag, name,
             llvm::join(llvm::map_range(inputs,
                                        [](const DeclaredInput &input) {
                                          return input.name;
                                        }),
                        ", "));
    return *found;
  };
  for (const auto &[name, shape] : choices.shapes)
    setShape(inputs, find(name, "--shape"), shape);
  for (DeclaredInput &input : inputs)
    for (AxisSize &extent : input.shape)
      if (auto *name = std::get_if<std::string>(&extent))
        llvm::erase(*name, usersMark);
  for (const auto &[name, text] : choices.constants)
    fixValue(inputs, find(name, "--const"), text);
  for (const std::string &name : llvm::make_first_range(choices.states))
    if (find(name, "--state").constant)
      refuse("'{0}' cannot be both constant and state", name);
  return inputs;
}

/// They take the place of the initializers of their names.
static void addParameters(std::vector<DeclaredInput> &inputs,
                          const ModelFile &file, const WeightSource &weights) {
  for (auto &[name, array] : readParameters(file, weights)) {
    inputs.push_back({name, float32, {array.shape.begin(), array.shape.end()}});
    inputs.back().isWeight = weights.comeAtRunTime;
    if (!weights.areInputs)
      inputs.back().constant = std::move(array);
    else if (weights.values)
      (*weights.values)[name] = std::move(array);
  }
}

static void defineInputs(Net &net, Graph &graph, ArrayRef<DeclaredInput> inputs,
                         const InputChoices &choices) {
  Block &body = *net.builder.getBlock();
  std::vector<std::string> &sizes = net.signature.sizes;
  auto toExpr = [&](const AxisSize &extent) {
    if (const auto *number = std::get_if<int64_t>(&extent))
      return net.number(*number);
    size_t position =
        llvm::find(sizes, std::get<std::string>(extent)) - sizes.begin();
    if (position == sizes.size()) {
      sizes.push_back(std::get<std::string>(extent));
      body.insertArgument(position, net.builder.getIndexType(),
                          net.builder.getLoc());
    }
    return getAffineSymbolExpr(position, net.context());
  };
  for (const DeclaredInput &input : inputs) {
    if (input.constant) {
      graph.define(input.name, Tensor::ofArray(net.context(), *input.constant));
      continue;
    }
    Signature::Tensor tensor{input.name, input.type,
                             llvm::map_to_vector(input.shape, toExpr)};
    tensor.isWeight = input.isWeight;
    Value argument =
        body.addArgument(tensor.toMlir(net.context()), net.builder.getLoc());
    graph.define(input.name,
                 Tensor::ofValue(input.type, argument, tensor.shape));
    net.signature.inputs.push_back(tensor);
    if (choices.states.contains(input.name))
      net.states.insert(argument);
  }
}

static void linkStates(Net &net, ArrayRef<Tensor> results,
                       const InputChoices &choices) {
  Signature &signature = net.signature;
  for (Signature::Tensor &input : signature.inputs) {
    if (!choices.states.contains(input.name))
      continue;
    const std::string &name = choices.states.at(input.name);
    auto output = llvm::find_if(
        signature.outputs, [&](const auto &one) { return one.name == name; });
    if (output == signature.outputs.end())
      refuse("--state names '{0}', which is no output", name);
    unsigned index = output - signature.outputs.begin();
    if (output->type != input.type ||
        llvm::any_of(signature.inputs, [&](const auto &other) {
          return other.carriedFrom == index;
        }))
      refuse("--state: '{0}' needs an output of its own and of type {1}, which "
             "'{2}' is not",
             input.name, input.type->name, name);
    net.place = "state '" + input.name + "'";
    net.requireShape(results[index], input.shape, "--state: '" + name + "'");
    output->shape = input.shape;
    input.carriedFrom = index;
  }
  for (auto [size, name] :
       llvm::zip(net.sizeValues().drop_back(signature.numFoundSizes),
                 signature.sizes))
    if (llvm::none_of(signature.inputs, [&](const Signature::Tensor &input) {
          return !input.carriedFrom &&
                 llvm::is_contained(input.shape, expressionOf(size));
        }))
      refuse("only a state has the size '{0}', so no call can set it; {1}",
             name, adviceToFix(net, size));
}

static void buildFunction(func::FuncOp function, Net &net,
                          const ModelFile &file, ArrayRef<DeclaredInput> inputs,
                          ArrayRef<SizeNeeded> found,
                          const InputChoices &choices) {
  Graph graph(net, file, file.model.graph());
  defineInputs(net, graph, inputs, choices);
  declareFoundSizes(net, found);
  Tensors results = graph.import();
  SmallVector<Value> values;
  StringSet<> names;
  for (auto [info, result] : llvm::zip(file.model.graph().output(), results)) {
    std::string owner = "output '" + info.name() + "'";
    int declared = info.type().tensor_type().elem_type();
    if (result.sequence)
      refuse("{0} is a sequence, and must be a tensor", owner);
    const ElementType *type =
        supportedType(declared ? declared : result.type->code, owner);
    if (computedType(type) != computedType(result.type))
      refuse("{0} is declared with another type than the {1} that it has",
             owner, result.type->name);
    if (type != result.type || declared == onnx::TensorProto::BFLOAT16) {
      net.place = owner;
      auto reached = net.reachedSteps.find(result.storage);
      result = castToCode(net, result, declared ? declared : type->code);
      if (reached != net.reachedSteps.end())
        net.reachedSteps[result.storage] = reached->second;
    }
    if (!names.insert(info.name()).second)
      refuse("{0} is listed twice", owner);
    net.signature.outputs.push_back({info.name(), result.type, result.shape});
    values.push_back(materialize(net, result));
  }
  for (auto [info, result] : llvm::zip(file.model.graph().output(), results)) {
    auto reached = net.reachedSteps.find(result.storage);
    if (reached == net.reachedSteps.end())
      continue;
    std::string name = info.name() + "_steps";
    if (!names.insert(name).second)
      refuse("the steps of '{0}' need the name '{1}', which another output has",
             info.name(), name);
    net.signature.outputs.push_back({name, int64, {}});
    values.push_back(materialize(net, reached->second));
  }
  linkStates(net, results, choices);
  func::ReturnOp::create(net.builder, values);
  net.signature.write(function);
  function.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (!isa<rnn::SystemOp>(op->getParentOp()) && isOpTriviallyDead(op))
      op->erase();
  });
}

/// Nothing if it should be built again, with what `clamps` has learned.
static OwningOpRef<ModuleOp>
buildModule(MLIRContext *context, const ModelFile &file,
            ArrayRef<DeclaredInput> inputs, ArrayRef<SizeNeeded> found,
            const InputChoices &choices, Clamps &clamps, Needs &needs) {
  OwningOpRef module = ModuleOp::create(UnknownLoc::get(context));
  auto builder = OpBuilder::atBlockEnd(module->getBody());
  auto function =
      func::FuncOp::create(builder, module->getLoc(), Signature::functionName,
                           builder.getFunctionType({}, {}));
  Net net(function, clamps);
  net.needs = &needs;
  needs.clear();
  clamps.made.clear();
  try {
    buildFunction(function, net, file, inputs, found, choices);
  } catch (const Refusal &) {
    clamps.settle(net.facts);
    if (clamps.waiveMore(/*wasRefused=*/true))
      return nullptr;
    throw;
  }
  if (clamps.isForChunks && !clamps.time) {
    clamps.time = findTime(function);
    if (clamps.time)
      return nullptr;
  }
  clamps.settle(net.facts);
  if (clamps.waiveMore(/*wasRefused=*/false))
    return nullptr;
  if (!net.firstNarrowing.empty())
    emitWarning(UnknownLoc::get(context))
        << net.firstNarrowing
        << ": float64 is computed as float32, here and in the whole model";
  return module;
}

static void checkOpset(MLIRContext *context, int64_t opset) {
  constexpr int64_t oldest = 9, newest = 29;
  if (opset < oldest || opset > newest)
    emitWarning(UnknownLoc::get(context))
        << "the model has opset " << opset << ", and rnnc supports " << oldest
        << " to " << newest << "; an operator that differs there may give "
        << "another result";
}

static OwningOpRef<ModuleOp>
importFile(MLIRContext *context, const llvm::MemoryBuffer &buffer,
           const ModelFile &file, const InputChoices &choices,
           const WeightSource &weights, Needs &needs) {
  std::vector<DeclaredInput> inputs =
      readInputs(file.model.graph(), choices, needs);
  if (weights.areInputs || !weights.file.empty())
    addParameters(inputs, file, weights);
  checkOpset(context, file.opset);
  Budget &budget = Budget::current() = Budget();
  Clamps clamps;
  clamps.isForChunks = choices.areChunks;
  std::vector<SizeNeeded> foundSizes;
  int numAsked = 0;
  while (true) {
    budget.startAttempt();
    budget.allowFor(buffer.getBufferIdentifier(), buffer.getBufferSize());
    try {
      if (OwningOpRef<ModuleOp> module = buildModule(
              context, file, inputs, foundSizes, choices, clamps, needs))
        return succeeded(verify(*module)) ? std::move(module) : nullptr;
    } catch (const SizeFound &found) {
      if (!found.warning.empty())
        emitWarning(UnknownLoc::get(context), found.warning);
      substitute(inputs, found);
      clamps.time = nullptr;
    } catch (const SizeNeeded &size) {
      constexpr int mostFoundSizes = 32;
      if (++numAsked > mostFoundSizes)
        refuse(
            "'{0}': the sizes that depend on data are above the limit of {1}",
            size.name, mostFoundSizes);
      // Later ones may follow from this one.
      llvm::erase_if(foundSizes, [&](const SizeNeeded &other) {
        return other.node > size.node;
      });
      foundSizes.push_back(size);
    }
  }
}

OwningOpRef<ModuleOp>
rnnc::importOnnx(MLIRContext *context, llvm::MemoryBuffer &buffer,
                 const InputChoices &choices, const WeightSource &weights,
                 std::optional<InputChoices> *completion) {
  std::optional<ModelFile> file;
  Needs needs;
  try {
    checkOperators(file.emplace(buffer));
    return importFile(context, buffer, *file, choices, weights, needs);
  } catch (const Refusal &refusal) {
    emitError(UnknownLoc::get(context), refusal.what());
  }
  if (!completion || needs.empty())
    return nullptr;
  ScopedDiagnosticHandler silence(context,
                                  [](Diagnostic &) { return success(); });
  auto attempt = [&](const InputChoices &guess, Needs &next) {
    try {
      return bool(importFile(context, buffer, *file, guess, weights, next));
    } catch (const Refusal &) {
      return false;
    }
  };
  *completion = complete(*file, choices, needs, attempt);
  return nullptr;
}

// Builds a .rnn model's function: its interface, around a system for each
// stage.

#include "Graphs.h"
#include "Integers.h"
#include "Widths.h"
#include "mlir/IR/Verifier.h"
#include "rnnc/Support/Signature.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::language;

/// Integers of width 1 have no axis for their channels.
static Signature::Tensor describe(const Model &model, StringRef name,
                                  const Stage *steps, int64_t width,
                                  bool isInteger, ArrayRef<int64_t> axes = {}) {
  Signature::Tensor tensor{name.str(), isInteger ? int32 : float32};
  for (Value extent : model.extentsOf(steps ? *steps : Stage()))
    tensor.shape.push_back(expressionOf(extent));
  if (!isInteger || width > 1 || !axes.empty())
    llvm::append_range(tensor.shape, getAffineConstantExprs(
                                         axes.empty() ? ArrayRef(width) : axes,
                                         model.builder.getContext()));
  return tensor;
}

/// The axes of a step, as one.
static SmallVector<ReassociationIndices> groupAxes(int64_t open,
                                                   ArrayRef<int64_t> axes) {
  SmallVector<ReassociationIndices> groups;
  for (int64_t axis = 0; axis < open; ++axis)
    groups.push_back({axis});
  groups.push_back(
      llvm::to_vector<2>(llvm::seq(open, open + std::ssize(axes))));
  return groups;
}

/// Parameters that are inputs come last, but may be there already.
static void addInputs(Model &model, Signature &signature) {
  rnnc::Builder &builder = model.builder;
  unsigned numArguments = 0;
  auto addArgument = [&](StringRef name, Type type) {
    Value argument = builder.getBlock()->insertArgument(numArguments++, type,
                                                        builder.getLoc());
    model.arguments[name] = argument;
  };
  SmallVector<StringRef> sizes;
  for (const Stage &stage : model.network.stages)
    if (!stage.predecessor)
      sizes.append(stage.sizes);
  sizes.push_back("N");
  for (StringRef size : sizes) {
    signature.sizes.push_back(size.str());
    addArgument(size, builder.getIndexType());
  }
  for (const Input &input : model.network.inputs) {
    if (input.name == "N")
      refuseAt(input.name, "'N' is the size of the batch");
    const Stage *steps = input.kind == Input::Sequence ? input.stage : nullptr;
    signature.inputs.push_back(describe(model, input.name, steps, input.width,
                                        input.isInteger, input.axes));
    addArgument(input.name,
                signature.inputs.back().toMlir(builder.getContext()));
    Value given = model.arguments[input.name];
    SmallVector<Value> extents = model.extentsOf(steps ? *steps : Stage());
    if (input.isInteger && input.kind != Input::Lengths) {
      RankedTensorType type =
          describe(model, "", steps, 1, false).toMlir(builder.getContext());
      model.arguments[input.name] =
          buildConversion(builder, given, type, extents);
      model.arguments[restOf(input.name.str())] =
          buildRests(builder, given, type, extents);
    } else if (!input.axes.empty()) {
      model.arguments[input.name] = tensor::CollapseShapeOp::create(
          builder, given, groupAxes(std::ssize(extents), input.axes));
    }
  }
}

static Value addOutput(Model &model, Signature &signature,
                       const Output &output) {
  rnnc::Builder &builder = model.builder;
  Variable variable = model.network.describe(output.result.variable, nullptr);
  const Stage *steps =
      output.result.kind == Result::EachStep ? variable.stage : nullptr;
  signature.outputs.push_back(describe(model, output.name, steps,
                                       variable.width, output.isInteger,
                                       variable.axes));
  RankedTensorType type = signature.outputs.back().toMlir(builder.getContext());
  SmallVector<Value> extents = model.extentsOf(steps ? *steps : Stage());
  auto shaped = [&](const std::string &name) -> Value {
    Value tensor = model.results.at({output.result.kind, name});
    if (variable.axes.empty())
      return tensor;
    return tensor::ExpandShapeOp::create(
        builder, type.clone(builder.getF32Type()), tensor,
        groupAxes(std::ssize(extents), variable.axes),
        getMixedValues(type.getShape(), extents, builder));
  };
  Value tensor = shaped(output.result.variable);
  if (!output.isInteger)
    return tensor;
  return variable.numbers == Numbers::Exact
             ? buildIntegers(builder, tensor,
                             shaped(restOf(output.result.variable)), type,
                             extents)
             : buildConversion(builder, tensor, type, extents);
}

static void buildFunction(Network &network, const WeightSource &weights,
                          func::FuncOp function,
                          function_ref<Location(StringRef)> locate) {
  Block *body = function.addEntryBlock();
  Parameters parameters(weights, body);
  Evaluator evaluator(network, parameters, body);
  Model model{network, evaluator, locate,
              rnnc::Builder::atBlockEnd(function.getLoc(), body)};
  for (const Result &result : inferWidths(network, evaluator))
    model.results[result] = nullptr;
  for (const Output &output : network.outputs)
    model.results[output.result] = nullptr;

  Signature signature;
  addInputs(model, signature);
  for (const Stage &stage : network.stages)
    buildStage(model, stage);
  parameters.checkAllUsed();
  llvm::append_range(signature.inputs, parameters.inputs);
  SmallVector<Value> results;
  for (const Output &output : network.outputs) {
    if (output.decoding)
      llvm::append_range(results, buildDecoding(model, signature, output));
    else
      results.push_back(addOutput(model, signature, output));
  }
  func::ReturnOp::create(model.builder, results);
  signature.write(function);
}

OwningOpRef<ModuleOp> rnnc::importLanguage(MLIRContext *context,
                                           llvm::MemoryBufferRef file,
                                           const WeightSource &weights) {
  StringRef source = textOf(file);
  auto locate = [&](StringRef place) -> Location {
    StringRef before = source.take_front(place.data() - source.data());
    return FileLineColLoc::get(context, file.getBufferIdentifier(),
                               before.count('\n') + 1,
                               before.size() - before.rfind('\n'));
  };
  OwningOpRef module = ModuleOp::create(UnknownLoc::get(context));
  try {
    std::vector<SourceStatement> statements = parse(source);
    Network network(file, statements);
    auto builder = OpBuilder::atBlockEnd(module->getBody());
    auto function =
        func::FuncOp::create(builder, locate(source), Signature::functionName,
                             builder.getFunctionType({}, {}));
    buildFunction(network, weights, function, locate);
  } catch (const SourceError &error) {
    emitError(locate(error.place), error.what());
    return nullptr;
  } catch (const Refusal &refusal) {
    emitError(module->getLoc(), refusal.what());
    return nullptr;
  }
  return succeeded(verify(*module)) ? std::move(module) : nullptr;
}

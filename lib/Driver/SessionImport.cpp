// The start of a session: from a file to the parts of a library.

#include "Diagnostics.h"
#include "Fingerprint.h"
#include "Session.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::backend;
using namespace rnnc::driver;

static bool isOnnx(StringRef path) {
  return llvm::sys::path::extension(path).equals_insensitive(".onnx");
}

static std::vector<std::string> flagsOf(const InputChoices &choices) {
  std::vector<std::string> flags;
  for (const auto &[name, shape] : choices.shapes) {
    auto axes = llvm::map_to_vector(shape, [](const AxisSize &axis) {
      const auto *size = std::get_if<std::string>(&axis);
      return size ? *size : std::to_string(std::get<int64_t>(axis));
    });
    bool hasX = StringRef(llvm::join(axes, "")).contains('x');
    llvm::append_values(flags, "--shape",
                        name + "=" + llvm::join(axes, hasX ? "," : "x") +
                            (hasX ? "," : ""));
  }
  for (const auto &[name, numbers] : choices.constants)
    llvm::append_values(flags, "--const", (Twine(name) + "=" + numbers).str());
  return flags;
}

static OwningOpRef<ModuleOp> importOrAdvise(MLIRContext *context,
                                            llvm::MemoryBuffer &file,
                                            const InputChoices &inputs,
                                            WeightSource weights) {
  if (isOnnx(file.getBufferIdentifier())) {
    std::optional<InputChoices> completion;
    if (auto module = importOnnx(context, file, inputs, weights, &completion))
      return module;
    throw completion ? Reported{flagsOf(*completion), *completion} : Reported();
  }
  if (auto module = importLanguage(context, file, weights))
    return module;
  if (weights.seed || !weights.file.empty() || *weights.count == 0)
    throw Reported();
  ScopedDiagnosticHandler silence(context,
                                  [](Diagnostic &) { return success(); });
  weights.seed = 0;
  throw importLanguage(context, file, weights) ? Reported{{"--seed", "0"}}
                                               : Reported();
}

OwningOpRef<ModuleOp> Session::import(const CompileOptions &options) {
  StringRef path = file->getBufferIdentifier();
  std::string extension = llvm::sys::path::extension(path).lower();
  if (!llvm::is_contained({".onnx", ".rnn", ".mlir"}, extension))
    refuse("'{0}' is not a .onnx, .rnn or .mlir file", path);
  const InputChoices &inputs = options.inputs;
  if (extension != ".onnx" &&
      !(inputs.shapes.empty() && inputs.constants.empty() &&
        inputs.states.empty()))
    refuse("--shape, --const and --state are for ONNX models, not '{0}'", path);
  WeightSource weights = options.weights;
  bool hasWeights = weights.seed || !weights.file.empty();
  if (extension == ".mlir" && hasWeights)
    refuse("--weights and --seed are not for .mlir files; '{0}' has its own "
           "weights",
           path);
  if (extension == ".onnx" && weights.seed)
    refuse("--seed is for .rnn models; '{0}' has its own weights", path);
  if (extension == ".mlir" && weights.areInputs)
    refuse("{0} for .rnn and ONNX models, not '{1}'",
           weights.comeAtRunTime ? "--runtime-weights is"
                                 : "--train and --emit weights are",
           path);
  if (weights.areInputs && !weights.comeAtRunTime && !inputs.states.empty())
    refuse("--state goes with neither --train nor --emit weights");
  if (!hasWeights && options.maySeed && extension == ".rnn")
    weights.seed = 0;
  weights.count = &numParameters;

  if (extension != ".mlir")
    return importOrAdvise(&context, *file, inputs, weights);
  if (auto module = parseSourceString<ModuleOp>(textOf(*file), &context, path))
    return module;
  throw Reported();
}

void Session::addPart(Role role, OwningOpRef<ModuleOp> module) {
  PipelineOptions pipeline = parts[0].pipeline;
  if (role == Weights)
    pipeline = {.threads = 1};
  parts.push_back({role, std::move(module), pipeline});
}

void Session::describeParts(bool train) {
  isTraining = train || hasGradients();
  static constexpr StringLiteral descriptors[] = {
      "rnnc_descriptor", "rnnc_backward_descriptor",
      "rnnc_evaluation_descriptor", ""};
  for (Part &part : parts) {
    FailureOr<Signature> signature = Signature::read(*part.module);
    if (failed(signature))
      throw Reported();
    if (signature->outputs.empty())
      refuse(part.role == Weights ? "no output of '{0}' depends on its weights"
                                  : "'{0}' has no outputs",
             file->getBufferIdentifier());
    part.interface = {"", *signature, part.pipeline.threads,
                      descriptors[part.role]};
    // Training leaves the room of a ragged batch's padding untouched.
    part.interface.touchesPages = !isTraining && part.role == Model;
  }
  Interface &model = parts[0].interface;
  if (model.signature.numStates() > 0)
    model.fingerprint = recordFingerprint(module());
  SmallVector<Type> needed, prepared;
  for (const Signature::Tensor &input : model.signature.inputs)
    if (input.isWeight)
      needed.push_back(input.toMlir(&context));
  if (const Part *part = find(Weights)) {
    model.weights = part->interface.signature.inputs;
    llvm::append_range(prepared,
                       Signature::findFunction(*part->module).getResultTypes());
    if (!part->interface.signature.sizes.empty() ||
        llvm::any_of(model.weights, [](const auto &weight) {
          return weight.type != float32 || weight.carriedFrom ||
                 weight.isWeight;
        }))
      refuse("the module @weights must take float32 tensors of fixed shapes");
  }
  if (needed != prepared)
    refuse("the module @weights must give the model's weights, in their order");
}

void Session::copyForEachCpu() {
  size_t numRoles = parts.size();
  while (parts.size() < numRoles * processors.size()) {
    const Part &part = parts[parts.size() - numRoles];
    parts.push_back({part.role, part.module.get().clone(), part.pipeline,
                     nullptr, part.interface});
  }
  for (auto [index, part] : llvm::enumerate(parts)) {
    part.processor = &processors[index / numRoles];
    part.pipeline.cpu = part.processor->description().name();
    part.pipeline.hasBfloatDot = part.processor->hasBfloatDot();
  }
}

Session::Session(const std::string &path, const CompileOptions &options)
    : processors(Processor::list(options.triple, options.cpu)),
      pins(options.pins), keepsWeights(options.keepsWeights),
      file(orRefuse(isOnnx(path) ? mapFile(path) : readFile(path))),
      context(allDialects(), MLIRContext::Threading::DISABLED) {
  context.printOpOnDiagnostic(false);
  context
      .loadDialect<bufferization::BufferizationDialect, rnn::RnnDialect,
                   func::FuncDialect, linalg::LinalgDialect, math::MathDialect,
                   scf::SCFDialect, tensor::TensorDialect>();
  context.getDiagEngine().registerHandler(
      [this, isQuiet = options.isQuiet,
       isSilent = options.isSilent](Diagnostic &diagnostic) {
        if (!isSilent &&
            (!isQuiet || diagnostic.getSeverity() == DiagnosticSeverity::Error))
          report(diagnostic, *file);
      });
  parts.push_back({Model, import(options), options.pipeline});
  // No message quotes an ONNX file, which holds all the weights once more.
  if (isOnnx(path))
    file = llvm::MemoryBuffer::getMemBufferCopy("", path);
  if (options.weights.comeAtRunTime && !hasParameters())
    refuse("--runtime-weights needs a model with parameters, and '{0}' has "
           "none{1}",
           path,
           isOnnx(path) ? "; only the float32 initializers of the main graph "
                          "count, not Constant nodes"
                        : "");
  if (options.weights.comeAtRunTime)
    run([](OpPassManager &passes, const PipelineOptions &) {
      passes.addPass(createHoistWeightsPass());
    });
  if (options.stream)
    run([](OpPassManager &passes, const PipelineOptions &) {
      passes.addPass(createStreamPass());
    });
  OwningOpRef<ModuleOp> plain =
      options.withEvaluation ? module().clone() : nullptr;
  if (options.train)
    run(addTrainingStage);
  for (auto [role, name] : {std::pair(Gradients, Signature::backwardName),
                            {Weights, Signature::weightsName}}) {
    if (auto inner = module().lookupSymbol<ModuleOp>(name)) {
      inner->remove();
      addPart(role, inner);
    }
  }
  if (plain && hasGradients())
    addPart(Evaluation, std::move(plain));
  describeParts(options.train);
  copyForEachCpu();
}

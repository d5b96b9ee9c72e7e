#include "Session.h"
#include "rnnc/Support/Names.h"

#include "rnnc/Passes.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/ScopedPrinter.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::backend;
using namespace rnnc::driver;

static bool isOnnx(StringRef path) {
  return llvm::sys::path::extension(path).equals_insensitive(".onnx");
}

/// Like LLVM's own, but its column and caret count characters, not bytes.
void Session::report(const Diagnostic &diagnostic) const {
  if (isQuiet && diagnostic.getSeverity() != DiagnosticSeverity::Error)
    return;
  StringRef severity =
      diagnostic.getSeverity() == DiagnosticSeverity::Error     ? "error"
      : diagnostic.getSeverity() == DiagnosticSeverity::Warning ? "warning"
                                                                : "remark";
  StringRef name = file->getBufferIdentifier();
  auto place = diagnostic.getLocation()->findInstanceOf<FileLineColLoc>();
  if (!place || place.getFilename() != name || place.getLine() == 0) {
    llvm::errs() << llvm::formatv("{0}: {1}: {2}\n", name, severity,
                                  diagnostic.str());
    return;
  }
  StringRef line = textOf(*file);
  for (unsigned skipped = 1; skipped < place.getLine(); ++skipped)
    line = line.split('\n').second;
  line =
      line.take_until([](char c) { return c == '\n' || c == '\r' || c == 0; });
  std::string indent;
  for (char byte : line.take_front(place.getColumn() - 1))
    if ((byte & 0xC0) != 0x80)
      indent += byte == '\t' ? '\t' : ' ';
  llvm::errs() << llvm::formatv("{0}:{1}:{2}: {3}: {4}\n", name,
                                place.getLine(), indent.size() + 1, severity,
                                diagnostic.str());
  constexpr size_t longestQuoted = 1000;
  if (line.size() <= longestQuoted)
    llvm::errs() << line << "\n" << indent << "^\n";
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
    refuse("--train and --emit weights are for .rnn and ONNX models, not '{0}'",
           path);
  if (weights.areInputs && !inputs.states.empty())
    refuse("--state goes with neither --train nor --emit weights");
  if (!hasWeights && options.maySeed && extension == ".rnn")
    weights.seed = 0;
  weights.count = &numParameters;

  if (extension == ".onnx")
    return importOnnx(&context, *file, inputs, weights);
  if (extension == ".rnn")
    return importLanguage(&context, *file, weights);
  return parseSourceString<ModuleOp>(textOf(*file), &context, path);
}

Session::Session(const std::string &path, const CompileOptions &options)
    : pipeline(options.pipeline), processor(options.triple, options.cpu),
      pins(options.pins), keepsWeights(options.keepsWeights),
      isQuiet(options.isQuiet),
      file(orRefuse(isOnnx(path) ? mapFile(path) : readFile(path))),
      context(allDialects(), MLIRContext::Threading::DISABLED) {
  pipeline.cpu = processor.description().name();
  pipeline.hasBfloatDot = processor.hasBfloatDot();
  context.printOpOnDiagnostic(false);
  context
      .loadDialect<bufferization::BufferizationDialect, rnn::RnnDialect,
                   func::FuncDialect, linalg::LinalgDialect, math::MathDialect,
                   scf::SCFDialect, tensor::TensorDialect>();
  context.getDiagEngine().registerHandler(
      [this](Diagnostic &diagnostic) { report(diagnostic); });
  parts.push_back({import(options)});
  // No message quotes an ONNX file, which holds all the weights once more.
  if (isOnnx(path))
    file = llvm::MemoryBuffer::getMemBufferCopy("", path);
  if (!parts[0].module)
    throw Reported();
  if (options.stream)
    run([](OpPassManager &passes, const PipelineOptions &) {
      passes.addPass(createStreamPass());
    });
  OwningOpRef<ModuleOp> plain =
      options.withEvaluation ? module().clone() : nullptr;
  if (options.train)
    run(addTrainingStage);
  if (auto backward =
          module().lookupSymbol<ModuleOp>(Signature::backwardName)) {
    backward->remove();
    parts.push_back({backward});
    if (plain)
      parts.push_back({std::move(plain)});
  }
  isTraining = options.train || hasGradients();
  static constexpr StringLiteral descriptors[] = {"rnnc_descriptor",
                                                  "rnnc_backward_descriptor",
                                                  "rnnc_evaluation_descriptor"};
  for (auto [part, descriptor] : llvm::zip(parts, descriptors)) {
    FailureOr<Signature> signature = Signature::read(*part.module);
    if (failed(signature))
      throw Reported();
    if (signature->outputs.empty())
      refuse("'{0}' has no outputs", path);
    part.interface = {"", *signature, pipeline.threads, descriptor};
  }
}

void Session::run(void (*addStage)(OpPassManager &, const PipelineOptions &)) {
  PassManager passes(&context);
  // Once a stage is enough here. rnnc-opt verifies after each pass.
  passes.enableVerifier(false);
  addStage(passes, pipeline);
  for (Part &part : parts)
    if (failed(passes.run(*part.module)) || failed(verify(*part.module)))
      throw Reported();
}

std::string Session::print() {
  if (hasGradients())
    module().push_back(parts[1].module.release());
  std::string text;
  llvm::raw_string_ostream stream(text);
  OpPrintingFlags flags;
  if (isForTerminal)
    flags.elideLargeResourceString(0);
  module().print(stream, flags);
  return text;
}

std::vector<std::pair<size_t, std::vector<Candidate>>>
Session::listCandidates(ArrayRef<int64_t> sizes) {
  run(addPlanStage);
  std::vector<std::pair<size_t, std::vector<Candidate>>> all;
  for (auto [index, part] : llvm::enumerate(parts)) {
    auto lists =
        rnnc::listCandidates(*part.module, pipeline.forScheduling(), sizes);
    if (failed(lists))
      throw Reported();
    for (std::vector<Candidate> &list : *lists)
      all.emplace_back(index, std::move(list));
  }
  return all;
}

/// The one pass that has to see the model and its gradients together.
void Session::storeByToken() {
  PassManager passes(&context);
  passes.addPass(createStoreByTokenPass());
  module().push_back(*parts[1].module);
  LogicalResult result = passes.run(module());
  parts[1].module.get()->remove();
  if (failed(result))
    throw Reported();
}

void Session::checkWeightTypes() const {
  bool hasHalves = pipeline.weightBytes == 2 && !pipeline.isBfloat;
  module().walk([&](kern::PackOp pack) {
    if (pack.getType().getProvider() == kern::Provider::BfloatDot &&
        !pipeline.hasBfloatDot)
      refuse("bfdot products need instructions that '{0}' lacks",
             processor.cpu);
    hasHalves |= pack.getType().getElementType().isF16();
  });
  if (hasHalves && !processor.widensHalves())
    refuse("--precision f16 needs x86-64-v3 or later, not '{0}'",
           processor.cpu);
  auto isHalf = [](Value value) { return value.getType().isF16(); };
  module().walk([&](Operation *op) {
    if (!processor.widensHalves() && isa<arith::ExtFOp, arith::TruncFOp>(op) &&
        (isHalf(op->getOperand(0)) || isHalf(op->getResult(0))))
      refuse("float16 inputs, outputs and casts need x86-64-v3 or later, not "
             "'{0}'",
             processor.cpu);
  });
}

Session::Resources Session::findResources() const {
  Resources resources;
  for (const Part &part : parts)
    part.module.get().walk([&](Operation *op) {
      if (isa<arith::ConstantOp, memref::GlobalOp, LLVM::GlobalOp>(op))
        op->getAttrDictionary().walk([&](DenseResourceElementsAttr attr) {
          resources.insert(attr.getRawHandle().getResource());
        });
    });
  return resources;
}

/// A context would keep them until its end, even those of a failed attempt at
/// an import.
void Session::releaseAllBut(const Resources &kept) {
  if (keepsWeights)
    return;
  auto &manager = DenseResourceElementsHandle::getManagerInterface(&context)
                      .getBlobManager();
  std::vector<std::string> keys;
  manager.getBlobMap([&](const auto &entries) {
    for (const auto &entry : entries)
      keys.push_back(entry.getKey().str());
  });
  for (const std::string &key : keys)
    if (DialectResourceBlobManager::BlobEntry *entry = manager.lookup(key);
        !kept.contains(entry))
      entry->setBlob({});
}

static void addAnalyses(OpPassManager &passes, const PipelineOptions &) {
  passes.addPass(createDependencesPass());
  passes.addPass(createSlicesPass());
}

std::string Session::lowerTo(Form form, StringRef fileName) {
  if (form < Form::Kernels && kern::hasKernels(module()))
    refuse("'{0}' is at the kernel level, which is past what --emit asks for",
           file->getBufferIdentifier());
  if (form == Form::Rnn)
    return print();
  run(addPlanStage);
  for (const auto &[part, pin] : pins)
    pin.applyTo(*parts[part].module);
  if (form == Form::Sched)
    run(addAnalyses);
  run(addScheduleStage);
  if (form == Form::Sched)
    return print();
  run(addKernelStage);
  if (hasGradients())
    storeByToken();
  checkWeightTypes();
  if (form == Form::Kernels)
    return print();
  run(addLoopStage);
  releaseAllBut(findResources());
  if (form == Form::Loops)
    return print();
  for (Part &part : parts)
    if (auto list = part.module.get()->getAttrOfType<ArrayAttr>(activitiesAttr))
      for (auto item : list.getAsRange<ArrayAttr>())
        part.interface.activities.emplace_back(cast<StringAttr>(item[0]).str(),
                                               cast<StringAttr>(item[1]).str());
  run(addLlvmStage);
  return compileLlvm(form, fileName);
}

static void leaveOutWeights(llvm::Module &code) {
  constexpr uint64_t mostBytesShown = 256;
  for (llvm::GlobalVariable &global : code.globals()) {
    if (!global.isConstant() || !global.hasInitializer() ||
        global.getInitializer()->needsRelocation() ||
        code.getDataLayout().getTypeAllocSize(global.getValueType()) <=
            mostBytesShown)
      continue;
    global.setInitializer(nullptr);
    global.setLinkage(llvm::GlobalValue::ExternalLinkage);
  }
}

std::string Session::compileLlvm(Form form, StringRef fileName) {
  ScratchFolder folder;
  std::string result = folder / "result";
  std::vector<std::string> objects;
  {
    llvm::LLVMContext llvmContext;
    auto code =
        buildLlvmModule(module(), llvmContext, parts[0].interface, processor);
    for (Part &part : llvm::drop_begin(parts))
      if (llvm::Linker::linkModules(*code,
                                    buildLlvmModule(*part.module, llvmContext,
                                                    part.interface, processor)))
        refuse("internal error: the gradients do not link");
    releaseAllBut({});
    if (form == Form::Lib)
      objects = compileInParts(*code, processor, folder);
    else
      optimize(*code, processor);
    if (isForTerminal)
      leaveOutWeights(*code);
    if (form == Form::Llvm)
      return llvm::to_string(*code);
    if (form != Form::Lib)
      generateCode(*code, processor,
                   form == Form::Asm ? llvm::CodeGenFileType::AssemblyFile
                                     : llvm::CodeGenFileType::ObjectFile,
                   result);
  }
  if (form == Form::Lib)
    linkLibrary(objects, fileName, processor, result);
  return orRefuse(mapFile(result))->getBuffer().str();
}

std::vector<OutputFile> Session::emit(Form form, const std::string &output) {
  StringRef fileName = llvm::sys::path::filename(output);
  StringRef stem = fileName.contains(".so.") ? fileName.split(".so.").first
                                             : llvm::sys::path::stem(fileName);
  if (form == Form::Lib && stem.size() > 3)
    stem.consume_front("lib");
  std::string name = toIdentifier(stem);
  if (name.empty() || llvm::isDigit(name[0]))
    name = toIdentifier("model_" + name);
  isForTerminal = output == "-" && llvm::sys::Process::StandardOutIsDisplayed();
  std::string declarations;
  static constexpr StringLiteral endings[] = {"_forward", "_backward",
                                              "_evaluation"};
  for (auto [part, ending] : llvm::zip(parts, endings)) {
    part.interface.name = name + (isTraining ? ending.str() : "");
    declarations += generateHeader(part.interface);
  }

  std::vector<OutputFile> files;
  files.push_back({output, lowerTo(form, fileName)});
  if (form >= Form::Obj && output != "/dev/null") {
    SmallString<128> header(llvm::sys::path::parent_path(output));
    llvm::sys::path::append(header, stem + ".h");
    if (header == output)
      refuse("'{0}' is the name that the header needs", output);
    files.push_back({header.str().str(), declarations});
  }
  return files;
}

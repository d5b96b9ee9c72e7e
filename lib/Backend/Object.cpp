#include "Api.h"

#include "rnnc/Support/Error.h"

#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Verifier.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Passes/StandardInstrumentations.h"

using namespace llvm;
using namespace rnnc;
using namespace rnnc::backend;

static constexpr char x86Runtime[] =
#include "rnnc/Runtime/x86_64.inc"
    ;
static constexpr char armRuntime[] =
#include "rnnc/Runtime/aarch64.inc"
    ;

static void linkRuntime(Module &module, const Processor &processor) {
  StringRef bitcode = processor.isX86()
                          ? StringRef(x86Runtime, sizeof x86Runtime - 1)
                          : StringRef(armRuntime, sizeof armRuntime - 1);
  auto runtime =
      orRefuse(parseBitcodeFile({bitcode, "runtime"}, module.getContext()));
  if (Linker::linkModules(module, std::move(runtime)))
    refuse("internal error: the runtime does not link");
}

static void runPasses(Module &module, const Processor &processor,
                      StringRef pipeline) {
  std::unique_ptr<TargetMachine> machine = processor.createMachine();
  PassInstrumentationCallbacks callbacks;
  OptNoneInstrumentation skipsUnoptimised(/*DebugLogging=*/false);
  skipsUnoptimised.registerCallbacks(callbacks);
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager callGraphs;
  ModuleAnalysisManager modules;
  PipelineTuningOptions tuning;
  tuning.SLPVectorization = true;
  PassBuilder builder(machine.get(), tuning, std::nullopt, &callbacks);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(callGraphs);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, callGraphs, modules);
  ModulePassManager passes;
  orRefuse(builder.parsePassPipeline(passes, pipeline));
  passes.run(module, modules);
}

/// The runtime was optimised when rnnc was built. What only prepares for calls
/// is not worth doing again.
static void spareColdFunctions(Module &module) {
  for (Function &function : module) {
    if (function.isDeclaration() || !function.hasFnAttribute(Attribute::Cold))
      continue;
    function.removeFnAttr(Attribute::OptimizeForSize);
    function.addFnAttr(Attribute::NoInline);
    function.addFnAttr(Attribute::OptimizeNone);
  }
}

static std::unique_ptr<Module> translate(const Variant &variant,
                                         LLVMContext &context) {
  const Processor &processor = *variant.processor;
  std::unique_ptr<Module> module = mlir::translateModuleToLLVMIR(
      variant.module, context, variant.interface->name);
  if (!module)
    refuse("internal error: the model does not translate to LLVM IR");
  module->setTargetTriple(processor.triple);
  module->setDataLayout(processor.createMachine()->createDataLayout());
  for (Function &function : module->functions()) {
    if (function.isDeclaration())
      continue;
    processor.specialize(function);
    function.setDoesNotThrow();
    function.setUWTableKind(UWTableKind::Default);
  }
  linkRuntime(*module, processor);
  return module;
}

std::unique_ptr<Module> backend::buildLlvmModule(ArrayRef<Variant> variants,
                                                 LLVMContext &context) {
  auto modules = map_to_vector(variants, [&](const Variant &variant) {
    return translate(variant, context);
  });
  auto runs = shareWeights(modules);
  auto nameOf = [](size_t index) { return "program." + std::to_string(index); };
  for (auto [index, module] : enumerate(modules))
    defineProgram(*module, variants[index], runs[index])
        ->setName(nameOf(index));
  std::unique_ptr<Module> whole = std::move(modules[0]);
  for (std::unique_ptr<Module> &other : drop_begin(modules))
    if (Linker::linkModules(*whole, std::move(other)))
      refuse("internal error: the CPUs' code does not link");
  SmallVector<Constant *> programs;
  for (size_t index : seq(variants.size())) {
    GlobalVariable *program = whole->getNamedGlobal(nameOf(index));
    program->setLinkage(GlobalValue::InternalLinkage);
    programs.push_back(program);
  }
  defineFunctions(*whole, *variants[0].interface, programs);
  if (verifyModule(*whole, &errs()))
    refuse("internal error: the LLVM IR is invalid");
  const Processor &processor = *variants[0].processor;
  runPasses(*whole, processor, "globaldce,ipsccp,globalopt");
  if (variants.size() > 1)
    runPasses(*whole, processor, "constmerge");
  spareColdFunctions(*whole);
  runPasses(*whole, processor, "cgscc(inline),deadargelim,globaldce");
  return whole;
}

void backend::optimize(Module &module, const Processor &processor) {
  runPasses(module, processor, "default<O2>");
}

void backend::generateCode(Module &module, const Processor &processor,
                           CodeGenFileType type, const std::string &path) {
  std::unique_ptr<TargetMachine> machine = processor.createMachine();
  std::error_code failure;
  raw_fd_ostream stream(path, failure);
  if (!failure) {
    legacy::PassManager passes;
    if (machine->addPassesToEmitFile(passes, stream, nullptr, type))
      refuse("internal error: LLVM cannot write this kind of file");
    passes.run(module);
  }
  // Only after the passes' end, which writes the last of an assembly file.
  if (!failure) {
    stream.close();
    failure = stream.error();
    stream.clear_error();
  }
  if (failure)
    refuse("cannot write '{0}': {1}", path, failure.message());
}

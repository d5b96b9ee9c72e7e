#include "rnnc/Backend/Backend.h"

#include "rnnc/Support/Error.h"

#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Verifier.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Passes/PassBuilder.h"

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

static void optimize(Module &module, TargetMachine *machine) {
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager callGraphs;
  ModuleAnalysisManager modules;
  PipelineTuningOptions tuning;
  tuning.SLPVectorization = true;
  PassBuilder builder(machine, tuning);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(callGraphs);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, callGraphs, modules);
  builder.buildPerModuleDefaultPipeline(OptimizationLevel::O2)
      .run(module, modules);
}

std::unique_ptr<Module> backend::buildLlvmModule(mlir::ModuleOp source,
                                                 LLVMContext &context,
                                                 const Interface &interface,
                                                 const Processor &processor) {
  std::unique_ptr<Module> module =
      mlir::translateModuleToLLVMIR(source, context, interface.name);
  if (!module)
    refuse("internal error: the model does not translate to LLVM IR");
  module->setTargetTriple(processor.machine->getTargetTriple());
  module->setDataLayout(processor.machine->createDataLayout());
  for (Function &function : module->functions()) {
    if (function.isDeclaration())
      continue;
    processor.specialize(function);
    function.setDoesNotThrow();
    function.setUWTableKind(UWTableKind::Default);
  }
  linkRuntime(*module, processor);
  defineApi(*module, interface, processor);
  if (verifyModule(*module, &errs()))
    refuse("internal error: the LLVM IR is invalid");
  optimize(*module, processor.machine.get());
  return module;
}

std::string backend::generateCode(Module &module, const Processor &processor,
                                  CodeGenFileType type) {
  SmallString<0> code;
  raw_svector_ostream stream(code);
  legacy::PassManager passes;
  if (processor.machine->addPassesToEmitFile(passes, stream, nullptr, type))
    refuse("internal error: LLVM cannot write this kind of file");
  passes.run(module);
  return std::string(code);
}

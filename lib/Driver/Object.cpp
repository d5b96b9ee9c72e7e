#include "Backend.h"
#include "rnnc/Passes.h"

#include "rnnc/Support/Error.h"

#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Verifier.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Passes/PassBuilder.h"

using namespace llvm;
using namespace rnnc;
using namespace rnnc::driver;

static constexpr char x86Runtime[] =
#include "rnnc/Runtime/x86_64.inc"
    ;
static constexpr char armRuntime[] =
#include "rnnc/Runtime/aarch64.inc"
    ;

static void linkRuntime(Module &module, const driver::Target &target) {
  StringRef bitcode = target.isX86()
                          ? StringRef(x86Runtime, sizeof x86Runtime - 1)
                          : StringRef(armRuntime, sizeof armRuntime - 1);
  auto runtime =
      orRefuse(parseBitcodeFile({bitcode, "runtime"}, module.getContext()));
  if (Linker::linkModules(module, std::move(runtime)))
    refuse("internal error: the runtime does not link");
}

/// Sends libomp's calls to the runtime's stand-ins in GnuOpenMp.cpp.
static void useGnuOpenMp(Module &module) {
  Function *fork = module.getFunction("__kmpc_fork_call");
  if (!fork)
    return;
  // A library has one parallel region, which takes one pointer.
  auto *start = cast<CallInst>(fork->user_back());
  auto *request = cast<CallInst>(
      module.getFunction("__kmpc_push_num_threads")->user_back());
  IRBuilder<> builder(start);
  builder.CreateCall(module.getFunction("rnnc_gnu_fork"),
                     {start->getArgOperand(2), start->getArgOperand(3),
                      request->getArgOperand(2)});
  start->eraseFromParent();
  request->eraseFromParent();
  for (auto [theirs, ours] :
       {std::pair("__kmpc_global_thread_num", "rnnc_gnu_thread_num"),
        {"__kmpc_bound_thread_num", "rnnc_gnu_thread_num"},
        {"__kmpc_bound_num_threads", "rnnc_gnu_num_threads"}})
    if (Function *function = module.getFunction(theirs))
      function->replaceAllUsesWith(module.getFunction(ours));
  for (Function &function : module.functions())
    if (function.getName().starts_with("__kmpc_") && !function.use_empty())
      refuse("the tasks schedule needs --openmp llvm");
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

static void removeFences(Module &module) {
  Function *fence = module.getFunction(fenceName);
  while (fence && !fence->use_empty()) {
    auto *call = cast<CallInst>(fence->user_back());
    call->replaceAllUsesWith(call->getArgOperand(0));
    call->eraseFromParent();
  }
}

std::unique_ptr<Module> driver::buildLlvmModule(mlir::ModuleOp source,
                                                LLVMContext &context,
                                                const Interface &interface,
                                                const Target &target) {
  std::unique_ptr<Module> module =
      mlir::translateModuleToLLVMIR(source, context, interface.name);
  if (!module)
    refuse("internal error: the model does not translate to LLVM IR");
  module->setTargetTriple(target.machine->getTargetTriple());
  module->setDataLayout(target.machine->createDataLayout());
  for (Function &function : module->functions()) {
    if (function.isDeclaration())
      continue;
    target.specialize(function);
    function.setDoesNotThrow();
    function.setUWTableKind(UWTableKind::Default);
  }
  linkRuntime(*module, target);
  if (interface.usesGnuOpenMp)
    useGnuOpenMp(*module);
  defineApi(*module, interface, target);
  if (verifyModule(*module, &errs()))
    refuse("internal error: the LLVM IR is invalid");
  if (Function *fence = module->getFunction(fenceName))
    fence->setDoesNotAccessMemory();
  optimize(*module, target.machine.get());
  removeFences(*module);
  return module;
}

std::string driver::generateCode(Module &module, const Target &target,
                                 CodeGenFileType type) {
  SmallString<0> code;
  raw_svector_ostream stream(code);
  legacy::PassManager passes;
  if (target.machine->addPassesToEmitFile(passes, stream, nullptr, type))
    refuse("internal error: LLVM cannot write this kind of file");
  passes.run(module);
  return std::string(code);
}

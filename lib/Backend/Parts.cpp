// Most of a compile is LLVM's work on single functions, so they are dealt out
// to several modules. Each has a context and a thread of its own.

#include "rnnc/Backend/Backend.h"

#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/Constants.h"
#include "llvm/Transforms/Utils/Cloning.h"

#include <future>

using namespace llvm;
using namespace rnnc;
using namespace rnnc::backend;

/// In instructions.
static uint64_t effortOf(const Function *function) {
  return function->getInstructionCount() / (function->hasOptNone() ? 4 : 1);
}

/// The part of each function that is not exported. The rest are in part 0.
static std::pair<DenseMap<const GlobalValue *, size_t>, size_t>
dealFunctions(Module &module) {
  SmallVector<std::pair<uint64_t, Function *>> functions;
  for (Function &function : module)
    if (function.hasLocalLinkage())
      functions.emplace_back(effortOf(&function), &function);
  llvm::stable_sort(functions,
                    [](auto a, auto b) { return a.first > b.first; });
  constexpr uint64_t leastEffort = 1500, mostParts = 4;
  SmallVector<uint64_t> loads(bit_floor(std::clamp<uint64_t>(
      sum_of(make_first_range(functions)) / leastEffort, 1, mostParts)));
  DenseMap<const GlobalValue *, size_t> parts;
  for (auto [effort, function] : functions) {
    uint64_t *least = min_element(loads);
    parts[function] = least - loads.begin();
    *least += effort;
  }
  return {parts, loads.size()};
}

/// Each part has its own copy of a few numbers, which it may then fold.
static bool isCopiedToAll(const GlobalValue *global) {
  constexpr uint64_t mostBytes = 1024;
  const auto *variable = dyn_cast<GlobalVariable>(global);
  return variable && variable->hasLocalLinkage() && variable->isConstant() &&
         isa<ConstantData>(variable->getInitializer()) &&
         variable->getDataLayout().getTypeAllocSize(variable->getValueType()) <=
             mostBytes;
}

static std::string extract(const Module &module,
                           function_ref<bool(const GlobalValue *)> isDefined) {
  ValueToValueMapTy clones;
  std::unique_ptr<Module> part = CloneModule(module, clones, isDefined);
  for (GlobalValue &global : make_early_inc_range(part->globals()))
    if (global.use_empty())
      global.eraseFromParent();
  std::string bitcode;
  raw_string_ostream stream(bitcode);
  WriteBitcodeToFile(*part, stream);
  return bitcode;
}

std::vector<std::string> backend::compileInParts(Module &module,
                                                 const Processor &processor,
                                                 const ScratchFolder &folder) {
  auto [partOf, numParts] = dealFunctions(module);
  for (GlobalValue &global : module.global_values()) {
    if (numParts == 1 || !global.hasLocalLinkage() || isCopiedToAll(&global))
      continue;
    if (!global.hasName())
      global.setName("unnamed");
    global.setLinkage(GlobalValue::ExternalLinkage);
    global.setVisibility(GlobalValue::HiddenVisibility);
  }
  std::vector<std::string> paths;
  for (size_t index : seq(numParts))
    paths.push_back(folder / (Twine(index) + ".o"));
  auto compile = [&](Module &part, size_t index) {
    optimize(part, processor);
    generateCode(part, processor, CodeGenFileType::ObjectFile, paths[index]);
  };

  std::vector<std::future<void>> others;
  for (size_t index = 1; index < numParts; ++index) {
    std::string bitcode = extract(module, [&](const GlobalValue *global) {
      return partOf.lookup(global) == index || isCopiedToAll(global);
    });
    others.push_back(std::async([&, index, bitcode] {
      LLVMContext context;
      compile(*orRefuse(parseBitcodeFile({bitcode, "part"}, context)), index);
    }));
  }
  for (Function &function : module)
    if (partOf.lookup(&function) > 0)
      function.deleteBody();
  compile(module, 0);
  for (std::future<void> &other : others)
    other.get();
  return paths;
}

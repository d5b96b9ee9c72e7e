#include "rnnc/Backend/Processor.h"

#include "rnnc/Support/Error.h"

#include "llvm/IR/Function.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/Host.h"

using namespace llvm;
using namespace rnnc;
using namespace rnnc::backend;

namespace {
struct FeatureBit {
  StringLiteral name;
  CpuWord word;
  uint32_t mask;
};
} // namespace

// Every extension that LLVM may pick for plain arithmetic.
static constexpr FeatureBit x86Features[] = {
    {"sse3", Leaf1Ecx, 1U << 0},
    {"ssse3", Leaf1Ecx, 1U << 9},
    {"fma", Leaf1Ecx, 1U << 12},
    {"sse4.1", Leaf1Ecx, 1U << 19},
    {"sse4.2", Leaf1Ecx, 1U << 20},
    {"movbe", Leaf1Ecx, 1U << 22},
    {"popcnt", Leaf1Ecx, 1U << 23},
    {"avx", Leaf1Ecx, 1U << 28},
    {"f16c", Leaf1Ecx, 1U << 29},
    {"bmi", Leaf7Ebx, 1U << 3},
    {"avx2", Leaf7Ebx, 1U << 5},
    {"bmi2", Leaf7Ebx, 1U << 8},
    {"avx512f", Leaf7Ebx, 1U << 16},
    {"avx512dq", Leaf7Ebx, 1U << 17},
    {"avx512ifma", Leaf7Ebx, 1U << 21},
    {"avx512cd", Leaf7Ebx, 1U << 28},
    {"avx512bw", Leaf7Ebx, 1U << 30},
    {"avx512vl", Leaf7Ebx, 1U << 31},
    {"avx512vbmi", Leaf7Ecx, 1U << 1},
    {"avx512vbmi2", Leaf7Ecx, 1U << 6},
    {"gfni", Leaf7Ecx, 1U << 8},
    {"avx512vnni", Leaf7Ecx, 1U << 11},
    {"avx512bitalg", Leaf7Ecx, 1U << 12},
    {"avx512vpopcntdq", Leaf7Ecx, 1U << 14},
    {"avx512fp16", Leaf7Edx, 1U << 23},
    {"avxvnni", Leaf7Sub1Eax, 1U << 4},
    {"avx512bf16", Leaf7Sub1Eax, 1U << 5},
    {"avxifma", Leaf7Sub1Eax, 1U << 23},
    {"lzcnt", ExtendedEcx, 1U << 5},
    {"sse4a", ExtendedEcx, 1U << 6},
    {"xop", ExtendedEcx, 1U << 11},
    {"fma4", ExtendedEcx, 1U << 16},
    {"tbm", ExtendedEcx, 1U << 21},
    {"avx", Xcr0, 0x06},
    {"avx512f", Xcr0, 0xE6}};
static constexpr FeatureBit armFeatures[] = {
    {"lse", Hwcap, 1U << 8},    {"fullfp16", Hwcap, 3U << 9},
    {"rdm", Hwcap, 1U << 12},   {"rcpc", Hwcap, 1U << 15},
    {"sha3", Hwcap, 1U << 17},  {"dotprod", Hwcap, 1U << 20},
    {"sve", Hwcap, 1U << 22},   {"sve2", Hwcap2, 1U << 1},
    {"i8mm", Hwcap2, 1U << 13}, {"bf16", Hwcap2, 1U << 14}};
// The runtime does not check for these, so generated code does without.
static constexpr StringLiteral x86Unchecked =
    "-egpr,-push2pop2,-ppx,-ndd,-ccmp,-nf,-cf,-zu,-avx10.2";

static void initializeBackEnds() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeX86AsmParser();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
}

static Triple supportedTriple(StringRef name) {
  Triple given(Triple::normalize(name));
  if (!is_contained({Triple::x86_64, Triple::aarch64}, given.getArch()) ||
      !is_contained({Triple::Linux, Triple::UnknownOS}, given.getOS()) ||
      !is_contained({Triple::GNU, Triple::UnknownEnvironment},
                    given.getEnvironment()))
    refuse("the target '{0}' is not supported; x86_64-linux-gnu and "
           "aarch64-linux-gnu are",
           name);
  return Triple(Triple::getArchTypeName(given.getArch()) +
                "-unknown-linux-gnu");
}

Processor::Processor(StringRef tripleName, StringRef cpuName) : cpu(cpuName) {
  initializeBackEnds();
  Triple host = supportedTriple(sys::getProcessTriple());
  triple = tripleName.empty() ? host : supportedTriple(tripleName);
  if (cpu == "native" || (cpu.empty() && tripleName.empty())) {
    if (triple != host)
      refuse("--cpu native cannot go with another architecture");
    cpu = sys::getHostCPUName();
    SmallVector<std::string> flags;
    for (const auto &feature : sys::getHostCPUFeatures())
      flags.push_back((feature.second ? "+" : "-") + feature.first().str());
    llvm::sort(flags);
    features = join(flags, ",");
  } else if (cpu.empty()) {
    cpu = triple.isX86() ? "x86-64-v2" : "generic";
  }
  if (triple.isX86())
    features += (features.empty() ? "" : ",") + x86Unchecked.str();

  std::unique_ptr<TargetMachine> machine = createMachine();
  if (!machine->getMCSubtargetInfo()->isCPUStringValid(cpu))
    refuse("'{0}' is not a CPU of {1}", cpu, triple.getArchName());
  subtarget.reset(
      machine->getTarget().createMCSubtargetInfo(triple, cpu, features));
  if (isX86() && !has("64bit"))
    refuse("'{0}' is not a 64-bit CPU", cpu);
  if (isX86())
    return;
  // A CPU's name would allow extensions that the runtime does not check.
  features = "+neon";
  for (const FeatureBit &bit : armFeatures)
    if (has(bit.name))
      features += ",+" + bit.name.str();
}

std::vector<Processor> Processor::list(StringRef triple, StringRef cpus) {
  constexpr size_t mostCpus = 8;
  SmallVector<StringRef> names;
  cpus.split(names, ',');
  if (names.size() > mostCpus)
    refuse("--cpu names {0} CPUs, above the limit of {1}", names.size(),
           mostCpus);
  std::vector<Processor> processors;
  for (StringRef name : names) {
    if (names.size() > 1 && name.trim().empty())
      refuse("--cpu has an empty name in '{0}'", cpus);
    Processor added(triple, name.trim());
    // `create` could not tell two with the same instructions apart.
    if (none_of(processors, [&](const Processor &other) {
          return other.requiredFeatures() == added.requiredFeatures();
        }))
      processors.push_back(std::move(added));
  }
  auto countFeatures = [](const Processor &processor) {
    return sum_of(map_range(processor.requiredFeatures(), popcount<uint32_t>));
  };
  stable_sort(processors, [&](const Processor &a, const Processor &b) {
    return countFeatures(a) > countFeatures(b);
  });
  return processors;
}

std::unique_ptr<TargetMachine> Processor::createMachine() const {
  std::string error;
  TargetOptions options;
  options.FunctionSections = options.DataSections = options.UseInitArray = true;
  return std::unique_ptr<TargetMachine>(
      TargetRegistry::lookupTarget(triple, error)
          ->createTargetMachine(triple, isX86() ? "x86-64" : "generic", "",
                                options, Reloc::PIC_));
}

bool Processor::has(StringRef feature) const {
  return any_of(
      subtarget->getEnabledProcessorFeatures(),
      [&](const SubtargetFeatureKV &known) { return known.Key == feature; });
}

bool Processor::hasBfloatDot() const {
  return has(isX86() ? "avx512bf16" : "bf16");
}

const target::Description &Processor::description() const {
  using enum target::VectorUnit;
  return target::Description::closestTo(cpu, !isX86()          ? Neon
                                             : has("avx512bw") ? Avx512
                                             : has("avx2")     ? Avx2
                                             : has("avx")      ? Avx
                                                               : Sse);
}

void Processor::specialize(Function &function) const {
  function.addFnAttr("target-cpu", isX86() ? cpu : "generic");
  if (!isX86())
    function.addFnAttr("tune-cpu", cpu);
  function.addFnAttr("target-features", features);
  if (has("avx512f")) {
    function.addFnAttr("prefer-vector-width", "512");
    function.addFnAttr("min-legal-vector-width", "512");
  }
}

std::array<uint32_t, NumCpuWords> Processor::requiredFeatures() const {
  std::array<uint32_t, NumCpuWords> words = {};
  for (const FeatureBit &bit :
       isX86() ? ArrayRef(x86Features) : ArrayRef(armFeatures))
    if (has(bit.name))
      words[bit.word] |= bit.mask;
  return words;
}

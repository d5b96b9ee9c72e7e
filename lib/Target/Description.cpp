#include "rnnc/Target/Description.h"

#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace rnnc::target;
using enum VectorUnit;

static constexpr int64_t kib = 1 << 10, mib = 1 << 20;

// A CPU uses Zen 4's figures until it has its own.
static constexpr Costs zen4Costs = {.cyclesPerSecond = 3e9,
                                    .coreCacheRate = 28,
                                    .sharedCacheRate = 21,
                                    .memoryRate = 7,
                                    .lineTransfer = 12,
                                    .handOff = 700,
                                    .forkAndJoin = 7000,
                                    .task = 5000};
// Its waits, regions and tasks measure less at their best, and cost as much in
// a model.
static constexpr Costs skylakeCosts = {.cyclesPerSecond = 2.36e9,
                                       .coreCacheRate = 32.9,
                                       .sharedCacheRate = 8.1,
                                       .memoryRate = 4.18,
                                       .lineTransfer = 23.7,
                                       .handOff = 700,
                                       .forkAndJoin = 7000,
                                       .task = 5000};
static constexpr Fit zen4Fit = {.tileOverhead = 100,
                                .rowOverhead = 10,
                                .productShare = 0.9,
                                .usableCoreCache = 0.75,
                                .usableSharedCache = 0.65,
                                .coreCacheForResults = 0.25,
                                .sharedCacheForResults = 0.5,
                                .exposedShare = 0.3,
                                .straggling = 1.2};
// Its clock falls under 512-bit products, and its last cache only takes what
// the others evict.
static constexpr Fit skylakeFit = {.tileOverhead = 100,
                                   .rowOverhead = 10,
                                   .productShare = 0.72,
                                   .usableCoreCache = 0.75,
                                   .usableSharedCache = 0.3,
                                   .coreCacheForResults = 0.1,
                                   .sharedCacheForResults = 0.1,
                                   .exposedShare = 0.2,
                                   .straggling = 1.15};
static constexpr Work zen4Work = {.division = 8,
                                  .transcendental = 24,
                                  .reduction = 4,
                                  .maxPlusTerm = 3,
                                  .logSumTerm = 30,
                                  .gather = 32,
                                  .attention = 192};
/// Mostly multiples of the rows of a register tile.
static constexpr int64_t zen4Chunks[] = {1, 3, 6, 12, 24, 48, 128};
static constexpr Blocking zen4Blocking = {.chunks = zen4Chunks,
                                          .tileRows = 6,
                                          .tileRowsOfThree = 8,
                                          .tilePanels = 4,
                                          .coreCacheForOperands = 0.25,
                                          .leastRows = 48,
                                          .mostRows = 192,
                                          .weightBytes = 256 * kib,
                                          .mostPanels = 16,
                                          .inlineBytes = 32 * kib,
                                          .crowdingBytes = 1 * kib,
                                          .outerSumPiece = 256,
                                          .outerSumSteps = 256,
                                          .leastSliceFloats = 1024,
                                          .mostSliceFloats = 4096,
                                          .slices = 16,
                                          .sharedMacs = 1 << 18,
                                          .sharedPackingBytes = 128 * kib,
                                          .sharedVectorOperations = 1 << 13,
                                          .longStepMacs = 1 << 17};

static constexpr Description row(StringLiteral names, VectorUnit unit,
                                 int64_t macsPerCycle, int64_t coreCacheBytes,
                                 int64_t sharedCacheBytes,
                                 const Costs &costs = zen4Costs,
                                 const Fit &fit = zen4Fit) {
  return {names, unit, macsPerCycle, coreCacheBytes, sharedCacheBytes,
          costs, fit,  zen4Work,     zen4Blocking};
}

/// The first row of each vector unit serves the CPUs that no row lists.
static constexpr Description cpus[] = {
    row("x86-64-v2", Sse, 8, 1 * mib, 32 * mib),
    row("sandybridge", Avx, 16, 256 * kib, 16 * mib),
    row("x86-64-v3", Avx2, 16, 1 * mib, 32 * mib),
    row("x86-64-v4", Avx512, 32, 1 * mib, 32 * mib),
    row("generic", Neon, 8, 1 * mib, 32 * mib),

    row("znver2 znver1", Avx2, 16, 512 * kib, 16 * mib),
    row("znver3", Avx2, 16, 512 * kib, 32 * mib),
    // Zen 4 runs a 512-bit operation on both of its pipes.
    row("znver4", Avx512, 16, 1 * mib, 32 * mib),
    row("znver5", Avx512, 32, 1 * mib, 32 * mib),

    row("haswell broadwell skylake", Avx2, 16, 256 * kib, 16 * mib),
    row("alderlake raptorlake meteorlake", Avx2, 16, 1280 * kib, 24 * mib),
    row("skylake-avx512 cascadelake cooperlake", Avx512, 32, 1 * mib, 32 * mib,
        skylakeCosts, skylakeFit),
    row("icelake-server", Avx512, 32, 1280 * kib, 32 * mib),
    row("sapphirerapids emeraldrapids graniterapids", Avx512, 32, 2 * mib,
        32 * mib),

    row("neoverse-v2", Neon, 16, 2 * mib, 32 * mib),
    row("neoverse-v1", Neon, 16, 1 * mib, 32 * mib),
    row("cortex-a76", Neon, 8, 512 * kib, 2 * mib)};

static const Description *rowListing(StringRef name) {
  const Description *found = llvm::find_if(cpus, [&](const Description &cpu) {
    return llvm::is_contained(llvm::split(cpu.names, ' '), name);
  });
  return found == std::end(cpus) ? nullptr : found;
}

const Description *Description::find(StringRef name, Location loc) {
  const Description *listed = rowListing(name);
  if (!listed)
    emitError(loc, "no CPU is described as '")
        << name << "'; these are: "
        << llvm::join(llvm::map_range(cpus, std::mem_fn(&Description::names)),
                      " ");
  return listed;
}

const Description &Description::closestTo(StringRef name, VectorUnit unit) {
  // A virtual machine may hide a part of its CPU.
  if (const Description *listed = rowListing(name);
      listed && listed->unit == unit)
    return *listed;
  return *llvm::find_if(
      cpus, [&](const Description &cpu) { return cpu.unit == unit; });
}

int64_t Description::lanes() const {
  return unit == Avx512 ? 16 : unit == Avx || unit == Avx2 ? 8 : 4;
}

int64_t Description::registers() const {
  return unit == Avx512 || unit == Neon ? 32 : 16;
}

int64_t Description::widenedLanes() const {
  return std::min(lanes(), macsPerCycle / 2);
}

int64_t Description::pairLanes() const { return unit == Avx ? 4 : lanes(); }

// All that the compiler knows of a CPU. Nothing else asks the compiling
// machine, so the same flags give the same library anywhere.

#ifndef RNNC_TARGET_DESCRIPTION_H
#define RNNC_TARGET_DESCRIPTION_H

#include "mlir/IR/Location.h"

namespace rnnc::target {

constexpr int64_t cacheLine = 64;

enum class VectorUnit { Sse, Avx, Avx2, Avx512, Neon };

/// What scripts/measure-cpu measures.
struct Costs {
  /// Turns cycles into times for people; no decision depends on it.
  double cyclesPerSecond;
  /// What one core reads in a cycle, in bytes.
  double coreCacheRate, sharedCacheRate, memoryRate;
  /// In cycles: one of many cache lines that come from another core, a wait
  /// that ends, a parallel region, and an OpenMP task.
  double lineTransfer, handOff, forkAndJoin, task;
};

/// The simulator's corrections, fitted to the benchmarks.
struct Fit {
  /// In cycles, for each tile and for each of its rows.
  double tileOverhead, rowOverhead;
  /// The share of the peak rate that products reach.
  double productShare;
  /// The shares of the core's cache and of the shared one that weights can use.
  double usableCoreCache, usableSharedCache;
  /// The same for results.
  double coreCacheForResults, sharedCacheForResults;
  /// The share of the shorter of loading and arithmetic that is not hidden.
  double exposedShare;
  /// How much longer a step takes that waits for the slowest of its threads.
  double straggling;
};

/// The work on one channel, in simple vector operations.
struct Work {
  int64_t division, transcendental, reduction, maxPlusTerm, logSumTerm, gather,
      attention;
};

/// Sizes that were tuned on the benchmarks.
struct Blocking {
  /// The steps of a time chunk that the scheduler tries.
  llvm::ArrayRef<int64_t> chunks;
  /// The most rows of a register tile, the same for three gates, and its most
  /// panels.
  int64_t tileRows, tileRowsOfThree, tilePanels;
  /// A kernel's call takes as many rows as have operands for this share of the
  /// core's cache, within these bounds.
  double coreCacheForOperands;
  int64_t leastRows, mostRows;
  /// A kernel forms the products of at most so many bytes of weights, and so
  /// many panels, before their arithmetic.
  int64_t weightBytes, mostPanels;
  /// So many bytes of weights stay in the first cache from step to step.
  int64_t inlineBytes;
  /// Vectors a multiple of this apart crowd into a few sets of the cache.
  int64_t crowdingBytes;
  /// See kern.outer_sum.
  int64_t outerSumPiece, outerSumSteps;
  /// A nest's widest value has between so many floats in a slice, and a nest is
  /// cut into so many slices if it can be.
  int64_t leastSliceFloats, mostSliceFloats, slices;
  /// The least work that pays for another thread.
  int64_t sharedMacs, sharedPackingBytes, sharedVectorOperations;
  /// From this many multiply-adds in a statement's mean step, the loops around
  /// the tiles are not worth optimising.
  int64_t longStepMacs;
};

struct Description {
  /// The row that lists `name`, or else null and an error at `loc`.
  static const Description *find(llvm::StringRef name, mlir::Location loc);
  /// The row of a CPU as LLVM names it, or else the general one for `unit`.
  static const Description &closestTo(llvm::StringRef name, VectorUnit unit);

  llvm::StringRef name() const { return names.split(' ').first; }
  /// The floats in a vector register.
  int64_t lanes() const;
  int64_t registers() const;
  /// The f16 weights that are best widened at once.
  int64_t widenedLanes() const;
  /// The sums of two 16-bit products that one instruction forms.
  int64_t pairLanes() const;

  /// Separated by spaces.
  llvm::StringLiteral names;
  VectorUnit unit;
  /// The multiply-adds that a core can start in a cycle.
  int64_t macsPerCycle;
  /// A core's second level, and the part of the last level that it reaches.
  int64_t coreCacheBytes, sharedCacheBytes;
  const Costs &costs;
  const Fit &fit;
  const Work &work;
  const Blocking &blocking;
};

} // namespace rnnc::target

#endif

#ifndef RNNC_TARGET_CPU_LINALGPLAN_H
#define RNNC_TARGET_CPU_LINALGPLAN_H

#include "LinalgNest.h"

namespace rnnc::cpu {

/// Which loop of a linalg op fills the vectors, and which share registers.
struct LinalgPlan {
  static LinalgPlan choose(const LinalgNest &nest,
                           const target::Description &cpu);

  int64_t lanesOf(size_t loop) const { return loop == vectorLoop ? lanes : 1; }

  /// Whole vectors along one loop become vectors along another in such squares.
  static constexpr int64_t squareSide = 4;

  std::optional<size_t> vectorLoop;
  /// The loop along which an operand runs in memory, if not the vectors' own.
  std::optional<size_t> turnedLoop;
  int64_t lanes = 1;
  /// The iterations of each loop that one tile covers.
  llvm::SmallVector<int64_t> steps;
  /// The operations that an iteration takes, on average.
  double cost = 0;
};

} // namespace rnnc::cpu

#endif

#ifndef RNNC_TARGET_CPU_WEIGHTPOOL_H
#define RNNC_TARGET_CPU_WEIGHTPOOL_H

#include "Panels.h"

namespace rnnc::cpu {

/// The constant weights of a whole model. It hands out byte offsets first, and
/// then writes each weight once, straight to its place.
class WeightPool {
public:
  /// Whether `pack` is the same in all calls: its matrices are constant, or
  /// they are weights that `set_weights` packs.
  static bool takes(kern::PackOp pack);
  int64_t add(kern::PackOp pack);
  /// Pieces follow each other at whole cache lines.
  int64_t add(std::vector<char> bytes);
  /// Gives its number instead.
  int64_t add(const OneDnnProduct &product);
  /// The offset of at least `count` floats that are zero.
  int64_t zeros(int64_t count);
  /// Defines @rnnc_weights and its tables, while the packed matrices still
  /// exist.
  mlir::LogicalResult emit(mlir::ModuleOp module);

private:
  struct Pack {
    kern::WeightsType type;
    llvm::SmallVector<PackJob> jobs;
    int64_t offset;
  };

  int64_t allocate(int64_t bytes);
  int64_t addPrepared(kern::PackOp pack);

  int64_t size = 0, zeroOffset = 0, numZeros = 0;
  /// By their type, windows and matrices.
  llvm::MapVector<mlir::Attribute, Pack> packs;
  std::vector<std::pair<int64_t, std::vector<char>>> pieces;
  std::vector<OneDnnProduct> oneDnnProducts;
  /// What `set_weights` packs lies before the constants, and is not stored.
  int64_t front = 0;
  llvm::DenseMap<mlir::Attribute, int64_t> preparedOffsets;
  std::vector<WeightPacking> packings;
};

} // namespace rnnc::cpu

#endif

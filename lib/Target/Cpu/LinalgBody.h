#ifndef RNNC_TARGET_CPU_LINALGBODY_H
#define RNNC_TARGET_CPU_LINALGBODY_H

#include "LinalgPlan.h"
#include <map>

namespace rnnc::cpu {

/// Emits the values of a linalg op's body in one tile, each of them once.
class LinalgBody {
public:
  /// A scalar or a vector of the tile, by its distance from the tile's origin.
  struct Cell {
    llvm::SmallVector<int64_t> offsets;
    int64_t lanes = 1;
  };

  LinalgBody(Emitter &e, const LinalgNest &nest, const LinalgPlan &plan,
             llvm::ArrayRef<Int> origin, llvm::ArrayRef<int64_t> sizes)
      : e(e), nest(nest), plan(plan), origin(origin), sizes(sizes) {}

  mlir::Value get(mlir::Value value, const Cell &cell);
  void set(mlir::Value value, const Cell &cell, mlir::Value known);
  mlir::Value load(mlir::Value element, const Cell &cell);
  void store(mlir::Value element, const Cell &cell, mlir::Value value);

private:
  using Key = std::tuple<void *, llvm::SmallVector<int64_t>, int64_t>;

  Key keyOf(mlir::Value value, const Cell &cell) const;
  Cell laneOf(const Cell &cell, int64_t lane) const;
  mlir::Value addressAt(mlir::Value element, llvm::ArrayRef<Int> indices);
  mlir::Value addressOf(mlir::Value element, Cell cell);
  mlir::Value loadSquares(mlir::Value element, Cell cell);
  mlir::Value loadOrFill(mlir::arith::SelectOp choice,
                         mlir::memref::LoadOp read, const Cell &cell);
  mlir::Value compute(mlir::Value value, const Cell &cell);
  mlir::Value laneByLane(mlir::Value value, const Cell &cell);

  Emitter &e;
  const LinalgNest &nest;
  const LinalgPlan &plan;
  llvm::SmallVector<Int> origin;
  llvm::SmallVector<int64_t> sizes;
  std::map<Key, mlir::Value> values, addresses;
};

} // namespace rnnc::cpu

#endif

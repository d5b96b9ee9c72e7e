#ifndef RNNC_TARGET_CPU_PRODUCT_H
#define RNNC_TARGET_CPU_PRODUCT_H

#include "Emitter.h"
#include "rnnc/Runtime/Program.h"

#include <set>

namespace rnnc::cpu {

/// Rows of a left-hand matrix, each found through a pointer of its own. They
/// need not be evenly spaced, so padding, rings and views cost no copy.
struct Segment {
  /// The first row's pointer; the next are `Product::tableStride` apart.
  mlir::Value pointers;
  int64_t offset, depth;
  /// How far apart a row's elements lie.
  int64_t stride = 1;
};

/// result[row][panel * 16 + lane] = the sum over the segments, one after the
/// other, of row[k] * weights[panel][k][lane].
struct Product {
  /// Gives the weights' element type and depths.
  kern::WeightsType type;
  /// If it rounds its operands, the segments are such rows, `tableStride`
  /// floats apart.
  llvm::SmallVector<Segment> segments;
  Int tableStride, rows, panels;
  mlir::Value weights, result;
  /// If set, only so much of the one segment counts, and adds to `result`.
  mlir::Value usedDepth;
  /// As in kern.contract.
  bool prefetches = false;
};

/// The register tiles, and the bounds that spare those which cannot occur.
struct RegisterTiling {
  /// As in kern.contract.
  llvm::ArrayRef<int64_t> registers;
  int64_t maxRows;
  /// The values of `Product::panels` where the rows fit one tile, and
  /// elsewhere.
  std::set<int64_t> panelsForFewRows, panelsForManyRows;
};

void emitNativeProduct(Emitter &e, const target::Description &cpu,
                       const Product &product, const RegisterTiling &tiling);
/// `weights` are the runtime's, for the whole product. `staging` has room for
/// the most rows.
void emitOneDnnProduct(Emitter &e, const Product &product, Int firstColumn,
                       Int thread, mlir::Value staging);

} // namespace rnnc::cpu

#endif

#ifndef RNNC_CODEGEN_PRODUCT_H
#define RNNC_CODEGEN_PRODUCT_H

#include "Emitter.h"
#include "rnnc/Runtime/Program.h"

namespace rnnc::codegen {

/// One panel's weights for an operand of `depth`.
inline int64_t segmentBytes(int64_t depth, int weightBytes) {
  return panelWidth *
         (weightBytes == 1 ? depth + depth % 2 + 4 : depth * weightBytes);
}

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
  int64_t depth() const;
  int64_t panelBytes() const;

  llvm::SmallVector<Segment> segments;
  Int tableStride, rows, panels;
  /// A bound on `rows`, which spares the register tiles that cannot occur.
  int64_t maxRows;
  mlir::Value weights, result;
  /// With int8, the segments are quantised rows, `tableStride` floats apart.
  int weightBytes = 4;
  /// If set, only so much of the one segment counts, and adds to `result`.
  mlir::Value usedDepth;
};

/// The most rows of a register tile.
int64_t registerRows(const LowerSystemsPassOptions &target);

void emitNativeProduct(Emitter &e, const LowerSystemsPassOptions &target,
                       const Product &product);
/// Takes weights as [panel][lane][k], and `rows` x depth floats of `staging`.
void emitOneDnnProduct(Emitter &e, const Product &product, mlir::Value context,
                       mlir::Value staging);

} // namespace rnnc::codegen

#endif

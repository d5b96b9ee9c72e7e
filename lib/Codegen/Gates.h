#ifndef RNNC_CODEGEN_GATES_H
#define RNNC_CODEGEN_GATES_H

#include "rnnc/Runtime/Program.h"
#include "rnnc/Support/Cells.h"

namespace rnnc::codegen {

/// A sum in a cell whose products accumulate in the same registers.
struct Gate {
  mlir::Value sum;
  llvm::SmallVector<rnn::MatvecOp> products;
  llvm::SmallVector<mlir::Value> otherTerms;
};

/// Gates on the same operands, merged into one matrix product. Their panels
/// interleave, so that all gates of a channel are finished together.
struct GateGroup {
  int64_t depth() const;
  int64_t width() const { return rnn::widthOf(gates[0].sum); }
  int64_t panelBytes() const;
  int64_t packedBytes() const;

  llvm::SmallVector<Window> operands;
  llvm::SmallVector<Gate> gates;
  /// 4 for f32, 2 for f16, 1 for int8.
  int weightBytes = 4;
};

llvm::SmallVector<GateGroup> mergeGates(rnn::CellOp cell);

/// The arguments of rnnc::packPanels for one product of a group.
struct PackJob {
  mlir::Value matrix;
  int64_t packedOffset, windowOffset;
  Packing packing;
};

llvm::SmallVector<PackJob> packJobs(const GateGroup &group, bool forOneDnn);

} // namespace rnnc::codegen

#endif

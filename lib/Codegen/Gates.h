#ifndef RNNC_CODEGEN_GATES_H
#define RNNC_CODEGEN_GATES_H

#include "rnnc/Passes.h"
#include "rnnc/Runtime/Program.h"
#include "rnnc/Support/Array.h"
#include "rnnc/Support/Cells.h"

#include <map>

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

/// The constant weights of a whole model, packed.
class WeightPool {
public:
  explicit WeightPool(const LowerSystemsPassOptions &target) : target(target) {}
  /// The byte offset of the packed group, whose `weightBytes` it sets; nothing
  /// if a matrix is not constant.
  std::optional<int64_t> pack(GateGroup &group);
  /// Whether some weight has no finite value in a narrower type.
  bool hasLostWeight() const { return hasLost; }
  /// The byte offset of at least `count` zeros.
  int64_t zeros(int64_t count);
  /// Returns the byte offset. Pieces follow each other at whole cache lines.
  int64_t append(const void *data, int64_t size);
  /// Defines @rnnc_weights.
  void emit(mlir::ModuleOp module);

private:
  int64_t allocate(int64_t size);
  void narrow(llvm::ArrayRef<float> segment, char *to);

  LowerSystemsPassOptions target;
  std::vector<char> bytes;
  bool hasLost = false;
  llvm::DenseMap<mlir::Value, std::optional<Array>> matrices;
  std::map<std::vector<intptr_t>, int64_t> packed;
  int64_t zeroOffset = 0, numZeros = 0;
};

} // namespace rnnc::codegen

#endif

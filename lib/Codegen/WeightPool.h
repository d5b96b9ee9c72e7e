#ifndef RNNC_CODEGEN_WEIGHTPOOL_H
#define RNNC_CODEGEN_WEIGHTPOOL_H

#include "Gates.h"

#include "rnnc/Passes.h"
#include "rnnc/Support/Array.h"

#include <map>

namespace rnnc::codegen {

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

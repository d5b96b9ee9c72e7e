#ifndef RNNC_SUPPORT_EQUIVALENCE_H
#define RNNC_SUPPORT_EQUIVALENCE_H

#include "mlir/IR/Operation.h"

#include <unordered_map>

namespace rnnc {

/// Finds, among ops that are isolated from above, those with equal bodies.
class EqualBodies {
public:
  /// The first op that had the same `key` and body; `op` if it is new.
  mlir::Operation *firstLike(mlir::Operation *op, mlir::Attribute key);

private:
  std::unordered_multimap<size_t, std::pair<mlir::Operation *, mlir::Attribute>>
      known;
};

} // namespace rnnc

#endif

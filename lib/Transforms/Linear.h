// Whether a recurrence is linear in its state.

#ifndef RNNC_TRANSFORMS_LINEAR_H
#define RNNC_TRANSFORMS_LINEAR_H

#include "OpGraph.h"

namespace rnnc {

struct Linearity {
  Linearity(const OpGraph &graph, const rnn::Recurrence &recurrence);
  bool dependsOnState(mlir::Value operand) const;

  const OpGraph &graph;
  llvm::BitVector members;
  /// The shifts through which it reads itself.
  llvm::SetVector<mlir::Value> states;
  bool isLinear = true;
  /// Why it cannot be scanned; empty if it can.
  std::string obstacle;
};

} // namespace rnnc

#endif

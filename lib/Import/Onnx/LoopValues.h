#ifndef RNNC_IMPORT_ONNX_LOOPVALUES_H
#define RNNC_IMPORT_ONNX_LOOPVALUES_H

#include "Node.h"

namespace rnnc::importer {

/// Not all that a Loop carries is state. Exporters also hand weights round
/// unchanged, and lists to which each step appends, which are outputs.
class LoopValues {
public:
  LoopValues(Node &loop, const onnx::GraphProto &body);

  /// All that the body takes after its counter and its condition.
  Tensors forBody(llvm::ArrayRef<Tensor> current) const;
  /// The next states, then the step's outputs, from what follows the body's
  /// condition.
  Tensors fromBody(llvm::ArrayRef<Tensor> given) const;
  /// The node's results, from the last states and the stacked outputs.
  Tensors toResults(llvm::ArrayRef<Tensor> finished) const;

  Tensors states;

private:
  enum class Role { State, Unchanged, List };

  Net &net;
  Tensors initial;
  llvm::SmallVector<Role> roles;
};

} // namespace rnnc::importer

#endif

// ONNX's sequences are lists that exist only during the import.

#ifndef RNNC_IMPORT_ONNX_SEQUENCES_H
#define RNNC_IMPORT_ONNX_SEQUENCES_H

#include "Net.h"

namespace rnnc::importer {

struct Sequence {
  Tensor toTensor(Net &net, const ElementType *type) const;

  /// Each holds some elements of one shape, stacked along its first axis.
  Tensors runs;
  /// In a loop's body, where the elements before `runs` are not at hand.
  bool isTail = false;
};

} // namespace rnnc::importer

#endif

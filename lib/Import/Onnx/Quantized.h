// A quantised tensor is a float32 one that remembers its whole numbers and
// scales. A product of two such tensors runs in integers.

#ifndef RNNC_IMPORT_ONNX_QUANTIZED_H
#define RNNC_IMPORT_ONNX_QUANTIZED_H

#include "Node.h"

namespace rnnc::importer {

/// (`codes` - `zero`) * `scale`. The last two broadcast alike.
Tensor dequantize(Net &net, const Tensor &codes, const Tensor &scale,
                  const Tensor &zero);

Tensor quantize(Net &net, const Tensor &x, const Tensor &scale,
                const Tensor &zero);

const Tensor &readCodes(const Node &node, size_t input, int mostBytes);

/// A scale or a zero point of `x`, which is 0 if absent. A vector has a number
/// for each index of `axis`; anything else broadcasts.
Tensor readFactor(Node &node, size_t input, const ElementType *type,
                  const Tensor &x, int64_t axis);

/// If the integer kernels can take weights[M, K...], the scale of each output.
Tensor scalesOfOutputs(const Tensor &weights);

/// If `x` can meet those weights in integers, leaves its whole numbers in it
/// and gives its one scale.
Tensor takeScale(Net &net, Tensor &x, const Tensor &weights);

} // namespace rnnc::importer

#endif

// A quantised tensor is a float32 one that remembers its whole numbers and
// scales. A product of two such tensors runs in integers.

#ifndef RNNC_IMPORT_ONNX_QUANTIZED_H
#define RNNC_IMPORT_ONNX_QUANTIZED_H

#include "Net.h"

namespace rnnc::importer {

/// (`codes` - `zero`) * `scale`. The last two broadcast alike.
Tensor dequantize(Net &net, const Tensor &codes, const Tensor &scale,
                  const Tensor &zero);

/// If the integer kernels can take weights[M, K...], the scale of each output.
Tensor scalesOfOutputs(const Tensor &weights);

/// If `x` can meet those weights in integers, leaves its whole numbers in it
/// and gives its one scale.
Tensor takeScale(Net &net, Tensor &x, const Tensor &weights);

} // namespace rnnc::importer

#endif

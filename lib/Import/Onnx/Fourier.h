#ifndef RNNC_IMPORT_ONNX_FOURIER_H
#define RNNC_IMPORT_ONNX_FOURIER_H

#include "Net.h"

namespace rnnc::importer {

constexpr int64_t longestTransform = 1 << 18;

/// The type in which a transform sums, and in which its window is applied.
const ElementType *transformType(const Net &net, int64_t length);

/// The discrete Fourier transform of [..., n, 1 or 2], whose last axis has the
/// real part and any imaginary one. The inverse is not divided by n.
Tensor transform(Net &net, const Tensor &x, bool isInverse);

} // namespace rnnc::importer

#endif

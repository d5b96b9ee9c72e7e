// All floats are computed as float32. The others come from inputs, constants
// and casts, and go to outputs and casts.

#ifndef RNNC_IMPORT_ONNX_FLOATS_H
#define RNNC_IMPORT_ONNX_FLOATS_H

#include "Net.h"

namespace rnnc::importer {

inline const ElementType *computedType(const ElementType *type) {
  return type->kind == ElementType::Float ? float32 : type;
}

/// Gives another float its `asFloat`, so that all its readers share that.
Tensor withFloat32(Net &net, Tensor tensor);

/// The tensor in its `computedType`.
Tensor asComputed(Net &net, const Tensor &tensor);

/// To ONNX's type number `code`.
Tensor castToCode(Net &net, const Tensor &tensor, int64_t code);

} // namespace rnnc::importer

#endif

// Sequences hold floats, so a cell passes an integer on in parts of 22 bits.

#ifndef RNNC_IMPORT_ONNX_INTEGERPARTS_H
#define RNNC_IMPORT_ONNX_INTEGERPARTS_H

#include "Scalar.h"

namespace rnnc::importer {

/// A float32 is its own one part.
int countParts(const ElementType *type);
Scalar partOf(Scalar x, int part);
Scalar joinParts(llvm::ArrayRef<Scalar> parts, const ElementType *type);

} // namespace rnnc::importer

#endif

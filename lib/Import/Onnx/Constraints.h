#ifndef RNNC_IMPORT_ONNX_CONSTRAINTS_H
#define RNNC_IMPORT_ONNX_CONSTRAINTS_H

#include "Extents.h"

namespace rnnc::importer {

/// Whether no sizes make all of `nonNegative` so. False if it cannot tell.
bool areContradictory(llvm::ArrayRef<AffineExpr> nonNegative);
/// Whether its terms cancel, once all products are multiplied out.
bool isIdenticallyZero(AffineExpr expr);

} // namespace rnnc::importer

#endif

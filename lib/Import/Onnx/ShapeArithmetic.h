#ifndef RNNC_IMPORT_ONNX_SHAPEARITHMETIC_H
#define RNNC_IMPORT_ONNX_SHAPEARITHMETIC_H

#include "Net.h"

namespace rnnc::importer {

/// The result of the elementwise operator `op`, if its operands follow from the
/// sizes and so does it. A bool is an expression that is positive when true.
std::optional<Tensor> foldOnExtents(Net &net, llvm::StringRef op,
                                    const ElementType *type,
                                    llvm::ArrayRef<Tensor> operands);

/// A cast of a tensor that holds extents, or nothing if the result cannot.
Tensor castExtents(Net &net, const Tensor &tensor, const ElementType *type);
AffineExpr toZeroOrOne(Net &net, AffineExpr condition);

} // namespace rnnc::importer

#endif

// Arithmetic on extents, whose symbols are the open sizes, and on indices,
// whose dimensions are the axes of a tensor.

#ifndef RNNC_IMPORT_ONNX_EXTENTS_H
#define RNNC_IMPORT_ONNX_EXTENTS_H

#include "rnnc/Support/Signature.h"

namespace rnnc::importer {

using mlir::AffineExpr;
using Shape = llvm::SmallVector<AffineExpr>;
using Integers = llvm::SmallVector<int64_t>;

/// No call has a larger open size.
constexpr int64_t largestSize = 1 << 30;

/// Uses that dimension i lies in 0 to `bounds[i]` - 1.
AffineExpr simplify(AffineExpr expr, llvm::ArrayRef<AffineExpr> bounds = {});
AffineExpr product(llvm::ArrayRef<AffineExpr> factors,
                   mlir::MLIRContext *context);
/// The same fraction, without the factors that its two parts share.
std::pair<AffineExpr, AffineExpr> cancel(AffineExpr dividend,
                                         AffineExpr divisor);
/// Null unless `divisor` divides `dividend` whatever the sizes.
AffineExpr divideExactly(AffineExpr dividend, AffineExpr divisor);

/// The signs that `expr` chooses by, the inner ones first.
Shape signsIn(AffineExpr expr);

/// These two look only at the form, and say false when they cannot tell.
bool areEqual(AffineExpr a, AffineExpr b);
bool isNonNegative(AffineExpr expr);

std::optional<Integers> staticShape(llvm::ArrayRef<AffineExpr> shape);
/// With ShapedType::kDynamic for what is open.
Integers typeShape(llvm::ArrayRef<AffineExpr> shape);

} // namespace rnnc::importer

#endif

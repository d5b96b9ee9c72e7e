// Tensors that are put together from others.

#ifndef RNNC_IMPORT_ONNX_ASSEMBLY_H
#define RNNC_IMPORT_ONNX_ASSEMBLY_H

#include "LoopNests.h"

namespace rnnc::importer {

Tensor concatenate(Net &net, llvm::ArrayRef<Tensor> parts, int64_t axis);

/// `whole`, with `part` in place of the elements from `offsets` on, `strides`
/// apart. The result's axes lie in memory in `order`.
Tensor overwrite(Net &net, const Tensor &whole, const Tensor &part,
                 llvm::ArrayRef<AffineExpr> offsets,
                 llvm::ArrayRef<int64_t> strides,
                 llvm::ArrayRef<int64_t> order);

/// Surrounds `x` with the scalar `value`, which also fills the gaps that
/// `spreads` above 1 leave between its elements.
Tensor pad(Net &net, const Tensor &x, const Tensor &value,
           llvm::ArrayRef<AffineExpr> before, llvm::ArrayRef<AffineExpr> after,
           llvm::ArrayRef<int64_t> spreads, llvm::ArrayRef<int64_t> order);

} // namespace rnnc::importer

#endif

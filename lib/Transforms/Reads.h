#ifndef RNNC_TRANSFORMS_READS_H
#define RNNC_TRANSFORMS_READS_H

#include "rnnc/Passes.h"

namespace rnnc {

/// Lets systems read one another past copies, reshapes and padding, so that
/// they can fuse. Those of `idleCopies` that are still read become reshapes.
void connectSystems(mlir::func::FuncOp function,
                    llvm::ArrayRef<mlir::linalg::GenericOp> idleCopies);

} // namespace rnnc

#endif

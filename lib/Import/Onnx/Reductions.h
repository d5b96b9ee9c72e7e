// The results keep the reduced axes, with one element.

#ifndef RNNC_IMPORT_ONNX_REDUCTIONS_H
#define RNNC_IMPORT_ONNX_REDUCTIONS_H

#include "LoopNests.h"

namespace rnnc::importer {

Tensor reduceBy(Net &net, rnn::Reduction kind, const Tensor &x,
                llvm::ArrayRef<int64_t> axes);
Tensor mean(Net &net, const Tensor &x, llvm::ArrayRef<int64_t> axes);
/// The sum of the broadcast operands' product, in the widest one's type.
Tensor contract(Net &net, llvm::ArrayRef<Tensor> operands,
                llvm::ArrayRef<int64_t> axes, Order order = Order::OfOperands);
Tensor dropAxes(Tensor x, Integers axes);
/// The scalar that no element of `type` is below, or with `sign` 1, above.
Tensor extreme(Net &net, const ElementType *type, int sign);

} // namespace rnnc::importer

#endif

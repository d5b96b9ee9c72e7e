// The products, for operators that have put their own operands in a node's
// inputs. Integers are multiplied in the type of the first.

#ifndef RNNC_IMPORT_ONNX_PRODUCTS_H
#define RNNC_IMPORT_ONNX_PRODUCTS_H

#include "Node.h"

namespace rnnc::importer {

Tensor multiplyInputs(Node &node);
Tensor convolveInputs(Node &node);

} // namespace rnnc::importer

#endif

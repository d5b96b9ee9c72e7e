#ifndef RNNC_IMPORT_ONNX_BRANCHES_H
#define RNNC_IMPORT_ONNX_BRANCHES_H

#include "Node.h"

namespace rnnc::importer {

Tensors importIf(Node &node);

} // namespace rnnc::importer

#endif

#ifndef RNNC_IMPORT_ONNX_DYNAMICSCALES_H
#define RNNC_IMPORT_ONNX_DYNAMICSCALES_H

#include <onnx/onnx_pb.h>

namespace rnnc::importer {

/// Whether the codes of this DynamicQuantizeLinear go only into products that
/// are at once multiplied by its scale again. Any scale then gives their sums.
bool isUndoneAtOnce(const onnx::GraphProto &graph,
                    const onnx::NodeProto &quantize);

} // namespace rnnc::importer

#endif

#ifndef RNNC_IMPORT_ONNX_OPERATORS_H
#define RNNC_IMPORT_ONNX_OPERATORS_H

#include "ModelFile.h"
#include "Node.h"

namespace rnnc::importer {

/// Null if it is not supported.
const Operator *findOperator(const onnx::NodeProto &node);

/// Such as "node 'y' (Add)".
std::string describeNode(const onnx::NodeProto &node);
std::string nameOf(const onnx::NodeProto &node);

/// Why `node` is refused, and which other operators of the model would be.
std::string describeUnsupported(const ModelFile &file,
                                const onnx::NodeProto &node);

/// Refuses at once what the import would come to. It may never come to a
/// branch of an If.
void checkOperators(const ModelFile &file);

} // namespace rnnc::importer

#endif

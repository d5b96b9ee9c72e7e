#ifndef RNNC_IMPORT_ONNX_PARAMETERS_H
#define RNNC_IMPORT_ONNX_PARAMETERS_H

#include "ModelFile.h"
#include "rnnc/Import/Import.h"

namespace rnnc::importer {

/// The initializers that training may change, in the file's order. Their values
/// are the file's own, or those of `source.file`.
std::vector<std::pair<std::string, Array>>
readParameters(const ModelFile &file, const WeightSource &source);

} // namespace rnnc::importer

#endif

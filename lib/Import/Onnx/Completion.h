#ifndef RNNC_IMPORT_ONNX_COMPLETION_H
#define RNNC_IMPORT_ONNX_COMPLETION_H

#include "rnnc/Import/Import.h"

namespace rnnc::importer {

class ModelFile;

/// What flags would have to say to lift one refusal, by input.
struct Need {
  /// How many elements the value has.
  std::map<std::string, int64_t> values;
  /// Whether each axis has to be fixed. No axes, if their number is unknown.
  std::map<std::string, std::vector<bool>> shapes;
};
using Needs = std::vector<Need>;

/// Imports, and says whether it could. Else it has listed the needs it met.
using Attempt = llvm::function_ref<bool(const InputChoices &, Needs &)>;

/// Tries likely values and sizes for `needs`, and for those that come next.
std::optional<InputChoices> complete(const ModelFile &file,
                                     const InputChoices &choices,
                                     const Needs &needs, Attempt attempt);

} // namespace rnnc::importer

#endif

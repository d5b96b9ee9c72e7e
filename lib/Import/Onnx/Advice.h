#ifndef RNNC_IMPORT_ONNX_ADVICE_H
#define RNNC_IMPORT_ONNX_ADVICE_H

#include "Net.h"

namespace rnnc::importer {

/// The flags that make these arguments of the function known when compiling,
/// such as "pass --const n=VALUE".
std::string adviceToFix(Net &net, llvm::ArrayRef<mlir::Value> open);

inline std::string adviceToFix(Net &net, const Tensor &tensor) {
  return adviceToFix(net, net.argumentsBehind(tensor).getArrayRef());
}

} // namespace rnnc::importer

#endif

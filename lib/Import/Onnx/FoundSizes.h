// A size that depends on data is an open size like the inputs', which a call
// finds on its way. All sizes are declared first, so a new one starts the
// import again.

#ifndef RNNC_IMPORT_ONNX_FOUNDSIZES_H
#define RNNC_IMPORT_ONNX_FOUNDSIZES_H

#include "Net.h"

namespace rnnc::importer {

/// Thrown for a value of the main graph that has to become a size.
struct SizeNeeded {
  /// The position of its node.
  int node;
  std::string name;
};

/// After the inputs' sizes.
void declareFoundSizes(Net &net, llvm::ArrayRef<SizeNeeded> needed);

/// The size that the value `name` was declared as, which each call now sets to
/// the integer `number`. Null if it was not declared.
AffineExpr findSize(Net &net, llvm::StringRef name, const Tensor &number);

} // namespace rnnc::importer

#endif

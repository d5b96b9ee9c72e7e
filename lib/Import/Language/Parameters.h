#ifndef RNNC_IMPORT_LANGUAGE_PARAMETERS_H
#define RNNC_IMPORT_LANGUAGE_PARAMETERS_H

#include "Syntax.h"
#include "rnnc/Import/Import.h"
#include "rnnc/Support/Signature.h"

namespace rnnc::language {

/// Gives each parameter its constant, from a file or a seed.
class Parameters {
public:
  /// The constants go at the start of `block`, and inputs after its arguments.
  Parameters(const WeightSource &source, mlir::Block *block);

  /// `seedValue` is what a seed gives it in place of random numbers.
  mlir::Value get(const std::string &name, llvm::ArrayRef<int64_t> shape,
                  std::optional<double> seedValue, llvm::StringRef place);
  void checkAllUsed() const;

  /// Those that are inputs, in the order of their arguments.
  std::vector<Signature::Tensor> inputs;

private:
  Array take(const std::string &name, llvm::ArrayRef<int64_t> shape,
             llvm::StringRef place);

  const WeightSource &source;
  mlir::OpBuilder builder;
  NamedArrays unused;
  std::map<std::string, mlir::Value> known;
  int64_t numElements = 0;
};

} // namespace rnnc::language

#endif

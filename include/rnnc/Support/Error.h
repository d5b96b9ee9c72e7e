#ifndef RNNC_SUPPORT_ERROR_H
#define RNNC_SUPPORT_ERROR_H

#include "llvm/Support/Error.h"
#include "llvm/Support/FormatVariadic.h"

#include <stdexcept>

namespace rnnc {

template <typename... Arguments>
llvm::Error makeError(const char *format, Arguments &&...arguments) {
  return llvm::createStringError(
      llvm::formatv(format, std::forward<Arguments>(arguments)...).str());
}

/// Unwinds an importer or an analysis, whose entry point turns it into a
/// diagnostic. It must not pass through LLVM's or MLIR's own frames.
struct Refusal : std::runtime_error {
  using runtime_error::runtime_error;
};

template <typename... Arguments>
[[noreturn]] void refuse(const char *format, Arguments &&...arguments) {
  throw Refusal(
      llvm::formatv(format, std::forward<Arguments>(arguments)...).str());
}

inline void orRefuse(llvm::Error error) {
  if (error)
    throw Refusal(llvm::toString(std::move(error)));
}

template <typename T> T orRefuse(llvm::Expected<T> value) {
  orRefuse(value.takeError());
  return std::move(*value);
}

} // namespace rnnc

#endif

#ifndef RNNC_SUPPORT_UNITS_H
#define RNNC_SUPPORT_UNITS_H

#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

namespace rnnc {

/// "1.25 ms"
inline std::string describeTime(double seconds) {
  auto [scale, unit] = seconds >= 0.9995      ? std::pair(1.0, "s")
                       : seconds >= 0.9995e-3 ? std::pair(1e3, "ms")
                                              : std::pair(1e6, "µs");
  std::string text;
  llvm::raw_string_ostream(text)
      << llvm::format("%.3g %s", seconds * scale, unit);
  return text;
}

} // namespace rnnc

#endif

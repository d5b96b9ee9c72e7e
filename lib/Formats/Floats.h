#ifndef RNNC_FORMATS_FLOATS_H
#define RNNC_FORMATS_FLOATS_H

#include "rnnc/Support/Array.h"

namespace rnnc {

/// Fills a float array from little-endian floats of any format, which lie
/// `stride` bytes apart.
inline void convertFloats(llvm::StringRef data, size_t stride,
                          const llvm::fltSemantics &format, Array &array) {
  unsigned bits = llvm::APFloat::getSizeInBits(format);
  for (int64_t i = 0; i < array.size(); ++i) {
    uint64_t words[2] = {};
    std::memcpy(words, data.data() + i * stride, bits / 8);
    llvm::APFloat value(format, llvm::APInt(bits, words));
    bool isRounded = false;
    value.convert(llvm::APFloat::IEEEdouble(),
                  llvm::APFloat::rmNearestTiesToEven, &isRounded);
    array.setFloat(i, value.convertToDouble());
  }
}

} // namespace rnnc

#endif

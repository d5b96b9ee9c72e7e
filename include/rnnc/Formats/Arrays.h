// NumPy's .npy files, and safetensors.

#ifndef RNNC_FORMATS_ARRAYS_H
#define RNNC_FORMATS_ARRAYS_H

#include "rnnc/Support/Array.h"
#include "rnnc/Support/Files.h"

#include <map>

namespace rnnc {

using NamedArrays = std::map<std::string, Array>;

llvm::Expected<Array> decodeNpy(llvm::MemoryBufferRef file);
std::string encodeNpy(const Array &array);

llvm::Expected<NamedArrays> decodeSafetensors(llvm::MemoryBufferRef input);
/// All arrays are float32.
std::string encodeSafetensors(const NamedArrays &arrays);

} // namespace rnnc

#endif

// NumPy's .npy files, and safetensors.

#ifndef RNNC_FORMATS_ARRAYS_H
#define RNNC_FORMATS_ARRAYS_H

#include "rnnc/Support/Files.h"

namespace rnnc {

llvm::Expected<Array> decodeNpy(llvm::MemoryBufferRef file);
std::string encodeNpy(const Array &array);

llvm::Expected<NamedArrays> decodeSafetensors(llvm::MemoryBufferRef input);
/// All arrays are float32.
std::string encodeSafetensors(const NamedArrays &arrays);

} // namespace rnnc

#endif

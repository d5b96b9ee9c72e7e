#ifndef RNNC_SUPPORT_FILES_H
#define RNNC_SUPPORT_FILES_H

#include "rnnc/Support/Array.h"
#include "rnnc/Support/Error.h"

#include "llvm/Support/MemoryBuffer.h"

#include <map>

namespace rnnc {

using NamedArrays = std::map<std::string, Array>;

llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
readFile(const llvm::Twine &path);

struct OutputFile {
  std::string path, contents;
};

/// Writes all files beside their places, and only then renames them, so that a
/// failure leaves earlier versions whole. "-" is standard output.
llvm::Error writeFiles(llvm::ArrayRef<OutputFile> files);

llvm::Expected<Array> readNpy(llvm::StringRef path);
std::string encodeNpy(const Array &array);

llvm::Expected<NamedArrays> readSafetensors(llvm::StringRef path);
/// All arrays are float32.
std::string encodeSafetensors(const NamedArrays &arrays);

} // namespace rnnc

#endif

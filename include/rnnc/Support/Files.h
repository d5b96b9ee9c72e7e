#ifndef RNNC_SUPPORT_FILES_H
#define RNNC_SUPPORT_FILES_H

#include "rnnc/Support/Error.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/MemoryBuffer.h"

namespace rnnc {

llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
readFile(const llvm::Twine &path, bool endsInNull = true);
/// For binary data: it reads only the pages that are used.
inline llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
mapFile(const llvm::Twine &path) {
  return readFile(path, /*endsInNull=*/false);
}

/// Maps a file that `model` names. It must lie in the model's folder.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
readBeside(llvm::StringRef model, llvm::StringRef name);

/// Without a byte order mark.
inline llvm::StringRef textOf(llvm::MemoryBufferRef file) {
  llvm::StringRef text = file.getBuffer();
  text.consume_front("\xEF\xBB\xBF");
  return text;
}

struct OutputFile {
  std::string path, contents;
};

/// Writes all files beside their places, and only then renames them, so that a
/// failure leaves earlier versions whole. "-" is standard output.
llvm::Error writeFiles(llvm::ArrayRef<OutputFile> files);

/// For `install_bad_alloc_error_handler`. LLVM cannot unwind, so the process
/// ends here, without its temporary files.
void exitOutOfMemory(void *, const char *, bool);

/// A folder that goes away with its contents.
class ScratchFolder {
public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder &) = delete;
  ~ScratchFolder();
  std::string operator/(const llvm::Twine &name) const {
    return (path + "/" + name).str();
  }

private:
  llvm::SmallString<128> path;
};

} // namespace rnnc

#endif

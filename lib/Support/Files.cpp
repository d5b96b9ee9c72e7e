#include "rnnc/Support/Files.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"

using namespace llvm;

Expected<std::unique_ptr<MemoryBuffer>> rnnc::readFile(const Twine &path) {
  // A device or a pipe could go on for ever.
  if (sys::fs::exists(path) && !sys::fs::is_regular_file(path))
    return makeError("cannot read '{0}': not a regular file", path.str());
  auto buffer = MemoryBuffer::getFile(path);
  if (!buffer)
    return makeError("cannot read '{0}': {1}", path.str(),
                     buffer.getError().message());
  return std::move(*buffer);
}

Error rnnc::writeFiles(ArrayRef<OutputFile> files) {
  std::vector<std::pair<sys::fs::TempFile, StringRef>> pending;
  scope_exit discardTheRest([&] {
    for (auto &[temporary, path] : pending)
      consumeError(temporary.discard());
  });
  auto cannotWrite = [](StringRef path, Error error) {
    return makeError("cannot write '{0}': {1}", path,
                     toString(std::move(error)));
  };
  for (const OutputFile &file : files) {
    if (file.path == "-" || file.path == "/dev/null") {
      outs() << (file.path == "-" ? StringRef(file.contents) : "");
      continue;
    }
    if (sys::fs::exists(file.path) && !sys::fs::is_regular_file(file.path))
      return cannotWrite(file.path, makeError("not a regular file"));
    auto temporary = sys::fs::TempFile::create(file.path + ".%%%%%%.tmp");
    if (!temporary)
      return cannotWrite(file.path, temporary.takeError());
    raw_fd_ostream stream(temporary->FD, /*shouldClose=*/false);
    pending.emplace_back(std::move(*temporary), file.path);
    (stream << file.contents).flush();
    if (std::error_code code = stream.error()) {
      stream.clear_error();
      return cannotWrite(file.path, errorCodeToError(code));
    }
  }
  while (!pending.empty()) {
    auto [temporary, path] = std::move(pending.back());
    pending.pop_back();
    if (Error error = temporary.keep(path))
      return cannotWrite(path, std::move(error));
  }
  return Error::success();
}

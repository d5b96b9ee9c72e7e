#include "rnnc/Support/Files.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Signals.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"

using namespace llvm;

Expected<std::unique_ptr<MemoryBuffer>> rnnc::readFile(const Twine &path,
                                                       bool endsInNull) {
  // A device or a pipe could go on for ever.
  if (sys::fs::exists(path) && !sys::fs::is_regular_file(path))
    return makeError("cannot read '{0}': not a regular file", path.str());
  constexpr uint64_t mostBytes = uint64_t(8) << 30;
  if (uint64_t size = 0; !sys::fs::file_size(path, size) && size > mostBytes)
    return makeError("'{0}' is larger than the limit of 8 GiB", path.str());
  auto buffer = MemoryBuffer::getFile(path, /*IsText=*/false, endsInNull);
  if (!buffer)
    return makeError("cannot read '{0}': {1}", path.str(),
                     buffer.getError().message());
  return std::move(*buffer);
}

static std::string realPath(const Twine &path) {
  SmallString<128> real;
  return sys::fs::real_path(path, real) ? path.str() : real.str().str();
}

Expected<std::unique_ptr<MemoryBuffer>> rnnc::readBeside(StringRef model,
                                                         StringRef name) {
  SmallString<128> folder(sys::path::parent_path(model));
  if (folder.empty())
    folder = ".";
  std::string path = (folder + "/" + name).str(), real = realPath(path);
  auto liesIn = [&](StringRef place) {
    return StringRef(real).starts_with((place.rtrim('/') + "/").str());
  };
  // A model hub's cache links both a model and its data into one other folder.
  if (name.empty() || sys::path::is_absolute(name) || name.contains('\0') ||
      is_contained(split(name, '/'), "..") ||
      (sys::fs::exists(path) && !liesIn(realPath(folder)) &&
       !liesIn(sys::path::parent_path(realPath(model)))))
    return makeError("'{0}' must lie in the model's folder", name);
  return mapFile(path);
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

rnnc::ScratchFolder::ScratchFolder() {
  if (std::error_code code = sys::fs::createUniqueDirectory("rnnc", path))
    refuse("cannot make a temporary folder: {0}", code.message());
}

rnnc::ScratchFolder::~ScratchFolder() {
  std::ignore = sys::fs::remove_directories(path);
}

void rnnc::exitOutOfMemory(void *, const char *, bool) {
  std::ignore = std::fputs("rnnc: error: out of memory\n", stderr);
  sys::RunInterruptHandlers();
  std::_Exit(1);
}

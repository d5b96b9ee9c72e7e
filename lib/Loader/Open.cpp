#include "Open.h"

#include <algorithm>
#include <dlfcn.h>
#include <elf.h>
#include <filesystem>
#include <fstream>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

using namespace rnnc;

/// dlopen maps a file that is cut short, and then faults on it.
static void checkWhole(const std::string &path, int64_t size) {
  Elf64_Ehdr header = {};
  std::ifstream(path, std::ios::binary)
      .read(reinterpret_cast<char *>(&header), sizeof header);
  if (std::equal(header.e_ident, header.e_ident + SELFMAG, ELFMAG) &&
      header.e_shoff + uint64_t{header.e_shnum} * header.e_shentsize >
          static_cast<uint64_t>(size))
    throw LibraryError("'" + path + "' is truncated");
}

/// dlopen answers a name that it knows with the old library, even after the
/// file was replaced. So the name also spells out the inode, in "./" and "/".
static std::string nameForThisVersion(const std::string &path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0)
    throw LibraryError("cannot open '" + path +
                       "': " + std::generic_category().message(errno));
  checkWhole(path, status.st_size);
  std::filesystem::path file = std::filesystem::absolute(path);
  std::string name = file.parent_path().string() + "/";
  for (auto inode = status.st_ino; inode != 0; inode >>= 1)
    name += inode & 1 ? "./" : "/";
  return name + file.filename().string();
}

/// The wheel has libomp and libdnnl under names of its own, so that no other
/// package gets them by mistake. This opens a copy of the library that asks for
/// those names. Null if they are not there, as in any other installation.
static void *openWithBundledRuntime(const std::string &path) {
  using namespace std::literals;
  // Each new name is as long as the old, so nothing in the copy moves.
  static constexpr std::pair<std::string_view, std::string_view> names[] = {
      {"libomp.so.5\0"sv, "rnnc-omp.so"}, {"libdnnl.so.2\0"sv, "rnnc-dnnl.so"}};
  std::error_code failure;
  std::string bytes;
  for (auto [usual, own] : names) {
    if (!bytes.empty() && bytes.find(usual) == std::string::npos)
      continue;
    // It stays open, since OpenMP's threads outlive a model.
    if (!dlopen(std::string(own).c_str(), RTLD_NOW))
      return nullptr;
    if (bytes.empty()) {
      uintmax_t size = std::filesystem::file_size(path, failure);
      bytes.resize(failure ? 0 : size);
      std::ifstream(path, std::ios::binary)
          .read(bytes.data(), std::ssize(bytes));
    }
    for (size_t at = 0; (at = bytes.find(usual, at)) != std::string::npos;)
      bytes.replace(at, own.size(), own);
  }
  int file = memfd_create("rnnc-model", MFD_CLOEXEC);
  std::string copy = "/proc/self/fd/" + std::to_string(file);
  void *handle = nullptr;
  if (std::ofstream(copy, std::ios::binary)
          .write(bytes.data(), std::ssize(bytes))
          .flush())
    handle = dlopen(nameForThisVersion(copy).c_str(), RTLD_NOW);
  close(file);
  return handle;
}

std::shared_ptr<void> rnnc::openLibrary(const std::string &path) {
  std::string name = nameForThisVersion(path);
  void *handle = dlopen(name.c_str(), RTLD_NOW);
  std::string reason = handle ? "" : dlerror();
  if (reason.starts_with("libomp.so") || reason.starts_with("libdnnl.so"))
    handle = openWithBundledRuntime(path);
  if (!handle)
    throw LibraryError(
        "cannot load '" + path + "': " +
        reason.substr(reason.starts_with(name + ": ") ? name.size() + 2 : 0));
  return {handle, dlclose};
}

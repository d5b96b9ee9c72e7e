#include "rnnc/Loader/Library.h"

#include <algorithm>
#include <dlfcn.h>
#include <elf.h>
#include <filesystem>
#include <fstream>
#include <pthread.h>
#include <set>
#include <sys/stat.h>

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

namespace {
/// A fork waits for the calls in progress, so that the child finds each context
/// whole and free.
class ForkGuard {
public:
  static ForkGuard &get() {
    // Never destroyed: a library may outlive the static objects.
    static auto *guard = new ForkGuard;
    return *guard;
  }
  void add(std::mutex &call) {
    std::scoped_lock lock(mutex);
    calls.insert(&call);
  }
  /// libomp's handler takes a lock that a call needs, so it must run after
  /// this one. Handlers run in the reverse of the order in which they were set.
  static void precedeLibomp(void *library) {
    auto *start = reinterpret_cast<int (*)(void *)>(
        dlsym(library, "__kmpc_global_thread_num"));
    static std::once_flag once;
    if (start)
      std::call_once(once, [&] {
        start(nullptr);
        setHandlers();
      });
  }
  void remove(std::mutex &call) {
    std::scoped_lock lock(mutex);
    calls.erase(&call);
  }

private:
  ForkGuard() { setHandlers(); }
  static void setHandlers() { pthread_atfork(lockAll, unlockAll, unlockAll); }
  static void lockAll() {
    if (depth++ > 0)
      return;
    get().mutex.lock();
    std::ranges::for_each(get().calls, &std::mutex::lock);
  }
  static void unlockAll() {
    if (--depth > 0)
      return;
    std::ranges::for_each(get().calls, &std::mutex::unlock);
    get().mutex.unlock();
  }

  static inline thread_local int depth = 0;
  std::mutex mutex;
  std::set<std::mutex *> calls;
};
} // namespace

Library::Library(const std::string &path, int threads, const char *symbol)
    : handle(dlopen(nameForThisVersion(path).c_str(), RTLD_NOW), dlclose),
      threads(threads) {
  if (!handle) {
    std::string reason = dlerror();
    std::string name = nameForThisVersion(path) + ": ";
    throw LibraryError(
        "cannot load '" + path +
        "': " + reason.substr(reason.starts_with(name) ? name.size() : 0));
  }
  auto *descriptor =
      reinterpret_cast<const rnnc_model *(*)()>(dlsym(handle.get(), symbol));
  if (!descriptor)
    throw LibraryError("'" + path + "' was not compiled by rnnc");
  model = descriptor();
  if (model->version > RNNC_ABI_VERSION)
    throw LibraryError("'" + path + "' needs a newer rnnc: it has version " +
                       std::to_string(model->version));
  if (threads < 0)
    throw LibraryError("the thread count is negative");
  for (auto [part, name] : {std::pair(&gradients, "rnnc_backward_descriptor"),
                            {&plain, "rnnc_evaluation_descriptor"}}) {
    if (std::string_view(symbol) != "rnnc_descriptor" ||
        !dlsym(handle.get(), name))
      continue;
    part->reset(new Library(path, threads, name));
    (*part)->owner = this;
  }
  ForkGuard::get().add(mutex);
  ForkGuard::precedeLibomp(handle.get());
}

Library &Library::backward() {
  if (!gradients)
    throw LibraryError("the library has no gradients; compile it with --train");
  return *gradients;
}

Library::~Library() {
  ForkGuard::get().remove(mutex);
  model->destroy(context);
}

std::span<const rnnc_tensor> Library::inputs() const {
  return {model->tensors, static_cast<size_t>(model->num_inputs)};
}

std::span<const rnnc_tensor> Library::outputs() const {
  return {model->tensors + model->num_inputs,
          static_cast<size_t>(model->num_outputs)};
}

size_t Library::inputIndex(std::string_view name) const {
  for (size_t i = 0; i < inputs().size(); ++i)
    if (name == inputs()[i].name)
      return i;
  std::string known;
  for (const rnnc_tensor &input : inputs())
    known += (known.empty() ? "'" : ", '") + std::string(input.name) + "'";
  throw LibraryError("the model has no input '" + std::string(name) +
                     "'; it takes " + (known.empty() ? "none" : known));
}

std::vector<int64_t> Library::unknownSizes() const {
  return std::vector<int64_t>(model->num_sizes, -1);
}

void Library::bindShape(size_t input, std::span<const int64_t> shape,
                        std::vector<int64_t> &sizes) const {
  const rnnc_tensor &tensor = inputs()[input];
  auto refuse = [&](const std::string &cause) {
    throw LibraryError("input '" + std::string(tensor.name) + "': " + cause);
  };
  if (shape.size() != static_cast<size_t>(tensor.rank))
    refuse("has rank " + std::to_string(shape.size()) +
           ", the model expects rank " + std::to_string(tensor.rank));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    int64_t size = tensor.size[axis];
    if (size >= 0 && sizes[size] < 0)
      sizes[size] = shape[axis];
    int64_t expected = size >= 0 ? sizes[size] : tensor.shape[axis];
    // A formula has only the sizes of earlier inputs.
    if (expected < 0)
      expected = shapeOf(input, sizes)[axis];
    if (shape[axis] == expected)
      continue;
    std::string cause = "axis " + std::to_string(axis) + " has size " +
                        std::to_string(shape[axis]) + ", the model expects " +
                        std::to_string(expected);
    if (size >= 0)
      cause += ", which is '" + std::string(model->size_names[size]) +
               "' elsewhere in this call";
    refuse(cause);
  }
}

std::vector<int64_t> Library::shapeOf(size_t tensor,
                                      const std::vector<int64_t> &sizes) const {
  std::vector<int64_t> shape(model->tensors[tensor].rank);
  model->shape(sizes.data(), static_cast<int64_t>(tensor), shape.data());
  // A guess may be a size that the model does not accept.
  for (int64_t &extent : shape)
    extent = std::max<int64_t>(extent, 0);
  return shape;
}

void Library::check(rnnc_status status) const {
  if (status != RNNC_OK)
    throw LibraryError(model->message(context, status));
}

void Library::reserveLocked(const std::vector<int64_t> &sizes) {
  if (context && sizes == reserved)
    return;
  if (context) {
    check(model->reserve(context, sizes.data()));
  } else {
    check(model->create(&context, threads, sizes.data()));
    if (owner != this && owner->context && model->version >= 2)
      check(model->share(context, owner->context));
  }
  reserved = sizes;
}

void Library::reserve(const std::vector<int64_t> &sizes) {
  std::scoped_lock lock(owner->mutex);
  reserveLocked(sizes);
}

void Library::guessSizes(std::vector<int64_t> &sizes) {
  if (numFoundSizes() == 0)
    return;
  std::scoped_lock lock(owner->mutex);
  std::vector<int64_t> asBefore = sizes;
  for (size_t i = sizes.size() - numFoundSizes(); i < sizes.size(); ++i) {
    if (sizes[i] < 0) {
      asBefore[i] = lastSizes.empty() ? 0 : lastSizes[i];
      sizes[i] = 0;
    }
  }
  // Beside larger inputs, the last call's sizes may be past a limit.
  if (model->workspace_bytes(asBefore.data()) >= 0)
    sizes = asBefore;
}

bool Library::run(std::vector<int64_t> &sizes, void *const *tensors) {
  std::scoped_lock lock(owner->mutex);
  reserveLocked(sizes);
  rnnc_status status = model->run(context, sizes.data(), tensors);
  if (numFoundSizes() > 0) {
    std::copy_n(model->sizes(context), sizes.size(), sizes.begin());
    if (status == RNNC_TOO_LARGE && sizes != reserved)
      return false;
    if (status == RNNC_OK)
      lastSizes = sizes;
  }
  check(status);
  return true;
}

void Library::reset() {
  std::scoped_lock lock(owner->mutex);
  model->reset(context);
}

std::vector<const int32_t *> Library::activities() const {
  if (model->version < 2)
    throw LibraryError("the library is too old to profile; compile it again");
  std::vector<const int32_t *> slots;
  for (int thread = 0; model->activity(context, thread); ++thread)
    slots.push_back(model->activity(context, thread));
  return slots;
}

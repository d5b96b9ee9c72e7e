#include "Open.h"

#include <algorithm>
#include <dlfcn.h>
#include <numeric>
#include <pthread.h>
#include <set>

using namespace rnnc;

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

Library::Library(const std::string &path, int threads)
    : Library(path, openLibrary(path), threads, "rnnc_descriptor") {}

Library::Library(const std::string &path, std::shared_ptr<void> opened,
                 int threads, const char *symbol)
    : handle(std::move(opened)), threads(threads) {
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
    part->reset(new Library(path, handle, threads, name));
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

static std::string listNames(std::span<const rnnc_tensor> tensors) {
  std::string names;
  for (const rnnc_tensor &tensor : tensors)
    names += (names.empty() ? "'" : ", '") + std::string(tensor.name) + "'";
  return names.empty() ? "none" : names;
}

size_t Library::inputIndex(std::string_view name) const {
  for (size_t i = 0; i < inputs().size(); ++i)
    if (name == inputs()[i].name)
      return i;
  throw LibraryError("the model has no input '" + std::string(name) +
                     "'; it takes " + listNames(inputs()));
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

void Library::createLocked() {
  if (!context)
    check(model->create(&context, threads, nullptr));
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

int64_t Library::stateBytes() const {
  if (model->version < 4)
    throw LibraryError(
        "the library is too old for streams' own states; compile it again");
  if (model->state_bytes == 0)
    throw LibraryError(model->why_no_states);
  return model->state_bytes;
}

void Library::loadState(void *state,
                        std::optional<std::span<const char>> saved) {
  std::scoped_lock lock(owner->mutex);
  createLocked();
  // An empty span may have no address, which would start a stream.
  const char *bytes = !saved ? nullptr : saved->empty() ? "" : saved->data();
  if (rnnc_status status = model->load_state(context, state, bytes,
                                             saved ? std::ssize(*saved) : 0))
    throw LibraryError("cannot restore the state: " +
                       std::string(model->message(context, status)));
}

void Library::checkStreams(const std::vector<int64_t> &sizes,
                           int64_t count) const {
  int64_t size = model->streams_size;
  if (size < 0 && count != 1)
    throw LibraryError(
        "the model's batch is fixed, so a call takes 1 state, not " +
        std::to_string(count) + "; leave the batch open with --shape");
  if (size >= 0 && count != sizes[size])
    throw LibraryError("the call has " + std::to_string(count) +
                       " states for " + std::to_string(sizes[size]) +
                       " rows ('" + model->size_names[size] + "')");
}

std::span<const rnnc_tensor> Library::weights() const {
  if (model->version < 4)
    return {};
  return {model->weights, static_cast<size_t>(model->num_weights)};
}

static std::string describeShape(std::span<const int64_t> shape) {
  std::string text;
  for (int64_t extent : shape)
    text += (text.empty() ? "" : ", ") + std::to_string(extent);
  return "[" + text + "]";
}

void Library::setWeights(std::span<const Weight> given) {
  if (weights().empty())
    throw LibraryError("the library's weights are built in; compile it with "
                       "--runtime-weights");
  std::vector<rnnc_floats> arrays(weights().size(), {nullptr, -1});
  for (const auto &[name, shape, data] : given) {
    auto tensor = std::ranges::find(weights(), name, &rnnc_tensor::name);
    if (tensor == weights().end())
      throw LibraryError("the model has no weight '" + name + "'; it has " +
                         listNames(weights()));
    std::span expected(tensor->shape, tensor->rank);
    if (!std::ranges::equal(shape, expected))
      throw LibraryError("weight '" + name + "': has the shape " +
                         describeShape(shape) + ", the model expects " +
                         describeShape(expected));
    arrays[tensor - weights().begin()] = {
        data,
        std::reduce(shape.begin(), shape.end(), int64_t(1), std::multiplies())};
  }
  for (size_t i = 0; i < arrays.size(); ++i)
    if (arrays[i].count < 0)
      throw LibraryError("weight '" + std::string(weights()[i].name) +
                         "' is missing");
  std::scoped_lock lock(owner->mutex);
  createLocked();
  check(model->set_weights(context, arrays.data()));
}

bool Library::run(std::vector<int64_t> &sizes, void *const *tensors,
                  States states) {
  std::scoped_lock lock(owner->mutex);
  if (states)
    checkStreams(sizes, std::ssize(*states));
  reserveLocked(sizes);
  rnnc_status status = states ? model->run_streams(context, sizes.data(),
                                                   tensors, states->data())
                              : model->run(context, sizes.data(), tensors);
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

// Loads a compiled library through its descriptor. Free of LLVM, so that the
// Python module can share it.

#ifndef RNNC_LOADER_LIBRARY_H
#define RNNC_LOADER_LIBRARY_H

#include "rnnc/Runtime/Abi.h"

#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace rnnc {

struct LibraryError : std::runtime_error {
  using runtime_error::runtime_error;
};

/// A library with one context, whose workspace grows as calls need.
/// Everything here throws LibraryError.
class Library {
public:
  /// `threads` 0 means as many as it was compiled for.
  Library(const std::string &path, int threads);
  Library(const Library &) = delete;
  ~Library();

  /// The other parts of a library from --train: its gradients, and the model
  /// without saved outputs. That is the library itself if it has no such part.
  Library &backward();
  Library &evaluation() { return plain ? *plain : *this; }
  bool hasGradients() const { return bool(gradients); }
  const rnnc_model &descriptor() const { return *model; }
  std::span<const rnnc_tensor> inputs() const;
  std::span<const rnnc_tensor> outputs() const;
  size_t inputIndex(std::string_view name) const;

  /// Sizes that no input has set yet.
  std::vector<int64_t> unknownSizes() const;
  /// Checks an input's shape, and records the sizes that it shows.
  void bindShape(size_t input, std::span<const int64_t> shape,
                 std::vector<int64_t> &sizes) const;
  /// Guesses the sizes that depend on data, if they are still unknown.
  void guessSizes(std::vector<int64_t> &sizes);
  /// Makes room for a call, or refuses its sizes.
  void reserve(const std::vector<int64_t> &sizes);
  /// `tensor` counts the inputs, then the outputs.
  std::vector<int64_t> shapeOf(size_t tensor,
                               const std::vector<int64_t> &sizes) const;

  /// Those that come after `create`.
  std::span<const rnnc_tensor> weights() const;
  struct Weight {
    std::string name;
    std::vector<int64_t> shape;
    const float *data;
  };
  /// Takes all of them, in any order.
  void setWeights(std::span<const Weight> given);

  /// Of one stream's state. It refuses a model that has none, and so comes
  /// before any other use of states.
  int64_t stateBytes() const;
  /// Restores a state, or without `saved` starts a stream.
  void loadState(void *state, std::optional<std::span<const char>> saved);
  /// One for each row, or nothing for the context's own.
  using States = std::optional<std::span<void *const>>;

  /// Corrects the guesses in `sizes`. False if the outputs had no room, and the
  /// call must be made again with new ones.
  [[nodiscard]] bool run(std::vector<int64_t> &sizes, void *const *tensors,
                         States states = std::nullopt);
  size_t numFoundSizes() const {
    return model->version < 3 ? 0 : model->num_found_sizes;
  }
  void reset();
  /// Where each thread shows its activity. There must have been a call.
  std::vector<const int32_t *> activities() const;

private:
  Library(const std::string &path, std::shared_ptr<void> opened, int threads,
          const char *symbol);
  void checkStreams(const std::vector<int64_t> &sizes, int64_t count) const;
  void createLocked();
  void check(rnnc_status status) const;
  void reserveLocked(const std::vector<int64_t> &sizes);

  std::shared_ptr<void> handle;
  const rnnc_model *model = nullptr;
  int threads;
  void *context = nullptr;
  std::vector<int64_t> reserved, lastSizes;
  std::unique_ptr<Library> gradients, plain;
  /// Those two take the forward part's turns, and its workspace.
  Library *owner = this;
  std::mutex mutex;
};

} // namespace rnnc

#endif

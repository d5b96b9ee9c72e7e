#ifndef RNNC_DRIVER_CALL_H
#define RNNC_DRIVER_CALL_H

#include "rnnc/Formats/Arrays.h"
#include "rnnc/Loader/Library.h"

#include <random>

namespace rnnc::driver {

struct CallOptions {
  /// .npy files, by input.
  std::map<std::string, std::string> inputs;
  std::map<std::string, int64_t> sizes;
  /// For inputs that have no file.
  NamedArrays arrays;
  /// A safetensors file, for a library whose weights come after `create`.
  std::string weights;
};

/// What stands in for the inputs and sizes that were not given.
enum class Filling { None, ForChecking, ForTiming };

/// Completes `sizes`, in which -1 is unknown, from `given` and from defaults.
void chooseSizes(std::vector<int64_t> &sizes, llvm::ArrayRef<std::string> names,
                 const std::map<std::string, int64_t> &given, Filling filling);

/// The arrays of one call of a library.
class Call {
public:
  Call(Library &library, const CallOptions &options, Filling filling);
  void run();
  /// "T = 100, N = 1"
  std::string describeSizes() const;

  std::vector<int64_t> sizes;
  std::vector<Array> inputs, outputs;

private:
  void allocateOutputs();

  Library &library;
  std::vector<std::string> sizeNames;
  std::vector<void *> pointers;
};

inline std::mt19937_64 repeatableRandom() {
  return std::mt19937_64(0); // NOLINT(bugprone-random-generator-seed)
}

/// Writes FOLDER/NAME.npy for each of a library's outputs.
void saveOutputs(const Library &library, llvm::ArrayRef<Array> outputs,
                 const std::string &folder);

} // namespace rnnc::driver

#endif

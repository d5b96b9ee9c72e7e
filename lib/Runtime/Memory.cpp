#include "System.h"
#include "rnnc/Runtime/Program.h"

using namespace rnnc;

extern "C" const Program rnnc_program;

static constexpr int64_t hugePage = 2 << 20;
// No target has larger base pages.
static constexpr int64_t page = 64 << 10;

static int64_t roundUp(int64_t value, int64_t unit) {
  return (value + unit - 1) / unit * unit;
}

[[gnu::cold]] bool Pages::allocate(int64_t size) {
  bool huge = size >= hugePage / 4;
  int64_t alignment = huge ? hugePage : page;
  // A short tail takes small pages, and wastes none.
  int64_t length = roundUp(size > 0 ? size : 1,
                           size % hugePage >= hugePage / 4 ? hugePage : page);
  auto *mapping =
      static_cast<char *>(mmap(nullptr, length + alignment, protectReadWrite,
                               mapPrivateAnonymous, -1, 0));
  auto address = reinterpret_cast<intptr_t>(mapping);
  if (address == -1)
    return false;
  int64_t skipped = roundUp(address, alignment) - address;
  if (skipped > 0)
    munmap(mapping, skipped);
  munmap(mapping + skipped + length, alignment - skipped);
  data = mapping + skipped;
  bytes = length;
  if (huge)
    madvise(data, bytes, adviseHugePage);
  // A last huge page with much to spare is cut down once it exists. The rest
  // of it stays contiguous, and so spreads evenly over the cache.
  if (int64_t used = roundUp(size, page); huge && length - used > used / 4) {
    *static_cast<volatile char *>(data + used - 1) = 0;
    munmap(data + used, length - used);
    bytes = used;
  }
  return true;
}

[[gnu::cold]] void Pages::release() {
  if (data)
    munmap(data, bytes);
  *this = {};
}

namespace {
/// It holds a process's number, since a forked child lacks the thread that had
/// it. The child then finds no users, and starts the copy again.
struct WeightLock {
  WeightLock() {
    int process = getpid();
    while (__atomic_exchange_n(&holder, process, __ATOMIC_ACQUIRE) == process)
      sched_yield();
  }
  ~WeightLock() { __atomic_store_n(&holder, 0, __ATOMIC_RELEASE); }
  static inline int holder;
};
} // namespace

static Pages weightCopy;
static int64_t weightUsers;

// A file's pages are small and scattered, which costs TLB misses and cache
// conflicts on every step. Large weights therefore move to huge pages.
static bool areWorthCopying() {
  return rnnc_program.weightBytes >= hugePage / 4;
}

[[gnu::cold]] const char *rnnc::acquireWeights() {
  const char *weights = rnnc_program.weights;
  int64_t bytes = rnnc_program.weightBytes;
  if (!areWorthCopying())
    return weights;
  WeightLock lock;
  if (weightUsers == 0) {
    if (!weightCopy.allocate(bytes))
      return nullptr;
    // Piece by piece, so that the weights are never resident twice.
    auto address = reinterpret_cast<intptr_t>(weights);
    int64_t skipped = roundUp(address, page) - address;
    // This also gives them a mapping of their own, so that reading a constant
    // beside them does not bring them back.
    madvise(const_cast<char *>(weights) + skipped,
            (bytes - skipped) / page * page, adviseSequential);
    for (int64_t first = 0; first < bytes; first += hugePage) {
      int64_t end = first + hugePage < bytes ? first + hugePage : bytes;
      __builtin_memcpy(weightCopy.data + first, weights + first, end - first);
      madvise(const_cast<char *>(weights) + skipped,
              (end - skipped) / page * page, adviseDontNeed);
    }
  }
  ++weightUsers;
  return weightCopy.data;
}

[[gnu::cold]] void rnnc::releaseWeights() {
  if (!areWorthCopying())
    return;
  WeightLock lock;
  if (--weightUsers == 0)
    weightCopy.release();
}

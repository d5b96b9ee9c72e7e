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

// No target has smaller pages.
static constexpr int64_t leastPage = 4 << 10;
/// A larger workspace is seldom used in full, and is left to come on demand.
static constexpr int64_t mostTouched = 256 << 20;

[[gnu::cold]] void Pages::touch(int64_t size) const {
  for (int64_t at = 0; at < size && at < mostTouched; at += leastPage)
    *static_cast<volatile char *>(data + at) = 0;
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
static bool areCopied() {
  return rnnc_program.weightBytes >= hugePage / 4 ||
         rnnc_program.numWeightRuns > 1;
}

/// Piece by piece, so that the weights are never resident twice.
[[gnu::cold]] static void copyWeights(char *to) {
  char *stored = const_cast<char *>(rnnc_program.storedWeights);
  auto address = reinterpret_cast<intptr_t>(stored);
  int64_t skipped = roundUp(address, page) - address;
  int64_t inner = (rnnc_program.storedBytes - skipped) / page * page;
  inner = inner > 0 ? inner : 0;
  // This also gives them a mapping of their own, so that reading a constant
  // beside them does not bring them back.
  madvise(stored + skipped, inner, adviseSequential);
  int64_t resident = 0;
  for (int64_t i = 0; i < rnnc_program.numWeightRuns; ++i) {
    auto [offset, bytes] = rnnc_program.weightRuns[i];
    for (int64_t first = 0; first < bytes; first += hugePage) {
      int64_t piece = bytes - first < hugePage ? bytes - first : hugePage;
      __builtin_memcpy(to, stored + offset + first, piece);
      to += piece;
      resident += piece;
      if (resident >= hugePage) {
        madvise(stored + skipped, inner, adviseDontNeed);
        resident = 0;
      }
    }
  }
  madvise(stored + skipped, inner, adviseDontNeed);
}

[[gnu::cold]] const char *rnnc::acquireWeights() {
  if (!areCopied())
    return rnnc_program.storedWeights + rnnc_program.weightRuns[0].offset;
  WeightLock lock;
  if (weightUsers == 0) {
    if (!weightCopy.allocate(rnnc_program.weightBytes))
      return nullptr;
    copyWeights(weightCopy.data);
  }
  ++weightUsers;
  return weightCopy.data;
}

[[gnu::cold]] void rnnc::releaseWeights() {
  if (!areCopied())
    return;
  WeightLock lock;
  if (--weightUsers == 0)
    weightCopy.release();
}

namespace {
/// ELF's two headers, as far as they say where the segments are.
struct FileHeader {
  char before[32];
  int64_t segmentsOffset;
  char between[16];
  uint16_t numSegments;
};
struct Segment {
  static constexpr uint32_t loaded = 1, readable = 4;

  uint32_t type, flags;
  int64_t offset, address, unused, fileBytes, memoryBytes, alignment;
};
} // namespace

// The linker defines it, for the library or the program that holds this code.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[];

[[gnu::cold]] void rnnc::touchLibrary() {
  const auto *header = reinterpret_cast<const FileHeader *>(__ehdr_start);
  const auto *segments =
      reinterpret_cast<const Segment *>(__ehdr_start + header->segmentsOffset);
  const char *weights = rnnc_program.storedWeights;
  int64_t base = 0, touched = 0;
  for (int i = 0; i < header->numSegments; ++i) {
    const Segment &segment = segments[i];
    if (segment.type != Segment::loaded || !(segment.flags & Segment::readable))
      continue;
    if (segment.offset == 0)
      base = segment.address;
    for (int64_t at = segment.address / leastPage * leastPage;
         at < segment.address + segment.fileBytes && touched < mostTouched;
         at += leastPage) {
      const char *place = __ehdr_start + (at - base);
      if (areCopied() && place >= weights &&
          place + leastPage <= weights + rnnc_program.storedBytes)
        continue;
      (void)*static_cast<const volatile char *>(place);
      touched += leastPage;
    }
  }
}

// The few libc functions that the runtime uses. It is compiled for every
// target without that target's headers, so it declares them itself.

#ifndef RNNC_RUNTIME_SYSTEM_H
#define RNNC_RUNTIME_SYSTEM_H

#include <stddef.h>
#include <stdint.h>

extern "C" {
// NOLINTBEGIN(readability-identifier-naming)
void *calloc(size_t, size_t);
void free(void *);
void *mmap(void *, size_t, int, int, int, long);
int munmap(void *, size_t);
int madvise(void *, size_t, int);
int snprintf(char *, size_t, const char *, ...);
char *getenv(const char *);
int strcasecmp(const char *, const char *);
char *strrchr(const char *, int);
int sscanf(const char *, const char *, ...);
int open(const char *, int, ...);
long read(int, void *, size_t);
int close(int);
int getpid();
int sched_yield();
int usleep(unsigned);
void *dlopen(const char *, int);
void *dlsym(void *, const char *);
int dlclose(void *);
unsigned long getauxval(unsigned long);
// NOLINTEND(readability-identifier-naming)
}

namespace rnnc {

constexpr int protectReadWrite = 3, mapPrivateAnonymous = 0x22;
constexpr int adviseSequential = 2, adviseDontNeed = 4, adviseHugePage = 14;
constexpr int openLazy = 1, openNoLoad = 4, openNoDelete = 0x1000;

struct Pages {
  /// Zeroed memory, on huge pages where it fills most of one. False on failure.
  bool allocate(int64_t size);
  void release();

  char *data;
  int64_t bytes;
};

bool cpuSupports(const uint32_t *features);

/// The weights, shared by all contexts. Null if memory is short.
const char *acquireWeights();
void releaseWeights();

/// Returns how many of the `wanted` threads are worth having.
int64_t prepareThreads(int64_t wanted);
/// Whether the OpenMP runtime can start a team in a forked child.
bool survivesFork();
bool isForkedChild();
void findOneDnnThreadControls();

} // namespace rnnc

#endif

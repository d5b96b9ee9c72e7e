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
char *strchr(const char *, int);
char *strstr(const char *, const char *);
long strtol(const char *, char **, int);
void *fopen(const char *, const char *);
char *fgets(char *, int, void *);
int fclose(void *);
int getpid();
long sysconf(int);
long syscall(long, ...);
int clock_gettime(int, void *);
unsigned long pthread_self();
int pthread_getcpuclockid(unsigned long, int *);
int sched_getaffinity(int, size_t, void *);
int sched_getcpu();
int sched_setaffinity(int, size_t, const void *);
int sched_yield();
void *dlopen(const char *, int);
void *dlsym(void *, const char *);
int dlclose(void *);
unsigned long getauxval(unsigned long);
// NOLINTEND(readability-identifier-naming)

/// Returns the mode to restore.
int64_t rnnc_flush_denormals();
void rnnc_set_float_mode(int64_t mode);
void rnnc_pause();
/// From any thread of a call. The first failure stands.
void rnnc_fail(void *context, int status, const char *message);
}

namespace rnnc {

constexpr int protectReadWrite = 3, mapPrivateAnonymous = 0x22;
constexpr int adviseSequential = 2, adviseDontNeed = 4, adviseHugePage = 14;
constexpr int openLazy = 1, openNoLoad = 4, openNoDelete = 0x1000;

struct Pages {
  /// Zeroed memory, on huge pages where it fills most of one. False on failure.
  bool allocate(int64_t size);
  /// Makes new pages exist now, so that no call has to wait for one.
  void touch(int64_t size) const;
  void release();

  char *data;
  int64_t bytes;
};

bool cpuSupports(const uint32_t *features);

/// The weights, shared by all contexts. Null if memory is short.
const char *acquireWeights();
void releaseWeights();
/// Maps the code and the constants now, so that no call has to wait for them.
void touchLibrary();

/// Calls `visit` with each line until it returns false. A missing file has
/// none.
template <typename Visit> void forEachLine(const char *path, Visit visit) {
  void *file = fopen(path, "re");
  if (!file)
    return;
  for (char line[512]; fgets(line, sizeof line, file) && visit(line);)
    ;
  fclose(file);
}

/// Whether the OpenMP runtime can start a team in a forked child.
bool survivesFork();
bool isForkedChild();

} // namespace rnnc

#endif

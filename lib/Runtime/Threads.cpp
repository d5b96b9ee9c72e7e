// Point-to-point waits, and teams from GNU's OpenMP runtime.

#include "System.h"
#include "rnnc/Runtime/Program.h"

extern "C" const rnnc::Program rnnc_program;
extern "C" void rnnc_pause();

/// Whether this process came from `fork`, and has not called `exec`.
static bool isForked() {
  constexpr unsigned forkedWithoutExec = 0x40;
  unsigned flags = 0;
  char status[256] = {};
  if (int file = open("/proc/self/stat", 0); file >= 0) {
    if (read(file, status, sizeof status - 1) > 0)
      // NOLINTNEXTLINE(bugprone-unchecked-*): the kernel writes this number.
      sscanf(strrchr(status, ')'), ") %*c %*d %*d %*d %*d %*d %u", &flags);
    close(file);
  }
  return flags & forkedWithoutExec;
}

// libgomp would wait for the parent's threads. So would libomp with this
// variable, which importing scikit-learn sets.
bool rnnc::survivesFork() {
  return strcasecmp(rnnc_program.openMpLibrary, "libomp.so.5") == 0 &&
         !getenv("KMP_INIT_AT_FORK");
}

bool rnnc::isForkedChild() {
  // Twice the process that last asked, plus its answer.
  static int known;
  int process = getpid(), answer = __atomic_load_n(&known, __ATOMIC_RELAXED);
  if (answer / 2 != process) {
    answer = 2 * process + isForked();
    __atomic_store_n(&known, answer, __ATOMIC_RELAXED);
  }
  return answer % 2;
}

int64_t rnnc::prepareThreads(int64_t wanted) {
  // OpenMP's threads outlive this library, so their code has to.
  void *runtime =
      dlopen(rnnc_program.openMpLibrary, openLazy | openNoLoad | openNoDelete);
  const char *isDynamic = getenv("OMP_DYNAMIC");
  if (!runtime || (isDynamic && strcasecmp(isDynamic, "false") == 0))
    return wanted;
  // Threads that wait for each other at every step each need a core.
  int cores =
      reinterpret_cast<int (*)()>(dlsym(runtime, "omp_get_num_procs"))();
  dlclose(runtime);
  return cores < wanted ? cores : wanted;
}

[[gnu::noinline, gnu::cold]] static void waitPatiently(const int64_t *counter,
                                                       int64_t progress) {
  // Yielding lets a descheduled producer have this core. Sleeping is for one
  // that is held up for longer, as by a CPU quota.
  constexpr int yields = 4000;
  for (int round = 0; __atomic_load_n(counter, __ATOMIC_ACQUIRE) < progress;) {
    if (round < yields) {
      ++round;
      sched_yield();
    } else {
      usleep(50);
    }
  }
}

extern "C" void rnnc_wait(const int64_t *counter, int64_t progress) {
  constexpr int spins = 1000;
  for (int round = 0; __atomic_load_n(counter, __ATOMIC_ACQUIRE) < progress;
       ++round) {
    if (round == spins) {
      waitPatiently(counter, progress);
      return;
    }
    rnnc_pause();
  }
}

extern "C" void rnnc_post(int64_t *counter, int64_t progress) {
  __atomic_store_n(counter, progress, __ATOMIC_RELEASE);
}

// With --openmp gnu these stand in for libomp's entry points, so that a library
// shares its threads with a host such as PyTorch.
extern "C" {
// NOLINTBEGIN(readability-identifier-naming)
void GOMP_parallel(void (*)(void *), void *, unsigned, unsigned);
void GOMP_barrier();
// NOLINTEND(readability-identifier-naming)
int omp_get_thread_num();
int omp_get_num_threads();

int rnnc_gnu_thread_num(void *) { return omp_get_thread_num(); }
int rnnc_gnu_num_threads(void *) { return omp_get_num_threads(); }
void rnnc_gnu_barrier(void *, int) { GOMP_barrier(); }

void rnnc_gnu_fork(void (*body)(int *, int *, void *), void *shared,
                   int threads) {
  struct Region {
    void (*body)(int *, int *, void *);
    void *shared;
  } region = {body, shared};
  GOMP_parallel(
      [](void *opaque) {
        int thread = omp_get_thread_num();
        static_cast<Region *>(opaque)->body(
            &thread, &thread, static_cast<Region *>(opaque)->shared);
      },
      &region, threads, 0);
}
}

// oneDNN asks its OpenMP runtime how many threads to start. Which runtime that
// is depends on the order of loading (PyTorch brings its own), so each one in
// the process is told "one" for the length of a call.

#include "OneDnn.h"

using namespace rnnc;

namespace {
struct ThreadControl {
  int (*get)();
  void (*set)(int);
};
} // namespace

static ThreadControl controls[OnThisThread::numControls];

[[gnu::cold]] void OnThisThread::findControls() {
  const char *names[numControls] = {nullptr, "libgomp.so.1", "libomp.so.5"};
  for (int i = 0; i < numControls; ++i) {
    void *library = dlopen(names[i], openLazy | openNoLoad);
    if (!library)
      continue;
    auto *get =
        reinterpret_cast<int (*)()>(dlsym(library, "omp_get_max_threads"));
    auto *set =
        reinterpret_cast<void (*)(int)>(dlsym(library, "omp_set_num_threads"));
    if (get && set) {
      __atomic_store_n(&controls[i].get, get, __ATOMIC_RELAXED);
      __atomic_store_n(&controls[i].set, set, __ATOMIC_RELEASE);
    }
    dlclose(library);
  }
}

void OnThisThread::enter() {
  for (int i = 0; i < numControls; ++i) {
    if (auto *set = __atomic_load_n(&controls[i].set, __ATOMIC_ACQUIRE)) {
      saved[i] = controls[i].get();
      set(1);
    }
  }
}

void OnThisThread::leave() {
  for (int i = numControls - 1; i >= 0; --i)
    if (saved[i] != 0)
      controls[i].set(saved[i]);
}

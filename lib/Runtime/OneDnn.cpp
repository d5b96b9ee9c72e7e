// oneDNN, held to the calling thread.

#include "System.h"
#include "rnnc/Runtime/Abi.h"

// oneDNN asks its OpenMP runtime how many threads to start. Which runtime that
// is depends on the order of loading (PyTorch brings its own), so each one in
// the process is told "one" for the length of a call.
namespace {
struct ThreadControl {
  int (*get)();
  void (*set)(int);
};
constexpr int numControls = 3;
} // namespace

static ThreadControl controls[numControls];

[[gnu::cold]] void rnnc::findOneDnnThreadControls() {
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

extern "C" int dnnl_sgemm(char, char, int64_t, int64_t, int64_t, float,
                          const float *, int64_t, const float *, int64_t, float,
                          float *, int64_t);
extern "C" void rnnc_fail(void *context, int status, const char *message);

template <typename Product>
static void onThisThread(void *context, Product product) {
  int saved[numControls] = {};
  for (int i = 0; i < numControls; ++i) {
    if (auto *set = __atomic_load_n(&controls[i].set, __ATOMIC_ACQUIRE)) {
      saved[i] = controls[i].get();
      set(1);
    }
  }
  if (product() != 0)
    rnnc_fail(context, RNNC_OUT_OF_MEMORY,
              "oneDNN could not run a matrix product");
  for (int i = numControls - 1; i >= 0; --i)
    if (saved[i] != 0)
      controls[i].set(saved[i]);
}

/// result[rows x columns] = vectors[rows x depth] * weights[columns x depth]^T
extern "C" void rnnc_onednn_product(void *context, int64_t rows,
                                    int64_t columns, int64_t depth,
                                    const float *vectors, const float *weights,
                                    float *result) {
  onThisThread(context, [&] {
    return dnnl_sgemm('N', 'T', rows, columns, depth, 1, vectors, depth,
                      weights, depth, 0, result, columns);
  });
}

/// result[rows x columns] += left[depth x rows]^T * right[depth x columns]
extern "C" void rnnc_onednn_outer_sum(void *context, int64_t rows,
                                      int64_t columns, int64_t depth,
                                      const float *left, int64_t leftStride,
                                      const float *right, int64_t rightStride,
                                      float *result) {
  onThisThread(context, [&] {
    return dnnl_sgemm('T', 'N', rows, columns, depth, 1, left, leftStride,
                      right, rightStride, 1, result, columns);
  });
}

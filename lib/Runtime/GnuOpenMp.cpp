// With --openmp gnu these stand in for libomp's entry points, so that a library
// shares its threads with a host such as PyTorch.

extern "C" {
// NOLINTNEXTLINE(readability-identifier-naming)
void GOMP_parallel(void (*)(void *), void *, unsigned, unsigned);
int omp_get_thread_num();
int omp_get_num_threads();

int rnnc_gnu_thread_num(void *) { return omp_get_thread_num(); }
int rnnc_gnu_num_threads(void *) { return omp_get_num_threads(); }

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

// Measures one core's peak arithmetic rate and read bandwidth.

#include <stddef.h>
#include <time.h>

#if defined(__AVX512F__)
enum { LANES = 16 };
#elif defined(__AVX__)
enum { LANES = 8 };
#else
enum { LANES = 4 };
#endif

// Enough independent chains to hide the latency of a multiply-add.
enum { FMA_CHAINS = 12, READ_UNROLL = 8, FMA_REPEATS = 4096 };

typedef float Vector __attribute__((ext_vector_type(LANES)));

static volatile Vector opaque;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

double flopsPerSecond(double seconds) {
  double start = now(), flops = 0;
  do {
    Vector chains[FMA_CHAINS];
    for (int c = 0; c < FMA_CHAINS; ++c)
      chains[c] = opaque;
    for (int i = 0; i < FMA_REPEATS; ++i)
      for (int c = 0; c < FMA_CHAINS; ++c)
        chains[c] = chains[c] * 0.75f + 1.0f;
    for (int c = 0; c < FMA_CHAINS; ++c) {
      volatile Vector used = chains[c];
      (void)used;
    }
    flops += 2.0 * LANES * FMA_CHAINS * FMA_REPEATS;
  } while (now() - start < seconds);
  return flops / (now() - start);
}

// `data` is aligned to a cache line.
double bytesPerSecond(const volatile Vector *data, size_t size,
                      double seconds) {
  size_t count = size / sizeof(Vector) / READ_UNROLL * READ_UNROLL;
  size_t passes = 1 + (1 << 22) / size; // between looks at the clock
  double start = now(), bytes = 0;
  do {
    for (size_t pass = 0; pass < passes; ++pass)
      for (size_t i = 0; i < count; i += READ_UNROLL)
        for (int c = 0; c < READ_UNROLL; ++c)
          (void)data[i + c];
    bytes += (double)passes * count * sizeof(Vector);
  } while (now() - start < seconds);
  return bytes / (now() - start);
}

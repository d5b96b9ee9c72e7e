// Measures the clock, and what two threads pay to work together. Each probe
// runs for about `seconds`, and returns the seconds that one event takes.

#include <omp.h>
#include <stdatomic.h>
#include <stdbool.h>

enum { LINE = 64, LINES = 512, ADDITIONS = 1 << 16, BATCH = 16 };

static _Alignas(2 * LINE) volatile char lines[LINES][LINE];
static struct {
  _Alignas(2 * LINE) atomic_long round;
} posted[2];

static void post(int thread, long round) {
  atomic_store_explicit(&posted[thread].round, round, memory_order_release);
}

/// Returns false once `thread` has posted a negative round, which ends a probe.
static bool await(int thread, long round) {
  long seen;
  do
    seen = atomic_load_explicit(&posted[thread].round, memory_order_acquire);
  while (seen >= 0 && seen < round);
  return seen >= 0;
}

/// An addition that needs the one before it takes one cycle.
double cycle(double seconds) {
  double start = omp_get_wtime(), count = 0;
  long sum = 0, step = 1;
  __asm__("" : "+r"(step)); // some CPUs add constants in no time
  do {
#pragma clang loop unroll_count(16)
    for (int i = 0; i < ADDITIONS; ++i) {
      sum += step;
      __asm__ volatile("" : "+r"(sum));
    }
    count += ADDITIONS;
  } while (omp_get_wtime() - start < seconds);
  return (omp_get_wtime() - start) / count;
}

/// Thread 1 answers each of thread 0's posts, having written `count` lines.
static void answer(int count) {
  for (long round = 1; await(0, round); ++round) {
    for (int i = 0; i < count; ++i)
      lines[i][0] = (char)round;
    post(1, round);
  }
}

static double withPartner(double (*probe)(double), double seconds, int count) {
  double result = 0;
  post(0, 0);
  post(1, 0);
#pragma omp parallel num_threads(2)
  if (omp_get_thread_num() == 1) {
    answer(count);
  } else if (omp_get_num_threads() == 2) {
    result = probe(seconds);
    post(0, -1);
  }
  return result;
}

static double timeWaits(double seconds) {
  double start = omp_get_wtime();
  long round = 0;
  do {
    for (int i = 0; i < BATCH; ++i) {
      post(0, ++round);
      await(1, round);
    }
  } while (omp_get_wtime() - start < seconds);
  return (omp_get_wtime() - start) / (2.0 * round);
}

static double timeReads(double seconds) {
  double start = omp_get_wtime(), reading = 0;
  long round = 0;
  do {
    post(0, ++round);
    await(1, round);
    reading -= omp_get_wtime();
    for (int i = 0; i < LINES; ++i)
      (void)lines[i][0];
    reading += omp_get_wtime();
  } while (omp_get_wtime() - start < seconds);
  return reading / round / LINES;
}

double handOff(double seconds) { return withPartner(timeWaits, seconds, 0); }

double lineTransfer(double seconds) {
  return withPartner(timeReads, seconds, LINES);
}

double forkAndJoin(double seconds) {
  double start = omp_get_wtime(), count = 0;
  do {
#pragma omp parallel num_threads(2)
    __asm__ volatile("");
    ++count;
  } while (omp_get_wtime() - start < seconds);
  return (omp_get_wtime() - start) / count;
}

/// The tasks form a chain, as a layer's chunks do.
double task(double seconds) {
  double start = omp_get_wtime(), count = 0;
#pragma omp parallel num_threads(2)
#pragma omp single
  do {
    for (int i = 0; i < BATCH; ++i) {
#pragma omp task depend(inout : count) shared(count)
      ++count;
    }
#pragma omp taskwait
  } while (omp_get_wtime() - start < seconds);
  return (omp_get_wtime() - start) / count;
}

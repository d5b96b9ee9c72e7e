// Calls a library under made-up clocks, cores and load, and prints how its team
// answers. Every thread seems to be on the same core.

#define _GNU_SOURCE

#include "net.h"

#include <dlfcn.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { microsecond = 1000, millisecond = 1000000, second = 1000000000 };

static const int64_t sizes[] = {JOB_STEPS, JOB_BATCH};
static atomic_llong wallTime = second;
static atomic_bool losesTime, wasHelped;
static cpu_set_t allowed;
static int sharedCore;
static const char *load = "";

static int isHelper(void) { return gettid() != getpid(); }

// NOLINTBEGIN(readability-*): these stand in for libc's.
int clock_gettime(clockid_t clock, struct timespec *time) {
  long long now = wallTime += losesTime ? millisecond : microsecond;
  if (clock == CLOCK_PROCESS_CPUTIME_ID ||
      (clock == CLOCK_THREAD_CPUTIME_ID && losesTime))
    now = 0;
  *time = (struct timespec){now / second, now % second};
  return 0;
}

int sched_getcpu(void) {
  wasHelped |= isHelper();
  return sharedCore;
}

int sched_setaffinity(pid_t thread, size_t size, const cpu_set_t *cores) {
  if (isHelper())
    puts(CPU_EQUAL(cores, &allowed)     ? "helper may run anywhere"
         : CPU_ISSET(sharedCore, cores) ? "helper stays"
                                        : "helper leaves");
  return (int)syscall(SYS_sched_setaffinity, thread, size, cores);
}

// No core is ever idle, and there is no quota.
FILE *fopen(const char *path, const char *mode) {
  static char times[64];
  snprintf(times, sizeof times, "cpu%d 1 1 1 1 1\n", sharedCore);
  const char *text = !strcmp(path, "/proc/stat")      ? times
                     : !strcmp(path, "/proc/loadavg") ? load
                                                      : NULL;
  if (text)
    return fmemopen((char *)text, strlen(text), mode);
  FILE *(*open)(const char *, const char *) = dlsym(RTLD_NEXT, "fopen");
  return strstr(path, "/cgroup") ? NULL : open(path, mode);
}
// NOLINTEND(readability-*)

static int teamOfCall(void *context) {
  static float x[1 << 16], y[1 << 16];
  wasHelped = 0;
  if (net_descriptor()->run(context, sizes, (void *[]){x, y}) != RNNC_OK)
    _exit(1);
  return 1 + wasHelped;
}

int main(int argc, char **argv) {
  sched_getaffinity(0, sizeof allowed, &allowed);
  while (!CPU_ISSET(sharedCore, &allowed))
    ++sharedCore;
  void *context;
  if (net_descriptor()->create(&context, 2, sizes) != RNNC_OK)
    return 1;
  printf("team of %d\n", teamOfCall(context));
  if (argc == 1)
    return 0;
  load = "9.00 9.00 9.00 9999/9999 1\n";
  losesTime = 1;
  for (int call = 0; call < 20; ++call)
    teamOfCall(context);
  losesTime = 0;
  for (int next = 1; next < argc; ++next) {
    load = argv[next];
    wallTime += 10LL * second;
    printf("team of %d\n", teamOfCall(context));
  }
}

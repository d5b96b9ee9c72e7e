// Uses a library as awkward programs do: host SCENARIO LIBRARY [ARGUMENT].
// Job J reads x from the file xJ, and appends each call's y to the file yJ.
// No OpenMP runtime is linked, so only the library keeps one loaded.

#define _GNU_SOURCE

#include "net.h"

#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define REQUIRE(condition) require(condition, #condition)

enum { callsPerJob = 5, maxFloats = 1 << 16, deadlockSeconds = 20 };

static const int64_t sizes[] = {JOB_STEPS, JOB_BATCH};
static const rnnc_model *model;
static int nextJob;

static void require(int holds, const char *condition) {
  if (holds)
    return;
  fprintf(stderr, "failed: %s\n", condition);
  exit(1);
}

static void *load(const char *path, int scope) {
  void *library = dlopen(path, RTLD_NOW | scope);
  REQUIRE(library != NULL);
  model = ((const rnnc_model *(*)(void))dlsym(library, "rnnc_descriptor"))();
  return library;
}

static void *create(void) {
  void *context;
  REQUIRE(model->create(&context, 0, sizes) == RNNC_OK);
  return context;
}

static FILE *openFile(char letter, int job, const char *mode) {
  char name[16];
  snprintf(name, sizeof name, "%c%d", letter, job);
  FILE *file = fopen(name, mode);
  REQUIRE(file != NULL);
  return file;
}

static void runJob(void *context) {
  int job = __atomic_fetch_add(&nextJob, 1, __ATOMIC_RELAXED);
  FILE *input = openFile('x', job, "rb"), *output = openFile('y', job, "ab");
  float x[maxFloats], y[maxFloats];
  REQUIRE(fread(x, sizeof *x, maxFloats, input) < maxFloats);
  int64_t shape[4];
  model->shape(sizes, 1, shape);
  void *tensors[] = {x, y};
  for (int call = 0; call < callsPerJob; ++call) {
    memset(y, 0xff, sizeof y); // NaN
    REQUIRE(model->run(context, sizes, tensors) == RNNC_OK);
    fwrite(y, sizeof *y, shape[0] * shape[1] * shape[2] * shape[3], output);
  }
  fclose(input);
  fclose(output);
}

static void runJobInNewContext(void) {
  void *context = create();
  runJob(context);
  model->destroy(context);
}

// The last member stays out, so a barrier that bound to the host's team would
// never open.
static void joinUnlessLast(void *arrivals) {
  if (__atomic_fetch_add((int *)arrivals, 1, __ATOMIC_RELAXED) < 2)
    runJobInNewContext();
}

static void callInsideRegion(const char *path, const char *runtimeName) {
  // Global, as if linked. Both runtimes have GNU's entry point.
  void *runtime = dlopen(runtimeName, RTLD_NOW | RTLD_GLOBAL);
  REQUIRE(runtime != NULL);
  void (*parallel)(void (*)(void *), void *, unsigned, unsigned) =
      dlsym(runtime, "GOMP_parallel");
  load(path, RTLD_LOCAL);
  int arrivals = 0;
  parallel(joinUnlessLast, &arrivals, 3, 0);
  REQUIRE(arrivals == 3);
  runJobInNewContext();
}

static void forkAfterUse(const char *path, const char *childsPath) {
  load(path, RTLD_LOCAL);
  void *context = create();
  runJob(context);
  if (fork() == 0) {
    alarm(deadlockSeconds);
    runJob(context);
    load(childsPath, RTLD_LOCAL);
    runJobInNewContext();
    // With this set, libomp's exit handler may wait for the parent's threads.
    if (getenv("KMP_INIT_AT_FORK"))
      _exit(0);
    exit(0);
  }
  int childsStatus;
  REQUIRE(wait(&childsStatus) > 0 && childsStatus == 0);
  nextJob += 2;
  runJob(context);
}

static void unloadAndCarryOn(const char *path, const char *cycles) {
  for (int cycle = 0; cycle < strtol(cycles, NULL, 10); ++cycle) {
    void *library = load(path, RTLD_LOCAL);
    runJobInNewContext();
    REQUIRE(dlclose(library) == 0);
    REQUIRE(dlopen(path, RTLD_NOW | RTLD_NOLOAD) == NULL);
    usleep(20000); // Lets the team's threads run whatever they are left in.
  }
}

static void *startTogether(void *barrier) {
  pthread_barrier_wait(barrier);
  runJobInNewContext();
  return NULL;
}

static void callFromThreads(const char *path, const char *countText) {
  load(path, RTLD_LOCAL);
  int count = strtol(countText, NULL, 10);
  pthread_t threads[count];
  pthread_barrier_t barrier;
  pthread_barrier_init(&barrier, NULL, count);
  for (int index = 0; index < count; ++index)
    REQUIRE(!pthread_create(&threads[index], NULL, startTogether, &barrier));
  for (int index = 0; index < count; ++index)
    pthread_join(threads[index], NULL);
}

static void *runAndKeepCores(void *isPinned) {
  cpu_set_t before, after;
  if (isPinned) {
    CPU_ZERO(&before);
    CPU_SET(sched_getcpu(), &before);
    REQUIRE(sched_setaffinity(0, sizeof before, &before) == 0);
  }
  sched_getaffinity(0, sizeof before, &before);
  runJobInNewContext();
  sched_getaffinity(0, sizeof after, &after);
  REQUIRE(CPU_EQUAL(&before, &after));
  return NULL;
}

// Every other one is pinned, starting with the first.
static void callFromShortLivedThreads(const char *path, const char *count) {
  load(path, RTLD_LOCAL);
  for (int turn = 0; turn < strtol(count, NULL, 10); ++turn) {
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, runAndKeepCores,
                            turn % 2 ? NULL : &thread));
    pthread_join(thread, NULL);
  }
}

static void *createForever(void *unused) {
  for (;;)
    model->destroy(create());
  return unused;
}

static void forkBesideCreate(const char *path, const char *count) {
  load(path, RTLD_LOCAL);
  pthread_t thread;
  REQUIRE(!pthread_create(&thread, NULL, createForever, NULL));
  for (; nextJob < strtol(count, NULL, 10); ++nextJob) {
    usleep(1000);
    if (fork() == 0) {
      alarm(deadlockSeconds);
      runJobInNewContext();
      _exit(0);
    }
    int childsStatus;
    REQUIRE(wait(&childsStatus) > 0 && childsStatus == 0);
  }
  _exit(0);
}

static void *spin(void *unused) {
  for (volatile int isBusy = 1; isBusy;)
    ;
  return unused;
}

static void callBesideBusyThreads(const char *path, const char *count) {
  load(path, RTLD_LOCAL);
  cpu_set_t cores;
  sched_getaffinity(0, sizeof cores, &cores);
  pthread_t thread;
  for (int core = 0; core < CPU_COUNT(&cores); ++core)
    REQUIRE(!pthread_create(&thread, NULL, spin, NULL));
  for (int job = 0; job < strtol(count, NULL, 10); ++job)
    runJobInNewContext();
}

static void requireDenormals(void *unused) {
  volatile float smallestNormal = 0x1p-126F;
  REQUIRE(smallestNormal / 2 > 0 && !unused);
}

static void shareThePool(const char *path, const char *runtimeName) {
  load(path, RTLD_LOCAL);
  runJobInNewContext();
  void (*parallel)(void (*)(void *), void *, unsigned, unsigned) =
      dlsym(dlopen(runtimeName, RTLD_NOW), "GOMP_parallel");
  parallel(requireDenormals, NULL, 3, 0);
}

static void alternateModels(const char *path, const char *otherPath) {
  const char *paths[] = {path, otherPath};
  for (int turn = 0; turn < 4; ++turn) {
    load(paths[turn % 2], RTLD_GLOBAL);
    runJobInNewContext();
  }
}

static void printThreadCount(const char *path) {
  load(path, RTLD_LOCAL);
  runJob(create());
  DIR *tasks = opendir("/proc/self/task");
  int count = 0;
  for (struct dirent *entry; (entry = readdir(tasks));)
    count += entry->d_name[0] != '.';
  closedir(tasks);
  printf("%d\n", count);
}

int main(int argc, char **argv) {
  REQUIRE(argc >= 3);
  alarm(6 * deadlockSeconds);
  const char *scenario = argv[1], *path = argv[2], *argument = argv[3];
  if (!strcmp(scenario, "region"))
    callInsideRegion(path, argument);
  else if (!strcmp(scenario, "fork"))
    forkAfterUse(path, argument);
  else if (!strcmp(scenario, "unload"))
    unloadAndCarryOn(path, argument);
  else if (!strcmp(scenario, "threads"))
    callFromThreads(path, argument);
  else if (!strcmp(scenario, "short-lived"))
    callFromShortLivedThreads(path, argument);
  else if (!strcmp(scenario, "fork-beside"))
    forkBesideCreate(path, argument);
  else if (!strcmp(scenario, "busy"))
    callBesideBusyThreads(path, argument);
  else if (!strcmp(scenario, "pool"))
    shareThePool(path, argument);
  else if (!strcmp(scenario, "alternate"))
    alternateModels(path, argument);
  else if (!strcmp(scenario, "count"))
    printThreadCount(path);
  else
    return 2;
  return 0;
}

// A team is only as quick as its slowest member. So it shrinks when its threads
// keep losing their cores to other tasks, and grows when cores fall idle.

#include "Team.h"
#include "rnnc/Runtime/Program.h"

using namespace rnnc;

extern "C" const Program rnnc_program;

static bool isSet(const char *variable, const char *value) {
  const char *given = getenv(variable);
  return given && strcasecmp(given, value) == 0;
}

static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }

static bool asksOpenMpToPlaceThreads() {
  return (getenv("OMP_PROC_BIND") && !isSet("OMP_PROC_BIND", "false")) ||
         getenv("OMP_PLACES") || getenv("KMP_AFFINITY") ||
         getenv("GOMP_CPU_AFFINITY");
}

[[gnu::cold]] void Team::plan(int64_t asked, int64_t compiledFor) {
  if (const char *setting = getenv("OMP_NUM_THREADS"); setting && asked == 0)
    asked = strtol(setting, nullptr, 10);
  most = asked > 0 ? smaller(asked, compiledFor) : compiledFor;

  // OpenMP's threads outlive this library, so their code has to.
  void *runtime =
      dlopen(rnnc_program.openMpLibrary, openLazy | openNoLoad | openNoDelete);
  isPlacedByOpenMp = runtime && asksOpenMpToPlaceThreads();
  // Merely asking libomp would let it change this thread's cores.
  int64_t cores =
      isPlacedByOpenMp
          ? reinterpret_cast<int (*)()>(dlsym(runtime, "omp_get_num_procs"))()
          : CoreSet::ofThisThread().count();
  if (runtime)
    dlclose(runtime);
  if (most > 1)
    cores = coresInQuota(cores > 0 ? cores : most);
  adapts = !isSet("OMP_DYNAMIC", "false");
  if (adapts && most > 1)
    most = smaller(most, cores);
  size = most;
  // Waking a thread takes so long that a wait between running ones must not
  // lead to sleep.
  patience =
      most > cores || isSet("OMP_WAIT_POLICY", "passive") ? 0 : millisecond;
  regionsToTime = adapts;
  mindsFork = !survivesFork();
}

static constexpr int64_t shortestHold = 50 * millisecond;

/// Where OpenMP binds the caller to one core, the team has the others.
static CoreSet coresOf(const Team &team) {
  CoreSet cores = team.callersCores;
  if (team.isPlacedByOpenMp)
    __builtin_memset(&cores, 0xFF, sizeof cores);
  return cores;
}

[[gnu::cold]] void Team::shrink() {
  size = smaller(size, granted) / 2;
  debt = 0;
  sampledAt = now();
  availableThen = coresOf(*this).availableTime();
  // The process's own threads can compete too, which only trying shows.
  constexpr int64_t soon = 1000 * millisecond, longestHold = 64 * shortestHold;
  hold = hold > 0 && sampledAt - grownAt < soon ? smaller(2 * hold, longestHold)
                                                : shortestHold;
  reviewAt = sampledAt + hold;
}

/// The cores that were free on average since the last sample. 0 if that is too
/// recent.
[[gnu::cold]] int64_t Team::coresFreeOfLate(int64_t time) {
  int64_t interval = time - sampledAt;
  // With hundreds of cores, the reading itself takes a while.
  if (interval < shortestHold + 100 * readingTime)
    return 0;
  int64_t available = coresOf(*this).availableTime(),
          gain = available - availableThen;
  sampledAt = time;
  availableThen = available;
  readingTime = smaller(now() - time, millisecond);
  // The system counts idle time in coarse ticks, so nearly a core is a core.
  return available < 0 ? most : (gain + interval / 3) / interval;
}

[[gnu::cold]] void Team::review() {
  int64_t time = now(), cores = coresFreeOfLate(time);
  // Work that only takes turns with the calls spoils the average, yet leaves
  // the cores free whenever they are needed.
  if (int64_t others = otherRunnableTasks(); others >= 0)
    cores = larger(cores,
                   (isPlacedByOpenMp ? most : callersCores.count()) - others);
  if (cores > size) {
    size = smaller(cores, most);
    grownAt = time;
  }
  reviewAt = time + 10 * millisecond;
}

int64_t Team::sizeForCall() {
  if (isAbandoned)
    isAbandoned = false;
  if (mindsFork && isForkedChild())
    return 1;
  if (size < most && now() >= reviewAt)
    review();
  return size;
}

void Team::record(int64_t elapsed, int64_t lost) {
  // A fifth of the time may be lost, and now and then a few time slices more.
  debt += lost - elapsed / 5;
  if (debt < 0)
    debt = 0;
  if (debt > 8 * millisecond)
    shrink();
}

// Threads that take turns with other tasks can lose a time slice at each step.
void Team::judgeBeforeSleep(Member &member) {
  if (!mayAbandon)
    return;
  int64_t time = now(), before = member.absent;
  member.absent = time - now(ThreadClock) - member.sleeping;
  if (before == 0)
    return;
  int64_t lost = __atomic_add_fetch(&lostInRegion, member.absent - before,
                                    __ATOMIC_RELAXED);
  if (lost > 3 * millisecond && 6 * lost > (time - openedAt) * size)
    __atomic_store_n(&isAbandoned, true, __ATOMIC_RELAXED);
}

// Generated code calls the rest, with its context.

extern "C" bool rnnc_goes_on(const Team *team) { return team->goesOn(); }

/// OpenMP's tasks cannot be abandoned, since all threads must meet after them.
extern "C" void rnnc_open_team(Team *team, int64_t hasTasks) {
  team->openedAt = now();
  team->mayAbandon = team->adapts && !hasTasks;
  if (team->lostInRegion != 0)
    team->lostInRegion = 0;
  // A thread that starts now inherits this mode, and keeps it for good.
  rnnc_set_float_mode(team->callersFloatMode);
  team->arrivals = {};
  // libomp gives a thread that it has not seen the cores of the first it saw.
  int caller = 0;
  pthread_getcpuclockid(pthread_self(), &caller);
  team->restoresCores = caller != team->caller && !team->isPlacedByOpenMp;
  team->caller = caller;
  if (team->restoresCores)
    team->callersCores = CoreSet::ofThisThread();
  if (team->regionsToTime > 0) {
    team->occupied = {};
    team->occupied.claimThisCore();
  }
}

/// Linux may wake a thread on its waker's core although another is idle, and
/// takes milliseconds to part them. That would pass for a busy machine.
static void takeOwnCore(Team &team) {
  if (team.isPlacedByOpenMp || team.occupied.claimThisCore())
    return;
  team.occupied.moveThisThreadOut();
  team.occupied.claimThisCore();
}

extern "C" void rnnc_join_team(Team *team, int64_t thread, int64_t size) {
  Member &member = team->members[thread];
  member = {};
  member.floatMode = rnnc_flush_denormals();
  if (thread == 0) {
    team->granted = size;
    if (team->restoresCores)
      team->callersCores.bindThisThread();
  }
  if (team->regionsToTime > 0) {
    if (thread != 0)
      takeOwnCore(*team);
    member.joinedAt = now();
    member.running = -now(ThreadClock);
    member.absent = member.joinedAt + member.running;
  }
}

extern "C" void rnnc_leave_team(Team *team, int64_t thread) {
  Member &member = team->members[thread];
  if (team->regionsToTime > 0) {
    member.running += now(ThreadClock);
    member.leftAt = now();
  }
  rnnc_set_float_mode(member.floatMode);
}

/// The time in which members could have run, and had no core.
static int64_t timeLost(const Team &team) {
  int64_t sum = 0;
  for (int64_t thread = 0; thread < team.granted; ++thread) {
    const Member &member = team.members[thread];
    int64_t start = smaller(member.joinedAt, team.members[0].joinedAt);
    int64_t lost = member.leftAt - start - member.running - member.sleeping;
    // Less than this is what an idle core takes to wake.
    sum += lost > 250 * microsecond ? lost : 0;
  }
  return sum;
}

extern "C" void rnnc_close_team(Team *team) {
  rnnc_flush_denormals();
  if (!team->adapts || team->granted < 2)
    return;
  if (team->isAbandoned)
    return team->shrink();
  int64_t elapsed = now() - team->openedAt;
  if (team->regionsToTime > 0) {
    team->record(elapsed, timeLost(*team));
    --team->regionsToTime;
  }
  // Timing takes system calls, which short regions cannot afford. One that lost
  // a time slice is not short.
  if (elapsed > 500 * microsecond)
    team->regionsToTime = 256;
}

// Point-to-point waits and barriers. A thread spins while the other is likely
// to be running, and then sleeps. It never yields: beside a busy process, each
// yield would give away a whole time slice.

#include "Team.h"

using namespace rnnc;

#ifdef __x86_64__
static constexpr long futex = 202;
#else
static constexpr long futex = 98;
#endif
static constexpr long privateWait = 128, privateWake = 129;

static bool hasReached(const Counter *counter, int64_t progress) {
  return __atomic_load_n(&counter->progress, __ATOMIC_ACQUIRE) >= progress;
}

static bool spinsUntil(const Counter *counter, int64_t progress) {
  constexpr int spins = 256;
  for (int round = 0; !hasReached(counter, progress); ++round) {
    if (round == spins)
      return false;
    rnnc_pause();
  }
  return true;
}

/// Returns how long it was until it was called for.
static int64_t sleepOnce(Counter *counter, int64_t progress) {
  int32_t wakings = __atomic_load_n(&counter->wakings, __ATOMIC_SEQ_CST);
  int64_t awaited = 0;
  while (!__atomic_compare_exchange_n(&counter->awaited, &awaited, progress,
                                      true, __ATOMIC_SEQ_CST,
                                      __ATOMIC_SEQ_CST) &&
         (awaited == 0 || awaited > progress))
    ;
  if (hasReached(counter, progress))
    return 0;
  // A post has no fence, so it can just miss `awaited`. The time limit costs
  // less than a fence in every post would.
  int64_t limit[] = {0, 2 * millisecond}, start = now();
  syscall(futex, &counter->wakings, privateWait, wakings, limit);
  int64_t wokenAt = __atomic_load_n(&counter->wokenAt, __ATOMIC_RELAXED);
  return (wokenAt > start ? wokenAt : now()) - start;
}

[[gnu::noinline, gnu::cold]] static void
waitLong(Counter *counter, int64_t progress, Team *team, int64_t thread) {
  for (int64_t end = now() + team->patience; now() < end;)
    if (spinsUntil(counter, progress) || !team->goesOn())
      return;
  Member &member = team->members[thread];
  team->judgeBeforeSleep(member);
  while (!hasReached(counter, progress) && team->goesOn())
    member.sleeping += sleepOnce(counter, progress);
}

[[gnu::noinline, gnu::cold]] static void wake(Counter *counter) {
  __atomic_store_n(&counter->awaited, 0, __ATOMIC_SEQ_CST);
  __atomic_store_n(&counter->wokenAt, now(), __ATOMIC_RELAXED);
  __atomic_fetch_add(&counter->wakings, 1, __ATOMIC_SEQ_CST);
  syscall(futex, &counter->wakings, privateWake, __INT_MAX__);
}

static void wakeIfAwaited(Counter *counter, int64_t progress) {
  int64_t awaited = __atomic_load_n(&counter->awaited, __ATOMIC_RELAXED);
  if (awaited != 0 && awaited <= progress)
    wake(counter);
}

extern "C" void rnnc_wait(Counter *counter, int64_t progress, Team *team,
                          int64_t thread) {
  if (team->goesOn() && !spinsUntil(counter, progress))
    waitLong(counter, progress, team, thread);
}

extern "C" void rnnc_post(Counter *counter, int64_t progress) {
  __atomic_store_n(&counter->progress, progress, __ATOMIC_RELEASE);
  wakeIfAwaited(counter, progress);
}

extern "C" void rnnc_barrier(Team *team, int64_t thread, int64_t size) {
  Counter *arrivals = &team->arrivals;
  wakeIfAwaited(arrivals,
                __atomic_add_fetch(&arrivals->progress, 1, __ATOMIC_ACQ_REL));
  rnnc_wait(arrivals, ++team->members[thread].barriers * size, team, thread);
}

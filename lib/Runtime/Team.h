// A context's threads: how many it may have, how they wait for each other, and
// how many are worth having now. Times are in nanoseconds.

#ifndef RNNC_RUNTIME_TEAM_H
#define RNNC_RUNTIME_TEAM_H

#include "System.h"

namespace rnnc {

constexpr int64_t microsecond = 1000, millisecond = 1000 * microsecond;

enum Clock { WallClock = 1, ProcessClock = 2, ThreadClock = 3 };

inline int64_t now(Clock clock = WallClock) {
  int64_t time[2] = {};
  clock_gettime(clock, time);
  return time[0] * 1000 * millisecond + time[1];
}

/// The cores that a thread may run on.
struct CoreSet {
  /// Empty if the system has more cores than this holds.
  static CoreSet ofThisThread();
  void bindThisThread() const;
  int64_t count() const;
  /// The time that these cores have spent idle, or in this process. Negative if
  /// the system does not say.
  int64_t availableTime() const;
  /// Adds the core that this thread is on, from any thread. False if the set
  /// had it already.
  bool claimThisCore();
  /// Moves this thread to a core outside the set, if it may run on any.
  void moveThisThreadOut() const;

  uint64_t bits[64];
};

/// The other tasks of the whole system that want a core at this moment.
/// Negative if the system does not say.
int64_t otherRunnableTasks();

/// The whole cores that the process's cgroups allow it, or else `unlimited`.
int64_t coresInQuota(int64_t unlimited);

/// Two cache lines, since neighbouring lines are fetched in pairs.
constexpr int linePair = 128;

/// One thread's progress, which others wait for. It starts as zeros.
struct Counter {
  int64_t progress;
  /// The least progress that a sleeping thread needs, or 0.
  int64_t awaited;
  int64_t wokenAt;
  /// The futex.
  int32_t wakings;
};

struct alignas(linePair) Member {
  int64_t floatMode, barriers;
  int64_t joinedAt, leftAt;
  /// Its time on a core, and its time asleep before it was called for.
  int64_t running, sleeping;
  /// Its time neither on a core nor asleep, as of its last sleep. It counts
  /// from no particular start, and is 0 until it is known.
  int64_t absent;
};

/// A context starts with its team, and as zeros.
struct Team {
  /// `asked` 0 means the default, of at most `compiledFor`.
  void plan(int64_t asked, int64_t compiledFor);
  int64_t sizeForCall();
  /// Takes account of a region in which threads lost time to other tasks.
  void record(int64_t elapsed, int64_t lost);
  void shrink();
  /// Abandons the call if starting again with fewer threads would be quicker.
  void judgeBeforeSleep(Member &member);
  bool goesOn() const {
    return !__atomic_load_n(&isAbandoned, __ATOMIC_RELAXED);
  }

  Member *members;
  /// The most threads, those that calls take now, and those in this region.
  int64_t most, size, granted;
  /// How long a thread spins before it sleeps.
  int64_t patience;
  int64_t callersFloatMode, openedAt;
  /// So many regions are still to be timed thread by thread.
  int64_t regionsToTime;
  bool adapts, mindsFork, isPlacedByOpenMp, restoresCores, mayAbandon;
  /// The clock of the thread that opened the last region, which identifies it.
  int caller;
  CoreSet callersCores;
  /// The cores on which members joined this region, if it is timed.
  alignas(linePair) CoreSet occupied;
  alignas(linePair) Counter arrivals;
  /// Once this is set, waits return at once and no further work starts.
  alignas(linePair) bool isAbandoned;
  int64_t lostInRegion;

private:
  int64_t coresFreeOfLate(int64_t time);
  void review();

  alignas(linePair) int64_t debt;
  int64_t grownAt, hold, reviewAt, sampledAt, availableThen, readingTime;
};

} // namespace rnnc

#endif

// What Linux says of the cores that this process can have.

#include "Team.h"

using namespace rnnc;

CoreSet CoreSet::ofThisThread() {
  CoreSet cores = {};
  sched_getaffinity(0, sizeof cores, &cores);
  return cores;
}

void CoreSet::bindThisThread() const {
  sched_setaffinity(0, sizeof *this, this);
}

[[gnu::cold]] int64_t CoreSet::count() const {
  int64_t sum = 0;
  for (uint64_t word : bits)
    sum += __builtin_popcountll(word);
  return sum;
}

bool CoreSet::claimThisCore() {
  unsigned core = sched_getcpu();
  if (core >= 8 * sizeof bits)
    return true;
  uint64_t bit = uint64_t{1} << core % 64;
  return !(__atomic_fetch_or(&bits[core / 64], bit, __ATOMIC_RELAXED) & bit);
}

[[gnu::cold]] void CoreSet::moveThisThreadOut() const {
  CoreSet allowed = ofThisThread(), others = allowed;
  for (size_t word = 0; word < sizeof bits / sizeof *bits; ++word)
    others.bits[word] &= ~__atomic_load_n(&bits[word], __ATOMIC_RELAXED);
  if (others.count() == 0)
    return;
  others.bindThisThread();
  allowed.bindThisThread();
}

[[gnu::cold]] int64_t rnnc::otherRunnableTasks() {
  long runnable = 0;
  forEachLine("/proc/loadavg", [&](const char *line) {
    // NOLINTNEXTLINE(bugprone-unchecked-*): the kernel writes this.
    sscanf(line, "%*s %*s %*s %ld", &runnable);
    return false;
  });
  return runnable - 1;
}

[[gnu::cold]] int64_t CoreSet::availableTime() const {
  int64_t ticks = 0;
  forEachLine("/proc/stat", [&](const char *line) {
    unsigned core = 0;
    long idle = 0, awaitingDisk = 0;
    // The first line, of all cores together, has a space for a number.
    if (line[3] != ' ' &&
        // NOLINTNEXTLINE(bugprone-unchecked-*): the kernel writes these.
        sscanf(line, "cpu%u %*d %*d %*d %ld %ld", &core, &idle,
               &awaitingDisk) == 3 &&
        core < 8 * sizeof bits && (bits[core / 64] >> core % 64 & 1))
      ticks += idle + awaitingDisk;
    return line[0] == 'c';
  });
  constexpr int ticksInASecond = 2;
  return ticks == 0 ? -1
                    : ticks * (1000 * millisecond / sysconf(ticksInASecond)) +
                          now(ProcessClock);
}

/// Reads up to two numbers. What is no number, as "max" is, gives 0.
[[gnu::cold]] static void readNumbers(const char *root, const char *group,
                                      const char *name, long *numbers) {
  char path[640];
  snprintf(path, sizeof path, "/sys/fs/cgroup%s%s/%s", root, group, name);
  forEachLine(path, [&](char *line) {
    numbers[0] = strtol(line, &line, 10);
    numbers[1] = strtol(line, nullptr, 10);
    return false;
  });
}

/// A quota may stand on the group or on any above it. In a container, the mount
/// has only the top of that path.
[[gnu::cold]] static int64_t coresOfGroup(char *group, bool isUnified,
                                          int64_t cores) {
  for (char *end = strchr(group, '\n'); end; end = strrchr(group, '/')) {
    *end = 0;
    long quotaAndPeriod[3] = {};
    if (isUnified) {
      readNumbers("", group, "cpu.max", quotaAndPeriod);
    } else {
      readNumbers("/cpu", group, "cpu.cfs_quota_us", quotaAndPeriod);
      readNumbers("/cpu", group, "cpu.cfs_period_us", quotaAndPeriod + 1);
    }
    auto [quota, period, unused] = quotaAndPeriod;
    if (quota > 0 && period > 0 && quota / period < cores)
      cores = quota < period ? 1 : quota / period;
  }
  return cores;
}

[[gnu::cold]] int64_t rnnc::coresInQuota(int64_t unlimited) {
  int64_t cores = unlimited;
  // Each line is NUMBER:CONTROLLERS:GROUP, without controllers in version 2.
  forEachLine("/proc/self/cgroup", [&](char *line) {
    char *controllers = strchr(line, ':');
    char *group = controllers ? strchr(controllers + 1, ':') : nullptr;
    if (!group)
      return true;
    bool isUnified = group == controllers + 1;
    *controllers = *group = ',';
    if (isUnified || strstr(controllers, ",cpu,"))
      cores = coresOfGroup(group + 1, isUnified, cores);
    return true;
  });
  return cores;
}

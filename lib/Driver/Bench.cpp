// rnnc bench: the time of a call, and where it goes.

#include "IdleFlags.h"

#include "rnnc/Runtime/Program.h"
#include "rnnc/Support/Units.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/Support/FormatVariadic.h"

#include <atomic>
#include <chrono>
#include <csignal>
#include <filesystem>

using namespace llvm;
using namespace rnnc;
using namespace rnnc::driver;
using namespace std::chrono_literals;

/// Sorted.
static std::vector<double>
timeCalls(Call &call, std::chrono::milliseconds duration, size_t leastCalls) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> seconds;
  for (auto start = Clock::now(), last = start;
       last - start < duration || seconds.size() < leastCalls;) {
    call.run();
    auto before = std::exchange(last, Clock::now());
    seconds.push_back(std::chrono::duration<double>(last - before).count());
  }
  llvm::sort(seconds);
  return seconds;
}

namespace {
/// While it lives, timers count what each thread is doing. They interrupt all
/// threads at once: otherwise the others would be seen waiting for the one.
class Sampler {
public:
  explicit Sampler(const Library &library);
  ~Sampler() {
    llvm::for_each(timers, timer_delete);
    std::ignore = std::signal(SIGALRM, SIG_IGN);
  }

  std::vector<const int32_t *> slots;
  std::vector<std::atomic<int64_t>> counts;

private:
  static void takeSample(int) {
    for (const int32_t *slot : running->slots)
      ++running->counts[__atomic_load_n(slot, __ATOMIC_RELAXED)];
  }
  static inline Sampler *running;
  std::vector<timer_t> timers;
};

using Shares = std::vector<std::pair<std::string, double>>;
} // namespace

Sampler::Sampler(const Library &library)
    : slots(library.activities()), counts(library.descriptor().num_activities) {
  running = this;
  std::ignore = std::signal(SIGALRM, takeSample);
  constexpr long nanosecondsApart = 397'000;
  itimerspec times = {{0, nanosecondsApart}, {}};
  clock_gettime(CLOCK_MONOTONIC, &times.it_value);
  for (const auto &task :
       std::filesystem::directory_iterator("/proc/self/task")) {
    sigevent event = {.sigev_signo = SIGALRM, .sigev_notify = SIGEV_THREAD_ID};
    event._sigev_un._tid = std::stoi(task.path().filename());
    if (timer_t timer = {}; timer_create(CLOCK_MONOTONIC, &event, &timer) == 0)
      timer_settime(timers.emplace_back(timer), TIMER_ABSTIME, &times, nullptr);
  }
}

static void printShares(StringRef title, Shares shares, double seconds) {
  llvm::stable_sort(
      shares, [](const auto &a, const auto &b) { return a.second > b.second; });
  outs() << "\n" << title << ":\n";
  for (const auto &[name, share] : shares)
    if (share > 0)
      outs() << formatv("{0,7:P1}  {1}  {2}\n", share, name,
                        describeTime(share * seconds));
}

static void profile(const Library &library, Call &call, double callSeconds) {
  Sampler sampler(library);
  timeCalls(call, 1000ms, 1);
  std::vector<int64_t> counts(sampler.counts.begin(), sampler.counts.end());
  auto total = static_cast<double>(std::max<int64_t>(sum_of(counts), 1));
  double seconds = callSeconds * static_cast<double>(sampler.slots.size());

  Shares statements;
  std::map<std::string, double> sources;
  for (size_t index = Waiting + 1; index < counts.size(); ++index) {
    const rnnc_activity &activity = library.descriptor().activities[index];
    double share = static_cast<double>(counts[index]) / total;
    StringRef source = *activity.source ? activity.source : "no source";
    statements.emplace_back(formatv("{0} ({1})", activity.name, source), share);
    sources[source.str()] += share;
  }
  outs() << formatv("threads: {0}, whose times add up below\n",
                    sampler.slots.size());
  for (int index : {Waiting, Idle}) {
    double share = static_cast<double>(counts[index]) / total;
    outs() << formatv("{0}: {1:P1}, {2}\n",
                      library.descriptor().activities[index].name, share,
                      describeTime(share * seconds));
  }
  printShares("by statement", statements, seconds);
  printShares("by source", {sources.begin(), sources.end()}, seconds);
}

static void bench(Library &library, const CallOptions &options, bool profiles) {
  Call call(library, options, Filling::ForTiming);
  timeCalls(call, 100ms, 1);
  std::vector<double> seconds = timeCalls(call, 700ms, 3);
  double median = seconds[seconds.size() / 2];
  outs() << formatv("sizes: {0}\nmedian: {1} (fastest {2}, {3} "
                    "calls)\nworkspace: {4} bytes\n",
                    call.describeSizes(), describeTime(median),
                    describeTime(seconds.front()), seconds.size(),
                    library.descriptor().workspace_bytes(call.sizes.data()));
  if (profiles)
    profile(library, call, median);
}

void driver::benchLibrary(const Request &request) {
  Library library(request.path, request.threads);
  warnOfIdleFlags(request, library);
  bench(library, request.call, request.profile);
  if (library.hasGradients()) {
    outs() << "\nbackward:\n";
    bench(library.backward(), request.call, request.profile);
  }
}

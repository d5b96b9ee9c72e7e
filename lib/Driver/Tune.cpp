// --tune: the simulator draws up short lists, and timings decide. One decision
// is changed at a time, and a change has to win twice.

#include "Tune.h"

#include "rnnc/Support/Units.h"
#include "llvm/Support/xxhash.h"

#include <chrono>
#include <set>

using namespace llvm;
using namespace rnnc;
using namespace rnnc::driver;

namespace {
/// A library that is ready to be timed.
class Trial {
public:
  Trial(const CompileOptions &options, std::string change,
        ArrayRef<OutputFile> files, const CallOptions &sizes);
  /// The median of the calls in a short turn.
  double seconds();

  CompileOptions options;
  std::string change;

private:
  std::unique_ptr<Library> library;
  std::vector<Call> calls;
};

class Tuner {
public:
  explicit Tuner(const Request &request);
  CompileOptions run();

private:
  /// Null if it gives a library that was tried already.
  std::unique_ptr<Trial> build(const CompileOptions &options,
                               const Twine &change);
  /// The one that takes the place of `best`, if any.
  std::optional<size_t> race(std::vector<std::unique_ptr<Trial>> trials);
  std::optional<size_t> race(size_t part,
                             ArrayRef<const Candidate *> candidates);
  void tuneSchedule(size_t part, ArrayRef<Candidate> candidates);
  void tuneBlocking();

  const Request &request;
  ScratchFolder folder;
  std::set<uint64_t> tried;
  std::unique_ptr<Trial> best;
};
} // namespace

Trial::Trial(const CompileOptions &options, std::string change,
             ArrayRef<OutputFile> files, const CallOptions &sizes)
    : options(options), change(std::move(change)) {
  orRefuse(writeFiles(files));
  library = std::make_unique<Library>(files[0].path, 0);
  calls.emplace_back(*library, sizes, Filling::ForTiming);
  if (library->hasGradients())
    calls.emplace_back(library->backward(), sizes, Filling::ForTiming);
  seconds();
}

static double medianOf(std::vector<double> values) {
  llvm::sort(values);
  return values[values.size() / 2];
}

double Trial::seconds() {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds turn(25);
  std::vector<double> times;
  for (auto start = Clock::now(), last = start; last - start < turn;) {
    for (Call &call : calls)
      call.run();
    auto before = std::exchange(last, Clock::now());
    times.push_back(std::chrono::duration<double>(last - before).count());
  }
  return medianOf(times);
}

Tuner::Tuner(const Request &request) : request(request) {
  CompileOptions options = request.compile;
  options.isQuiet = true;
  best = build(options, "");
}

std::unique_ptr<Trial> Tuner::build(const CompileOptions &options,
                                    const Twine &change) {
  std::vector<OutputFile> files =
      Session(request.path, options).emit(Form::Lib, folder / "libtrial.so");
  if (!tried.insert(xxh3_64bits(files[0].contents)).second)
    return nullptr;
  files.resize(1);
  files[0].path = folder / ("libtrial" + Twine(tried.size()) + ".so");
  return std::make_unique<Trial>(options, change.str(), files, request.call);
}

/// Each one's time over that of `standard`, from turns that alternate.
static std::vector<double>
ratiosTo(Trial &standard, ArrayRef<std::unique_ptr<Trial>> trials, int rounds) {
  std::vector<std::vector<double>> ratios(trials.size());
  for (int round = 0; round < rounds; ++round) {
    double before = standard.seconds();
    for (auto [trial, own] : zip(trials, ratios)) {
      double seconds = trial->seconds(), after = standard.seconds();
      own.push_back(2 * seconds / (std::exchange(before, after) + after));
    }
  }
  std::vector<double> medians;
  llvm::transform(ratios, std::back_inserter(medians), medianOf);
  return medians;
}

std::optional<size_t> Tuner::race(std::vector<std::unique_ptr<Trial>> trials) {
  constexpr int firstRounds = 7, finalRounds = 15;
  constexpr double clearWin = 0.985;
  SmallVector<size_t> places;
  for (auto [place, trial] : enumerate(trials))
    if (trial)
      places.push_back(place);
  llvm::erase(trials, nullptr);
  std::vector<double> ratios = ratiosTo(*best, trials, firstRounds);
  size_t winner = llvm::min_element(ratios) - ratios.begin();
  if (trials.empty() || ratios[winner] > clearWin)
    return std::nullopt;
  double ratio = ratiosTo(*best, trials[winner], finalRounds)[0];
  if (ratio > clearWin)
    return std::nullopt;
  best = std::move(trials[winner]);
  errs() << formatv("rnnc: tuning: {0}: {1:f2}x as fast\n", best->change,
                    1 / ratio);
  return places[winner];
}

std::optional<size_t> Tuner::race(size_t part,
                                  ArrayRef<const Candidate *> candidates) {
  std::vector<std::unique_ptr<Trial>> trials;
  for (const Candidate *candidate : candidates) {
    CompileOptions options = best->options;
    options.pins.emplace_back(part, candidate->pin);
    trials.push_back(build(options, candidate->pin.plan + ": " +
                                        candidate->family + "; chunks of " +
                                        Twine(candidate->chunk) + " steps"));
  }
  return race(std::move(trials));
}

/// First the kinds of schedule, and then the winner's chunks.
void Tuner::tuneSchedule(size_t part, ArrayRef<Candidate> candidates) {
  constexpr size_t mostTrials = 5;
  constexpr double hopeless = 1.6;
  auto promising = [&](auto isWanted) {
    std::vector<const Candidate *> chosen;
    for (const Candidate &candidate : candidates)
      if (chosen.size() < mostTrials &&
          candidate.seconds <= hopeless * candidates[0].seconds &&
          isWanted(candidate))
        chosen.push_back(&candidate);
    return chosen;
  };
  const Candidate *leader = candidates.data();
  std::set<std::string> families = {leader->family};
  auto kinds = promising(
      [&](const Candidate &one) { return families.insert(one.family).second; });
  if (std::optional<size_t> winner = race(part, kinds))
    leader = kinds[*winner];
  race(part, promising([&](const Candidate &one) {
         return one.family == leader->family && &one != leader;
       }));
}

void Tuner::tuneBlocking() {
  auto vary = [&](auto field, auto values, const char *what) {
    std::vector<std::unique_ptr<Trial>> trials;
    for (auto value : values) {
      CompileOptions options = best->options;
      options.pipeline.blocking.*field = value;
      trials.push_back(build(options, formatv(what, value)));
    }
    race(std::move(trials));
  };
  vary(&BlockPassOptions::rows, std::array{48, 384},
       "at most {0} rows in a call");
  vary(&BlockPassOptions::tileRows, std::array{4, 8},
       "register tiles of at most {0} rows");
  vary(&BlockPassOptions::prefetches, std::array{false}, "prefetching: {0}");
}

CompileOptions Tuner::run() {
  Session session(request.path, best->options);
  std::vector<int64_t> sizes(session.signature().sizes.size(), -1);
  chooseSizes(sizes, session.signature().sizes, request.call.sizes,
              Filling::ForTiming);
  errs() << "rnnc: tuning: a call takes " << describeTime(best->seconds());
  for (auto [name, size] : zip(session.signature().sizes, sizes))
    errs() << ", " << name << " = " << size;
  errs() << "\n";

  auto systems = session.listCandidates(sizes);
  auto secondsOf = [](const auto &system) { return system.second[0].seconds; };
  llvm::stable_sort(systems, [&](const auto &a, const auto &b) {
    return secondsOf(a) > secondsOf(b);
  });
  // A change to a smaller one would be lost in the noise of the whole.
  constexpr double leastShare = 0.15;
  double total = sum_of(map_range(systems, secondsOf));
  for (const auto &system : systems)
    if (secondsOf(system) >= leastShare * total)
      tuneSchedule(system.first, system.second);
  tuneBlocking();
  errs() << formatv("rnnc: tuning: timed {0} libraries\n", tried.size());
  CompileOptions options = best->options;
  options.isQuiet = false;
  return options;
}

CompileOptions driver::tune(const Request &request) try {
  return Tuner(request).run();
} catch (const LibraryError &error) {
  refuse("--tune has to run the model on this machine: {0}", error.what());
}

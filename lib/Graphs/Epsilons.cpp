// Takes the cycles out of the arcs that read nothing, so that a search can
// follow those arcs in one pass, in the order of their states.

#include "rnnc/Graphs/Fst.h"
#include "rnnc/Support/Error.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"

#include <cmath>

using namespace llvm;
using namespace rnnc;

static bool isEpsilon(const Fst::Arc &arc) {
  return arc.input == 0 && arc.cost < Fst::impossible;
}

/// Tarjan's method. Visits each set of states that reach each other by
/// epsilons, after all the sets that it leads to.
static void forEachComponent(const Fst &fst,
                             function_ref<void(ArrayRef<int32_t>)> visit) {
  constexpr int32_t unseen = -1, finished = INT32_MAX;
  struct Frame {
    int32_t state, place;
    ArrayRef<Fst::Arc> arcs;
  };
  // The lowest place in `open` that each state is known to reach.
  std::vector<int32_t> lowest(fst.numStates(), unseen);
  SmallVector<int32_t> open;
  SmallVector<Frame> path;
  auto enter = [&](int32_t state) {
    lowest[state] = static_cast<int32_t>(open.size());
    open.push_back(state);
    path.push_back({state, lowest[state], fst.arcsOf(state)});
  };
  for (int32_t root = fst.numStates() - 1; root >= 0; --root) {
    if (lowest[root] == unseen)
      enter(root);
    while (!path.empty()) {
      auto &[state, place, arcs] = path.back();
      if (!arcs.empty() && isEpsilon(arcs[0]) &&
          lowest[arcs[0].target] == unseen) {
        enter(arcs[0].target);
      } else if (!arcs.empty()) {
        if (const Fst::Arc &arc = arcs.consume_front(); isEpsilon(arc))
          lowest[state] = std::min(lowest[state], lowest[arc.target]);
      } else {
        if (lowest[state] == place) {
          visit(ArrayRef(open).drop_front(place));
          while (std::ssize(open) > place)
            lowest[open.pop_back_val()] = finished;
        }
        path.pop_back();
      }
    }
  }
}

namespace {
/// The paths of one arc or more between the states of a component.
struct Closure {
  struct Path {
    double cost = Fst::impossible;
    /// The best one's last arc, and where in the component that starts.
    const Fst::Arc *last = nullptr;
    size_t before = 0;
  };

  Closure(const Fst &fst, ArrayRef<int32_t> states, bool sumsPaths);
  void add(Path &path, const Path &other) const;

  bool sumsPaths;
  DenseMap<int32_t, size_t> places;
  std::vector<std::vector<Path>> paths;
};

class Rewriter {
public:
  Rewriter(const Fst &fst, bool sumsPaths) : fst(fst), sumsPaths(sumsPaths) {
    result.start = fst.start;
    result.finals = fst.finals;
  }
  void add(ArrayRef<int32_t> component);
  Fst finish() {
    result.setArcs(arcs);
    return std::move(result);
  }

private:
  void unroll(ArrayRef<int32_t> component);
  /// Gives the first.
  int32_t addStates(size_t count) {
    result.finals.append(count, Fst::impossible);
    return result.numStates() - static_cast<int32_t>(count);
  }

  const Fst &fst;
  bool sumsPaths;
  Fst result;
  std::vector<std::pair<int32_t, Fst::Arc>> arcs;
  size_t work = 0;
};
} // namespace

/// Costs that should add up to zero may miss it by their rounding.
static constexpr double roundingOfACycle = 1e-6;

void Closure::add(Path &path, const Path &other) const {
  if (sumsPaths && other.cost < Fst::impossible)
    path.cost = std::min(path.cost, other.cost) -
                std::log1p(std::exp(-std::abs(path.cost - other.cost)));
  else if (other.cost < path.cost - roundingOfACycle)
    path = other;
}

Closure::Closure(const Fst &fst, ArrayRef<int32_t> states, bool sumsPaths)
    : sumsPaths(sumsPaths),
      paths(states.size(), std::vector<Path>(states.size())) {
  for (auto [place, state] : enumerate(states))
    places[state] = place;
  for (auto [place, state] : enumerate(states))
    for (const Fst::Arc &arc : fst.arcsOf(state))
      if (isEpsilon(arc) && places.contains(arc.target))
        add(paths[place][places[arc.target]], {arc.cost, &arc, place});
  // Floyd and Warshall's method, in which a path may go round `via` any number
  // of times.
  for (auto [via, state] : enumerate(states)) {
    double loop = paths[via][via].cost;
    if (sumsPaths ? loop < roundingOfACycle : loop < -roundingOfACycle)
      refuse(
          "the epsilon cycle through state {0} has no finite sum: {1}", state,
          sumsPaths ? "its probability is 1 or more" : "its cost is negative");
    double rounds = sumsPaths ? std::log(-std::expm1(-loop)) : 0;
    std::vector<Path> onwards = paths[via];
    for (std::vector<Path> &row : paths) {
      double there = row[via].cost + rounds;
      for (auto [path, rest] : zip(row, onwards))
        add(path, {there + rest.cost, rest.last, rest.before});
    }
  }
}

/// Each state becomes an entry, and gives its other arcs to an exit. Between
/// them lie the sums of all paths, or for each entry a tree of the best ones.
void Rewriter::unroll(ArrayRef<int32_t> component) {
  constexpr size_t mostStates = 512, mostPairs = 1 << 20;
  size_t count = component.size();
  work += count * count;
  if (count > mostStates || work > mostPairs)
    refuse("the epsilon cycles through state {0} are above the limit of {1} "
           "states in one, and {2} pairs "
           "of states in all; remove them with fstrmepsilon",
           component[0], mostStates, mostPairs);
  Closure closure(fst, component, sumsPaths);
  int32_t exits = addStates(count);
  auto exitOf = [&](size_t place) {
    return exits + static_cast<int32_t>(place);
  };
  for (auto [from, entry] : enumerate(component)) {
    std::swap(result.finals[entry], result.finals[exitOf(from)]);
    for (const Fst::Arc &arc : fst.arcsOf(entry))
      if (arc.input != 0 || !closure.places.contains(arc.target))
        arcs.emplace_back(exitOf(from), arc);
    arcs.push_back({entry, {0, 0, 0, exitOf(from)}});
    int32_t tree = sumsPaths ? 0 : addStates(count);
    auto nodeOf = [&](size_t place) {
      return place == from ? entry : tree + static_cast<int32_t>(place);
    };
    for (auto [to, path] : enumerate(closure.paths[from])) {
      if (sumsPaths) {
        arcs.push_back(
            {entry, {0, 0, static_cast<float>(path.cost), exitOf(to)}});
      } else if (to != from) {
        arcs.push_back({nodeOf(path.before),
                        {0, path.last->output, path.last->cost, nodeOf(to)}});
        arcs.push_back({nodeOf(to), {0, 0, 0, exitOf(to)}});
      }
    }
  }
}

void Rewriter::add(ArrayRef<int32_t> component) {
  int32_t state = component[0];
  if (component.size() > 1 ||
      any_of(fst.arcsOf(state), [&](const Fst::Arc &arc) {
        return isEpsilon(arc) && arc.target == state;
      }))
    return unroll(component);
  for (const Fst::Arc &arc : fst.arcsOf(state))
    arcs.emplace_back(state, arc);
}

static Fst withoutCycles(const Fst &fst, bool sumsPaths) {
  Rewriter rewriter(fst, sumsPaths);
  forEachComponent(
      fst, [&](ArrayRef<int32_t> component) { rewriter.add(component); });
  return rewriter.finish();
}

Fst rnnc::orderEpsilons(const Fst &given, bool sumsPaths) {
  Fst fst = withoutCycles(given, sumsPaths), ordered;
  std::vector<int32_t> numbers(fst.numStates()), states(fst.numStates());
  int32_t next = fst.numStates();
  forEachComponent(fst, [&](ArrayRef<int32_t> component) {
    if (component.size() > 1)
      refuse("an epsilon cycle has no finite sum: its cost is just below zero");
    numbers[component[0]] = --next;
    states[next] = component[0];
  });
  ordered.start = fst.start < 0 ? -1 : numbers[fst.start];
  for (int32_t state : states) {
    ordered.finals.push_back(fst.finals[state]);
    for (const Fst::Arc &arc : fst.arcsOf(state))
      if (arc.cost < Fst::impossible)
        ordered.arcs.push_back({arc.input, sumsPaths ? 0 : arc.output, arc.cost,
                                numbers[arc.target]});
    ordered.firstArcs.push_back(static_cast<int32_t>(ordered.arcs.size()));
  }
  return ordered;
}

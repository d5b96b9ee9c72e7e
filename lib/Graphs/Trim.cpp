#include "Trim.h"

#include "llvm/ADT/STLExtras.h"

#include <numeric>

using namespace llvm;
using namespace rnnc;

/// Marks those of `open` that lead to a marked state, by following their arcs
/// backwards.
static void markBackwards(const Fst &fst, ArrayRef<int32_t> open,
                          std::vector<char> &isAlive) {
  std::vector<int32_t> firsts(fst.numStates() + 2), found;
  for (int32_t state : open)
    for (const Fst::Arc &arc : fst.arcsOf(state))
      ++firsts[arc.target + 2];
  std::partial_sum(firsts.begin(), firsts.end(), firsts.begin());
  std::vector<int32_t> sources(firsts.back());
  auto mark = [&](int32_t state) {
    if (!std::exchange(isAlive[state], true))
      found.push_back(state);
  };
  for (int32_t state : open)
    for (const Fst::Arc &arc : fst.arcsOf(state)) {
      sources[firsts[arc.target + 1]++] = state;
      if (isAlive[arc.target])
        mark(state);
    }
  while (!found.empty()) {
    int32_t state = found.back();
    found.pop_back();
    for (int32_t i = firsts[state]; i < firsts[state + 1]; ++i)
      mark(sources[i]);
  }
}

static std::vector<char> findAlive(const Fst &fst) {
  std::vector<char> isAlive(fst.numStates());
  std::vector<int32_t> open(fst.numStates());
  std::iota(open.rbegin(), open.rend(), 0);
  // Sweeps from the last state settle most, and need no reversed arcs. They go
  // on while they are worth their cost.
  for (size_t before = SIZE_MAX; open.size() < before - before / 8;) {
    before = open.size();
    size_t kept = 0;
    for (int32_t state : open) {
      isAlive[state] =
          char(fst.finals[state] < Fst::impossible ||
               any_of(
                   fst.arcsOf(state),
                   [&](const Fst::Arc &arc) { return isAlive[arc.target]; }));
      if (!isAlive[state] && !fst.arcsOf(state).empty())
        open[kept++] = state;
    }
    open.resize(kept);
  }
  if (!open.empty())
    markBackwards(fst, open, isAlive);
  return isAlive;
}

void graphs::trim(Fst &fst) {
  std::vector<char> isAlive = findAlive(fst);
  if (!is_contained(isAlive, false))
    return;
  std::vector<int32_t> numbers(fst.numStates());
  int32_t numAlive = 0, numArcs = 0;
  for (int32_t state = 0; state < fst.numStates(); ++state)
    numbers[state] = isAlive[state] ? numAlive++ : -1;
  for (int32_t state = 0; state < fst.numStates(); ++state) {
    if (!isAlive[state])
      continue;
    int32_t first = numArcs;
    for (Fst::Arc arc : fst.arcsOf(state)) {
      arc.target = numbers[arc.target];
      fst.arcs[numArcs] = arc;
      numArcs += arc.target >= 0;
    }
    fst.firstArcs[numbers[state]] = first;
    fst.finals[numbers[state]] = fst.finals[state];
  }
  fst.start = numbers[fst.start];
  fst.finals.truncate(numAlive);
  fst.firstArcs.truncate(numAlive + 1);
  fst.firstArcs.back() = numArcs;
  fst.arcs.truncate(numArcs);
}

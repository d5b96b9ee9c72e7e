// Composition by frontiers, after Argueta and Chiang (ACL 2018). The threads
// expand the oldest unexpanded states, in pieces, and look up the pairs that
// their arcs lead to. One thread then numbers the new pairs in the pieces'
// order, so the result is that of a plain breadth-first search.

#include "OpenFst.h"
#include "PairNumbers.h"
#include "Trim.h"
#include "rnnc/Support/Error.h"

#include "llvm/Support/Parallel.h"

#include <atomic>

using namespace llvm;
using namespace rnnc;
using namespace rnnc::graphs;

using Arcs = ArrayRef<Fst::Arc>;

namespace {
/// Some consecutive states, and their arcs until those move to the result.
struct alignas(128) Piece {
  int32_t first = 0, end = 0;
  Fst::List<Fst::Arc> arcs;
  Fst::List<StatePair> targets;
  /// The arcs whose targets had no number yet.
  Fst::List<int32_t> unknown;
  /// Of its first arc in the result.
  size_t place = 0;
  /// So many of its arcs are in the composer's count.
  int64_t counted = 0;
};

class Composer {
public:
  Composer(const Fst &first, const Fst &second)
      : first(first), second(second) {}
  Fst run();

private:
  void match(Arcs ours, Arcs theirs, Piece &piece);
  void expand(int32_t state, Piece &piece);
  void expand(Piece &piece);
  int32_t endOfPiece(int32_t state, int32_t latest) const;
  void flush(Piece &piece);
  void numberTargets(Piece &piece);

  const Fst &first, &second;
  Fst result;
  PairNumbers numbers;
  /// Those of the result and the pieces, which large matches add to in advance.
  std::atomic<int64_t> numArcs = 0;
};
} // namespace

static constexpr size_t prefetchAhead = 16;
static constexpr int32_t arcsOfAPiece = 4096;

/// Drops the arcs before the first with `label`, and takes those that have it.
template <int32_t Fst::Arc::*Label>
static Arcs takeLabel(Arcs &arcs, int32_t label) {
  size_t reach = 1;
  while (reach < arcs.size() && arcs[reach - 1].*Label < label)
    reach *= 2;
  arcs = {partition_point(
              arcs.take_front(reach).drop_front(arcs.empty() ? 0 : reach / 2),
              [&](const Fst::Arc &arc) { return arc.*Label < label; }),
          arcs.end()};
  Arcs taken =
      arcs.take_while([&](const Fst::Arc &arc) { return arc.*Label == label; });
  arcs = arcs.drop_front(taken.size());
  return taken;
}

void Composer::match(Arcs ours, Arcs theirs, Piece &piece) {
  while (!ours.empty() && !theirs.empty()) {
    int32_t label = std::max(ours[0].output, theirs[0].input);
    Arcs left = takeLabel<&Fst::Arc::output>(ours, label),
         right = takeLabel<&Fst::Arc::input>(theirs, label);
    int64_t count = std::ssize(left) * std::ssize(right);
    if (count > arcsOfAPiece) {
      piece.counted += count;
      if (numArcs.fetch_add(count) + count > Fst::mostArcs)
        return;
    }
    for (const Fst::Arc &a : left)
      for (const Fst::Arc &b : right) {
        piece.arcs.push_back({a.input, b.output, a.cost + b.cost});
        piece.targets.push_back({a.target, b.target, false});
      }
  }
}

/// Epsilons of the two could interleave in many ways, each of which would count
/// as a path. The filter lets only one through: the first's, then the second's.
void Composer::expand(int32_t state, Piece &piece) {
  StatePair pair = numbers[state];
  Arcs ours = first.arcsOf(pair.first), theirs = second.arcsOf(pair.second);
  Arcs ourEpsilons = takeLabel<&Fst::Arc::output>(ours, 0),
       theirEpsilons = takeLabel<&Fst::Arc::input>(theirs, 0);
  for (const Fst::Arc &arc : pair.hasSecondMoved ? Arcs() : ourEpsilons) {
    piece.arcs.push_back(arc);
    piece.targets.push_back({arc.target, pair.second, false});
  }
  bool canWait = !ours.empty() || first.finals[pair.first] < Fst::impossible;
  for (const Fst::Arc &arc : canWait ? theirEpsilons : Arcs()) {
    piece.arcs.push_back(arc);
    piece.targets.push_back({pair.first, arc.target, !ourEpsilons.empty()});
  }
  match(ours, theirs, piece);
  result.finals[state] = first.finals[pair.first] + second.finals[pair.second];
  result.firstArcs[state + 1] = static_cast<int32_t>(piece.arcs.size());
}

void Composer::expand(Piece &piece) {
  piece.counted = 0;
  auto count = [&] {
    numArcs += std::ssize(piece.arcs) -
               std::exchange(piece.counted, std::ssize(piece.arcs));
  };
  for (int32_t state = piece.first; state < piece.end; ++state) {
    expand(state, piece);
    if (std::ssize(piece.arcs) - piece.counted > arcsOfAPiece)
      count();
    if (numArcs.load(std::memory_order_relaxed) > Fst::mostArcs)
      return;
  }
  count();
  for (size_t i = 0; i < piece.arcs.size(); ++i) {
    if (i + prefetchAhead < piece.arcs.size())
      numbers.prefetch(piece.targets[i + prefetchAhead]);
    piece.arcs[i].target = numbers.find(piece.targets[i]);
    if (piece.arcs[i].target == PairNumbers::none)
      piece.unknown.push_back(static_cast<int32_t>(i));
  }
}

/// Sooner than `latest` if these states seem to have more arcs than earlier
/// ones.
int32_t Composer::endOfPiece(int32_t state, int32_t latest) const {
  for (size_t arcs = 0; state < latest && arcs < arcsOfAPiece; ++state)
    arcs += std::min(first.arcsOf(numbers[state].first).size(),
                     second.arcsOf(numbers[state].second).size());
  return state;
}

void Composer::flush(Piece &piece) {
  copy(piece.arcs, result.arcs.begin() + piece.place);
  piece.arcs.clear();
  piece.targets.clear();
  piece.unknown.clear();
}

[[noreturn]] static void refuseSize() {
  refuse("the composition is above the limit of {0} states and {1} arcs, "
         "before it is trimmed",
         Fst::mostStates, Fst::mostArcs);
}

void Composer::numberTargets(Piece &piece) {
  for (auto [i, arc] : enumerate(piece.unknown)) {
    if (i + prefetchAhead < piece.unknown.size())
      numbers.prefetch(piece.targets[piece.unknown[i + prefetchAhead]]);
    piece.arcs[arc].target = numbers.add(piece.targets[arc]);
    if (numbers.size() > Fst::mostStates)
      refuseSize();
  }
  piece.place = result.arcs.size();
  for (int32_t state = piece.first; state < piece.end; ++state)
    result.firstArcs[state + 1] += static_cast<int32_t>(piece.place);
  result.arcs.resize_for_overwrite(piece.place + piece.arcs.size());
}

Fst Composer::run() {
  constexpr size_t piecesOfAThread = 16;
  std::vector<Piece> pieces(piecesOfAThread * parallel::getThreadCount());
  result.start = numbers.add({first.start, second.start, false});
  size_t numFilled = 0;
  for (int32_t done = 0; done < numbers.size();) {
    // As many as have given a piece's worth of arcs so far.
    auto states =
        int32_t(1 + int64_t(arcsOfAPiece) * done / (numArcs + done + 1));
    size_t count = 0;
    for (; count < pieces.size() && done < numbers.size(); ++count) {
      pieces[count].first = done;
      pieces[count].end = done =
          endOfPiece(done, std::min(done + states, numbers.size()));
    }
    result.finals.resize_for_overwrite(done);
    result.firstArcs.resize_for_overwrite(done + 1);
    auto work = [&](size_t index) {
      flush(pieces[index]);
      if (index < count)
        expand(pieces[index]);
    };
    size_t numBusy = std::max(count, std::exchange(numFilled, count));
    if (numBusy == 1)
      work(0);
    else
      parallelFor(0, numBusy, work);
    if (numArcs > Fst::mostArcs)
      refuseSize();
    for (Piece &piece : MutableArrayRef(pieces).take_front(count))
      numberTargets(piece);
  }
  for (Piece &piece : pieces)
    flush(piece);
  return std::move(result);
}

template <int32_t Fst::Arc::*Label> static void sortArcs(Fst &fst) {
  auto isBefore = [](const Fst::Arc &a, const Fst::Arc &b) {
    return a.*Label < b.*Label;
  };
  for (int32_t state = 0; state < fst.numStates(); ++state)
    if (!is_sorted(fst.arcsOf(state), isBefore))
      stable_sort(fst.arcsOf(state), isBefore);
}

Fst rnnc::compose(Fst first, Fst second) {
  using enum Fst::Semiring;
  if (first.semiring != second.semiring && first.semiring != Unknown &&
      second.semiring != Unknown)
    refuse("one FST has log arcs and the other standard ones; fstmap "
           "--map_type=to_log converts");
  if (!areCompatible(first.outputSymbols, second.inputSymbols))
    refuse("the first FST's output symbols are not the second's input symbols");
  sortArcs<&Fst::Arc::output>(first);
  sortArcs<&Fst::Arc::input>(second);
  Fst result;
  if (first.start >= 0 && second.start >= 0) {
    result = Composer(first, second).run();
    trim(result);
  }
  if (is_contained(result.finals, -Fst::impossible) ||
      is_contained(map_range(result.arcs, std::mem_fn(&Fst::Arc::cost)),
                   -Fst::impossible))
    refuse("two costs add up to -Infinity");
  result.semiring = std::max(first.semiring, second.semiring);
  result.inputSymbols = first.inputSymbols;
  result.outputSymbols = second.outputSymbols;
  return result;
}

// OpenFst's binary files. OpenFst reads their headers and symbol tables, once
// their counts are known to lie within the file. The arcs are copied in bulk:
// reading them a field at a time would take longer than composing them.

#include "OpenFst.h"
#include "rnnc/Support/Error.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>

using namespace llvm;
using namespace rnnc;
using namespace rnnc::graphs;

namespace {
class Cursor {
public:
  explicit Cursor(StringRef contents) : whole(contents), rest(contents) {}
  StringRef remainder() const { return rest; }
  bool isAtEnd() const { return rest.empty(); }
  StringRef skip(int64_t count, int64_t bytesEach) {
    if (count < 0 || count > std::ssize(rest) / bytesEach)
      refuse("it is cut short or damaged, at byte {0}",
             whole.size() - rest.size());
    StringRef skipped = rest.take_front(count * bytesEach);
    rest = rest.drop_front(skipped.size());
    return skipped;
  }
  template <typename Number> Number read() {
    Number number = {};
    std::memcpy(&number, skip(1, sizeof number).bytes_begin(), sizeof number);
    return number;
  }
  StringRef string() { return skip(read<int32_t>(), 1); }
  void align() { skip(int64_t(-(whole.size() - rest.size()) % 16), 1); }

private:
  StringRef whole, rest;
};
} // namespace

static std::string printable(StringRef text) {
  std::string shown;
  raw_string_ostream stream(shown);
  printEscapedString(text.take_front(40), stream);
  return shown;
}

static void checkSize(int64_t states, int64_t arcs) {
  if (states > Fst::mostStates || arcs > Fst::mostArcs)
    refuse("it is above the limit of {0} states and {1} arcs", Fst::mostStates,
           Fst::mostArcs);
}

static Header takeHeader(Cursor &cursor) {
  constexpr int64_t bytesOfNumbers = 40;
  StringRef start = cursor.remainder();
  cursor.read<int32_t>();
  cursor.string();
  cursor.string();
  cursor.skip(bytesOfNumbers, 1);
  return readHeader(start.drop_back(cursor.remainder().size()));
}

static Symbols takeSymbols(Cursor &cursor) {
  StringRef start = cursor.remainder();
  cursor.read<int32_t>();
  cursor.string();
  cursor.read<int64_t>();
  auto count = cursor.read<int64_t>();
  for (int64_t i = 0; i < count; ++i) {
    cursor.string();
    cursor.read<int64_t>();
  }
  return readBinarySymbols(start.drop_back(cursor.remainder().size()));
}

static void addState(Fst &fst, float finalCost, StringRef arcs) {
  size_t first = fst.arcs.size(), end = first + arcs.size() / sizeof(Fst::Arc);
  checkSize(fst.numStates() + 1, int64_t(end));
  fst.finals.push_back(finalCost);
  fst.arcs.resize_for_overwrite(end);
  copy(arcs, reinterpret_cast<char *>(fst.arcs.data() + first));
  fst.firstArcs.push_back(static_cast<int32_t>(end));
}

/// `states` is -1 in a file that was written to a pipe.
static void takeVector(Cursor &cursor, int64_t states, Fst &fst) {
  while (states == -1 ? !cursor.isAtEnd() : fst.numStates() < states) {
    auto finalCost = cursor.read<float>();
    addState(fst, finalCost,
             cursor.skip(cursor.read<int64_t>(), sizeof(Fst::Arc)));
  }
}

static void takeConst(Cursor &cursor, const Header &header, Fst &fst) {
  struct State {
    float finalCost;
    uint32_t firstArc, numArcs, inputEpsilons, outputEpsilons;
  };
  auto takeAll = [&](int64_t count, int64_t bytesEach) {
    if (header.isAligned)
      cursor.align();
    return cursor.skip(count, bytesEach);
  };
  Cursor states(takeAll(header.numStates, sizeof(State)));
  StringRef arcs = takeAll(header.numArcs, sizeof(Fst::Arc));
  while (!states.isAtEnd()) {
    auto state = states.read<State>();
    if (std::max<int64_t>(state.firstArc, std::ssize(fst.arcs)) +
            state.numArcs >
        header.numArcs)
      refuse("state {0} has arcs that the file lacks", fst.numStates());
    addState(fst, state.finalCost,
             arcs.substr(state.firstArc * sizeof(Fst::Arc),
                         state.numArcs * sizeof(Fst::Arc)));
  }
}

static void checkState(const Fst &fst, int32_t state) {
  auto checkCost = [&](float cost) {
    if (!(cost > -Fst::impossible))
      refuse("state {0} has the cost {1}", state,
             std::isnan(cost) ? "NaN" : "-Infinity");
  };
  checkCost(fst.finals[state]);
  for (const Fst::Arc &arc : fst.arcsOf(state)) {
    if (arc.target < 0 || arc.target >= fst.numStates() || arc.input < 0 ||
        arc.output < 0)
      refuse("an arc of state {0} has a negative label, or leads to no state",
             state);
    checkCost(arc.cost);
  }
}

Fst graphs::readBinary(StringRef contents) {
  Cursor cursor(contents);
  Header header = takeHeader(cursor);
  if (header.type != "vector" && header.type != "const")
    refuse("its type is '{0}', and rnnc reads 'vector' and 'const'; fstconvert "
           "changes it",
           printable(header.type));
  if (header.arcType != "standard" && header.arcType != "log")
    refuse("its arcs are '{0}', and rnnc reads 'standard' and 'log'",
           printable(header.arcType));
  if (header.version < 1 || header.version > Header::newest)
    refuse("it has version {0}, which rnnc does not know", header.version);
  checkSize(header.numStates, header.numArcs);
  Fst fst;
  fst.semiring =
      header.arcType == "log" ? Fst::Semiring::Log : Fst::Semiring::Tropical;
  fst.inputSymbols = header.hasInputSymbols ? takeSymbols(cursor) : nullptr;
  fst.outputSymbols = header.hasOutputSymbols ? takeSymbols(cursor) : nullptr;
  if (header.type == "vector")
    takeVector(cursor, header.numStates, fst);
  else
    takeConst(cursor, header, fst);
  if (header.start < -1 || header.start >= fst.numStates() ||
      header.numStates < -1)
    refuse("its start, {0}, is not one of its {1} states", header.start,
           header.numStates);
  fst.start = static_cast<int32_t>(header.start);
  for (int32_t state = 0; state < fst.numStates(); ++state)
    checkState(fst, state);
  return fst;
}

void rnnc::writeFst(const Fst &fst, raw_ostream &out) {
  auto write = [&](const void *data, size_t size) {
    out.write(static_cast<const char *>(data), size);
  };
  out << encodeHeader(fst);
  for (int32_t state = 0; state < fst.numStates(); ++state) {
    ArrayRef<Fst::Arc> arcs = fst.arcsOf(state);
    uint64_t count = arcs.size();
    write(&fst.finals[state], sizeof(float));
    write(&count, sizeof count);
    write(arcs.data(), count * sizeof(Fst::Arc));
  }
}

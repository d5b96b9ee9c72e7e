// OpenFst's text formats. Its own reader of FSTs would neither say which line
// is wrong nor keep the order of the lines.

#include "OpenFst.h"
#include "rnnc/Support/Error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

#include <cmath>
#include <numeric>

using namespace llvm;
using namespace rnnc;
using namespace rnnc::graphs;

Fst::List<int32_t> Fst::setArcs(ArrayRef<std::pair<int32_t, Arc>> listed) {
  firstArcs.assign(numStates() + 2, 0);
  for (const auto &[source, arc] : listed)
    ++firstArcs[source + 2];
  std::partial_sum(firstArcs.begin(), firstArcs.end(), firstArcs.begin());
  arcs.resize(listed.size());
  List<int32_t> places;
  for (const auto &[source, arc] : listed)
    arcs[places.emplace_back(firstArcs[source + 1]++)] = arc;
  firstArcs.pop_back();
  return places;
}

static void forEachLine(MemoryBufferRef file,
                        function_ref<void(ArrayRef<StringRef>)> visit) {
  StringRef text = file.getBuffer();
  text.consume_front("\xEF\xBB\xBF");
  int64_t number = 0;
  try {
    for (StringRef line : split(text, '\n')) {
      ++number;
      line.consume_back("\r");
      if (line.contains('\0'))
        refuse("this is neither UTF-8 text nor a binary FST");
      if (line.contains('\r'))
        refuse("a line ends in CR alone; use LF or CRLF");
      SmallVector<StringRef> fields;
      SplitString(line, fields, " \t");
      if (!fields.empty())
        visit(fields);
    }
  } catch (const Refusal &refusal) {
    refuse("{0}:{1}: {2}", file.getBufferIdentifier(), number, refusal.what());
  }
}

static int32_t parseNumber(StringRef field, StringRef what,
                           int32_t limit = INT32_MAX, StringRef advice = "") {
  uint64_t number = 0;
  if (field.getAsInteger(10, number))
    refuse("expected {0} as a number, found '{1}'{2}", what,
           field.take_front(40), advice);
  if (number > uint64_t(limit))
    refuse("{0} is above the limit of {1}", what, limit);
  return static_cast<int32_t>(number);
}

static int32_t parseLabel(StringRef field, const Symbols &table) {
  if (!table)
    return parseNumber(field, "a label", INT32_MAX,
                       "; text with names needs its symbol tables");
  int64_t label = findSymbol(table, field);
  if (label < 0)
    refuse("'{0}' is not in the symbol table", field.take_front(40));
  return static_cast<int32_t>(label);
}

static float parseCost(ArrayRef<StringRef> optionalCost) {
  if (optionalCost.empty())
    return 0;
  StringRef text = optionalCost[0];
  if (text.equals_insensitive("infinity") || text.equals_insensitive("inf"))
    return Fst::impossible;
  float cost = 0;
  if (!to_float(text, cost) || !std::isfinite(cost))
    refuse("expected a cost, found '{0}'", text.take_front(40));
  return cost;
}

Fst rnnc::readTextFst(MemoryBufferRef file, Symbols inputs, Symbols outputs) {
  if (isBinary(file.getBuffer()))
    refuse("'{0}' is a binary FST, whose labels are numbers already",
           file.getBufferIdentifier());
  Fst fst;
  auto addState = [&](StringRef field) {
    int32_t state = parseNumber(field, "a state", Fst::mostStates - 1);
    if (fst.finals.empty())
      fst.start = state;
    if (state >= fst.numStates())
      fst.finals.resize(state + 1, Fst::impossible);
    return state;
  };
  std::vector<std::pair<int32_t, Fst::Arc>> arcs;
  forEachLine(file, [&](ArrayRef<StringRef> fields) {
    if (fields.size() == 3 || fields.size() > 5)
      refuse("expected 'STATE [COST]' or 'FROM TO INPUT OUTPUT [COST]', found "
             "{0} fields",
             fields.size());
    int32_t state = addState(fields[0]);
    if (fields.size() <= 2)
      fst.finals[state] = parseCost(fields.drop_front());
    else if (arcs.size() == Fst::mostArcs)
      refuse("the arcs are above the limit of {0}", Fst::mostArcs);
    else
      arcs.push_back(
          {state,
           {parseLabel(fields[2], inputs), parseLabel(fields[3], outputs),
            parseCost(fields.drop_front(4)), addState(fields[1])}});
  });
  fst.lineOrder = fst.setArcs(arcs);
  fst.inputSymbols = std::move(inputs);
  fst.outputSymbols = std::move(outputs);
  return fst;
}

Fst rnnc::readFst(MemoryBufferRef file) {
  if (!isBinary(file.getBuffer()))
    return readTextFst(file, nullptr, nullptr);
  try {
    return readBinary(file.getBuffer());
  } catch (const Refusal &refusal) {
    refuse("{0}: {1}", file.getBufferIdentifier(), refusal.what());
  }
}

Symbols rnnc::readSymbols(MemoryBufferRef file) {
  // OpenFst would stop at a longer line, without a word.
  constexpr size_t longestSymbol = 4096;
  std::string clean;
  StringMap<int32_t> labels;
  forEachLine(file, [&](ArrayRef<StringRef> fields) {
    if (fields.size() != 2)
      refuse("expected 'SYMBOL NUMBER', found {0} fields", fields.size());
    if (fields[0].size() > longestSymbol)
      refuse("the symbol is above the limit of {0} bytes", longestSymbol);
    int32_t label = parseNumber(fields[1], "a label");
    if (labels.try_emplace(fields[0], label).first->second != label)
      refuse("'{0}' already has another number", fields[0].take_front(40));
    clean += (fields[0] + "\t" + Twine(label) + "\n").str();
  });
  return parseSymbols(clean, "symbols");
}

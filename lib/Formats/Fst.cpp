#include "rnnc/Formats/Fst.h"
#include "rnn/RnnOps.h"
#include "rnnc/Support/Error.h"
#include "rnnc/Support/Files.h"
#include "llvm/ADT/StringExtras.h"
#include <cmath>

using namespace llvm;
using namespace rnnc;

static int32_t parseNumber(StringRef field, StringRef what) {
  uint32_t number = 0;
  if (field.getAsInteger(10, number))
    refuse("expected {0} as a number, found '{1}'; print the FST without its "
           "symbol tables",
           what, field.take_front(40));
  if (number >= rnn::maxWidth)
    refuse("{0} is above the limit of {1}", what, rnn::maxWidth - 1);
  return static_cast<int32_t>(number);
}

static float parseScore(ArrayRef<StringRef> optionalCost) {
  if (optionalCost.empty())
    return 0;
  StringRef text = optionalCost[0];
  if (text.equals_insensitive("infinity") || text.equals_insensitive("inf"))
    return -INFINITY;
  float cost = 0;
  if (!to_float(text, cost) || !std::isfinite(cost))
    refuse("expected a cost, found '{0}'", text.take_front(40));
  return -cost;
}

static void addLine(Fst &fst, ArrayRef<StringRef> fields) {
  if (fields.size() == 3 || fields.size() > 5)
    refuse(
        "expected 'STATE [COST]' or 'FROM TO INPUT OUTPUT [COST]', found {0} "
        "fields",
        fields.size());
  auto addState = [&](StringRef field) {
    int32_t state = parseNumber(field, "a state");
    if (fst.finals.empty())
      fst.start = state;
    if (state >= std::ssize(fst.finals))
      fst.finals.resize(state + 1, -INFINITY);
    return state;
  };
  int32_t state = addState(fields[0]);
  if (fields.size() <= 2) {
    fst.finals[state] = parseScore(fields.drop_front());
    return;
  }
  if (std::ssize(fst.weights) == rnn::maxWidth)
    refuse("an FST has at most {0} arcs", rnn::maxWidth);
  fst.sources.push_back(state);
  fst.targets.push_back(addState(fields[1]));
  fst.inputs.push_back(parseNumber(fields[2], "a label"));
  fst.outputs.push_back(parseNumber(fields[3], "a label"));
  fst.weights.push_back(parseScore(fields.drop_front(4)));
  if (fst.inputs.back() == 0)
    refuse("the input label 0 is epsilon, but every arc must take a step; "
           "remove such arcs, as with fstrmepsilon");
}

Expected<Fst> rnnc::parseFst(MemoryBufferRef file) {
  Fst fst;
  int64_t number = 0;
  try {
    for (StringRef line : split(textOf(file), '\n')) {
      ++number;
      line.consume_back("\r");
      if (line.contains('\0'))
        refuse("this is not UTF-8 text; fstprint turns a binary FST into text");
      if (line.contains('\r'))
        refuse("a line ends in CR alone; use LF or CRLF");
      SmallVector<StringRef> fields;
      SplitString(line, fields, " \t");
      if (!fields.empty())
        addLine(fst, fields);
    }
  } catch (const Refusal &refusal) {
    return makeError("{0}:{1}: {2}", file.getBufferIdentifier(), number,
                     refusal.what());
  }
  if (fst.weights.empty())
    return makeError("'{0}' has no arcs", file.getBufferIdentifier());
  return fst;
}

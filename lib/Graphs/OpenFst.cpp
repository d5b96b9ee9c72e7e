// All that calls OpenFst, whose headers need C++17.

#include "OpenFst.h"
#include "rnnc/Support/Error.h"

#include <fst/fst.h>
#include <sstream>

using namespace rnnc;

namespace {
/// Takes what OpenFst would print.
class Complaints {
public:
  Complaints() : usual(std::cerr.rdbuf(text.rdbuf())) {}
  Complaints(const Complaints &) = delete;
  ~Complaints() { std::cerr.rdbuf(usual); }
  [[noreturn]] void refuse() const {
    std::string all = text.str();
    llvm::StringRef first = llvm::StringRef(all).split('\n').first;
    first.consume_front("ERROR: ");
    rnnc::refuse("OpenFst cannot read it: {0}", first.take_front(200));
  }

private:
  std::ostringstream text;
  std::streambuf *usual;
};
} // namespace

graphs::Header graphs::readHeader(llvm::StringRef bytes) {
  std::istringstream stream(bytes.str());
  Complaints complaints;
  fst::FstHeader header;
  if (!header.Read(stream, "the file"))
    complaints.refuse();
  auto has = [&](int32_t flag) { return (header.GetFlags() & flag) != 0; };
  return {header.FstType(),
          header.ArcType(),
          header.Version(),
          has(fst::FstHeader::HAS_ISYMBOLS),
          has(fst::FstHeader::HAS_OSYMBOLS),
          has(fst::FstHeader::IS_ALIGNED) || header.Version() == 1,
          header.Start(),
          header.NumStates(),
          header.NumArcs()};
}

Symbols graphs::readBinarySymbols(llvm::StringRef bytes) {
  std::istringstream stream(bytes.str());
  Complaints complaints;
  Symbols table(fst::SymbolTable::Read(stream, "the file"));
  if (!table)
    complaints.refuse();
  return table;
}

Symbols graphs::parseSymbols(const std::string &text, llvm::StringRef name) {
  std::istringstream stream(text);
  Complaints complaints;
  Symbols table(fst::SymbolTable::ReadText(stream, name.str()));
  if (!table)
    complaints.refuse();
  return table;
}

int64_t graphs::findSymbol(const Symbols &table, llvm::StringRef symbol) {
  return table->Find(symbol.str());
}

bool graphs::areCompatible(const Symbols &a, const Symbols &b) {
  return !a || !b || a->LabeledCheckSum() == b->LabeledCheckSum();
}

std::string graphs::encodeHeader(const Fst &ours) {
  fst::FstHeader header;
  header.SetFstType("vector");
  header.SetArcType(ours.semiring == Fst::Semiring::Log ? "log" : "standard");
  header.SetVersion(Header::newest);
  header.SetFlags((ours.inputSymbols ? fst::FstHeader::HAS_ISYMBOLS : 0) |
                  (ours.outputSymbols ? fst::FstHeader::HAS_OSYMBOLS : 0));
  header.SetProperties(fst::kExpanded | fst::kMutable);
  header.SetStart(ours.start);
  header.SetNumStates(ours.numStates());
  std::ostringstream start;
  header.Write(start, "the result");
  for (const Symbols &table : {ours.inputSymbols, ours.outputSymbols})
    if (table)
      table->Write(start);
  return start.str();
}

#ifndef RNNC_GRAPHS_OPENFST_H
#define RNNC_GRAPHS_OPENFST_H

#include "rnnc/Graphs/Fst.h"

namespace rnnc::graphs {

constexpr int32_t fstMagic = 2125659606;

inline bool isBinary(llvm::StringRef contents) {
  return contents.starts_with(
      {reinterpret_cast<const char *>(&fstMagic), sizeof fstMagic});
}

Fst readBinary(llvm::StringRef contents);

struct Header {
  static constexpr int32_t newest = 2;

  std::string type, arcType;
  int32_t version;
  bool hasInputSymbols, hasOutputSymbols, isAligned;
  int64_t start, numStates, numArcs;
};

/// OpenFst trusts the counts in these two.
Header readHeader(llvm::StringRef bytes);
Symbols readBinarySymbols(llvm::StringRef bytes);
/// That of a vector FST, and its symbol tables.
std::string encodeHeader(const Fst &fst);
Symbols parseSymbols(const std::string &text, llvm::StringRef name);
/// Negative if the table does not have it.
int64_t findSymbol(const Symbols &table, llvm::StringRef symbol);
/// Also if either is null.
bool areCompatible(const Symbols &a, const Symbols &b);

} // namespace rnnc::graphs

#endif

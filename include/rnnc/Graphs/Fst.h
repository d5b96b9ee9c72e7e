// Weighted transducers, in OpenFst's terms. All here throws Refusal, and needs
// no more of LLVM than its support library.

#ifndef RNNC_GRAPHS_FST_H
#define RNNC_GRAPHS_FST_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/MemoryBufferRef.h"
#include "llvm/Support/raw_ostream.h"

#include <limits>
#include <memory>

namespace fst {
class SymbolTable;
} // namespace fst

namespace rnnc {

using Symbols = std::shared_ptr<const fst::SymbolTable>;

/// Weights are costs, which add up along a path. The label 0 is epsilon.
struct Fst {
  /// As it lies in OpenFst's files.
  struct Arc {
    int32_t input, output;
    float cost;
    int32_t target;
  };
  /// Text does not say which it has.
  enum class Semiring { Unknown, Tropical, Log };
  /// It grows in place, where std::vector would copy.
  template <typename Element> using List = llvm::SmallVector<Element, 0>;

  static constexpr int32_t mostStates = 1 << 25, mostArcs = 1 << 26;
  static constexpr float impossible = std::numeric_limits<float>::infinity();

  int32_t numStates() const { return static_cast<int32_t>(finals.size()); }
  llvm::ArrayRef<Arc> arcsOf(int32_t state) const {
    return {arcs.data() + firstArcs[state], arcs.data() + firstArcs[state + 1]};
  }
  llvm::MutableArrayRef<Arc> arcsOf(int32_t state) {
    return {arcs.data() + firstArcs[state], arcs.data() + firstArcs[state + 1]};
  }
  /// Replaces the arcs by these, each with its source. Gives their places.
  List<int32_t> setArcs(llvm::ArrayRef<std::pair<int32_t, Arc>> listed);

  /// -1 if there are no states.
  int32_t start = -1;
  List<float> finals;
  /// For each state, and then the end.
  List<int32_t> firstArcs = {0};
  List<Arc> arcs;
  /// Of a text file: the arcs in the order of its lines.
  List<int32_t> lineOrder;
  Semiring semiring = Semiring::Unknown;
  Symbols inputSymbols, outputSymbols;
};

/// A binary vector or const FST, or text with numbers for labels.
Fst readFst(llvm::MemoryBufferRef file);
/// Text whose labels are in these tables, or are numbers where there is none.
Fst readTextFst(llvm::MemoryBufferRef file, Symbols inputs, Symbols outputs);
Symbols readSymbols(llvm::MemoryBufferRef file);
/// As a binary vector FST.
void writeFst(const Fst &fst, llvm::raw_ostream &out);

/// It has only the states on a path from the start to a final state, numbered
/// breadth first. It works on LLVM's parallel threads, however many they are.
Fst compose(Fst first, Fst second);

/// An equivalent FST in which each arc with an epsilon input leads to a higher
/// state. With `sumsPaths` it keeps the sum over paths, and no output labels;
/// else it keeps the best paths.
Fst orderEpsilons(const Fst &fst, bool sumsPaths);

} // namespace rnnc

#endif

#ifndef RNNC_FORMATS_FST_H
#define RNNC_FORMATS_FST_H

#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBufferRef.h"
#include <vector>

namespace rnnc {

/// A weighted transducer. Its weights are scores: the file's costs, negated.
struct Fst {
  int32_t start = 0;
  /// For each state; minus infinity where it is not final.
  std::vector<float> finals;
  /// For each arc.
  std::vector<int32_t> sources, targets, inputs, outputs;
  std::vector<float> weights;
};

/// Reads OpenFst's text format, with numbers for labels.
llvm::Expected<Fst> parseFst(llvm::MemoryBufferRef file);

} // namespace rnnc

#endif

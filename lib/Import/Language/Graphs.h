// What the language does with whole FSTs: reading, composing and searching.

#ifndef RNNC_IMPORT_LANGUAGE_GRAPHS_H
#define RNNC_IMPORT_LANGUAGE_GRAPHS_H

#include "Stages.h"
#include "rnnc/Support/Signature.h"

namespace rnnc::language {

/// The right side of an `fst` statement in the model at `path`.
Fst evaluateGraph(const Expression &value, const Network &network,
                  llvm::StringRef path);
int32_t largestInput(const Fst &fst);

/// Nothing if `value` is no such call. Its second operand is the scores.
std::optional<Decoding> findDecoding(const Expression &value,
                                     const Network &network,
                                     const Constants &constants);
/// Adds the outputs of a search, and gives their values.
mlir::ValueRange buildDecoding(Model &model, Signature &signature,
                               const Output &output);

} // namespace rnnc::language

#endif

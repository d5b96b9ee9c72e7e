// Integer expressions: sizes, loop bounds and indices.

#ifndef RNNC_IMPORT_LANGUAGE_CONSTANTS_H
#define RNNC_IMPORT_LANGUAGE_CONSTANTS_H

#include "Syntax.h"
#include "rnn/Loops.h"

#include <map>

namespace rnnc::language {

/// A cell's generic width has no value until inference has found it.
using Constants = std::map<llvm::StringRef, std::optional<int64_t>>;

/// Nothing if it needs a constant that has no value yet.
std::optional<int64_t> evaluateConstant(const Expression &expression,
                                        const Constants &constants);
/// The k of `axis + k`.
int64_t evaluateOffset(const Expression &index, llvm::StringRef axis,
                       const Constants &constants);
/// The same for an extent, which must be positive.
std::optional<int64_t> evaluateExtent(const Expression &expression,
                                      const Constants &constants);

/// The extents of a declaration, with 0 for those that have no value yet.
rnn::Extents evaluateShape(const Declaration &declaration,
                           const Constants &constants);

} // namespace rnnc::language

#endif

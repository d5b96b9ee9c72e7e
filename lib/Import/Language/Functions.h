// The functions on indices, scores, gradients and hypotheses.

#ifndef RNNC_IMPORT_LANGUAGE_FUNCTIONS_H
#define RNNC_IMPORT_LANGUAGE_FUNCTIONS_H

#include "Terms.h"

namespace rnnc::language {

Term applyLibraryFunction(Algebra &algebra, llvm::StringRef name,
                          llvm::ArrayRef<Term> arguments);
bool isLibraryFunction(llvm::StringRef name);

/// Stands for the gradient that reaches `withGradient` of `value`.
Term incomingGradient(Algebra &algebra, const Term &value);
Term withGradient(Algebra &algebra, llvm::StringRef place, const Term &value,
                  llvm::ArrayRef<Term> targets, llvm::ArrayRef<Term> gradients);

/// One step of beam search: the new score, parent and word of a hypothesis,
/// from [logits, score, word, end]. `hasStarted` is 0 at the first step.
Terms search(Algebra &algebra, llvm::StringRef place, int64_t beams,
             llvm::ArrayRef<Term> arguments, const Term &hasStarted);

} // namespace rnnc::language

#endif

// Products of any two values. Unknown operands give an unknown result.

#ifndef RNNC_IMPORT_LANGUAGE_PRODUCTS_H
#define RNNC_IMPORT_LANGUAGE_PRODUCTS_H

#include "Terms.h"

namespace rnnc::language {

/// NumPy's `@`.
Term multiply(Algebra &algebra, llvm::StringRef place, const Term &left,
              const Term &right);
Term einsum(Algebra &algebra, llvm::StringRef equation,
            llvm::ArrayRef<Term> operands);

struct Convolution {
  /// Each has one number, or one for each axis. `pads` may have two for each.
  rnn::Extents strides, dilations, pads;
  int64_t groups;
};
Term convolve(Algebra &algebra, llvm::StringRef place, const Term &x,
              const Term &weights, Convolution options);

} // namespace rnnc::language

#endif

// The operators and functions of the language, on vectors whose width may not
// be known yet.

#ifndef RNNC_IMPORT_LANGUAGE_TERMS_H
#define RNNC_IMPORT_LANGUAGE_TERMS_H

#include "Syntax.h"
#include "rnnc/Support/Cells.h"

namespace rnnc::language {

/// A vector, a number or a parameter matrix.
struct Term {
  static Term ofNumber(double number) { return {1, nullptr, number}; }

  /// 0 while it is unknown. Of a matrix, its rows.
  int64_t width = 0;
  mlir::Value value;
  std::optional<double> number;
  bool isMatrix = false;
};

using Terms = llvm::SmallVector<Term, 1>;

/// Without a builder it only infers widths, and leaves their checks for later.
class Algebra {
public:
  /// Repeats a number, or a vector of width 1, to `width`.
  mlir::Value materialize(const Term &term, int64_t width);
  Term applyOperator(llvm::StringRef symbol, llvm::ArrayRef<Term> operands);
  /// Any built-in function but `split` and `slice`.
  Term applyFunction(llvm::StringRef name, llvm::ArrayRef<Term> operands);
  Terms split(llvm::StringRef place, const Term &vector, int64_t parts);
  Term slice(llvm::StringRef place, const Term &vector, int64_t first,
             int64_t end);

  Builder *builder = nullptr;
  /// Whether a vector of unknown width counts as one that broadcasts.
  bool assumesNarrow = false;

private:
  Term multiplyMatrix(llvm::StringRef symbol, const Term &matrix,
                      const Term &vector);
  Term combine(llvm::StringRef name, const Term &left, const Term &right);
  Term reduce(llvm::StringRef name, const Term &vector);
  Term concatenate(llvm::StringRef place, llvm::ArrayRef<Term> parts);
};

void requireVector(llvm::StringRef place, const Term &term);

} // namespace rnnc::language

#endif

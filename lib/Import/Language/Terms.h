// The operators and functions of the language, on vectors whose width may not
// be known yet.

#ifndef RNNC_IMPORT_LANGUAGE_TERMS_H
#define RNNC_IMPORT_LANGUAGE_TERMS_H

#include "Syntax.h"
#include "rnnc/Support/Cells.h"

namespace rnnc::language {

/// The entries of a matrix that is otherwise minus infinity.
struct Entries {
  llvm::ArrayRef<int32_t> rows, columns;
  llvm::ArrayRef<float> weights;
};

/// A vector, a number or a matrix.
struct Term {
  static Term ofNumber(double number) { return {1, nullptr, number}; }

  /// 0 while it is unknown. Of a matrix, its rows.
  int64_t width = 0;
  mlir::Value value;
  std::optional<double> number;
  bool isMatrix = false, isTransposed = false;
  int64_t columns = 0;
  std::optional<Entries> entries;
  /// If it is a per-row input or another stage's final value, that sequence.
  mlir::Value perRow;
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

  /// The numbers from 0, up to but without `width`.
  Term range(int64_t width);

  Builder *builder = nullptr;
  /// The function's body, where constant vectors go.
  mlir::Block *outside = nullptr;
  /// Whether a vector of unknown width counts as one that broadcasts.
  bool assumesNarrow = false;

private:
  Term multiplyMatrix(llvm::StringRef symbol, const Term &matrix,
                      const Term &vector);
  Term combine(llvm::StringRef name, const Term &left, const Term &right);
  Term reduce(llvm::StringRef name, const Term &vector);
  Term concatenate(llvm::StringRef place, llvm::ArrayRef<Term> parts);

  std::map<int64_t, mlir::Value> ranges;
};

/// Whether `applyFunction` knows it.
bool isArithmetic(llvm::StringRef name);
void requireVector(llvm::StringRef place, const Term &term);

} // namespace rnnc::language

#endif

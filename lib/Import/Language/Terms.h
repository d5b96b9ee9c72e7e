// The operators and functions of the language, on values whose shape may not be
// known yet.

#ifndef RNNC_IMPORT_LANGUAGE_TERMS_H
#define RNNC_IMPORT_LANGUAGE_TERMS_H

#include "Network.h"
#include "rnnc/Support/Shaped.h"

namespace rnnc::language {

/// The entries of a matrix that is otherwise minus infinity.
struct Entries {
  llvm::ArrayRef<int32_t> rows, columns;
  llvm::ArrayRef<float> weights;
};

/// Shapes do not fit. During inference they may still be wrong.
struct ShapeError : SourceError {
  using SourceError::SourceError;
};

template <typename... Arguments>
[[noreturn]] void refuseShapes(llvm::StringRef place, const char *format,
                               Arguments &&...arguments) {
  throw ShapeError(
      place, llvm::formatv(format, std::forward<Arguments>(arguments)...));
}

/// A tensor, a number or a parameter matrix.
struct Term {
  static Term ofNumber(double number);
  static Term ofShape(llvm::ArrayRef<int64_t> shape,
                      mlir::Value value = nullptr);
  rnn::Extents shape() const {
    return axes.empty() ? rnn::Extents{width} : axes;
  }
  std::string describe() const;
  /// "width 3" or "the shape [2, 3]".
  std::string describeSize() const;

  /// 0 while it is unknown. Of a matrix, its rows.
  int64_t width = 0;
  mlir::Value value;
  std::optional<double> number;
  bool isMatrix = false, isTransposed = false;
  int64_t columns = 0;
  std::optional<Entries> entries;
  /// If it is a per-row input or another stage's final value, that sequence.
  mlir::Value perRow;
  /// Its shape, unless it is a vector or a parameter matrix.
  rnn::Extents axes;
  Numbers numbers = Numbers::Float;
  /// Of an exact integer: its value in f64, or as a per-row input its rest.
  mlir::Value exact, perRowRest;
};

using Terms = llvm::SmallVector<Term, 1>;

/// Without a builder it only infers widths, and leaves their checks for later.
class Algebra {
public:
  /// Repeats a number, or a vector of width 1, to `width`.
  mlir::Value materialize(const Term &term, int64_t width);
  /// The same for a tensor, as NumPy broadcasts.
  mlir::Value broadcast(const Term &term, llvm::ArrayRef<int64_t> shape);
  /// The result of an elementwise function, without a value.
  Term join(llvm::StringRef name, llvm::ArrayRef<Term> operands) const;
  /// Makes a parameter matrix a tensor like any other.
  Term asTensor(llvm::StringRef place, const Term &term);
  /// A parameter's elements as one vector.
  mlir::Value flatten(mlir::Value parameter);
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
  Term combine(llvm::StringRef name, const Term &left, const Term &right);
  Term reduce(llvm::StringRef name, const Term &vector);
  Term concatenate(llvm::StringRef place, llvm::ArrayRef<Term> parts);

  std::map<int64_t, mlir::Value> ranges;
  llvm::DenseMap<mlir::Value, mlir::Value> flattened;
};

/// Whether `applyFunction` knows it.
bool isArithmetic(llvm::StringRef name);

} // namespace rnnc::language

#endif

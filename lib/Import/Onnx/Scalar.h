// Arithmetic on one element, in the body of a loop nest. In a cell, the same
// code works on whole vectors.

#ifndef RNNC_IMPORT_ONNX_SCALAR_H
#define RNNC_IMPORT_ONNX_SCALAR_H

#include "rnnc/Support/Array.h"
#include "rnnc/Support/Cells.h"

namespace rnnc::importer {

struct Scalar {
  bool isFloat() const { return type->kind == ElementType::Float; }
  bool isSigned() const { return type->kind == ElementType::Signed; }
  /// A constant of this one's type.
  Scalar number(double number) const;
  /// Floats outside an integer type's range saturate, and NaN gives 0.
  Scalar to(const ElementType *other) const;
  template <typename Op> Scalar apply() const {
    return {builder, Op::create(*builder, value), type};
  }
  template <typename Op> Scalar apply(Scalar right) const {
    return {builder, Op::create(*builder, value, right.value), type};
  }

  Builder *builder;
  mlir::Value value;
  const ElementType *type;
};

using Scalars = llvm::SmallVector<Scalar, 2>;

/// Either side of an operator may be a plain number.
struct Operand {
  Operand(Scalar scalar) : scalar(scalar) {}
  Operand(double number) : number(number) {}

  Scalar scalar = {};
  double number = 0;
};

Scalar operator+(Operand a, Operand b);
Scalar operator-(Operand a, Operand b);
Scalar operator*(Operand a, Operand b);
/// Integers round towards zero. The caller keeps the divisor from being zero.
Scalar operator/(Operand a, Operand b);
Scalar operator-(Scalar a);
/// Both keep a NaN.
Scalar max(Operand a, Operand b);
Scalar min(Operand a, Operand b);
Scalar clamp(Scalar x, Operand low, Operand high);
Scalar abs(Scalar x);
Scalar less(Operand a, Operand b);
Scalar atMost(Operand a, Operand b);
Scalar equal(Operand a, Operand b);
Scalar both(Scalar a, Scalar b);
Scalar either(Scalar a, Scalar b);
Scalar negate(Scalar condition);
Scalar select(Scalar condition, Operand a, Operand b);

/// A function of one float, with up to two parameters and their defaults.
struct Activation {
  static const Activation *find(llvm::StringRef name);

  llvm::StringLiteral name;
  Scalar (*apply)(Scalar x, double alpha, double beta);
  std::optional<float> alpha, beta;
};

} // namespace rnnc::importer

#endif

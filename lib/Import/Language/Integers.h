// Exact integers. A cell computes them in f64, and passes each on as two
// floats.

#ifndef RNNC_IMPORT_LANGUAGE_INTEGERS_H
#define RNNC_IMPORT_LANGUAGE_INTEGERS_H

#include "Terms.h"

namespace rnnc::language {

/// Any whole number of width 1, in f64.
mlir::Value exactOf(Algebra &algebra, const Term &term);
Term ofExact(Algebra &algebra, mlir::Value exact);
Term joinParts(Algebra &algebra, const Term &nearest, const Term &rest);
mlir::Value buildRest(Algebra &algebra, const Term &term);
/// Whether the nearest floats of two whole numbers might compare otherwise.
bool comparesExactly(const Term &left, const Term &right);
/// With the sign of `divisor`.
mlir::Value buildRemainder(Builder &builder, mlir::Value dividend,
                           mlir::Value divisor);
/// Rounds towards zero.
Term toInteger(Algebra &algebra, llvm::StringRef place, const Term &term);

/// The rests of an int32 tensor, as one of f32 [..., 1].
mlir::Value buildRests(Builder &builder, mlir::Value integers,
                       mlir::RankedTensorType type, mlir::ValueRange extents);
/// As `buildConversion`, from two parts.
mlir::Value buildIntegers(Builder &builder, mlir::Value nearest,
                          mlir::Value rests, mlir::RankedTensorType type,
                          mlir::ValueRange extents);

} // namespace rnnc::language

#endif

#ifndef RNNC_SUPPORT_ARRAY_H
#define RNNC_SUPPORT_ARRAY_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"

namespace rnnc {

/// One of the element types of Runtime/Abi.h.
struct ElementType {
  enum Kind { Float, Signed, Unsigned, Bool };

  static const ElementType *fromCode(int code);
  static const ElementType *fromName(llvm::StringRef name);
  /// MLIR's integers have no sign: they come back signed.
  static const ElementType *fromMlir(mlir::Type type);
  static llvm::ArrayRef<ElementType> all();
  mlir::Type toMlir(mlir::MLIRContext *context) const;

  int code;
  Kind kind;
  int bytes;
  llvm::StringLiteral name, cName;
};

extern const ElementType *const float32,
    *const float64, *const int32, *const int64, *const boolean,
                                                    *const float16,
                                                        *const int16;

/// No tensor of known shape may have more elements.
constexpr int64_t maxElements = int64_t(1) << 31;

/// Nothing if an extent is negative or the count is above `maxElements`.
std::optional<int64_t> countElements(llvm::ArrayRef<int64_t> shape);
/// "[2, 3]"
std::string describeShape(llvm::ArrayRef<int64_t> shape);
/// Steps a row-major index. Returns false after the last.
bool advance(llvm::MutableArrayRef<int64_t> index,
             llvm::ArrayRef<int64_t> shape);

/// A dense row-major tensor in memory.
struct Array {
  Array() = default;
  /// All zeros.
  Array(const ElementType *type, llvm::ArrayRef<int64_t> shape);

  int64_t size() const {
    return static_cast<int64_t>(data.size()) / type->bytes;
  }
  double getFloat(int64_t index) const;
  int64_t getInt(int64_t index) const;
  void setFloat(int64_t index, double value);
  void setInt(int64_t index, int64_t value);

  const ElementType *type = float32;
  llvm::SmallVector<int64_t> shape;
  std::vector<char> data;
};

/// An `arith.constant`. Large ones are resources, which print at a file's end
/// and share the array's memory.
mlir::Value buildConstant(mlir::OpBuilder &builder, mlir::Location loc,
                          std::shared_ptr<const Array> array);
/// The same, with another shape for the same elements.
mlir::Value buildConstant(mlir::OpBuilder &builder, mlir::Location loc,
                          std::shared_ptr<const Array> array,
                          llvm::ArrayRef<int64_t> shape);
/// The contents of a constant tensor, if `value` is one.
std::optional<Array> readConstant(mlir::Value value);

/// The same, but a resource is not copied.
struct ConstantBytes {
  llvm::ArrayRef<char> bytes;
  std::vector<char> owned;
};
std::optional<ConstantBytes> viewConstant(mlir::Value value);

} // namespace rnnc

#endif

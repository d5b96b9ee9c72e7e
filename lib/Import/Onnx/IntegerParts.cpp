#include "IntegerParts.h"
#include "rnnc/Support/Error.h"

using namespace rnnc;
using namespace rnnc::importer;

static constexpr int partBits = 22;
static constexpr double partSize = 1 << partBits;

int importer::countParts(const ElementType *type) {
  if (type->kind == ElementType::Float && type != float32)
    refuse("a cell cannot pass on a {0}", type->name);
  return type == float32 ? 1 : int(llvm::divideCeil(8 * type->bytes, partBits));
}

Scalar importer::partOf(Scalar x, int part) {
  if (part > 0)
    x = x / std::pow(partSize, part);
  if (part + 1 < countParts(x.type))
    x = x - x / partSize * partSize;
  return x.to(float32);
}

Scalar importer::joinParts(llvm::ArrayRef<Scalar> parts,
                           const ElementType *type) {
  if (type == float32 || type == boolean)
    return parts[0].to(type);
  // A part always fits, so the conversion needs no bounds.
  auto whole = [](Scalar part) {
    mlir::Type integers = part.builder->getI32Type();
    if (auto shaped = mlir::dyn_cast<mlir::ShapedType>(part.value.getType()))
      integers = shaped.clone(integers);
    return Scalar{
        part.builder,
        mlir::arith::FPToSIOp::create(*part.builder, integers, part.value),
        int32};
  };
  Scalar sum = whole(parts.back()).to(type);
  for (Scalar part : llvm::reverse(parts.drop_back()))
    sum = sum * partSize + whole(part).to(type);
  return sum;
}

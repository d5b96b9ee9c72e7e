#include "rnnc/Support/Array.h"
#include "rnnc/Runtime/Abi.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/CheckedArithmetic.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace rnnc;

static constexpr ElementType elementTypes[] = {
    {RNNC_FLOAT32, ElementType::Float, 4, "float32", "float"},
    {RNNC_FLOAT64, ElementType::Float, 8, "float64", "double"},
    {RNNC_INT32, ElementType::Signed, 4, "int32", "int32_t"},
    {RNNC_INT64, ElementType::Signed, 8, "int64", "int64_t"},
    {RNNC_BOOL, ElementType::Bool, 1, "bool", "uint8_t"},
    {RNNC_INT8, ElementType::Signed, 1, "int8", "int8_t"},
    {RNNC_INT16, ElementType::Signed, 2, "int16", "int16_t"},
    {RNNC_UINT8, ElementType::Unsigned, 1, "uint8", "uint8_t"},
    {RNNC_UINT16, ElementType::Unsigned, 2, "uint16", "uint16_t"},
    {RNNC_UINT32, ElementType::Unsigned, 4, "uint32", "uint32_t"},
    {RNNC_UINT64, ElementType::Unsigned, 8, "uint64", "uint64_t"},
    {RNNC_FLOAT16, ElementType::Float, 2, "float16", "uint16_t"}};

const ElementType *const rnnc::float32 = &elementTypes[0];
const ElementType *const rnnc::float64 = &elementTypes[1];
const ElementType *const rnnc::int32 = &elementTypes[2];
const ElementType *const rnnc::int64 = &elementTypes[3];
const ElementType *const rnnc::boolean = &elementTypes[4];
const ElementType *const rnnc::int16 = &elementTypes[6];
const ElementType *const rnnc::float16 = &elementTypes[11];

template <typename Predicate>
static const ElementType *findType(Predicate matches) {
  const ElementType *type = llvm::find_if(elementTypes, matches);
  return type == std::end(elementTypes) ? nullptr : type;
}

ArrayRef<ElementType> ElementType::all() { return elementTypes; }

const ElementType *ElementType::fromCode(int code) {
  return findType([&](const ElementType &type) { return type.code == code; });
}

const ElementType *ElementType::fromName(StringRef name) {
  return findType([&](const ElementType &type) { return type.name == name; });
}

const ElementType *ElementType::fromMlir(Type wanted) {
  return findType([&](const ElementType &type) {
    return type.toMlir(wanted.getContext()) == wanted;
  });
}

Type ElementType::toMlir(MLIRContext *context) const {
  if (kind != Float)
    return IntegerType::get(context, kind == Bool ? 1 : 8 * bytes);
  if (bytes == 2)
    return Float16Type::get(context);
  return bytes == 4 ? Type(Float32Type::get(context))
                    : Float64Type::get(context);
}

std::optional<int64_t> rnnc::countElements(ArrayRef<int64_t> shape) {
  int64_t count = 1;
  for (int64_t extent : shape) {
    if (extent < 0 || extent > maxElements)
      return std::nullopt;
    count *= std::max<int64_t>(extent, 1);
    if (count > maxElements)
      return std::nullopt;
  }
  return llvm::is_contained(shape, 0) ? 0 : count;
}

std::string rnnc::describeShape(ArrayRef<int64_t> shape) {
  return llvm::formatv("[{0}]", llvm::make_range(shape.begin(), shape.end()));
}

bool rnnc::advance(MutableArrayRef<int64_t> index, ArrayRef<int64_t> shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis])
      return true;
    index[axis] = 0;
  }
  return false;
}

Array::Array(const ElementType *type, ArrayRef<int64_t> shape)
    : type(type), shape(shape),
      data(countElements(shape).value() * type->bytes) {}

double Array::getFloat(int64_t index) const {
  if (type == float32)
    return reinterpret_cast<const float *>(data.data())[index];
  if (type == float64)
    return reinterpret_cast<const double *>(data.data())[index];
  if (type == float16)
    return APFloat(APFloat::IEEEhalf(), APInt(16, getInt(index)))
        .convertToDouble();
  if (type->kind == ElementType::Unsigned)
    return static_cast<double>(static_cast<uint64_t>(getInt(index)));
  return static_cast<double>(getInt(index));
}

int64_t Array::getInt(int64_t index) const {
  uint64_t bits = 0;
  std::memcpy(&bits, &data[index * type->bytes], type->bytes);
  if (type->kind == ElementType::Signed)
    return llvm::SignExtend64(bits, 8 * type->bytes);
  return type == boolean ? bits != 0 : static_cast<int64_t>(bits);
}

static uint16_t bitsOfHalf(double value) {
  APFloat half(value);
  bool wasRounded = false;
  half.convert(APFloat::IEEEhalf(), APFloat::rmNearestTiesToEven, &wasRounded);
  return half.bitcastToAPInt().getZExtValue();
}

void Array::setFloat(int64_t index, double value) {
  if (type == float32)
    reinterpret_cast<float *>(data.data())[index] = static_cast<float>(value);
  else if (type == float64)
    reinterpret_cast<double *>(data.data())[index] = value;
  else if (type == float16)
    reinterpret_cast<uint16_t *>(data.data())[index] = bitsOfHalf(value);
  else
    setInt(index, static_cast<int64_t>(value));
}

void Array::setInt(int64_t index, int64_t value) {
  if (type->kind == ElementType::Float) {
    setFloat(index, static_cast<double>(value));
    return;
  }
  if (type == boolean)
    value = value != 0;
  std::memcpy(&data[index * type->bytes], &value, type->bytes);
}

Value rnnc::buildConstant(OpBuilder &builder, Location loc,
                          std::shared_ptr<const Array> array) {
  ArrayRef<int64_t> shape = array->shape;
  return buildConstant(builder, loc, std::move(array), shape);
}

Value rnnc::buildConstant(OpBuilder &builder, Location loc,
                          std::shared_ptr<const Array> shared,
                          ArrayRef<int64_t> shape) {
  const Array &array = *shared;
  auto type =
      RankedTensorType::get(shape, array.type->toMlir(builder.getContext()));
  constexpr int64_t largestInline = 16;
  TypedAttr contents;
  if (array.type == boolean)
    contents = DenseElementsAttr::get(
        type, ArrayRef(llvm::map_to_vector(
                  array.data, [](char byte) { return byte != 0; })));
  else if (array.size() <= largestInline)
    contents = DenseElementsAttr::getFromRawBuffer(type, array.data);
  else
    contents = DenseResourceElementsAttr::get(
        type, "constant",
        UnmanagedAsmResourceBlob::allocateWithAlign(
            array.data, 8,
            [owner = std::move(shared)](void *, size_t, size_t) {}));
  return arith::ConstantOp::create(builder, loc, contents);
}

std::optional<Array> rnnc::readConstant(Value value) {
  ElementsAttr contents;
  if (!matchPattern(value, m_Constant(&contents)))
    return std::nullopt;
  const ElementType *type = ElementType::fromMlir(contents.getElementType());
  if (!type || !countElements(contents.getShapedType().getShape()))
    return std::nullopt;
  Array array(type, contents.getShapedType().getShape());
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(contents)) {
    if (resource.getData().size() != array.data.size())
      return std::nullopt;
    llvm::copy(resource.getData(), array.data.begin());
    return array;
  }
  auto dense = dyn_cast<DenseElementsAttr>(contents);
  if (!dense)
    return std::nullopt;
  int64_t index = 0;
  if (type->kind == ElementType::Float)
    for (const APFloat &element : dense.getValues<APFloat>())
      array.setFloat(index++, element.convertToDouble());
  else
    for (const APInt &element : dense.getValues<APInt>())
      array.setInt(index++, element.getSExtValue());
  return array;
}

std::optional<ConstantBytes> rnnc::viewConstant(Value value) {
  if (DenseResourceElementsAttr resource;
      matchPattern(value, m_Constant(&resource))) {
    ShapedType type = resource.getType();
    const ElementType *element = ElementType::fromMlir(type.getElementType());
    std::optional<int64_t> count = countElements(type.getShape());
    if (!element || !count ||
        std::ssize(resource.getData()) != *count * element->bytes)
      return std::nullopt;
    return ConstantBytes{resource.getData()};
  }
  std::optional<Array> array = readConstant(value);
  if (!array)
    return std::nullopt;
  return ConstantBytes{array->data, std::move(array->data)};
}

#include "ModelFile.h"

#include "Limits.h"

#include "llvm/Support/FileSystem.h"

using namespace llvm;
using namespace rnnc;
using namespace rnnc::importer;

const ElementType *importer::supportedType(int64_t code, const Twine &owner) {
  if (!isInt<32>(code))
    refuse("{0} has the unknown type {1}", owner.str(), code);
  if (code == onnx::TensorProto::BFLOAT16)
    return float32;
  if (const ElementType *type = ElementType::fromCode(static_cast<int>(code)))
    return type;
  std::string name = "number " + std::to_string(code);
  if (onnx::TensorProto::DataType_IsValid(static_cast<int>(code)))
    name = StringRef(onnx::TensorProto::DataType_Name(static_cast<int>(code)))
               .lower();
  refuse("{0} has the type {1}; rnnc supports floats of 16 to 64 bits, "
         "integers of 8 to 64, and bool",
         owner.str(), name);
}

ModelFile::ModelFile(MemoryBufferRef file) : path(file.getBufferIdentifier()) {
  if (file.getBufferSize() > INT_MAX)
    refuse("an ONNX file has at most 2 GiB; larger weights are external data");
  if (!model.ParseFromArray(file.getBufferStart(),
                            static_cast<int>(file.getBufferSize())) ||
      !model.has_graph())
    refuse(
        "this is not an ONNX model, or it is truncated or nested too deeply");
  for (const onnx::OperatorSetIdProto &set : model.opset_import())
    if (set.domain().empty() || set.domain() == "ai.onnx")
      opset = set.version();
  if (opset == 0)
    refuse("the model names no ONNX opset; it may be truncated");
  functions.addAll(model);
}

Array ModelFile::readExternal(const onnx::TensorProto &tensor, size_t bytes,
                              function_ref<Array(StringRef)> fromBytes) const {
  std::map<std::string, std::string> keys = {{"offset", "0"},
                                             {"length", std::to_string(bytes)}};
  for (const onnx::StringStringEntryProto &entry : tensor.external_data())
    keys[entry.key()] = entry.value();
  StringRef location = keys["location"];
  auto file = readBeside(path, location);
  if (!file)
    refuse("tensor '{0}': {1}", tensor.name(), toString(file.takeError()));
  uint64_t offset = 0, length = 0;
  if (!to_integer(keys["offset"], offset, 10) ||
      !to_integer(keys["length"], length, 10) ||
      (*file)->getBuffer().substr(offset, length).size() != length)
    refuse("tensor '{0}': '{1}' is too short for its data", tensor.name(),
           location);
  if (length != bytes)
    refuse("tensor '{0}' has {1} bytes of data, and its shape needs {2}",
           tensor.name(), length, bytes);
  SmallString<128> real;
  orRefuse(errorCodeToError(
      sys::fs::real_path((*file)->getBufferIdentifier(), real)));
  Budget::current().allowFor(real, (*file)->getBufferSize());
  return fromBytes((*file)->getBuffer().substr(offset, length));
}

Array ModelFile::decode(const onnx::TensorProto &tensor) const {
  // Both are stored as their bits.
  bool isShortFloat =
      is_contained({onnx::TensorProto::FLOAT16, onnx::TensorProto::BFLOAT16},
                   tensor.data_type());
  const ElementType *type =
      isShortFloat
          ? float16
          : supportedType(tensor.data_type(), "tensor '" + tensor.name() + "'");
  SmallVector<int64_t> shape(tensor.dims().begin(), tensor.dims().end());
  std::optional<int64_t> count = countElements(shape);
  if (!count)
    refuse("tensor '{0}': the shape {1} is negative or too large",
           tensor.name(), describeShape(shape));
  auto allocate = [&](size_t given, size_t needed, StringRef unit) {
    if (given != needed)
      refuse("tensor '{0}' has {1} {2} of data, and its shape {3} needs {4}",
             tensor.name(), given, unit, describeShape(shape), needed);
    Budget::current().spendBytes(*count * type->bytes);
    return Array(type, shape);
  };
  auto fromBytes = [&](StringRef bytes) {
    Array array = allocate(bytes.size(), *count * type->bytes, "bytes");
    llvm::copy(bytes, array.data.begin());
    return array;
  };
  auto fromList = [&](const auto &list) {
    Array array = allocate(list.size(), *count, "elements");
    // The list has a short float's bits.
    if (isShortFloat)
      array.type = ElementType::fromName("uint16");
    for (auto [i, element] : enumerate(list)) {
      if (type->kind == ElementType::Float && !isShortFloat)
        array.setFloat(i, element);
      else
        array.setInt(i, element);
    }
    array.type = type;
    return array;
  };
  if (tensor.data_location() == onnx::TensorProto::EXTERNAL)
    return readExternal(tensor, *count * type->bytes, fromBytes);
  if (tensor.has_raw_data())
    return fromBytes(tensor.raw_data());
  if (type->kind == ElementType::Float && !isShortFloat)
    return type == float32 ? fromList(tensor.float_data())
                           : fromList(tensor.double_data());
  if (type->kind == ElementType::Unsigned && type->bytes >= 4)
    return fromList(tensor.uint64_data());
  return type == int64 ? fromList(tensor.int64_data())
                       : fromList(tensor.int32_data());
}

/// A bfloat16 is the upper half of a float32.
static Array widenBfloats(const Array &halves) {
  Budget::current().spendBytes(halves.size() * float32->bytes);
  Array array(float32, halves.shape);
  for (int64_t i = 0; i < array.size(); ++i)
    array.setFloat(i, std::bit_cast<float>(uint32_t(halves.getInt(i)) << 16));
  return array;
}

std::shared_ptr<const Array>
ModelFile::read(const onnx::TensorProto &tensor) const {
  if (std::shared_ptr<const Array> known = decoded.lookup(&tensor))
    return known;
  auto array = std::make_shared<Array>(decode(tensor));
  if (tensor.data_type() == onnx::TensorProto::BFLOAT16)
    *array = widenBfloats(*array);
  if (!tensor.has_raw_data())
    return array;
  delete const_cast<onnx::TensorProto &>(tensor).release_raw_data();
  return decoded[&tensor] = array;
}

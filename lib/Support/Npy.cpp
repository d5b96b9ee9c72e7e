// NumPy's .npy format, versions 1 to 3.

#include "rnnc/Support/Files.h"

#include "llvm/Support/Endian.h"
#include "llvm/Support/Regex.h"

using namespace llvm;
using namespace rnnc;

static constexpr StringLiteral magic = "\x93NUMPY";

static std::string typeCode(const ElementType &type) {
  return "fiub"[type.kind] + std::to_string(type.bytes);
}

static Array fromFortranOrder(const Array &stored) {
  Array array(stored.type, stored.shape);
  SmallVector<int64_t> index(array.shape.size());
  int bytes = array.type->bytes;
  for (int64_t to = 0; to < array.size(); ++to, advance(index, array.shape)) {
    int64_t from = 0;
    for (size_t axis = index.size(); axis-- > 0;)
      from = from * array.shape[axis] + index[axis];
    std::memcpy(&array.data[to * bytes], &stored.data[from * bytes], bytes);
  }
  return array;
}

Expected<Array> rnnc::decodeNpy(MemoryBufferRef file) {
  StringRef path = file.getBufferIdentifier(), rest = file.getBuffer();
  if (!rest.consume_front(magic) || rest.size() < 6)
    return makeError("'{0}' is not a .npy file", path);
  bool isVersion1 = rest[0] == 1;
  size_t headerSize = isVersion1 ? support::endian::read16le(rest.data() + 2)
                                 : support::endian::read32le(rest.data() + 2);
  rest = rest.drop_front(isVersion1 ? 4 : 6);
  StringRef header = rest.take_front(headerSize);

  SmallVector<StringRef> description, extents;
  if (!Regex("'descr': *'([<>|=])([^']*)'").match(header, &description) ||
      !Regex("'shape': *\\(([0-9, ]*)\\)").match(header, &extents))
    return makeError("'{0}' has a malformed .npy header", path);
  const ElementType *type = find_if(ElementType::all(), [&](const auto &type) {
    return typeCode(type) == description[2];
  });
  if (type == ElementType::all().end() || description[1] == ">")
    return makeError("'{0}' has the unsupported element type '{1}{2}'", path,
                     description[1], description[2]);
  SmallVector<int64_t> shape;
  for (StringRef extent : split(extents[1], ','))
    if (!extent.trim().empty() &&
        extent.trim().getAsInteger(10, shape.emplace_back()))
      shape.back() = -1;
  std::optional<int64_t> count = countElements(shape);
  StringRef data = rest.substr(headerSize);
  if (!count || data.size() != static_cast<size_t>(*count * type->bytes))
    return makeError(
        "'{0}' has {1} bytes of data, which does not fit its shape "
        "{2}",
        path, data.size(), describeShape(shape));
  Array array(type, shape);
  copy(data, array.data.begin());
  if (Regex("'fortran_order': *True").match(header))
    return fromFortranOrder(array);
  return array;
}

std::string rnnc::encodeNpy(const Array &array) {
  std::string header = "{'descr': '<" + typeCode(*array.type) +
                       "', 'fortran_order': False, 'shape': (";
  for (int64_t extent : array.shape)
    header += std::to_string(extent) + ",";
  header += ")}";
  std::string file = magic.str() + std::string("\1\0\0\0", 4);
  header.resize(alignTo(file.size() + header.size() + 1, 64) - file.size(),
                ' ');
  header.back() = '\n';
  support::endian::write16le(&file[file.size() - 2], header.size());
  return file + header + std::string(array.data.begin(), array.data.end());
}

// NumPy's .npy format, versions 1 to 3.

#include "rnnc/Formats/Arrays.h"

#include "Floats.h"

#include "llvm/Support/Endian.h"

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

namespace {
/// A Python dictionary, in any order and spacing.
struct Header {
  bool parse(StringRef text);

  std::optional<StringRef> description;
  std::optional<bool> isFortranOrder;
  std::optional<SmallVector<int64_t>> shape;

private:
  bool take(StringRef token) {
    rest = rest.ltrim();
    return rest.consume_front(token);
  }
  std::optional<StringRef> takeString();
  std::optional<SmallVector<int64_t>> takeTuple();

  StringRef rest;
};
} // namespace

std::optional<StringRef> Header::takeString() {
  take("u");
  for (StringRef quote : {"'", "\""}) {
    if (!take(quote))
      continue;
    StringRef text = rest.split(quote).first;
    rest = rest.drop_front(text.size());
    return take(quote) ? std::optional(text) : std::nullopt;
  }
  return std::nullopt;
}

std::optional<SmallVector<int64_t>> Header::takeTuple() {
  SmallVector<int64_t> extents;
  if (!take("("))
    return std::nullopt;
  while (!take(")")) {
    if (rest.consumeInteger(10, extents.emplace_back()))
      return std::nullopt;
    take("L"); // Python 2 wrote this.
    if (!take(",") && !rest.starts_with(")"))
      return std::nullopt;
  }
  return extents;
}

bool Header::parse(StringRef text) {
  rest = text;
  if (!take("{"))
    return false;
  while (!take("}")) {
    std::optional<StringRef> key = takeString();
    if (!key || !take(":"))
      return false;
    if (*key == "descr")
      description = takeString();
    else if (*key == "shape")
      shape = takeTuple();
    else if (*key == "fortran_order" && take("True"))
      isFortranOrder = true;
    else if (*key == "fortran_order" && take("False"))
      isFortranOrder = false;
    else
      return false;
    if (!take(",") && !rest.starts_with("}"))
      return false;
  }
  return description && isFortranOrder && shape && rest.trim().empty();
}

/// NumPy's longest float, which no `ElementType` has, is this machine's.
static const fltSemantics *otherFloat(StringRef code) {
  if (code != "f16")
    return nullptr;
  return std::numeric_limits<long double>::digits == 64
             ? &APFloat::x87DoubleExtended()
             : &APFloat::IEEEquad();
}

Expected<Array> rnnc::decodeNpy(MemoryBufferRef file) {
  StringRef path = file.getBufferIdentifier(), rest = file.getBuffer();
  if (!rest.consume_front(magic) || rest.size() < 6)
    return makeError("'{0}' is not a .npy file", path);
  if (rest[0] < 1 || rest[0] > 3)
    return makeError("'{0}' has .npy version {1}; rnnc reads 1 to 3", path,
                     int(uint8_t(rest[0])));
  bool isVersion1 = rest[0] == 1;
  size_t headerSize = isVersion1 ? support::endian::read16le(rest.data() + 2)
                                 : support::endian::read32le(rest.data() + 2);
  rest = rest.drop_front(isVersion1 ? 4 : 6);
  Header header;
  if (!header.parse(rest.take_front(headerSize)))
    return makeError("'{0}' has a malformed .npy header, or one for records",
                     path);

  StringRef code = header.description->ltrim("<>|=");
  const fltSemantics *format = otherFloat(code);
  const ElementType *type =
      format ? float64 : find_if(ElementType::all(), [&](const auto &known) {
        return typeCode(known) == code;
      });
  if (type == ElementType::all().end())
    return makeError("'{0}' has the unsupported element type '{1}'", path,
                     *header.description);
  size_t bytes = format ? 16 : type->bytes;
  std::optional<int64_t> count = countElements(*header.shape);
  StringRef data = rest.substr(headerSize);
  if (!count || data.size() != *count * bytes)
    return makeError(
        "'{0}' has {1} bytes of data, which does not fit its shape {2}", path,
        data.size(), describeShape(*header.shape));
  std::string swapped;
  if (header.description->starts_with(">")) {
    swapped = data;
    for (size_t first = 0; first < swapped.size(); first += bytes)
      std::reverse(&swapped[first], &swapped[first + bytes]);
    data = swapped;
  }
  Array array(type, *header.shape);
  if (format)
    convertFloats(data, bytes, *format, array);
  else
    copy(data, array.data.begin());
  return *header.isFortranOrder ? fromFortranOrder(array) : array;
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

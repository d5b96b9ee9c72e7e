#include "rnnc/Support/Files.h"

#include "llvm/Support/Endian.h"
#include "llvm/Support/JSON.h"

using namespace llvm;
using namespace rnnc;

Expected<NamedArrays> rnnc::decodeSafetensors(MemoryBufferRef input) {
  StringRef path = input.getBufferIdentifier(), file = input.getBuffer();
  uint64_t headerSize =
      file.size() < 8 ? UINT64_MAX : support::endian::read64le(file.data());
  if (file.size() < 8 || headerSize > file.size() - 8)
    return makeError("'{0}' is truncated, or not a safetensors file", path);
  Expected<json::Value> header = json::parse(file.substr(8, headerSize));
  if (!header)
    return makeError("'{0}' has a malformed header: {1}", path,
                     toString(header.takeError()));
  if (!header->getAsObject())
    return makeError("'{0}' has a header that is not a JSON object", path);

  StringRef data = file.substr(8 + headerSize);
  NamedArrays arrays;
  for (const auto &[key, entry] : *header->getAsObject()) {
    StringRef name = key;
    if (name == "__metadata__")
      continue;
    std::string type;
    std::vector<int64_t> shape;
    std::vector<uint64_t> offsets;
    json::Path::Root root;
    json::ObjectMapper fields(entry, root);
    if (!fields || !fields.map("dtype", type) || !fields.map("shape", shape) ||
        !fields.map("data_offsets", offsets) || offsets.size() != 2)
      return makeError("'{0}': tensor '{1}' has a malformed entry", path, name);
    if (type != "F32")
      return makeError("'{0}': tensor '{1}' has type {2}; weights must be F32 "
                       "(float32)",
                       path, name, type);
    StringRef bytes = data.slice(offsets[0], offsets[1]);
    std::optional<int64_t> count = countElements(shape);
    if (!count || bytes.size() != *count * sizeof(float))
      return makeError("'{0}': tensor '{1}' has {2} bytes of data, which does "
                       "not fit its shape {3}",
                       path, name, bytes.size(), describeShape(shape));
    Array &array = arrays[name.str()] = Array(float32, shape);
    copy(bytes, array.data.begin());
  }
  return arrays;
}

std::string rnnc::encodeSafetensors(const NamedArrays &arrays) {
  json::Object entries;
  std::string data;
  for (const auto &[name, array] : arrays) {
    entries[name] = json::Object{
        {"dtype", "F32"},
        {"shape", json::Array(array.shape)},
        {"data_offsets", {data.size(), data.size() + array.data.size()}}};
    data.append(array.data.begin(), array.data.end());
  }
  std::string header = formatv("{0}", json::Value(std::move(entries))),
              size(8, 0);
  header.resize(alignTo(header.size(), 8), ' ');
  support::endian::write64le(size.data(), header.size());
  return size + header + data;
}

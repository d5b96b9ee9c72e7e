#include "rnnc/Formats/Arrays.h"

#include "Floats.h"

#include "llvm/Support/Endian.h"
#include "llvm/Support/JSON.h"

using namespace llvm;
using namespace rnnc;

namespace {
struct Entry {
  std::string name, type;
  std::vector<int64_t> shape;
  std::vector<uint64_t> offsets;
};

/// What the JSON parser does not check: it recurses without a limit, and lets a
/// key be given twice.
struct Outline {
  explicit Outline(StringRef json);

  size_t depth = 0, numKeys = 0;
};
} // namespace

Outline::Outline(StringRef json) {
  size_t open = 0;
  bool isInString = false;
  for (size_t i = 0; i < json.size(); ++i) {
    if (json[i] == '"')
      isInString = !isInString;
    else if (isInString)
      i += json[i] == '\\';
    else if (json[i] == '{' || json[i] == '[')
      depth = std::max(depth, ++open);
    else if ((json[i] == '}' || json[i] == ']') && open > 0)
      --open;
    else if (json[i] == ':' && open == 1)
      ++numKeys;
  }
}

static std::vector<Entry> readHeader(StringRef text) {
  Outline outline(text);
  constexpr size_t deepest = 128;
  if (outline.depth > deepest)
    refuse("its header is nested too deeply");
  Expected<json::Value> header = json::parse(text);
  if (!header)
    refuse("it has a malformed header: {0}", toString(header.takeError()));
  if (!header->getAsObject())
    refuse("it has a header that is not a JSON object");
  if (header->getAsObject()->size() != outline.numKeys)
    refuse("its header has a name twice");
  std::vector<Entry> entries;
  for (const auto &[key, value] : *header->getAsObject()) {
    json::Path::Root root;
    if (key == "__metadata__") {
      std::optional<std::map<std::string, std::string>> notes;
      if (!fromJSON(value, notes, root))
        refuse("its __metadata__ has something other than strings");
      continue;
    }
    Entry &entry = entries.emplace_back(Entry{key.str()});
    json::ObjectMapper fields(value, root);
    if (!fields || !fields.map("dtype", entry.type) ||
        !fields.map("shape", entry.shape) ||
        !fields.map("data_offsets", entry.offsets) ||
        entry.offsets.size() != 2 || entry.offsets[0] > entry.offsets[1])
      refuse("tensor '{0}' has a malformed entry", entry.name);
  }
  llvm::sort(entries, [](const Entry &a, const Entry &b) {
    return std::tie(a.offsets, a.name) < std::tie(b.offsets, b.name);
  });
  return entries;
}

static Array readTensor(const Entry &entry, StringRef bytes) {
  const auto *format = StringSwitch<const fltSemantics *>(entry.type)
                           .Case("F32", &APFloat::IEEEsingle())
                           .Case("F16", &APFloat::IEEEhalf())
                           .Case("BF16", &APFloat::BFloat())
                           .Default(nullptr);
  if (!format)
    refuse("tensor '{0}' has type {1}; weights must be F32 (float32), F16 or "
           "BF16",
           entry.name, entry.type);
  size_t width = APFloat::getSizeInBits(*format) / 8;
  std::optional<int64_t> count = countElements(entry.shape);
  if (!count || bytes.size() != *count * width)
    refuse("tensor '{0}' has {1} bytes of data, which does not fit its shape "
           "{2}",
           entry.name, bytes.size(), describeShape(entry.shape));
  Array array(float32, entry.shape);
  if (entry.type == "F32")
    copy(bytes, array.data.begin());
  else
    convertFloats(bytes, width, *format, array);
  return array;
}

Expected<NamedArrays> rnnc::decodeSafetensors(MemoryBufferRef input) try {
  StringRef file = input.getBuffer();
  uint64_t headerSize =
      file.size() < 8 ? UINT64_MAX : support::endian::read64le(file.data());
  if (file.size() < 8 || headerSize > file.size() - 8)
    refuse("it is truncated, or not a safetensors file");
  constexpr uint64_t largestHeader = 100'000'000;
  if (headerSize > largestHeader)
    refuse("its header is above the format's limit of 100 MB");
  StringRef data = file.substr(8 + headerSize);
  NamedArrays arrays;
  uint64_t end = 0;
  for (const Entry &entry : readHeader(file.substr(8, headerSize))) {
    if (entry.offsets[0] != end)
      refuse("tensor '{0}' {1}", entry.name,
             entry.offsets[0] < end ? "overlaps another"
                                    : "follows bytes that belong to no tensor");
    end = entry.offsets[1];
    if (end > data.size())
      refuse("it is truncated: tensor '{0}' ends past its data", entry.name);
    arrays[entry.name] = readTensor(entry, data.slice(entry.offsets[0], end));
  }
  if (end != data.size())
    refuse("its last {0} bytes belong to no tensor", data.size() - end);
  return arrays;
} catch (const Refusal &refusal) {
  return makeError("'{0}': {1}", input.getBufferIdentifier(), refusal.what());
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

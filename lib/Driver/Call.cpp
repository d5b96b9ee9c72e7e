#include "Call.h"

#include "rnnc/Formats/Arrays.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"

using namespace llvm;
using namespace rnnc;
using namespace rnnc::driver;

void driver::chooseSizes(std::vector<int64_t> &sizes,
                         ArrayRef<std::string> names,
                         const std::map<std::string, int64_t> &given,
                         Filling filling) {
  for (const auto &[name, value] : given) {
    size_t index = find(names, name) - names.begin();
    if (index == names.size())
      refuse("the model has no size '{0}'; it has {1}", name,
             names.empty() ? "none" : join(names, ", "));
    if (sizes[index] >= 0 && sizes[index] != value)
      refuse("size '{0}' is {1} in an input, but --size makes it {2}", name,
             sizes[index], value);
    sizes[index] = value;
  }
  for (auto [size, name] : zip(sizes, names)) {
    bool isBatch = name == "N" || StringRef(name).contains_insensitive("batch");
    if (size < 0 && filling == Filling::None)
      refuse("no input shows the size '{0}'; pass --size {0}=NUMBER", name);
    if (size < 0)
      size = filling == Filling::ForTiming ? (isBatch ? 1 : 100)
                                           : (isBatch ? 3 : 13);
  }
}

/// Floats may round; integers must fit.
static Array convert(Array array, const rnnc_tensor &tensor) {
  const ElementType *type = ElementType::fromCode(tensor.type);
  if (array.type == type)
    return array;
  bool isReal = type->kind == ElementType::Float;
  if ((array.type->kind == ElementType::Float) != isReal ||
      (array.type == boolean) != (type == boolean))
    refuse("input '{0}': has type {1}, the model expects {2}", tensor.name,
           array.type->name, type->name);
  Array converted(type, array.shape);
  for (int64_t i = 0; i < array.size(); ++i) {
    if (isReal)
      converted.setFloat(i, array.getFloat(i));
    else
      converted.setInt(i, array.getInt(i));
    if (!isReal && converted.getFloat(i) != array.getFloat(i))
      refuse("input '{0}': has {1} values that do not fit in {2}", tensor.name,
             array.type->name, type->name);
  }
  return converted;
}

static Array allocate(const rnnc_tensor &tensor, ArrayRef<int64_t> shape) {
  if (!countElements(shape))
    refuse("'{0}' would have the shape {1}, which is too large", tensor.name,
           describeShape(shape));
  return {ElementType::fromCode(tensor.type), shape};
}

static void fill(Array &array, const rnnc_tensor &tensor,
                 ArrayRef<int64_t> sizes, Filling filling,
                 std::mt19937_64 &random) {
  int64_t maxLength = tensor.max_length_size >= 0
                          ? sizes[tensor.max_length_size]
                          : tensor.max_length;
  for (int64_t i = 0; i < array.size(); ++i) {
    if (array.type->kind == ElementType::Float)
      array.setFloat(i, std::uniform_real_distribution<>(-1, 1)(random));
    else if (maxLength >= 0 && (filling == Filling::ForTiming || i == 0))
      array.setInt(i, maxLength);
    else // Any table has the indices 0 and 1.
      array.setInt(i, std::uniform_int_distribution<int64_t>(
                          0, maxLength < 0 ? 1 : maxLength)(random));
  }
}

/// Random ones are small, as trained ones are, so that nothing overflows.
static void setWeights(Library &library, const std::string &path,
                       Filling filling) {
  NamedArrays arrays;
  if (!path.empty())
    arrays = orRefuse(decodeSafetensors(*orRefuse(mapFile(path))));
  else if (filling == Filling::None)
    refuse("the library has no weights; pass --weights FILE.safetensors");
  std::mt19937_64 random = repeatableRandom();
  for (const rnnc_tensor &weight :
       library.weights().first(path.empty() ? library.weights().size() : 0)) {
    Array &array = arrays[weight.name] =
        allocate(weight, ArrayRef(weight.shape, weight.rank));
    for (int64_t i = 0; i < array.size(); ++i)
      array.setFloat(i, std::uniform_real_distribution<>(0, 0.01)(random));
  }
  std::vector<Library::Weight> weights;
  for (const auto &[name, array] : arrays) {
    if (array.type != float32)
      refuse("weight '{0}': has type {1}, the model expects float32", name,
             array.type->name);
    weights.push_back({name,
                       {array.shape.begin(), array.shape.end()},
                       reinterpret_cast<const float *>(array.data.data())});
  }
  library.setWeights(weights);
}

Call::Call(Library &library, const CallOptions &options, Filling filling)
    : sizes(library.unknownSizes()), inputs(library.inputs().size()),
      outputs(library.outputs().size()), library(library),
      sizeNames(library.descriptor().size_names,
                library.descriptor().size_names + sizes.size()) {
  if (!library.weights().empty())
    setWeights(library, options.weights, filling);
  for (const auto &[name, path] : options.inputs) {
    size_t index = library.inputIndex(name);
    auto file = readFile(path);
    Expected<Array> array = file ? decodeNpy(**file) : file.takeError();
    if (!array)
      refuse("input '{0}' ({1}): {2}", name,
             ElementType::fromCode(library.inputs()[index].type)->name,
             toString(array.takeError()));
    inputs[index] = convert(std::move(*array), library.inputs()[index]);
  }
  auto isGiven = [&](const rnnc_tensor &tensor) {
    return options.inputs.contains(tensor.name) ||
           options.arrays.contains(tensor.name);
  };
  for (auto [index, tensor] : enumerate(library.inputs())) {
    if (!options.inputs.contains(tensor.name) &&
        options.arrays.contains(tensor.name))
      inputs[index] = options.arrays.at(tensor.name);
    if (isGiven(tensor))
      library.bindShape(
          index, {inputs[index].shape.data(), inputs[index].shape.size()},
          sizes);
    else if (filling == Filling::None)
      refuse("input '{0}' is missing; pass --input {0}=FILE.npy", tensor.name);
  }
  for (size_t i = sizes.size() - library.numFoundSizes(); i < sizes.size(); ++i)
    if (options.sizes.contains(sizeNames[i]))
      refuse("the size '{0}' depends on data, so --size cannot set it",
             sizeNames[i]);
  library.guessSizes(sizes);
  chooseSizes(sizes, sizeNames, options.sizes, filling);
  library.reserve(sizes);

  std::mt19937_64 random = repeatableRandom();
  for (auto [tensor, array] : zip(library.inputs(), inputs)) {
    if (!isGiven(tensor)) {
      array = allocate(tensor, library.shapeOf(pointers.size(), sizes));
      fill(array, tensor, sizes, filling, random);
    }
    pointers.push_back(array.data.data());
  }
  allocateOutputs();
  // It would otherwise describe itself by its guesses.
  if (library.numFoundSizes() > 0 && filling == Filling::ForTiming)
    run();
}

void Call::allocateOutputs() {
  pointers.resize(inputs.size());
  for (auto [tensor, array] : zip(library.outputs(), outputs)) {
    array = allocate(tensor, library.shapeOf(pointers.size(), sizes));
    pointers.push_back(array.data.data());
  }
}

void Call::run() {
  while (!library.run(sizes, pointers.data()))
    allocateOutputs();
  if (library.numFoundSizes() == 0)
    return;
  for (auto [index, array] : enumerate(outputs)) {
    array.shape = to_vector(library.shapeOf(inputs.size() + index, sizes));
    array.data.resize(product_of(array.shape) * array.type->bytes);
  }
}

std::string Call::describeSizes() const {
  SmallVector<std::string> parts;
  for (auto [name, size] : zip(sizeNames, sizes))
    parts.push_back(name + " = " + std::to_string(size));
  return parts.empty() ? "fixed" : join(parts, ", ");
}

/// As in a URL, so that a name stays in its folder and no two collide.
static std::string toFileName(StringRef name) {
  std::string file;
  for (char letter : name)
    file +=
        letter == '/' || letter == '%' || (isASCII(letter) && !isPrint(letter))
            ? "%" + toHex(StringRef(&letter, 1))
            : std::string(1, letter);
  return file + ".npy";
}

void driver::saveOutputs(const Library &library, ArrayRef<Array> outputs,
                         const std::string &folder) {
  if (std::error_code code = sys::fs::create_directories(folder))
    refuse("cannot make the folder '{0}': {1}", folder, code.message());
  std::vector<OutputFile> files;
  for (auto [tensor, array] : zip(library.outputs(), outputs))
    files.push_back({folder + "/" + toFileName(tensor.name), encodeNpy(array)});
  orRefuse(writeFiles(files));
}

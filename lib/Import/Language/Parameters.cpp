#include "Parameters.h"

#include "rnnc/Formats/Arrays.h"

#include "llvm/Support/xxhash.h"

#include <random>

using namespace mlir;
using namespace rnnc;
using namespace rnnc::language;

Parameters::Parameters(const WeightSource &source, Block *block)
    : source(source), builder(OpBuilder::atBlockBegin(block)) {
  if (!source.file.empty())
    unused = orRefuse(decodeSafetensors(*orRefuse(mapFile(source.file))));
}

/// Uniform within 1/sqrt(columns). Each name has a stream of its own, so that a
/// new parameter leaves the others as they were.
static Array draw(uint64_t seed, StringRef name, ArrayRef<int64_t> shape,
                  std::optional<double> value) {
  std::mt19937_64 random(seed ^ llvm::xxh3_64bits(name));
  Array array(float32, shape);
  double bound = 1 / std::sqrt(static_cast<double>(shape.back()));
  for (float &element : MutableArrayRef(
           reinterpret_cast<float *>(array.data.data()), array.size()))
    element = static_cast<float>(value.value_or(
        bound * (static_cast<double>(random() >> 11) * 0x1p-52 - 1)));
  return array;
}

Array Parameters::take(const std::string &name, ArrayRef<int64_t> shape,
                       StringRef place) {
  if (source.file.empty())
    refuseAt(place,
             "'{0}' needs a value: pass --weights FILE.safetensors or --seed N",
             name);
  auto entry = unused.extract(name);
  if (!entry)
    refuseAt(place, "'{0}' has no tensor '{1}'", source.file, name);
  Array &array = entry.mapped();
  if (array.type != float32 || ArrayRef(array.shape) != shape)
    refuseAt(place, "'{0}' has '{1}' as {2} {3}, the model expects float32 {4}",
             source.file, name, array.type->name, describeShape(array.shape),
             describeShape(shape));
  return std::move(array);
}

Value Parameters::get(const std::string &name, ArrayRef<int64_t> shape,
                      std::optional<double> seedValue, StringRef place) {
  Value &value = known[name];
  if (value) {
    ArrayRef<int64_t> earlier = cast<ShapedType>(value.getType()).getShape();
    if (earlier != shape)
      refuseAt(place, "'{0}' is {1} in one call and {2} in another", name,
               describeShape(earlier), describeShape(shape));
    return value;
  }
  constexpr int64_t mostElements = int64_t(1) << 28;
  numElements += countElements(shape).value_or(maxElements);
  if (numElements > mostElements)
    refuseAt(place, "the parameters are above the limit of 1 GiB");
  if (source.count)
    ++*source.count;
  auto contents = [&] {
    return source.seed ? draw(*source.seed, name, shape, seedValue)
                       : take(name, shape, place);
  };
  builder.setInsertionPointToStart(builder.getBlock());
  if (!source.areInputs)
    return value = buildConstant(builder, builder.getUnknownLoc(),
                                 std::make_shared<Array>(contents()));
  if (source.values)
    (*source.values)[name] = contents();
  inputs.push_back(
      {name, float32, getAffineConstantExprs(shape, builder.getContext())});
  inputs.back().isWeight = source.comeAtRunTime;
  return value = builder.getBlock()->addArgument(
             inputs.back().toMlir(builder.getContext()),
             builder.getUnknownLoc());
}

void Parameters::checkAllUsed() const {
  if (!unused.empty())
    refuse("'{0}' has a tensor '{1}', which is no parameter of the model",
           source.file, unused.begin()->first);
}

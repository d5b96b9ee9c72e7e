#include "Fingerprint.h"
#include "sched/SchedOps.h"

#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/Support/ScopedPrinter.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace rnnc;

template <typename Element> static uint64_t hashOf(ArrayRef<Element> data) {
  return llvm::xxh3_64bits(
      StringRef(reinterpret_cast<const char *>(data.data()),
                data.size() * sizeof(Element)));
}

static uint64_t hashOf(Attribute attribute) {
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(attribute))
    return hashOf(resource.getData());
  if (auto array = dyn_cast<DenseArrayAttr>(attribute))
    return hashOf(array.getRawData());
  if (auto elements = dyn_cast<DenseElementsAttr>(attribute))
    return hashOf(elements.getRawData());
  return llvm::xxh3_64bits(llvm::to_string(attribute));
}

static uint64_t fingerprintOf(ModuleOp module) {
  std::vector<uint64_t> words;
  DenseMap<Attribute, uint64_t> hashes;
  auto add = [&](Attribute attribute) {
    auto [entry, isNew] = hashes.try_emplace(attribute);
    words.push_back(isNew ? entry->second = hashOf(attribute) : entry->second);
  };
  DenseMap<Value, uint64_t> numbers;
  module.walk([&](Operation *op) {
    add(op->getName().getIdentifier());
    for (NamedAttribute attribute : op->getAttrDictionary())
      add(attribute.getValue());
    for (Type type : op->getResultTypes())
      add(TypeAttr::get(type));
    for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
      words.push_back(numbers.try_emplace(value, numbers.size()).first->second);
  });
  return hashOf(ArrayRef(words));
}

uint64_t driver::recordFingerprint(ModuleOp module) {
  constexpr StringLiteral name = "rnn.fingerprint";
  auto known = module->getAttrOfType<IntegerAttr>(name);
  if (known && !module.getOps<sched::PlanOp>().empty())
    return known.getValue().getLimitedValue();
  module->removeAttr(name);
  uint64_t fingerprint = fingerprintOf(module);
  module->setAttr(name,
                  Builder(module).getI64IntegerAttr(int64_t(fingerprint)));
  return fingerprint;
}

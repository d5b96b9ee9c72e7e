#include "rnnc/Support/Equivalence.h"

using namespace mlir;

Operation *rnnc::EqualBodies::firstLike(Operation *op, Attribute key) {
  Region &body = op->getRegion(0);
  llvm::hash_code hash = hash_value(key);
  body.walk([&](Operation *inner) {
    hash = llvm::hash_combine(hash,
                              OperationEquivalence::computeHash(
                                  inner, OperationEquivalence::ignoreHashValue,
                                  OperationEquivalence::ignoreHashValue,
                                  OperationEquivalence::IgnoreLocations));
  });
  for (auto [other, otherKey] :
       llvm::make_second_range(llvm::make_range(known.equal_range(hash))))
    if (key == otherKey &&
        OperationEquivalence::isRegionEquivalentTo(
            &other->getRegion(0), &body, OperationEquivalence::IgnoreLocations))
      return other;
  known.emplace(hash, std::pair(op, key));
  return op;
}

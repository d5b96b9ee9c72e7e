// What a model needs of its open sizes.

#include "Advice.h"
#include "LoopCell.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

void Net::require(const Signature::Requirement &requirement) {
  AffineExpr slack = simplify(requirement.nonNegative);
  if (facts.proves(slack))
    return;
  sizeValuesOf(slack);
  signature.requirements.push_back({slack, requirement.message});
  if (!facts.disproves(slack))
    facts.known.push_back(slack);
}

void Net::requireAtLeast(AffineExpr extent, AffineExpr least,
                         const Twine &what) {
  AffineExpr slack = simplify(extent - least);
  if (facts.proves(slack))
    return;
  std::string message =
      llvm::formatv("{0} is {1}, and must be at least {2}", what.str(),
                    describeExtent(extent, signature.sizes),
                    describeExtent(least, signature.sizes));
  if (cell && dependsOnStep(slack))
    cell->requirements.emplace_back(slack, what.str());
  else if (constantOf(slack) || (!foundInBranch && facts.disproves(slack)))
    refuse("{0}", message);
  else
    require({slack, place + ": " + message});
}

void Net::report(const SizeFound &found) {
  if (!foundInBranch)
    throw SizeFound{found.size, found.value, found.warning};
  foundInBranch->push_back(found);
}

void Net::requireEqual(AffineExpr actual, AffineExpr expected,
                       const Twine &what) {
  if (areEqual(actual, expected))
    return;
  std::string message =
      llvm::formatv("{0} is {1}, and must be {2}", what.str(),
                    describeExtent(actual, signature.sizes),
                    describeExtent(expected, signature.sizes));
  AffineExpr excess = simplify(actual - expected);
  if (constantOf(excess) ||
      (!foundInBranch && (facts.disproves(excess) || facts.disproves(-excess))))
    refuse("{0}", message);
  sizeValuesOf(excess);
  for (auto [one, other] :
       {std::pair(actual, expected), std::pair(expected, actual)}) {
    auto size = dyn_cast<AffineSymbolExpr>(one),
         earlier = dyn_cast<AffineSymbolExpr>(other);
    // No input declares a size that depends on data.
    if (size &&
        size.getPosition() + signature.numFoundSizes >= signature.sizes.size())
      continue;
    if (size && constantOf(other))
      report({signature.sizes[size.getPosition()], *constantOf(other)});
    if (size && earlier && earlier.getPosition() < size.getPosition())
      report({signature.sizes[size.getPosition()],
              signature.sizes[earlier.getPosition()]});
  }
  require({excess, place + ": " + message});
  require({-excess, place + ": " + message});
}

void Net::requireShape(const Tensor &tensor, ArrayRef<AffineExpr> shape,
                       const Twine &name) {
  if (!llvm::equal(tensor.shape, shape, [](AffineExpr a, AffineExpr b) {
        return constantOf(simplify(a - b)).value_or(0) == 0;
      }))
    refuse("{0} has the shape {1}, and must have {2}", name.str(),
           describe(tensor.shape), describe(shape));
  for (auto [axis, extent] : llvm::enumerate(shape))
    requireEqual(tensor.shape[axis], extent,
                 "axis " + Twine(axis) + " of " + name);
}

bool Net::waivesClamp(AffineExpr room, int64_t axis) {
  if (facts.proves(room) || facts.proves(-room))
    return false;
  // Every step of a loop has the same shapes.
  if (clamps.isWaived({node, axis}, room) || dependsOnStep(room))
    return true;
  clamps.made.push_back({{node, axis}, simplify(room)});
  return false;
}

AffineExpr Net::clampBelow(AffineExpr value, AffineExpr bound, int64_t axis,
                           const Twine &what) {
  if (!waivesClamp(value - bound, axis))
    return facts.max(value, bound);
  requireAtLeast(value, bound, what);
  return value;
}

AffineExpr Net::clampAbove(AffineExpr value, AffineExpr bound, int64_t axis,
                           const Twine &what) {
  if (!waivesClamp(bound - value, axis))
    return facts.min(value, bound);
  requireAtLeast(bound, value, what);
  return value;
}

Shape Net::broadcastShapes(ArrayRef<Shape> shapes) {
  Shape result;
  for (const Shape &shape : shapes) {
    if (shape.size() > result.size())
      result.insert(result.begin(), shape.size() - result.size(), number(1));
    for (auto [extent, common] :
         llvm::zip(llvm::reverse(shape), llvm::reverse(result))) {
      if (common == 1)
        common = extent;
      if (extent == 1 || areEqual(extent, common))
        continue;
      std::string what = "in broadcasting " + describe(shape) + " to " +
                         describe(result) + ", an axis";
      // One step of an open axis, as x[-1:] gives, broadcasts once it is fixed.
      for (AffineExpr side : {extent, common})
        if (!constantOf(side) && facts.proves(1 - side) &&
            clamps.blame(facts, side))
          refuse("{0} must be known when compiling", what);
      requireEqual(extent, common, what);
    }
  }
  return result;
}

int64_t Net::requireStatic(AffineExpr extent, const Twine &what) {
  if (std::optional<int64_t> known = constantOf(extent))
    return *known;
  clamps.blame(facts, extent);
  refuse("{0} must be known when compiling; {1}", what.str(),
         adviceToFix(*this, sizeValuesOf(extent)));
}

Net::Mark Net::mark() {
  // With an op in the body, what is later put at its start precedes the mark.
  valueOf(number(0));
  return {signature.requirements.size(), facts.known.size(), clamps.made.size(),
          &body.back()};
}

std::vector<Signature::Requirement> Net::takeRequirements(const Mark &since) {
  std::vector<Signature::Requirement> taken =
      ArrayRef(signature.requirements).drop_front(since.numRequirements);
  signature.requirements.resize(since.numRequirements);
  facts.known.resize(since.numFacts);
  return taken;
}

void Net::undo(const Mark &since) {
  takeRequirements(since);
  // The other ops are dead, and go at the end.
  for (Operation *op = since.lastOp->getNextNode(); op;)
    std::exchange(op, op->getNextNode())->walk([](rnn::RequireOp check) {
      check.erase();
    });
}

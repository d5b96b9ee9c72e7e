// Fuses the elementwise ops around the systems, with upstream's patterns, and
// makes what follows a sum its epilogue.

#include "rnnc/Passes.h"

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Linalg/Utils/Utils.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;
using namespace rnnc;

namespace rnnc {
#define GEN_PASS_DEF_FUSEOPSPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

/// Fusing must not compute an element more than once.
static bool isWorthFusing(OpOperand *use) {
  auto consumer = cast<linalg::LinalgOp>(use->getOwner());
  // Each fusion copies both bodies, so a chain without a bound is quadratic.
  constexpr size_t mostOps = 64;
  auto opsOf = [](Operation *op) {
    return op->getRegion(0).front().getOperations().size();
  };
  auto producer = use->get().getDefiningOp<linalg::LinalgOp>();
  return producer && opsOf(producer) + opsOf(consumer) <= mostOps &&
         use->get().hasOneUse() &&
         use->get().getParentBlock() == consumer->getBlock() &&
         consumer.getMatchingIndexingMap(use).isPermutation();
}

/// The sum whose only reader `map` is, element for element.
static linalg::GenericOp sumBehind(linalg::GenericOp map, OpOperand &use) {
  auto sum = use.get().getDefiningOp<linalg::GenericOp>();
  if (!sum || sum.getNumResults() != 1 || sum.getNumReductionLoops() == 0 ||
      sum->getBlock() != map->getBlock() ||
      llvm::any_of(sum->getUsers(),
                   [&](Operation *user) { return user != map; }) ||
      !map.getMatchingIndexingMap(&use).isPermutation() ||
      !sum.getIndexingMapsArray().back().isProjectedPermutation())
    return nullptr;
  for (OpOperand &other : sum->getUses())
    if (!map.isDpsInput(&other) ||
        map.getMatchingIndexingMap(&other) != map.getMatchingIndexingMap(&use))
      return nullptr;
  // The epilogue stands in the sum's loops, so they have to run.
  for (auto [extent, kind] :
       llvm::zip(sum.getStaticLoopRanges(), sum.getIteratorTypesArray()))
    if (linalg::isReductionIterator(kind) && extent < 1)
      return nullptr;
  return sum;
}

/// The map becomes a second result, which each term overwrites. Only the last
/// of those is ever computed.
static void fuseEpilogue(linalg::GenericOp sum, linalg::GenericOp map,
                         OpOperand &use) {
  AffineMap mapLoops = inversePermutation(map.getMatchingIndexingMap(&use))
                           .compose(sum.getIndexingMapsArray().back());
  SmallVector<Value> inputs = sum.getInputs();
  SmallVector<AffineMap> maps = sum.getIndexingMapsArray();
  SmallVector<OpOperand *> added;
  for (OpOperand *input : map.getDpsInputOperands()) {
    if (input->get() == use.get())
      continue;
    added.push_back(input);
    inputs.push_back(input->get());
    maps.insert(maps.end() - 1,
                map.getMatchingIndexingMap(input).compose(mapLoops));
  }
  maps.push_back(map.getIndexingMapsArray().back().compose(mapLoops));
  SmallVector<Value> outputs = {sum.getOutputs()[0], map.getOutputs()[0]};
  OpBuilder builder(map);
  auto fused = linalg::GenericOp::create(
      builder, sum.getLoc(), ValueRange(outputs).getTypes(), inputs, outputs,
      maps, sum.getIteratorTypesArray(),
      [&](OpBuilder &body, Location loc, ValueRange elements) {
        IRMapping values;
        values.map(sum.getRegionInputArgs(), elements);
        values.map(sum.getRegionOutputArgs()[0], elements.end()[-2]);
        for (Operation &op : sum.getBody()->without_terminator())
          body.clone(op, values);
        Value total =
            values.lookupOrDefault(sum.getBody()->back().getOperand(0));
        for (BlockArgument element : map.getRegionInputArgs())
          values.map(element, total);
        for (auto [input, element] :
             llvm::zip(added, elements.drop_front(sum.getNumDpsInputs())))
          values.map(map.getMatchingBlockArgument(input), element);
        for (Operation &op : map.getBody()->without_terminator())
          if (auto index = dyn_cast<linalg::IndexOp>(op))
            cast<linalg::IndexOp>(body.clone(op, values))
                .setDim(mapLoops.getDimPosition(index.getDim()));
          else
            body.clone(op, values);
        linalg::YieldOp::create(
            body, loc,
            ValueRange{total, values.lookupOrDefault(
                                  map.getBody()->back().getOperand(0))});
      });
  fused->setAttr(scratchSumsAttr, builder.getUnitAttr());
  map.getResult(0).replaceAllUsesWith(fused.getResult(1));
  map.erase();
  sum.erase();
}

static void fuseEpilogues(func::FuncOp function) {
  function.walk([](linalg::GenericOp map) {
    if (map.getNumResults() != 1 || map.getNumReductionLoops() > 0 ||
        !map.hasPureTensorSemantics() ||
        !map.getRegionOutputArgs()[0].use_empty())
      return;
    for (OpOperand *use : map.getDpsInputOperands())
      if (linalg::GenericOp sum = sumBehind(map, *use))
        return fuseEpilogue(sum, map, *use);
  });
}

/// An op with a fresh tensor of its own can be given its final place instead.
template <typename Fresh> static void unshare(func::FuncOp function) {
  SmallVector<Operation *> all;
  function.walk([&](Fresh fresh) { all.push_back(fresh); });
  for (Operation *fresh : all) {
    for (OpOperand &use : llvm::make_early_inc_range(fresh->getUses())) {
      Operation *user =
          fresh->getBlock()->findAncestorOpInBlock(*use.getOwner());
      use.set(OpBuilder(user).clone(*fresh)->getResult(0));
    }
    fresh->erase();
  }
}

static SmallVector<Operation *> opsAroundSystems(Operation *root) {
  SmallVector<Operation *> ops;
  root->walk([&](Operation *op) {
    if (isa_and_present<func::FuncOp, scf::IfOp>(op->getParentOp()) &&
        !isa<rnn::SystemOp, kern::SystemOp, scf::IfOp>(op) &&
        !op->getParentOfType<sched::PlanOp>())
      ops.push_back(op);
  });
  return ops;
}

namespace {
struct FuseOps : rnnc::impl::FuseOpsPassBase<FuseOps> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    linalg::populateElementwiseOpsFusionPatterns(patterns, isWorthFusing);
    FrozenRewritePatternSet frozen(std::move(patterns));
    // A producer may have its last other reader fused away only afterwards.
    constexpr int mostRounds = 3;
    bool changed = true;
    for (int round = 0; changed && round < mostRounds; ++round)
      (void)applyOpPatternsGreedily(opsAroundSystems(getOperation()), frozen,
                                    {}, &changed);
    getOperation().walk(fuseEpilogues);
    getOperation().walk(unshare<linalg::FillOp>);
    getOperation().walk(unshare<tensor::EmptyOp>);
  }
};
} // namespace

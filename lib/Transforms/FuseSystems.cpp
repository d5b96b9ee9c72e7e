// Importers make one system for each layer. A layer that reads what another
// collected, step for step, joins it, and the scheduler sees the whole stack.

#include "rnnc/Passes.h"
#include "rnnc/Support/Cells.h"
#include "rnnc/Support/Signature.h"

#include "mlir/Analysis/TopologicalSortUtils.h"

using namespace mlir;
using namespace rnnc;

namespace rnnc {
#define GEN_PASS_DEF_FUSESYSTEMSPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

static SmallVector<OpFoldResult> extentsOf(rnn::SystemOp system) {
  SmallVector<OpFoldResult> extents = getAsOpFoldResult(system.getSteps());
  extents.push_back(getAsOpFoldResult(system.getRows()));
  return extents;
}

static rnn::CollectOp collectBehind(rnn::InputOp input) {
  auto system = input.getSource().getDefiningOp<rnn::SystemOp>();
  if (!system)
    return nullptr;
  return system
      .getYielded()[cast<OpResult>(input.getSource()).getResultNumber()]
      .getDefiningOp<rnn::CollectOp>();
}

/// If `input` reads a collected tensor at its own step and row, the channel
/// where it starts.
static std::optional<int64_t> firstChannelRead(rnn::InputOp input) {
  if (!collectBehind(input))
    return std::nullopt;
  for (OpOperand &use : input->getUses())
    if (isa<rnn::RestartOp>(use.getOwner()) ||
        (isa<rnn::ShiftOp, rnn::FinalOp>(use.getOwner()) &&
         use.getOperandNumber() == 1))
      return std::nullopt;
  SmallVector<OpFoldResult> extents =
      extentsOf(cast<rnn::SystemOp>(input->getParentOp()));
  AffineMap map = input.getMap();
  if (map.getNumResults() != map.getNumDims() ||
      !map.getResults().back().isPureAffine())
    return std::nullopt;
  for (auto [axis, extent] : llvm::enumerate(extents))
    if (map.getResult(axis) != getAffineDimExpr(axis, map.getContext()) &&
        !(map.getResult(axis) == 0 && isOneInteger(extent)))
      return std::nullopt;
  AffineExpr start = map.getResults().back();
  if (rnn::widthOf(input) > 1 || !constantOf(start))
    start = start - getAffineDimExpr(extents.size(), map.getContext());
  return constantOf(
      simplifyAffineExpr(start, map.getNumDims(), map.getNumSymbols()));
}

/// The op that gives a value, which for a size may be the one that finds it.
static Operation *originOf(Value value) {
  auto size = dyn_cast<BlockArgument>(value);
  if (size && size.getType().isIndex())
    for (auto find : size.getOwner()->getOps<rnn::FindSizeOp>())
      if (find.getIndex() == size.getArgNumber())
        return find;
  return value.getDefiningOp();
}

/// Whether `consumer` needs `producer` in a way that fusing would not remove.
static bool needsFinished(rnn::SystemOp consumer, rnn::SystemOp producer) {
  SmallVector<Operation *> pending = {consumer};
  SmallPtrSet<Operation *, 16> seen;
  bool found = false;
  while (!pending.empty() && !found) {
    Operation *op = pending.pop_back_val();
    op->walk([&](Operation *user) {
      auto input = dyn_cast<rnn::InputOp>(user);
      bool fusable = op == consumer && input && firstChannelRead(input);
      for (Value operand : user->getOperands()) {
        Operation *source = originOf(operand);
        if (source == producer)
          found |= !fusable;
        else if (source && source->getBlock() == op->getBlock() &&
                 producer->isBeforeInBlock(source) &&
                 seen.insert(source).second)
          pending.push_back(source);
      }
    });
  }
  return found;
}

static bool mayFuse(rnn::SystemOp system) {
  return !system.getPlan() && system.getBeams() == 1 &&
         !system.getStopCondition();
}

static rnn::SystemOp findProducer(rnn::SystemOp consumer) {
  for (auto input : consumer.getBody()->getOps<rnn::InputOp>()) {
    auto producer = input.getSource().getDefiningOp<rnn::SystemOp>();
    if (producer && producer->getBlock() == consumer->getBlock() &&
        mayFuse(producer) && firstChannelRead(input) &&
        extentsOf(producer) == extentsOf(consumer) &&
        llvm::equal(producer.getLengths(), consumer.getLengths()) &&
        !needsFinished(consumer, producer))
      return producer;
  }
  return nullptr;
}

static rnn::SystemOp fuse(rnn::SystemOp producer, rnn::SystemOp consumer) {
  rnnc::Builder builder(consumer.getLoc(), consumer);
  for (auto input :
       llvm::to_vector(consumer.getBody()->getOps<rnn::InputOp>())) {
    if (input.getSource().getDefiningOp() != producer)
      continue;
    int64_t first = *firstChannelRead(input);
    builder.setInsertionPoint(input);
    input->replaceAllUsesWith(
        buildCell(builder, "link", collectBehind(input).getSources(),
                  [&](ValueRange vectors) -> SmallVector<Value> {
                    return {buildSlice(builder, buildConcat(builder, vectors),
                                       first, rnn::widthOf(input))};
                  }));
    input.erase();
  }

  auto body = std::make_unique<Block>();
  SmallVector<Value> yielded;
  for (rnn::SystemOp part : {producer, consumer}) {
    llvm::append_range(yielded, part.getYielded());
    part.getBody()->back().erase();
    body->getOperations().splice(body->end(), part.getBody()->getOperations());
  }
  builder.setInsertionPoint(consumer);
  builder.setLoc(producer.getLoc());
  rnn::SystemOp fused =
      buildSystem(builder, consumer.getSteps(), consumer.getRows(),
                  consumer.getLengths(), std::move(body), yielded);
  unsigned numFirst = producer.getNumResults();
  producer->replaceAllUsesWith(fused.getResults().take_front(numFirst));
  consumer->replaceAllUsesWith(fused.getResults().drop_front(numFirst));
  producer.erase();
  consumer.erase();
  Block *block = fused->getBlock();
  sortTopologically(block, block->without_terminator());
  return fused;
}

namespace {
struct FuseSystems : rnnc::impl::FuseSystemsPassBase<FuseSystems> {
  void runOnOperation() override {
    SmallVector<rnn::SystemOp> systems;
    getOperation().walk([&](rnn::SystemOp system) {
      if (mayFuse(system))
        systems.push_back(system);
    });
    // Producers come first, so a fusion never erases a system yet to be seen.
    for (rnn::SystemOp system : systems)
      while (rnn::SystemOp producer = findProducer(system))
        system = fuse(producer, system);
  }
};
} // namespace

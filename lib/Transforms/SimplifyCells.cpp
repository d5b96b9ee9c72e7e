// Moves slices towards the reads and concatenations towards the results until
// they cancel, so that each gate is a product of its own on plain operands.

#include "rnnc/Passes.h"
#include "rnnc/Support/Shaped.h"

#include "mlir/IR/Dominance.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;
using namespace rnnc;

namespace rnnc {
#define GEN_PASS_DEF_SIMPLIFYCELLSPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

static bool onlyMovesData(rnn::CellOp cell) {
  return llvm::all_of(
      *cell.getBody(),
      llvm::IsaPred<tensor::ExtractSliceOp, tensor::ConcatOp, rnn::YieldOp>);
}

/// The unshifted sequences that `result` merely puts side by side, if it does.
static SmallVector<Value> partsOf(rnn::CellOp cell, OpResult result) {
  SmallVector<Value> parts = {cell.getYielded()[result.getResultNumber()]};
  if (auto concat = parts[0].getDefiningOp<tensor::ConcatOp>())
    parts = concat.getInputs();
  for (Value &part : parts) {
    auto argument = dyn_cast<BlockArgument>(part);
    if (!argument || argument.getOwner() != cell.getBody())
      return {};
    part = cell.getReads()[argument.getArgNumber()];
    if (part.getDefiningOp<rnn::ShiftOp>())
      return {};
  }
  return parts;
}

static void inlineInto(rnn::CellOp reader, unsigned operand, rnn::CellOp wiring,
                       OpResult result) {
  Block *body = reader.getBody();
  IRMapping mapping;
  for (auto [argument, read] :
       llvm::zip(wiring.getBody()->getArguments(), wiring.getReads())) {
    mapping.map(argument, body->addArgument(argument.getType(), read.getLoc()));
    reader.getReadsMutable().append(read);
  }
  auto builder = OpBuilder::atBlockBegin(body);
  for (Operation &op : wiring.getBody()->without_terminator())
    builder.clone(op, mapping);
  body->getArgument(operand).replaceAllUsesWith(
      mapping.lookupOrDefault(wiring.getYielded()[result.getResultNumber()]));
  body->eraseArgument(operand);
  reader.getReadsMutable().erase(operand);
}

/// Lets one user of a cell that only moves data read past it.
static bool bypassOneUse(rnn::CellOp wiring, OpResult result) {
  SmallVector<Value> parts = partsOf(wiring, result);
  for (OpOperand &use : result.getUses()) {
    if (parts.size() == 1) {
      use.set(parts[0]);
      return true;
    }
    if (auto reader = dyn_cast<rnn::CellOp>(use.getOwner())) {
      inlineInto(reader, use.getOperandNumber(), wiring, result);
      return true;
    }
    auto collect = dyn_cast<rnn::CollectOp>(use.getOwner());
    if (collect && !parts.empty()) {
      collect.getSourcesMutable()
          .slice(use.getOperandNumber(), 1)
          .assign(parts);
      return true;
    }
  }
  return false;
}

static void bypassWiring(rnn::SystemOp system) {
  for (bool changed = true; std::exchange(changed, false);)
    for (auto cell : system.getBody()->getOps<rnn::CellOp>())
      for (OpResult result : cell.getResults())
        while (onlyMovesData(cell) && bypassOneUse(cell, result))
          changed = true;
}

static DenseSet<Value> findLiveValues(rnn::SystemOp system) {
  SmallVector<Value> pending;
  for (auto [result, store] :
       llvm::zip(system.getResults(), system.getYielded()))
    if (!result.use_empty())
      pending.push_back(store);
  if (Value condition = system.getStopCondition())
    pending.push_back(condition);
  DenseSet<Value> live;
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    if (!system.getRegion().isAncestor(value.getParentRegion()) ||
        !live.insert(value).second)
      continue;
    if (auto argument = dyn_cast<BlockArgument>(value))
      pending.push_back(argument.getOwner()->getParentOp()->getOperand(
          argument.getArgNumber()));
    else if (auto cell = value.getDefiningOp<rnn::CellOp>())
      pending.push_back(
          cell.getYielded()[cast<OpResult>(value).getResultNumber()]);
    else
      llvm::append_range(pending, value.getDefiningOp()->getOperands());
  }
  return live;
}

/// Cycles keep each other in use, so upstream's DCE cannot do this.
static void eraseDeadValues(rnn::SystemOp system) {
  DenseSet<Value> live = findLiveValues(system);
  auto deadAmong = [&](ValueRange values) {
    llvm::BitVector dead;
    for (Value value : values)
      dead.push_back(!live.contains(value));
    return dead;
  };
  SmallVector<Operation *> dead;
  SmallVector<std::pair<Operation *, llvm::BitVector>> deadResults;
  system.getBody()->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (isa<rnn::YieldOp, rnn::StopOp>(op))
      return WalkResult::advance();
    if (deadAmong(op->getResults()).all()) {
      dead.push_back(op);
      return WalkResult::skip();
    }
    if (isa<rnn::CellOp>(op))
      deadResults.emplace_back(op, deadAmong(op->getResults()));
    return WalkResult::advance();
  });
  deadResults.emplace_back(system, deadAmong(system.getYielded()));

  for (auto &[op, results] : deadResults)
    op->getRegion(0).front().back().eraseOperands(results);
  for (Operation *op : dead)
    op->dropAllReferences();
  for (auto &[op, results] : deadResults) {
    if (auto cell = dyn_cast<rnn::CellOp>(op)) {
      llvm::BitVector arguments = deadAmong(cell.getBody()->getArguments());
      cell.getBody()->eraseArguments(arguments);
      cell->eraseOperands(arguments);
    }
  }
  for (Operation *op : dead)
    op->erase();
  IRRewriter rewriter(system);
  for (auto &[op, results] : deadResults)
    if (results.any())
      rewriter.eraseOpResults(op, results);
}

static Value sliceOfConcat(rnnc::Builder &builder, tensor::ConcatOp concat,
                           int64_t offset, int64_t width) {
  SmallVector<Value> parts;
  for (Value part : concat.getInputs()) {
    int64_t begin = std::max<int64_t>(offset, 0);
    int64_t end = std::min(offset + width, rnn::widthOf(part));
    if (begin < end)
      parts.push_back(buildSlice(builder, part, begin, end - begin));
    offset -= rnn::widthOf(part);
  }
  return buildConcat(builder, parts);
}

static LogicalResult hoistSlice(tensor::ExtractSliceOp slice,
                                PatternRewriter &rewriter) {
  Operation *source = slice.getSource().getDefiningOp();
  if (!source || !isa<rnn::CellOp>(source->getParentOp()) ||
      isa<arith::ConstantOp>(source) ||
      (rnn::mixesChannels(source) &&
       !isa<rnn::MatvecOp, rnn::BroadcastOp, tensor::ConcatOp>(source)))
    return failure();
  // Arithmetic that something else needs whole is not done a second time.
  bool isFree =
      isa<tensor::ExtractSliceOp, tensor::ConcatOp, rnn::BroadcastOp>(source) ||
      !slice.getType().getElementType().isF32();
  if (!isFree &&
      !llvm::all_of(source->getUsers(), llvm::IsaPred<tensor::ExtractSliceOp>))
    return failure();

  rnnc::Builder builder(slice.getLoc(), rewriter);
  int64_t offset = slice.getStaticOffset(0), width = rnn::widthOf(slice);
  Value result;
  if (isa<tensor::ExtractSliceOp>(source)) {
    rnn::Window window(slice);
    result = buildSlice(builder, window.base, window.offset, width);
  } else if (auto concat = dyn_cast<tensor::ConcatOp>(source)) {
    result = sliceOfConcat(builder, concat, offset, width);
  } else {
    IRMapping narrowed;
    if (!rnn::mixesChannels(source))
      for (Value operand : source->getOperands())
        narrowed.map(operand, buildSlice(builder, operand, offset, width));
    result = builder.clone(*source, narrowed)->getResult(0);
    result.setType(slice.getType());
    if (auto matvec = result.getDefiningOp<rnn::MatvecOp>())
      matvec.setRow(matvec.getRow() + offset);
  }
  rewriter.replaceOp(slice, result);
  return success();
}

/// Takes whole indices of the view's first axis.
static LogicalResult sliceView(tensor::ExtractSliceOp slice,
                               PatternRewriter &rewriter) {
  auto view = slice.getSource().getDefiningOp<rnn::ViewOp>();
  if (!view || view.getExtents().empty() ||
      !isa<rnn::CellOp>(view->getParentOp()))
    return failure();
  rnn::Loops loops = *rnn::Loops::of(view);
  int64_t each = loops.result().strides[0], first = slice.getStaticOffset(0);
  if (first % each != 0 || rnn::widthOf(slice) % each != 0)
    return failure();
  loops.extents[0] = rnn::widthOf(slice) / each;
  loops.layouts[0].offset += first / each * loops.layouts[0].strides[0];
  rnnc::Builder builder(slice.getLoc(), rewriter);
  rewriter.replaceOp(slice, buildView(builder, view.getSource(), loops.extents,
                                      loops.layouts[0]));
  return success();
}

/// A sum across the few vectors of a concatenation need not put them together.
static LogicalResult unrollSumOfStack(rnn::FoldOp fold,
                                      PatternRewriter &rewriter) {
  constexpr int64_t mostParts = 16;
  rnn::Loops loops = *rnn::Loops::of(fold);
  auto isStack = [&](Value vector) {
    auto concat = vector.getDefiningOp<tensor::ConcatOp>();
    return concat && std::ssize(concat.getInputs()) == loops.extents[0];
  };
  Value terms = fold.getSources()[0];
  auto product = terms.getDefiningOp<arith::MulFOp>();
  if (fold.getKind() != rnn::Reduction::Sum || fold.getSources().size() != 1 ||
      !isa<rnn::CellOp>(fold->getParentOp()) || loops.extents.size() != 2 ||
      loops.extents[0] > mostParts ||
      !rnn::takesInOrder(fold->getOpOperand(0)) ||
      loops.result() != rnn::Layout{{0, 1}} ||
      loops.extents[1] != rnn::widthOf(fold) ||
      !(isStack(terms) ||
        (product && llvm::any_of(product.getOperands(), isStack))))
    return failure();
  rnnc::Builder builder(fold.getLoc(), rewriter);
  Value sum;
  for (int64_t part = 0; part < loops.extents[0]; ++part) {
    Value term =
        buildSlice(builder, terms, part * loops.extents[1], loops.extents[1]);
    sum = sum ? arith::AddFOp::create(builder, sum, term) : term;
  }
  rewriter.replaceOp(fold, sum);
  return success();
}

static LogicalResult splitProductOfConcat(rnn::MatvecOp matvec,
                                          PatternRewriter &rewriter) {
  auto concat = matvec.getVector().getDefiningOp<tensor::ConcatOp>();
  if (!concat)
    return failure();
  rnnc::Builder builder(matvec.getLoc(), rewriter);
  Value sum;
  int64_t column = matvec.getColumn();
  for (Value part : concat.getInputs()) {
    Value term = rnn::MatvecOp::create(builder, matvec.getType(),
                                       matvec.getMatrix(), matvec.getRow(),
                                       column, part, matvec.getTransposed());
    sum = sum ? arith::AddFOp::create(builder, sum, term) : term;
    column += rnn::widthOf(part);
  }
  rewriter.replaceOp(matvec, sum);
  return success();
}

/// Makes the reads of one sequence one argument, so that their products merge.
static void mergeRepeatedReads(rnn::CellOp cell) {
  DenseMap<Value, Value> first;
  for (auto [read, argument] :
       llvm::zip(cell.getReads(), cell.getBody()->getArguments()))
    if (auto [entry, isNew] = first.try_emplace(read, argument); !isNew)
      argument.replaceAllUsesWith(entry->second);
}

namespace {
struct SimplifyCells : rnnc::impl::SimplifyCellsPassBase<SimplifyCells> {
  void forUnplannedSystems(function_ref<void(rnn::SystemOp)> apply) {
    getOperation().walk<WalkOrder::PostOrder, ReverseIterator>(
        [&](rnn::SystemOp system) {
          if (!system.getPlan())
            apply(system);
        });
  }

  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(hoistSlice);
    patterns.add(sliceView);
    patterns.add(unrollSumOfStack);
    patterns.add(splitProductOfConcat);
    FrozenRewritePatternSet frozen(std::move(patterns));
    IRRewriter rewriter(&getContext());
    // The first round also turns the links of fused layers into plain reads.
    for (int round = 0; round < 2; ++round) {
      forUnplannedSystems(eraseDeadValues);
      // A long chain may outlast the driver's rounds, and is right as it is.
      (void)applyPatternsGreedily(getOperation(), frozen);
      forUnplannedSystems([&](rnn::SystemOp system) {
        bypassWiring(system);
        system.walk(mergeRepeatedReads);
      });
    }
    DominanceInfo dominance;
    eliminateCommonSubExpressions(rewriter, dominance, getOperation());
    forUnplannedSystems(eraseDeadValues);
  }
};
} // namespace

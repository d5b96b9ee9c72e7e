// Splits each cell into kernels. A kernel works on one width, channel by
// channel, and what it takes whole (the operand of a product, a reduction or a
// broadcast) comes straight from a read. A concatenation is a kernel by itself,
// and so is a fold, with the arithmetic that leads to it.
// Work that does not wait for the recurrence goes into kernels outside it.

#include "rnn/Loops.h"
#include "rnn/Recurrence.h"
#include "rnnc/Passes.h"
#include "rnnc/Support/Cells.h"

#include "mlir/IR/Matchers.h"

#include <map>

using namespace mlir;
using namespace rnnc;

namespace rnnc {
#define GEN_PASS_DEF_SPLITCELLSPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

namespace {
/// What a value waits for. Products of the two directions of the layer below
/// are lifted apart, so that each can start when its own operand arrives.
enum class Source { Inputs, Forward, Backward, Recurrence };

struct Readiness {
  Source source = Source::Inputs;
  /// How many kernels with this source have to run before it.
  int level = 0;
};

struct SplitCell {
  std::unique_ptr<Block> body = std::make_unique<Block>();
  IRMapping clones;
  /// Values of the original cell.
  llvm::MapVector<Value, Value> arguments;
  SetVector<Value> results;
  rnn::CellOp op;
  rnn::FoldOp fold;
};

class Splitter {
public:
  Splitter(rnn::CellOp cell, const rnn::CellGraph &graph, bool lift);
  /// Returns the sequence that replaces each of the cell's results.
  SmallVector<Value> split();

private:
  Readiness stageOf(Operation *op);
  bool isInMemory(Value value);
  bool followsFromReads(Operation *op);
  SplitCell &kernelOf(Value value);
  void require(Value value);
  Value read(SplitCell &kernel, Value value);
  Value compute(SplitCell &kernel, Value value);
  Value sequenceOf(Value value);

  rnn::CellOp cell;
  rnnc::Builder builder;
  DenseMap<Value, Readiness> stages;
  DenseMap<Value, int> soloNumbers;
  /// Values that take only elementwise work on reads, which no kernel need
  /// store.
  DenseSet<Value> nearReads;
  /// Elementwise work on views, which is as a rule wider than what it reads.
  DenseSet<Value> fromViews;
  std::map<std::tuple<Source, int, int64_t, int>, SplitCell> kernels;
  SmallVector<Value> pending;
};
} // namespace

static bool isSplat(Value value) {
  SplatElementsAttr splat;
  return matchPattern(value, m_Constant(&splat));
}

Splitter::Splitter(rnn::CellOp cell, const rnn::CellGraph &graph, bool lift)
    : cell(cell), builder(cell.getLoc(), cell) {
  const rnn::Recurrence &own = graph.recurrenceOf(cell);
  lift &= own.directions[0] != 0;
  for (auto [argument, operand] :
       llvm::zip(cell.getBody()->getArguments(), cell.getReads())) {
    auto writer = rnn::Read(operand).source.getDefiningOp<rnn::CellOp>();
    Source &source = stages[argument].source;
    if (!lift || (writer && &graph.recurrenceOf(writer) == &own))
      source = Source::Recurrence;
    else if (writer)
      source = graph.recurrenceOf(writer).directions[0] < 0 ? Source::Backward
                                                            : Source::Forward;
  }
  for (Operation &op : cell.getBody()->without_terminator()) {
    Readiness stage = stageOf(&op);
    stages[op.getResult(0)] = stage;
    if (stage.source != Source::Recurrence && followsFromReads(&op))
      nearReads.insert(op.getResult(0));
    if (isa<rnn::ViewOp>(op) ||
        (op.hasTrait<OpTrait::Elementwise>() &&
         llvm::any_of(op.getOperands(), [&](Value operand) {
           return fromViews.contains(operand);
         })))
      fromViews.insert(op.getResult(0));
    if (isa<tensor::ConcatOp, rnn::FoldOp>(op))
      soloNumbers.try_emplace(op.getResult(0), soloNumbers.size() + 1);
  }
}

/// A read, a parameter, or a slice, whose source is always stored.
bool Splitter::isInMemory(Value value) {
  if (value.getParentBlock() != cell.getBody())
    return !isSplat(value);
  return isa<BlockArgument>(value) ||
         value.getDefiningOp<tensor::ExtractSliceOp>();
}

bool Splitter::followsFromReads(Operation *op) {
  return op->hasTrait<OpTrait::Elementwise>() &&
         llvm::all_of(op->getOperands(), [&](Value operand) {
           return isSplat(operand) || nearReads.contains(operand) ||
                  (isInMemory(operand) &&
                   isInMemory(rnn::Window(operand).base));
         });
}

Readiness Splitter::stageOf(Operation *op) {
  Readiness stage;
  for (Value operand : op->getOperands()) {
    Source source = stages.lookup(operand).source;
    if (source != Source::Inputs)
      stage.source = stage.source == Source::Inputs || stage.source == source
                         ? source
                         : Source::Recurrence;
  }
  // So few terms cost no more than storing their sum and reading it back.
  constexpr int64_t fewTerms = 3;
  if (auto product = dyn_cast<rnn::MatvecOp>(op);
      product && rnn::widthOf(product.getVector()) <= fewTerms &&
      rnn::widthOf(product) == rnn::widthOf(cell.getResult(0)))
    stage.source = Source::Recurrence;
  bool takesWhole = rnn::mixesChannels(op) || isa<tensor::ExtractSliceOp>(op);
  for (Value operand : op->getOperands()) {
    Readiness given = stages.lookup(operand);
    bool needsStoring =
        !isInMemory(operand) && (takesWhole || soloNumbers.contains(operand));
    if (given.source == stage.source)
      stage.level = std::max(stage.level, given.level + needsStoring);
  }
  return stage;
}

SplitCell &Splitter::kernelOf(Value value) {
  Readiness stage = stages.lookup(value);
  return kernels[{stage.source, stage.level, rnn::widthOf(value),
                  soloNumbers.lookup(value)}];
}

void Splitter::require(Value value) {
  kernelOf(value).fold = value.getDefiningOp<rnn::FoldOp>();
  if (kernelOf(value).results.insert(value))
    pending.push_back(value);
}

Value Splitter::read(SplitCell &kernel, Value value) {
  rnn::Window window(value);
  Value &argument = kernel.arguments[window.base];
  if (!argument)
    argument = kernel.body->addArgument(window.base.getType(), value.getLoc());
  if (!isInMemory(window.base))
    require(window.base);
  if (!kernel.clones.contains(value) || !isInMemory(value)) {
    builder.setInsertionPointToEnd(kernel.body.get());
    Value slice = buildSlice(builder, argument, window.offset, window.width);
    if (!isInMemory(value))
      return slice;
    kernel.clones.map(value, slice);
  }
  return kernel.clones.lookup(value);
}

Value Splitter::compute(SplitCell &kernel, Value value) {
  if (Value known = kernel.clones.lookupOrNull(value))
    return known;
  if (isInMemory(value))
    return read(kernel, value);
  Operation *op = value.getDefiningOp();
  bool isCheaperAgain =
      isa<arith::ConstantOp, rnn::BroadcastOp, rnn::ViewOp>(op) ||
      !getElementTypeOrSelf(value).isF32() || nearReads.contains(value);
  bool joinsSum = kernel.fold && op->hasTrait<OpTrait::Elementwise>() &&
                  (fromViews.contains(value) ||
                   (value.hasOneUse() &&
                    stages[value].source == stages[kernel.fold].source));
  if (!isCheaperAgain && !joinsSum && &kernelOf(value) != &kernel)
    return read(kernel, value);

  SmallVector<Value> operands;
  for (OpOperand &use : op->getOpOperands()) {
    auto fold = dyn_cast<rnn::FoldOp>(op);
    bool isInOrder =
        fold ? fold.getKind() == rnn::Reduction::Sum && rnn::takesInOrder(use)
             : !rnn::mixesChannels(op);
    if (rnn::isVector(use.get()))
      operands.push_back(isInOrder ? compute(kernel, use.get())
                                   : read(kernel, use.get()));
    else
      operands.push_back(use.get());
  }
  builder.setInsertionPointToEnd(kernel.body.get());
  Value clone = builder.clone(*op)->getResult(0);
  clone.getDefiningOp()->setOperands(operands);
  kernel.clones.map(value, clone);
  return clone;
}

Value Splitter::sequenceOf(Value value) {
  SplitCell &kernel = kernelOf(value);
  return kernel.op.getResult(llvm::find(kernel.results, value) -
                             kernel.results.begin());
}

SmallVector<Value> Splitter::split() {
  for (Value value : cell.getYielded())
    require(value);
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    compute(kernelOf(value), value);
  }
  std::erase_if(kernels,
                [](auto &item) { return item.second.results.empty(); });

  builder.setInsertionPoint(cell);
  bool anyLifted = std::get<Source>(kernels.begin()->first) !=
                   std::get<Source>(kernels.rbegin()->first);
  for (auto &[key, kernel] : kernels) {
    auto yielded = llvm::map_to_vector(kernel.results, [&](Value value) {
      return kernel.clones.lookup(value);
    });
    bool lifted = anyLifted && std::get<Source>(key) != Source::Recurrence;
    kernel.op = buildCell(builder, cell.getName() + (lifted ? "_in" : ""), {},
                          std::move(kernel.body), yielded);
    if (kernel.fold)
      kernel.op.setSlices(1);
  }
  unsigned numAxes = cell->getParentOfType<rnn::SystemOp>().getNumAxes();
  for (auto &[key, kernel] : kernels) {
    builder.setInsertionPoint(kernel.op);
    for (Value value : llvm::make_first_range(kernel.arguments)) {
      Value sequence;
      if (!isInMemory(value))
        sequence = sequenceOf(value);
      else if (value.getParentBlock() == cell.getBody())
        sequence = cell.getReads()[cast<BlockArgument>(value).getArgNumber()];
      else
        sequence = buildUniformInput(builder, value, numAxes);
      kernel.op.getReadsMutable().append(sequence);
    }
  }
  return llvm::map_to_vector(cell.getYielded(),
                             [&](Value value) { return sequenceOf(value); });
}

/// Only kernels store, so an input that goes straight out needs one. So does a
/// final value that must wait to learn whether its row stops.
static void addCopies(rnn::SystemOp system) {
  for (Operation &op : *system.getBody()) {
    if (!isa<rnn::CollectOp, rnn::FinalOp, rnn::StopOp>(op))
      continue;
    bool isFinal = isa<rnn::FinalOp>(op);
    rnnc::Builder builder(op.getLoc(), &op);
    for (OpOperand &source :
         op.getOpOperands().take_front(isFinal ? 1 : op.getNumOperands()))
      if (source.get().getDefiningOp<rnn::InputOp>() ||
          (isFinal && system.getStopCondition()))
        source.set(buildCell(builder, "copy", source.get(), [](ValueRange all) {
                     return SmallVector<Value>(all);
                   }).getResult(0));
  }
}

namespace {
struct SplitCells : rnnc::impl::SplitCellsPassBase<SplitCells> {
  void runOnOperation() override {
    getOperation().walk([](rnn::SystemOp system) {
      if (system.getPlan())
        return;
      addCopies(system);
      rnn::CellGraph graph(system);
      // Nothing runs ahead of a stop, so lifting would gain nothing.
      bool lifts = !system.getStopCondition() &&
                   !llvm::all_of(system.getSteps(), [](Value steps) {
                     return isOneInteger(steps);
                   });
      // The graph describes the old cells, so they stay until all are split.
      SmallVector<SmallVector<Value>> replacements;
      auto cells = llvm::filter_to_vector(
          graph.cells, [](rnn::CellOp cell) { return !cell.getSlices(); });
      for (rnn::CellOp cell : cells)
        replacements.push_back(cell.getNumResults() == 0
                                   ? SmallVector<Value>()
                                   : Splitter(cell, graph, lifts).split());
      for (auto [cell, sequences] : llvm::zip(cells, replacements))
        cell->replaceAllUsesWith(sequences);
      for (rnn::CellOp cell : cells)
        cell.erase();
    });
  }
};
} // namespace

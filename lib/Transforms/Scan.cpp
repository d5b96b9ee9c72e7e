// A block of steps takes a linear recurrence's state h to A h + B. So one
// system finds A and B of all blocks side by side, a second carries h from
// block to block, and the third runs each block again from its true start.

#include "Linear.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "rnn/Loops.h"
#include "rnnc/Passes.h"
#include "rnnc/Support/Cells.h"

namespace rnnc {
#define GEN_PASS_DEF_SCANPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

using namespace mlir;
using namespace rnnc;

/// Marks the second system while the pass runs, as it is linear too.
static constexpr StringLiteral carryAttr = "rnn.carry";

/// A read of `sequence` within `cell`.
static Value addRead(rnn::CellOp cell, Value sequence) {
  cell.getReadsMutable().append(sequence);
  return cell.getBody()->addArgument(
      rnn::vectorType(cell.getContext(), rnn::widthOf(sequence)),
      cell.getLoc());
}

namespace {
class Scanner {
public:
  Scanner(rnn::SystemOp system, const Linearity &linear, int64_t period)
      : system(system), linear(linear), graph(linear.graph), period(period),
        offset(rnn::Read(linear.states[0]).offsets[0]),
        width(rnn::widthOf(linear.states[0])),
        builder(system.getLoc(), system) {}
  void apply();

private:
  Value uniform(double number);
  void addCopy();
  SmallVector<Value> addRun(std::optional<size_t> unit);
  SmallVector<Value> addRuns();
  ValueRange addCarry(ValueRange ends);
  void readUpstreamFromCopy();

  rnn::SystemOp system, copy;
  const Linearity &linear;
  const OpGraph &graph;
  int64_t period, offset, width;
  rnnc::Builder builder;
  IRMapping copies;
  DenseMap<Value, Value> exported;
  /// Of the cell with all runs.
  std::unique_ptr<Block> runs = std::make_unique<Block>();
  llvm::MapVector<Value, Value> arguments;
  SmallVector<Value> pending;
};
} // namespace

Value Scanner::uniform(double number) {
  rnnc::Builder outside(system.getLoc(), copy);
  return buildUniformInput(
      builder,
      buildNumber(outside, rnn::vectorType(builder.getContext(), width),
                  number),
      1);
}

/// The first system starts as a copy, whose cells give all their values.
void Scanner::addCopy() {
  copy = cast<rnn::SystemOp>(builder.clone(*system, copies));
  for (auto cell : system.getOps<rnn::CellOp>()) {
    SmallVector<Value> values, vectors;
    for (Operation &op : cell.getBody()->without_terminator()) {
      if (isFree(&op))
        continue;
      values.push_back(op.getResult(0));
      vectors.push_back(copies.lookup(values.back()));
    }
    for (auto [value, sequence] : llvm::zip(
             values,
             addResults(cast<rnn::CellOp>(copies.lookup(cell.getOperation())),
                        vectors)))
      exported[value] = sequence;
  }
  builder.setInsertionPoint(&copy.getBody()->back());
}

/// Runs each block from zero, or without the terms that ignore the state from
/// one in the state `unit`. Gives the next states.
SmallVector<Value> Scanner::addRun(std::optional<size_t> unit) {
  rnnc::Builder inside = builder;
  inside.setInsertionPointToEnd(runs.get());
  auto read = [&](Value sequence) {
    Value &argument = arguments[sequence];
    if (!argument)
      argument = runs->addArgument(
          rnn::vectorType(builder.getContext(), rnn::widthOf(sequence)),
          builder.getLoc());
    return argument;
  };
  DenseMap<Value, Value> values;
  for (auto [index, state] : llvm::enumerate(linear.states)) {
    Value start = uniform(unit == index), init = rnn::Read(state).init;
    // The row's own start enters with its first block.
    Value restart = rnn::RestartOp::create(
        builder, period, start, init && !unit ? copies.lookup(init) : start);
    pending.push_back(buildPlaceholder(builder, width));
    values[state] = read(rnn::ShiftOp::create(builder, pending.back(),
                                              ArrayRef(offset), restart));
  }
  auto valueOf = [&](Value operand, auto &self) -> Value {
    auto [source, sequence] = OpGraph::originOf(operand);
    Value key = sequence ? sequence : source ? source->getResult(0) : operand;
    if (Value known = values.lookup(key))
      return known;
    if (!sequence && !source)
      return operand;
    // Elementwise work is repeated, since it may be as wide as the state.
    if (sequence || !(linear.dependsOnState(operand) || isFree(source) ||
                      (source->hasTrait<OpTrait::Elementwise>() &&
                       graph.recurrenceOf(source).directions[0] == 0)))
      return values[key] =
                 read(sequence ? copies.lookup(sequence) : exported.at(key));
    SmallVector<Value> operands;
    for (OpOperand &use : source->getOpOperands()) {
      bool isTerm =
          linear.dependsOnState(operand) && !linear.dependsOnState(use.get()) &&
          (isa<arith::AddFOp, arith::SubFOp>(source) ||
           (isa<arith::SelectOp>(source) && use.getOperandNumber() > 0));
      operands.push_back(unit && isTerm
                             ? buildNumber(inside, use.get().getType(), 0)
                             : self(use.get(), self));
    }
    Operation *clone = inside.clone(*source);
    clone->setOperands(operands);
    return values[key] = clone->getResult(0);
  };
  return llvm::map_to_vector(linear.states, [&](rnn::Read state) {
    return valueOf(OpGraph::yieldedFor(state.source), valueOf);
  });
}

/// Gives the states of all runs at the blocks' ends.
SmallVector<Value> Scanner::addRuns() {
  SmallVector<Value> next = addRun(std::nullopt);
  for (size_t unit = 0; unit < linear.states.size(); ++unit)
    next.append(addRun(unit));
  auto model = rnn::Read(linear.states[0]).source.getDefiningOp<rnn::CellOp>();
  builder.setLoc(model.getLoc());
  rnn::CellOp cell =
      buildCell(builder, model.getName() + "_block",
                llvm::to_vector(llvm::make_first_range(arguments)),
                std::move(runs), next);
  SmallVector<Value> ends;
  for (auto [placeholder, sequence] : llvm::zip(pending, cell.getResults())) {
    resolvePlaceholder(placeholder, sequence);
    ends.push_back(buildBlockEnds(builder, sequence,
                                  offset < 0 ? rnn::End::Last : rnn::End::First,
                                  period));
  }
  return ends;
}

/// `ends` are B for each state, then A for each pair. Gives the states after
/// each block.
ValueRange Scanner::addCarry(ValueRange ends) {
  size_t count = linear.states.size();
  auto body = std::make_unique<Block>();
  builder.setInsertionPointToEnd(body.get());
  pending.clear();
  SmallVector<Value> reads;
  for (size_t state = 0; state < count; ++state) {
    pending.push_back(buildPlaceholder(builder, width));
    reads.push_back(rnn::ShiftOp::create(builder, pending.back(),
                                         ArrayRef(offset), nullptr));
  }
  for (Value tensor : ends)
    reads.push_back(buildBlockInput(builder, tensor, 1, 0));
  rnn::CellOp cell = buildCell(builder, "carry", reads, [&](ValueRange x) {
    SmallVector<Value> next(x.slice(count, count));
    Value zero = buildNumber(builder, x[0].getType(), 0);
    for (size_t from = 0; from < count; ++from) {
      // A state of zero stays so, even where its growth would overflow.
      Value isZero = arith::CmpFOp::create(builder, arith::CmpFPredicate::OEQ,
                                           x[from], zero);
      for (auto [to, sum] : llvm::enumerate(next)) {
        Value term =
            arith::MulFOp::create(builder, x[(from + 2) * count + to], x[from]);
        sum = arith::AddFOp::create(
            builder, sum, arith::SelectOp::create(builder, isZero, zero, term));
      }
    }
    return next;
  });
  SmallVector<Value> collects;
  for (auto [placeholder, sequence] : llvm::zip(pending, cell.getResults())) {
    resolvePlaceholder(placeholder, sequence);
    collects.push_back(
        rnn::CollectOp::create(builder, ends[0].getType(), sequence));
  }
  builder.setInsertionPoint(system);
  Value blocks = affine::AffineApplyOp::create(
      builder,
      AffineMap::get(0, 1, builder.getAffineSymbolExpr(0).ceilDiv(period)),
      system.getSteps());
  rnn::SystemOp carry = buildSystem(builder, blocks, system.getRows(), {},
                                    std::move(body), collects);
  carry->setAttr(carryAttr, builder.getUnitAttr());
  return carry.getResults();
}

/// What the first system has to compute anyway, and is dear, is computed once.
void Scanner::readUpstreamFromCopy() {
  BitVector upstream = graph.upstreamOf(linear.members);
  upstream.reset(linear.members);
  for (auto [result, copied, store] :
       llvm::zip(system.getResults(), copy.getResults(), system.getYielded()))
    if (llvm::all_of(store.getDefiningOp()->getOperands(), [&](Value sequence) {
          Value vector = OpGraph::yieldedFor(sequence);
          return !vector || upstream[graph.numbers.at(vector.getDefiningOp())];
        }))
      result.replaceAllUsesWith(copied);

  SmallVector<Value> values, collects;
  builder.setInsertionPoint(&copy.getBody()->back());
  for (Operation *op : graph.opsOf(upstream)) {
    if (isFree(op) || (op->hasTrait<OpTrait::Elementwise>() &&
                       graph.recurrenceOf(op).directions[0] == 0))
      continue;
    values.push_back(op->getResult(0));
    auto type =
        RankedTensorType::get({ShapedType::kDynamic, ShapedType::kDynamic,
                               rnn::widthOf(values.back())},
                              builder.getF32Type());
    collects.push_back(rnn::CollectOp::create(
        builder, type, exported.at(values.back()), /*unpadded=*/true));
  }
  builder.setInsertionPointToStart(system.getBody());
  for (auto [value, tensor] : llvm::zip(values, addResults(copy, collects)))
    value.replaceAllUsesWith(
        addRead(cast<rnn::CellOp>(value.getParentBlock()->getParentOp()),
                buildBlockInput(builder, tensor, 1, 0)));
}

void Scanner::apply() {
  addCopy();
  SmallVector<Value> ends = addRuns();
  ValueRange carried = addCarry(addResults(copy, ends));
  builder.setInsertionPointToStart(system.getBody());
  for (auto [state, tensor] : llvm::zip(linear.states, carried)) {
    auto shift = state.getDefiningOp<rnn::ShiftOp>();
    Value from = buildBlockInput(builder, tensor, period, offset);
    Value init = shift.getInit() ? Value(shift.getInit()) : uniform(0);
    shift.getInitMutable().assign(
        rnn::RestartOp::create(builder, period, from, init));
  }
  readUpstreamFromCopy();
}

static bool scanOneRecurrence(rnn::SystemOp system, int64_t period) {
  if (system.getPlan() || system->hasAttr(carryAttr) ||
      getConstantIntValue(system.getSteps()[0]).value_or(INT64_MAX) <= period)
    return false;
  OpGraph graph(system);
  for (const rnn::Recurrence &recurrence : graph.recurrences) {
    if (recurrence.directions[0] == 0)
      continue;
    if (Linearity linear(graph, recurrence); linear.obstacle.empty()) {
      Scanner(system, linear, period).apply();
      return true;
    }
  }
  return false;
}

/// Whether only rows could give a second thread work otherwise.
static bool hasOnlyNarrowRecurrence(rnn::SystemOp system) {
  constexpr int64_t widest = 16;
  if (system.getPlan() || !isa<func::FuncOp>(system->getParentOp()) ||
      system.getOps<rnn::ShiftOp>().empty() ||
      system
          .walk([](Operation *op) {
            bool isNarrow =
                !isa<rnn::CellOp>(op->getParentOp()) || isa<rnn::YieldOp>(op) ||
                (rnn::fitsNest(op) && rnn::widthOf(op->getResult(0)) <= widest);
            return isNarrow ? WalkResult::advance() : WalkResult::interrupt();
          })
          .wasInterrupted())
    return false;
  OwningOpRef<rnn::SystemOp> trial = system.clone();
  OpGraph graph(*trial);
  auto cycles = llvm::make_filter_range(
      graph.recurrences,
      [](const rnn::Recurrence &one) { return one.directions[0] != 0; });
  return llvm::hasSingleElement(cycles) &&
         Linearity(graph, *cycles.begin()).obstacle.empty();
}

/// Gives a copy of `system` to the calls with one long row, and returns it.
static Operation *branchOnLongRow(rnn::SystemOp system, int64_t leastSteps) {
  rnnc::Builder builder(system.getLoc(), system);
  auto atMost = [&](Value a, Value b) {
    return builder.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::sle, a, b);
  };
  Value isLong = atMost(arith::ConstantIndexOp::create(builder, leastSteps),
                        system.getSteps()[0]);
  Value isAlone =
      atMost(system.getRows(), arith::ConstantIndexOp::create(builder, 1));
  Value wins = builder.createOrFold<arith::AndIOp>(isLong, isAlone);
  if (std::optional<int64_t> known = getConstantIntValue(wins))
    return *known ? system : nullptr;
  auto branch = scf::IfOp::create(builder, system.getResultTypes(), wins,
                                  /*withElseRegion=*/true);
  for (Block *block : {branch.thenBlock(), branch.elseBlock()}) {
    builder.setInsertionPointToEnd(block);
    scf::YieldOp::create(builder, builder.clone(*system)->getResults());
  }
  system->replaceAllUsesWith(branch);
  system.erase();
  return &branch.thenBlock()->front();
}

namespace {
struct Scan : rnnc::impl::ScanPassBase<Scan> {
  using Base::Base;

  LogicalResult simplify() {
    OpPassManager passes(ModuleOp::getOperationName());
    passes.addPass(createSimplifyCellsPass());
    return runPipeline(passes, getOperation());
  }

  LogicalResult scan() {
    if (period < 2 || period > 1 << 16)
      return emitError(getOperation().getLoc(), "a block has 2 to 65536 steps");
    // A scan does over twice the work, and starts two more systems.
    constexpr int64_t leastBlocks = 128, leastThreads = 4;
    bool changed = false;
    if (!everywhere) {
      SmallVector<rnn::SystemOp> systems;
      getOperation().walk([&](rnn::SystemOp system) {
        if (threads >= leastThreads && hasOnlyNarrowRecurrence(system))
          systems.push_back(system);
      });
      for (rnn::SystemOp system : systems)
        if (Operation *chosen = branchOnLongRow(system, leastBlocks * period))
          changed |= scanOneRecurrence(cast<rnn::SystemOp>(chosen), period);
    }
    auto scanNext = [&](rnn::SystemOp system) {
      return scanOneRecurrence(system, period) ? WalkResult::interrupt()
                                               : WalkResult::advance();
    };
    while (std::exchange(changed, false) ||
           (everywhere && getOperation().walk(scanNext).wasInterrupted()))
      if (failed(simplify()))
        return failure();
    getOperation().walk(
        [](rnn::SystemOp system) { system->removeAttr(carryAttr); });
    return success();
  }

  void runOnOperation() override {
    if (failed(scan()))
      signalPassFailure();
  }
};
} // namespace

#include "rnn/Loops.h"
#include "rnnc/Passes.h"
#include "rnnc/Support/Cells.h"
#include "rnnc/Support/Names.h"
#include "rnnc/Target/Description.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"

#include <set>

using namespace mlir;
using namespace rnnc;

namespace rnnc {
#define GEN_PASS_DEF_EXTRACTPLANPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

/// Makes the cells' names distinct identifiers that isl can parse.
static void nameCells(rnn::SystemOp system) {
  llvm::StringSet<> taken = {"and",    "or",      "not",  "min",      "max",
                             "mod",    "floor",   "ceil", "floord",   "ceild",
                             "true",   "false",   "rat",  "infinity", "infty",
                             "exists", "implies", "nan",  "domain"};
  for (auto cell : system.getBody()->getOps<rnn::CellOp>()) {
    std::string base =
        StringRef(toIdentifier(cell.getName())).take_back(48).str();
    if (base.empty() || !llvm::isAlpha(base[0]))
      base.insert(0, "cell");
    std::string name = base;
    for (int n = 2; !taken.insert(StringRef(name).lower()).second; ++n)
      name = base + "_" + std::to_string(n);
    cell.setName(name);
  }
}

static std::string plus(StringRef name, int64_t offset) {
  if (offset == 0)
    return name.str();
  return llvm::formatv("{0} {1} {2}", name, offset < 0 ? "-" : "+",
                       std::abs(offset));
}

namespace {
/// The channels `channel` that an instance reads where `condition` holds.
struct ChannelAccess {
  std::string channel, condition;
};
} // namespace

static ChannelAccess accessOf(OpOperand &use) {
  rnn::Window window(use.get());
  auto within = [&](StringRef name, int64_t first) {
    return llvm::formatv(" : {0} <= {1} < {2}", first, name,
                         first + window.width)
        .str();
  };
  if (isa<tensor::ConcatOp>(use.getOwner())) {
    int64_t first = 0;
    for (Value part :
         use.getOwner()->getOperands().take_front(use.getOperandNumber()))
      first += rnn::widthOf(part);
    return {plus("c", window.offset - first), within("c", first)};
  }
  if (rnn::mixesChannels(use.getOwner()))
    return {"k", within("k", window.offset)};
  return {plus("c", window.offset), ""};
}

/// The work of an op on one channel, in simple vector operations.
static int64_t workOf(const target::Work &work, Operation *op) {
  if (isa<arith::ConstantOp, tensor::ExtractSliceOp, rnn::YieldOp>(op))
    return 0;
  if (isa<arith::DivFOp, math::SqrtOp>(op))
    return work.division;
  bool isTranscendental =
      isa<rnn::SigmoidOp>(op) ||
      (isa<math::MathDialect>(op->getDialect()) && !isa<math::AbsFOp>(op));
  return isTranscendental ? work.transcendental : 1;
}

/// What an op that takes its operands whole adds to that.
static int64_t workOnOperands(const target::Work &work, Operation *op) {
  auto workOfTerm = [&](auto product) {
    return product.getSemiring() == rnn::Semiring::Max ? work.maxPlusTerm
                                                       : work.logSumTerm;
  };
  return llvm::TypeSwitch<Operation *, int64_t>(op)
      .Case([&](rnn::ReduceOp reduce) {
        bool sumsPowers = reduce.getKind() == rnn::Reduction::LogSumExp ||
                          reduce.getKind() == rnn::Reduction::Excess;
        return rnn::widthOf(reduce.getSource()) *
               (sumsPowers ? work.logSumTerm : work.reduction);
      })
      .Case([&](rnn::FoldOp fold) { return rnn::Loops::of(fold)->size(); })
      .Case([&](rnn::TopKOp top) {
        return work.logSumTerm * rnn::widthOf(top.getLogits());
      })
      .Case<rnn::TakeOp, rnn::ScatterOp>([&](auto move) {
        return work.gather * rnn::widthOf(move.getIndices());
      })
      .Case([&](rnn::SemiringProductOp product) {
        return workOfTerm(product) *
               product.getMatrix().getType().getNumElements();
      })
      .Case([&](rnn::SparseProductOp product) {
        return (work.gather + workOfTerm(product)) *
               std::ssize(product.getRows());
      })
      .Case<rnn::AttendOp, rnn::QueryGradientOp>([&](auto attend) {
        return work.attention * rnn::widthOf(attend.getQuery());
      })
      .Default(int64_t(0));
}

static std::string variableOf(Value sequence) {
  return sched::variableName(sequence.getDefiningOp<rnn::CellOp>().getName(),
                             cast<OpResult>(sequence).getResultNumber());
}

/// A nest's instances are its slices.
static int64_t widthOf(rnn::CellOp cell) {
  return cell.getSlices() ? int64_t(*cell.getSlices()) * sched::channelGrain
                          : rnn::widthOf(cell.getResult(0));
}

/// Without a direction if the cell does not sweep.
static std::pair<int64_t, int64_t> directionAndPeriodOf(rnn::CellOp cell) {
  for (rnn::Read read : cell.getReads())
    if (cell.getSweeps() && read.source.getDefiningOp() == cell)
      return {-read.offsets[0], read.period};
  return {0, 1};
}

/// The direction of a cell that multiplies its own result of the step before,
/// and needs no earlier one. Else 0.
static int64_t directionOfProduct(rnn::CellOp cell) {
  rnn::SystemOp system = cell.getParentOp();
  if (cell.getSlices() || system.getNumAxes() != 1 || system.getBeams() != 1 ||
      system.getStopCondition() || isOneInteger(system.getSteps()[0]))
    return 0;
  std::set<int64_t> offsets;
  bool multipliesState = false;
  for (auto [operand, argument] :
       llvm::zip(cell.getReads(), cell.getBody()->getArguments())) {
    if (rnn::Read read(operand); read.source.getDefiningOp() == cell) {
      offsets.insert(read.period > 1 ? 0 : read.offsets[0]);
      multipliesState |=
          rnn::widthOf(argument) > 1 &&
          llvm::any_of(argument.getUsers(), llvm::IsaPred<rnn::MatvecOp>);
    }
  }
  return multipliesState && offsets.size() == 1 &&
                 std::abs(*offsets.begin()) == 1
             ? -*offsets.begin()
             : 0;
}

/// Null if no other instance is involved.
static StringAttr describeRead(rnn::CellOp reader, rnn::Read read,
                               ChannelAccess access) {
  auto writer = read.source.getDefiningOp<rnn::CellOp>();
  if (!writer)
    return nullptr;
  // The writer's tiles hold whole blocks, so this reaches only the tile of `t`.
  if (read.period > 1 && read.period == directionAndPeriodOf(writer).second) {
    if (writer == reader)
      return nullptr;
    read.offsets[0] = 0;
  }
  if (writer == reader && reader.getSweeps())
    access = {"c", ""};
  else if (writer.getSlices() || reader.getSlices())
    access = {"k", " : 0 <= k < " + std::to_string(widthOf(writer))};
  bool isGrid = reader.getParentOp().getNumAxes() == 2;
  std::string steps = plus("t", read.offsets[0]);
  if (isGrid)
    steps += ", " + plus("u", read.offsets[1]);
  return StringAttr::get(
      reader.getContext(),
      llvm::formatv("{{ [{0}, n, c] -> {1}[{2}, n, {3}]{4} }",
                    isGrid ? "t, u" : "t", variableOf(read.source), steps,
                    access.channel, access.condition));
}

static LogicalResult addStatement(rnnc::Builder &builder,
                                  const target::Description &cpu,
                                  rnn::CellOp cell) {
  int64_t width = widthOf(cell), macs = 0, work = 0;
  SetVector<Attribute> reads;
  bool isKernel = true;
  for (Operation &op : *cell.getBody()) {
    if (op.getNumResults() == 1)
      work += workOf(cpu.work, &op) * rnn::widthOf(op.getResult(0));
    if (auto matvec = dyn_cast<rnn::MatvecOp>(op))
      macs += width * rnn::widthOf(matvec.getVector());
    work += workOnOperands(cpu.work, &op);
    if (cell.getSlices())
      continue;
    isKernel &= !isa<rnn::FoldOp>(op);
    if (isa<tensor::ConcatOp>(op))
      isKernel &= cell.getYielded().size() == 1 &&
                  cell.getYielded()[0].getDefiningOp() == &op;
    for (OpOperand &use : op.getOpOperands()) {
      if (isa<tensor::ExtractSliceOp>(op) || !rnn::isVector(use.get()))
        continue;
      // Canonicalisation may have moved it out of the cell.
      if (SplatElementsAttr splat; !rnn::mixesChannels(&op) &&
                                   matchPattern(use.get(), m_Constant(&splat)))
        continue;
      Value base = rnn::Window(use.get()).base;
      auto argument = dyn_cast<BlockArgument>(base);
      isKernel &=
          base.getParentBlock() == cell.getBody() &&
          (argument || (base == use.get() && !rnn::mixesChannels(&op))) &&
          (rnn::mixesChannels(&op) || rnn::widthOf(use.get()) == width);
      if (!argument || !isKernel)
        continue;
      if (StringAttr read = describeRead(
              cell, cell.getReads()[argument.getArgNumber()], accessOf(use)))
        reads.insert(read);
    }
  }
  if (cell.getSlices())
    for (Value operand : cell.getReads())
      if (StringAttr read = describeRead(cell, operand, {}))
        reads.insert(read);
  // A step waits to learn that it exists, and a final value whether it is last.
  auto system = cast<rnn::SystemOp>(cell->getParentOp());
  Value stop = system.getStopCondition();
  isKernel &= !stop || stop.getDefiningOp<rnn::CellOp>();
  if (stop && isKernel)
    reads.insert(builder.getStringAttr(llvm::formatv(
        "{{ [t, n, c] -> {0}[{1}, n, 0] }", variableOf(stop),
        llvm::any_of(cell->getUsers(), llvm::IsaPred<rnn::FinalOp>)
            ? "t"
            : "t - 1")));
  if (!isKernel)
    return cell.emitOpError(
        "is not a single kernel; run rnn-split-cells first");
  SmallVector<Attribute> writes;
  for (unsigned result = 0; result < cell.getNumResults(); ++result)
    writes.push_back(
        builder.getStringAttr(sched::variableName(cell.getName(), result)));
  auto [direction, period] = directionAndPeriodOf(cell);
  // A small cell's step is too short for a tile of its own.
  if (direction == 0 && 4 * macs <= cpu.blocking.inlineBytes)
    direction = directionOfProduct(cell);
  sched::StatementOp::create(
      builder, cell.getLoc(), cell.getName(), width,
      builder.getArrayAttr(writes), builder.getArrayAttr(reads.getArrayRef()),
      macs * system.getBeams(),
      (work + llvm::sum_of(llvm::map_range(cell.getResults(), rnn::widthOf))) *
          system.getBeams(),
      direction, period);
  return success();
}

static OwningOpRef<sched::PlanOp> buildPlan(const target::Description &cpu,
                                            rnn::SystemOp system) {
  rnnc::Builder builder(system.getLoc(), system.getContext());
  SmallVector<int64_t> sizes;
  for (Value extent : system.getOperands().take_front(system.getNumAxes() + 1))
    sizes.push_back(getConstantIntValue(extent).value_or(-1));
  OwningOpRef plan = sched::PlanOp::create(builder, "plan", sizes);
  builder.createBlock(&plan->getRegion());
  for (auto cell : system.getBody()->getOps<rnn::CellOp>())
    if (cell.getNumResults() > 0 && failed(addStatement(builder, cpu, cell)))
      return nullptr;
  return plan;
}

/// Whether a small cell sweeps depends on the CPU, and a plan may say either.
static bool agreesOnSweeps(sched::PlanOp given, rnn::SystemOp system) {
  auto cells = llvm::make_filter_range(
      system.getOps<rnn::CellOp>(),
      [](rnn::CellOp cell) { return cell.getNumResults() > 0; });
  return llvm::equal(given.getOps<sched::StatementOp>(), cells,
                     [](sched::StatementOp planned, rnn::CellOp cell) {
                       int64_t direction = planned.getSweeps();
                       return direction == directionAndPeriodOf(cell).first ||
                              (direction != 0 &&
                               direction == directionOfProduct(cell));
                     });
}

/// A schedule is only as legal as its statements are true to the system.
static bool describesTheSame(sched::PlanOp given, sched::PlanOp derived) {
  return given && given.getSizes() == derived.getSizes() &&
         llvm::equal(given.getOps<sched::StatementOp>(),
                     derived.getOps<sched::StatementOp>(),
                     [](sched::StatementOp a, sched::StatementOp b) {
                       return a.getName() == b.getName() &&
                              a.getWidth() == b.getWidth() &&
                              a.getWrites() == b.getWrites() &&
                              a.getReads() == b.getReads() &&
                              a.getPeriod() == b.getPeriod();
                     });
}

namespace {
struct ExtractPlan : rnnc::impl::ExtractPlanPassBase<ExtractPlan> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    const auto *described = target::Description::find(cpu, module.getLoc());
    if (!described)
      return signalPassFailure();
    SymbolTable symbols(module);
    SmallVector<rnn::SystemOp> systems;
    module.walk([&](rnn::SystemOp system) { systems.push_back(system); });
    for (rnn::SystemOp system : systems) {
      nameCells(system);
      OwningOpRef<sched::PlanOp> plan = buildPlan(*described, system);
      if (!plan)
        return signalPassFailure();
      if (!system.getPlan()) {
        system.setPlan(symbols.insert(plan.release()).getValue());
      } else if (auto given = symbols.lookup<sched::PlanOp>(*system.getPlan());
                 !describesTheSame(given, *plan) ||
                 !agreesOnSweeps(given, system)) {
        emitError(system.getLoc(), "the statements of @")
            << *system.getPlan() << " do not describe this system's cells";
        return signalPassFailure();
      }
    }
  }
};
} // namespace

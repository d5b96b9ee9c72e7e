#include "rnn/RnnOps.h"
#include "rnn/Loops.h"
#include "rnn/Recurrence.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace rnnc::rnn;

#include "rnn/RnnDialect.cpp.inc"
#include "rnn/RnnEnums.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "rnn/RnnTypes.cpp.inc"
#define GET_OP_CLASSES
#include "rnn/RnnOps.cpp.inc"

void RnnDialect::initialize() {
  addTypes<SequenceType>();
  addOperations<
#define GET_OP_LIST
#include "rnn/RnnOps.cpp.inc"
      >();
}

int64_t rnnc::rnn::widthOf(Value value) {
  if (auto sequence = dyn_cast<SequenceType>(value.getType()))
    return sequence.getWidth();
  return cast<RankedTensorType>(value.getType()).getDimSize(0);
}

bool rnnc::rnn::isVector(Value operand) {
  auto type = dyn_cast<RankedTensorType>(operand.getType());
  return type && type.getRank() == 1 && type.hasStaticShape() &&
         isa<Float32Type, Float64Type, IntegerType>(type.getElementType());
}

ArrayRef<int64_t> rnnc::rnn::shapeOf(Value tensor) {
  return cast<RankedTensorType>(tensor.getType()).getShape();
}

RankedTensorType rnnc::rnn::vectorType(MLIRContext *context, int64_t width) {
  return RankedTensorType::get({width}, Float32Type::get(context));
}

Window::Window(Value vector) : base(vector), width(widthOf(vector)) {
  while (auto slice = base.getDefiningOp<tensor::ExtractSliceOp>()) {
    if (!slice->getParentOp()->hasTrait<CellLike>())
      return;
    offset += slice.getStaticOffset(0);
    base = slice.getSource();
  }
}

bool rnnc::rnn::mixesChannels(Operation *op) {
  return isa<tensor::ConcatOp>(op) || op->hasTrait<CellMember>();
}

LogicalResult SequenceType::verify(function_ref<InFlightDiagnostic()> emitError,
                                   int64_t width) {
  if (width < 1 || width > maxWidth)
    return emitError() << "a sequence has 1 to " << maxWidth
                       << " channels, not " << width;
  return success();
}

OperandRange SystemOp::getYielded() { return getBody()->back().getOperands(); }
Value SystemOp::getStopCondition() {
  auto stops = getOps<StopOp>();
  return stops.empty() ? Value() : (*stops.begin()).getCondition();
}

OperandRange CellOp::getYielded() { return getBody()->back().getOperands(); }

static unsigned numAxesAround(Operation *op) {
  return cast<SystemOp>(op->getParentOp()).getNumAxes();
}

static int64_t beamsAround(Operation *op) {
  return int64_t(op->getParentOfType<SystemOp>().getBeams());
}

static std::string describeCycle(ArrayRef<Arc> cycle, ArrayRef<CellOp> cells,
                                 unsigned numAxes) {
  std::array<int64_t, 2> offsets = {0, 0};
  auto instance = [&](CellOp cell) {
    std::string text = cell.getName().str() + " at ";
    for (unsigned axis = 0; axis < numAxes; ++axis) {
      text += axis ? ", u" : "t";
      if (offsets[axis] != 0)
        text += (offsets[axis] > 0 ? "+" : "") + std::to_string(offsets[axis]);
    }
    return text;
  };
  std::string text = instance(cells[cycle.front().reader]);
  for (const Arc &arc : cycle) {
    for (int axis : {0, 1})
      offsets[axis] += arc.offsets[axis];
    text += " needs " + instance(cells[arc.writer]);
  }
  return text;
}

LogicalResult SystemOp::verifyRegions() {
  if (getNumAxes() < 1 || getNumAxes() > 2)
    return emitOpError("has one or two axes of steps, not ") << getNumAxes();
  if (getBeams() < 1 || getBeams() > maxBeams)
    return emitOpError("has 1 to ") << maxBeams << " beams";
  if (!getLengths().empty() && getLengths().size() != getNumAxes())
    return emitOpError("needs lengths for every axis or for none");
  for (Operation &op : *getBody())
    if (!isa<InputOp, ShiftOp, RestartOp, CellOp, CollectOp, FinalOp, StopOp,
             YieldOp>(op))
      return op.emitOpError("cannot stand directly in a system");
  if (getYielded().getTypes() != getResultTypes() ||
      !llvm::all_of(getYielded(), [](Value value) {
        return isa_and_present<CollectOp, FinalOp>(value.getDefiningOp());
      }))
    return emitOpError("must yield one collect or final for each result");

  CellGraph graph(*this);
  for (const Recurrence &recurrence : graph.recurrences) {
    if (recurrence.conflicts.empty())
      continue;
    SetVector<std::string, SmallVector<std::string>, std::set<std::string>> all;
    for (ArrayRef<Arc> cycle : recurrence.conflicts)
      all.insert(describeCycle(cycle, graph.cells, getNumAxes()));
    return mlir::emitError(
               graph.cells[recurrence.conflicts[0][0].reader].getLoc())
           << "no order of steps satisfies this cycle: "
           << llvm::join(all, ", and ")
           << (getNumAxes() == 2 ? " (the first axis is the outer one)" : "");
  }
  return success();
}

LogicalResult InputOp::verify() {
  AffineMap map = getMap();
  if (map.getNumDims() != numAxesAround(*this) + 2 ||
      map.getNumSymbols() != getSymbols().size() ||
      map.getNumResults() != getSource().getType().getRank())
    return emitOpError("needs a map from (steps..., row, channel) and its "
                       "symbols to the source's indices");
  if (getSource().getParentBlock() == (*this)->getBlock())
    return emitOpError("must read a tensor from outside the system");
  return success();
}

static LogicalResult verifyPerRow(Operation *op, Value value) {
  if (!value)
    return success();
  auto input = value.getDefiningOp<InputOp>();
  for (unsigned axis = 0; axis < numAxesAround(op); ++axis)
    if (!input || input.getMap().isFunctionOfDim(axis))
      return op->emitOpError(
          "needs a fallback that is an input and ignores the step");
  return success();
}

static LogicalResult verifyUnshifted(Operation *op, ValueRange sources) {
  for (Value source : sources)
    if (source.getDefiningOp<ShiftOp>())
      return op->emitOpError("cannot take a shifted sequence");
  return success();
}

LogicalResult ShiftOp::verify() {
  if (getOffsets().size() != numAxesAround(*this))
    return emitOpError("needs one offset for each axis");
  for (int64_t offset : getOffsets())
    if (offset < -maxOffset || offset > maxOffset)
      return emitOpError("reaches further than ") << maxOffset << " steps";
  if (getInit() &&
      !isa_and_present<InputOp, RestartOp>(getInit().getDefiningOp()))
    return emitOpError("needs an init that is an input");
  return verifyUnshifted(*this, getSource());
}

LogicalResult RestartOp::verify() {
  auto isInitOfUnitShift = [](OpOperand &use) {
    auto shift = dyn_cast<ShiftOp>(use.getOwner());
    return shift && use.getOperandNumber() == 1 &&
           shift.getOffsets().size() == 1 &&
           std::abs(shift.getOffsets()[0]) == 1;
  };
  if (!getFrom().getDefiningOp<InputOp>() ||
      !getInit().getDefiningOp<InputOp>() ||
      !llvm::all_of(getResult().getUses(), isInitOfUnitShift))
    return emitOpError(
        "takes two inputs, and is the init of shifts by one step");
  return success();
}

LogicalResult StopOp::verify() {
  auto system = cast<SystemOp>((*this)->getParentOp());
  if (system.getNumAxes() != 1 || widthOf(getCondition()) != 1 ||
      !llvm::hasSingleElement(system.getOps<StopOp>()))
    return emitOpError("stands once in a system of one axis, and reads one "
                       "channel");
  for (auto shift : system.getOps<ShiftOp>())
    if (llvm::any_of(shift.getOffsets(), [](int64_t k) { return k > 0; }))
      return mlir::emitError(
          shift.getLoc(), "a sequence that can stop cannot read a later step");
  return verifyUnshifted(*this, getCondition());
}

bool rnnc::rnn::belongsInCell(Operation *op) {
  if (op->hasTrait<CellMember>() || isa<YieldOp>(op))
    return true;
  if (!llvm::all_of(op->getOperands(), isVector) ||
      !llvm::all_of(op->getResults(), isVector))
    return false;
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op))
    return slice.hasUnitStride() && slice.getType().getElementType().isF32();
  if (auto concat = dyn_cast<tensor::ConcatOp>(op))
    return concat.getType().getElementType().isF32();
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return isa<SplatElementsAttr>(constant.getValue());
  return op->hasTrait<OpTrait::Elementwise>() && op->getNumResults() == 1;
}

static bool holdsVectorsOf(TypeRange vectors, ValueRange sequences) {
  return llvm::equal(vectors, sequences, [](Type type, Value sequence) {
    return type == vectorType(type.getContext(), widthOf(sequence));
  });
}

SmallVector<Value> rnnc::rnn::carriedArgumentsOf(CellOp cell) {
  SmallVector<Value> carried;
  for (auto [operand, argument] :
       llvm::zip(cell.getReads(), cell.getBody()->getArguments()))
    if (Read(operand).source.getDefiningOp() == cell)
      carried.push_back(argument);
  return carried;
}

static LogicalResult verifySweep(CellOp cell) {
  auto system = cast<SystemOp>(cell->getParentOp());
  std::set<std::pair<int64_t, int64_t>> ways;
  for (Read read : cell.getReads())
    if (read.source.getDefiningOp() == cell)
      ways.emplace(read.offsets[0], read.period);
  if (!cell.getSlices() || ways.size() != 1 ||
      std::abs(ways.begin()->first) != 1 || system.getNumAxes() != 1 ||
      system.getBeams() != 1 || system.getStopCondition())
    return cell.emitOpError(
        "can sweep only as a nest that reads itself one step "
        "away, on one axis, without beams or a stop");
  return verifyNest(cell, int64_t(*cell.getSlices()), carriedArgumentsOf(cell));
}

LogicalResult CellOp::verifyRegions() {
  if (!holdsVectorsOf(getBody()->getArgumentTypes(), getReads()))
    return emitOpError("needs one vector argument for each sequence it reads");
  if (!holdsVectorsOf(getYielded().getTypes(), getResults()))
    return emitOpError("must yield one vector for each result");
  for (Operation &op : *getBody())
    if (!belongsInCell(&op))
      return op.emitOpError("cannot stand in a cell");
  if (getSweeps())
    return verifySweep(*this);
  return getSlices() ? verifyNest(*this, int64_t(*getSlices())) : success();
}

LogicalResult CollectOp::verify() {
  int64_t width = 0;
  for (Value source : getSources())
    width += widthOf(source) * beamsAround(*this);
  if (getType().getRank() != numAxesAround(*this) + 2 ||
      getType().getShape().back() != width)
    return emitOpError("gives a tensor of [steps..., rows, ") << width << "]";
  return verifyUnshifted(*this, getSources());
}

LogicalResult FinalOp::verify() {
  int64_t width = widthOf(getSource()) * beamsAround(*this);
  if (getType().getRank() != (getEvery() ? 3 : 2) ||
      getType().getShape().back() != width)
    return emitOpError("gives a tensor of [")
           << (getEvery() ? "blocks, " : "") << "rows, " << width << "]";
  if (getEvery() && (getFallback() || numAxesAround(*this) != 1 ||
                     cast<SystemOp>((*this)->getParentOp()).getStopCondition()))
    return emitOpError(
        "has blocks only on one axis, without a fallback or a stop");
  if (failed(verifyUnshifted(*this, getSource())))
    return failure();
  return verifyPerRow(*this, getFallback());
}

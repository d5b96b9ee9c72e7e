// The verifiers of systems, and of their buffers and statements.

#include "kern/KernOps.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::kern;

static SystemOp systemOf(Operation *member) {
  return cast<SystemOp>(member->getParentOp());
}

static RankedTensorType stepOf(Value buffer) {
  return cast<BufferType>(buffer.getType()).getStep();
}

template <typename... Ops> static bool comesFrom(Value value) {
  return isa_and_present<Ops...>(value.getDefiningOp());
}

OperandRange SystemOp::getYielded() { return getBody()->back().getOperands(); }

LogicalResult SystemOp::verifyRegions() {
  if (getNumAxes() < 1 || getNumAxes() > 2 ||
      (!getLengths().empty() && getLengths().size() != getNumAxes()))
    return emitOpError("has one or two axes, with lengths for all or for none");
  SmallVector<Value> tensors;
  for (Operation &op : *getBody()) {
    if (!op.hasTrait<OpTrait::HasParent<SystemOp>::Impl>() && !isa<YieldOp>(op))
      return op.emitOpError("cannot stand directly in a system");
    if (isa<CollectOp, FinalOp>(op))
      tensors.push_back(op.getResult(0));
  }
  if (getYielded().getTypes() != getResultTypes() ||
      !llvm::equal(getYielded(), tensors) ||
      !llvm::all_of(tensors, std::mem_fn(&Value::hasOneUse)))
    return emitOpError(
        "must yield the tensor of each collect and final, and only yield it");
  for (Operation &op : *getBody()) {
    if (!isa<BufferOp, CollectOp, FinalOp, StopOp>(op))
      continue;
    auto isWrite = [](OpOperand &use) {
      auto statement = dyn_cast<StatementOp>(use.getOwner());
      return statement &&
             use.getOperandNumber() >=
                 statement.getNumOperands() - statement.getWrites().size();
    };
    for (Value buffer : op.getResults())
      if (isa<BufferType>(buffer.getType()) &&
          llvm::count_if(buffer.getUses(), isWrite) != 1)
        return op.emitOpError("needs one statement that writes each buffer");
  }
  return success();
}

static LogicalResult verifySplit(sched::TileOp tile, KernelOp kernel) {
  if (int64_t(tile.getChannels()) >= kernel.getWidth())
    return success();
  if (tile.getChannels() % kernel.getGrain().value_or(1) != 0)
    return tile.emitOpError("splits channels finer than the grain of @")
           << kernel.getSymName();
  for (auto contract : kernel.getOps<ContractOp>())
    if (WeightsType type = contract.getWeights().getType();
        (type.isForOneDnn() || type.isInline()) &&
        tile.getChannels() % kernel.getManyRows().value_or(1) != 0)
      return tile.emitOpError("splits a block of channels that @")
             << kernel.getSymName() << " takes whole";
  return success();
}

LogicalResult SystemOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto plan =
      symbols.lookupNearestSymbolFrom<sched::PlanOp>(*this, getPlanAttr());
  auto sizes = llvm::map_to_vector(
      getOperands().take_front(getNumAxes() + 1),
      [](Value extent) { return getConstantIntValue(extent).value_or(-1); });
  auto isTrue = [](int64_t planned, int64_t known) {
    return planned < 0 || planned == known;
  };
  auto agree = [&](sched::StatementOp planned, StatementOp own) {
    auto kernel =
        symbols.lookupNearestSymbolFrom<KernelOp>(*this, own.getKernelAttr());
    return planned.getName() == own.getName() &&
           (!kernel || int64_t(planned.getWidth()) == kernel.getWidth());
  };
  if (!plan || !llvm::equal(plan.getSizes(), sizes, isTrue) ||
      !llvm::equal(plan.getOps<sched::StatementOp>(), getOps<StatementOp>(),
                   agree))
    return emitOpError("needs a plan with its sizes and its statements");
  llvm::StringMap<KernelOp> kernels;
  for (auto own : getOps<StatementOp>())
    kernels[own.getName()] =
        symbols.lookupNearestSymbolFrom<KernelOp>(*this, own.getKernelAttr());
  for (auto schedule : plan.getOps<sched::ScheduleOp>())
    for (auto tile : schedule.getOps<sched::TileOp>())
      if (KernelOp kernel = kernels.lookup(tile.getStatement());
          kernel && failed(verifySplit(tile, kernel)))
        return failure();
  return success();
}

static LogicalResult verifyTokens(Operation *op, bool isByToken) {
  SystemOp system = systemOf(op);
  if (isByToken && (system.getLengths().size() != 1 || system.getBeams() > 1 ||
                    !system.getOps<StopOp>().empty()))
    return op->emitOpError("is by token only with one axis of lengths, and "
                           "without beams or a stop");
  return success();
}

LogicalResult ViewOp::verify() {
  AffineMap map = getMap();
  RankedTensorType step = stepOf(*this), source = getSource().getType();
  if (map.getNumDims() != systemOf(*this).getNumAxes() + 1 + step.getRank() ||
      map.getNumSymbols() != getSymbols().size() ||
      map.getNumResults() != source.getRank() ||
      source.getElementType() != step.getElementType())
    return emitOpError("needs a map from (steps..., row, indices...) and its "
                       "symbols to elements of its own type");
  return verifyTokens(*this, getByToken());
}

void BufferOp::getAsmResultNames(OpAsmSetValueNameFn setName) {
  setName(*this, getName());
}

LogicalResult BufferOp::verify() {
  if (getStride() && int64_t(*getStride()) < elementsOf(*this))
    return emitOpError("has a stride below its elements");
  if (getHome() && !comesFrom<CollectOp>(getHome()))
    return emitOpError("needs a home that is part of a collect");
  return success();
}

LogicalResult ShiftOp::verify() {
  if (getOffsets().size() != systemOf(*this).getNumAxes() ||
      llvm::any_of(getOffsets(), [](int64_t offset) {
        return offset < -rnn::maxOffset || offset > rnn::maxOffset;
      }))
    return emitOpError("needs an offset of at most ")
           << rnn::maxOffset << " steps for each axis";
  if (!comesFrom<BufferOp, ViewOp>(getSource()) ||
      (getInit() && !comesFrom<ViewOp, RestartOp>(getInit())))
    return emitOpError("reads a buffer or a view, and its init is a view");
  return success();
}

LogicalResult RestartOp::verify() {
  if (!llvm::all_of(getOperands(), comesFrom<ViewOp>) ||
      systemOf(*this).getNumAxes() != 1)
    return emitOpError("takes two views, on one axis");
  return success();
}

/// A result has `rank` axes, of which the last holds all of `parts`.
static LogicalResult verifyResult(Operation *op, int64_t rank,
                                  ValueRange parts) {
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  int64_t width = 0;
  bool hasOneType = true;
  for (Value part : parts) {
    width += elementsOf(part) * int64_t(systemOf(op).getBeams());
    hasOneType &= stepOf(part).getElementType() == type.getElementType();
  }
  if (type.getRank() != rank || type.getShape().back() != width || !hasOneType)
    return op->emitOpError("gives a tensor of its buffers' type, of rank ")
           << rank << " and with " << width << " channels";
  return success();
}

LogicalResult CollectOp::verify() {
  if (getByToken() && !getUnpadded())
    return emitOpError("has no padding by token, so it must be unpadded");
  if (failed(verifyTokens(*this, getByToken())))
    return failure();
  return verifyResult(*this, systemOf(*this).getNumAxes() + 2, getParts());
}

LogicalResult FinalOp::verify() {
  if (getFallback() && !comesFrom<ViewOp>(getFallback()))
    return emitOpError("needs a fallback that is a view");
  if (getEvery() && (getFallback() || systemOf(*this).getNumAxes() != 1))
    return emitOpError("has blocks only on one axis, without a fallback");
  return verifyResult(*this, getEvery() ? 3 : 2, getBuffer());
}

LogicalResult StopOp::verify() {
  SystemOp system = systemOf(*this);
  if (system.getNumAxes() != 1 || elementsOf(*this) != 1 ||
      !llvm::hasSingleElement(system.getOps<StopOp>()))
    return emitOpError("stands once in a system of one axis, and has one "
                       "channel");
  return success();
}

PackOp::Corner PackOp::getCorner(size_t index) {
  auto window = cast<ArrayAttr>(getWindows()[index]);
  auto at = [&](unsigned i) { return cast<IntegerAttr>(window[i]).getInt(); };
  return {at(0), at(1), at(2) != 0};
}

bool PackOp::isConstant() {
  return llvm::all_of(getMatrices(), [](Value matrix) {
    return matchPattern(matrix, m_Constant());
  });
}

LogicalResult PackOp::verify() {
  ArrayRef<int64_t> depths = getType().getDepths();
  if (getMatrices().size() != getType().getGates() * depths.size() ||
      getWindows().size() != getMatrices().size() ||
      llvm::any_of(getWindows().getAsRange<ArrayAttr>(),
                   [](ArrayAttr window) { return window.size() != 3; }))
    return emitOpError("needs a matrix and a window for each gate and depth");
  for (auto [index, matrix] : llvm::enumerate(getMatrices())) {
    auto [row, column, isTransposed] = getCorner(index);
    ArrayRef<int64_t> shape = rnn::shapeOf(matrix);
    if (row < 0 || column < 0 ||
        row > shape[isTransposed] - getType().getWidth() ||
        column > shape[!isTransposed] - depths[index % depths.size()])
      return emitOpError("has a window outside its matrix");
    if (getElementTypeOrSelf(matrix).isInteger() != getType().isWhole())
      return emitOpError("makes ui8 weights of i16 matrices, and of no others");
  }
  if (!getType().getElementType().isF32() && !isConstant())
    return emitOpError("can narrow only constants");
  if (!getResult().hasOneUse())
    return emitOpError("serves one statement");
  return success();
}

LogicalResult StatementOp::verify() {
  if (!llvm::all_of(getReads(), comesFrom<BufferOp, ViewOp, ShiftOp>) ||
      !llvm::all_of(getWrites(),
                    comesFrom<BufferOp, CollectOp, FinalOp, StopOp>))
    return emitOpError("reads buffers, views and shifts, and writes buffers, "
                       "collects, finals and stops");
  if (!llvm::all_of(getShared(), [](Value value) {
        return isa<RankedTensorType>(value.getType()) ||
               comesFrom<PackOp>(value);
      }))
    return emitOpError("shares only tensors and packs");
  auto writes = llvm::to_vector(llvm::zip(getWrites(), getFrom()));
  for (auto [write, result] : writes)
    if (auto buffer = write.getDefiningOp<BufferOp>();
        buffer && buffer.getHome() &&
        !llvm::is_contained(writes, std::tuple(buffer.getHome(), result)))
      return emitOpError("must write a buffer and its home from one result");
  if (ArrayAttr lists = getPrefetchAttr())
    for (auto list : lists.getAsRange<ArrayAttr>())
      for (const APInt &operand : list.getAsValueRange<IntegerAttr>())
        if (operand.uge(getReads().size() + getWrites().size()))
          return emitOpError("prefetches what it neither reads nor writes");
  return success();
}

LogicalResult StatementOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto kernel =
      symbols.lookupNearestSymbolFrom<KernelOp>(*this, getKernelAttr());
  SmallVector<Type> given(llvm::map_range(getReads(), stepOf));
  llvm::append_range(given, getShared().getTypes());
  if (!kernel || kernel.getReads() != getReads().size() ||
      kernel.getBeams() != systemOf(*this).getBeams() ||
      !llvm::equal(kernel.getBody()->getArgumentTypes(), given))
    return emitOpError("needs a kernel that takes its operands and its beams");
  OperandRange results = kernel.getYielded();
  if (!llvm::equal(getFrom(), getWrites(), [&](size_t result, Value buffer) {
        return result < results.size() &&
               results[result].getType() == stepOf(buffer);
      }))
    return emitOpError("needs a result of its kernel for each write");
  return success();
}

// The verifiers of kernels, and of what they compute.

#include "kern/KernOps.h"
#include "rnn/Loops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::kern;

OperandRange KernelOp::getYielded() { return getBody()->back().getOperands(); }

int64_t KernelOp::getWidth() {
  if (getSlices())
    return int64_t(*getSlices()) * sched::channelGrain;
  return cast<ShapedType>(getYielded()[0].getType()).getNumElements();
}

LogicalResult KernelOp::verify() {
  if (getReads() > getBody()->getNumArguments())
    return emitOpError("has fewer arguments than reads");
  if (getRows() && *getRows() % getBeams() != 0)
    return emitOpError("needs rows that its beams divide");
  std::array channels = {getGrain(), getFewRows(), getManyRows()};
  for (std::optional<uint64_t> count : channels)
    if (count.has_value() != getRows().has_value() ||
        count.value_or(0) % sched::channelGrain != 0)
      return emitOpError("has rows, grain, few_rows and many_rows together, "
                         "and the last three in multiples of ")
             << sched::channelGrain;
  return success();
}

static bool isRead(KernelOp kernel, Value value) {
  while (auto slice = value.getDefiningOp<tensor::ExtractSliceOp>())
    value = slice.getSource();
  auto argument = dyn_cast<BlockArgument>(value);
  return argument && argument.getArgNumber() < kernel.getReads();
}

static LogicalResult verifyOperand(KernelOp kernel, OpOperand &use,
                                   ArrayRef<int64_t> shape) {
  Operation *op = use.getOwner();
  Value value = use.get();
  if (rnn::mixesChannels(op) || isa<tensor::ExtractSliceOp>(op)) {
    if (isRead(kernel, value) != rnn::isVector(value) ||
        (!isRead(kernel, value) && !isa<BlockArgument>(value)))
      return op->emitOpError("takes its vectors from reads, and all else from "
                             "shared arguments");
    return success();
  }
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (!type || type.getShape() != shape ||
      (isa<BlockArgument>(value) && !isRead(kernel, value)))
    return op->emitOpError("takes only values of the kernel's own shape that "
                           "differ from step to step");
  return success();
}

bool kern::canStandBesideInline(Operation &op) {
  return isa<MapOp, YieldOp, arith::ConstantOp, tensor::ExtractSliceOp,
             rnn::BroadcastOp, rnn::LookupOp>(op) ||
         op.hasTrait<OpTrait::Elementwise>();
}

static LogicalResult verifyInline(KernelOp kernel) {
  auto isInline = [](Operation &op) {
    auto contract = dyn_cast<ContractOp>(op);
    return contract && contract.getWeights().getType().isInline();
  };
  if (llvm::none_of(*kernel.getBody(), isInline))
    return success();
  for (Operation &op : *kernel.getBody())
    if (!isInline(op) && !canStandBesideInline(op))
      return op.emitOpError("cannot stand beside an inline product");
  return success();
}

LogicalResult KernelOp::verifyRegions() {
  auto yield = dyn_cast<YieldOp>(getBody()->back());
  auto first = yield && !getYielded().empty()
                   ? dyn_cast<RankedTensorType>(getYielded()[0].getType())
                   : nullptr;
  if (!first || !first.hasStaticShape())
    return emitOpError("must yield tensors of static shape");
  SmallVector<size_t> heights;
  for (auto contract : getOps<ContractOp>())
    if (contract.getRegisters())
      heights.push_back(contract.getRegisters()->size());
  if (!llvm::all_equal(heights))
    return emitOpError("needs register tiles of the same rows in all "
                       "contractions");
  if (failed(verifyInline(*this)))
    return failure();
  if (getGrain() &&
      llvm::alignTo(getWidth(), sched::channelGrain) % *getGrain())
    return emitOpError("needs a grain that divides its channels");
  if (getSlices() && !getSharedArguments().empty())
    return emitOpError("is a nest, so it has only reads");
  if (getSlices())
    return rnn::verifyNest(*this, int64_t(*getSlices()));
  for (Operation &op : *getBody()) {
    if (!isa<MapOp, YieldOp>(op) &&
        (isa<rnn::WithGradientOp, rnn::GradientOp, rnn::FoldOp>(op) ||
         !rnn::belongsInCell(&op)))
      return op.emitOpError("cannot stand in a kernel");
    if (isa<tensor::ConcatOp>(op) &&
        !llvm::equal(getYielded(), op.getResults()))
      return op.emitOpError("must be its kernel's only result");
    if (isa<ContractOp>(op) && op.getNumResults() > 0 &&
        rnn::shapeOf(op.getResult(0)) != first.getShape())
      return op.emitOpError("must give sums of the kernel's own shape");
    for (OpOperand &use : op.getOpOperands())
      if (failed(verifyOperand(*this, use, first.getShape())))
        return failure();
  }
  return success();
}

static LogicalResult
verifyRegisters(Operation *op, std::optional<ArrayRef<int64_t>> registers) {
  constexpr size_t mostRows = 32, mostPanels = 32;
  if (registers && (registers->empty() || registers->size() > mostRows ||
                    !llvm::all_of(*registers, [&](uint64_t panels) {
                      return panels >= 1 && panels <= mostPanels;
                    })))
    return op->emitOpError("needs register tiles of 1 to 32 rows, each with 1 "
                           "to 32 panels");
  return success();
}

LogicalResult ContractOp::verify() {
  WeightsType weights = getWeights().getType();
  auto hasWidth = [&](Type type, int64_t width) {
    return type == rnn::vectorType(getContext(), width);
  };
  if (!llvm::equal(getInputs().getTypes(), weights.getDepths(), hasWidth) ||
      !llvm::equal(getResultTypes(),
                   SmallVector<int64_t>(weights.getGates(), weights.getWidth()),
                   hasWidth))
    return emitOpError("needs a vector for each depth of its weights, and "
                       "gives one for each gate");
  if (getSemiring() &&
      (weights.getGates() > 1 || weights.getDepths().size() > 1 ||
       !weights.getElementType().isF32() ||
       weights.getProvider() != Provider::Native))
    return emitOpError("takes one native f32 matrix with a semiring");
  return verifyRegisters(*this, getRegisters());
}

LogicalResult MapOp::verifyRegions() {
  auto areElementsOf = [&](TypeRange scalars, TypeRange tensors) {
    return llvm::equal(scalars, tensors, [&](Type scalar, Type tensor) {
      return scalar.isIntOrFloat() &&
             tensor == cast<ShapedType>(getType(0)).clone(scalar);
    });
  };
  if (getNumResults() == 0 || !isa<YieldOp>(getBody()->back()) ||
      !areElementsOf(getBody()->getArgumentTypes(), getOperandTypes()) ||
      !areElementsOf(getBody()->back().getOperandTypes(), getResultTypes()))
    return emitOpError("needs tensors of one shape, and a body from their "
                       "elements to those of its results");
  for (Operation &op : getBody()->without_terminator())
    if (!(isa<arith::ConstantOp>(op) || op.hasTrait<OpTrait::Elementwise>()) ||
        op.getNumResults() != 1 || !op.getResult(0).getType().isIntOrFloat())
      return op.emitOpError("cannot stand in a map");
  return success();
}

LogicalResult OuterSumOp::verify() {
  if (getPiece().has_value() != getSteps().has_value() ||
      getPiece().has_value() != getRegisters().has_value() ||
      getPiece().value_or(0) % sched::channelGrain != 0 ||
      getSteps().value_or(0) % sched::channelGrain != 0)
    return emitOpError("has piece, steps and registers together, and the "
                       "first two in multiples of ")
           << sched::channelGrain;
  if (failed(verifyRegisters(*this, getRegisters())))
    return failure();
  if (getProvider() != Provider::Native && getProvider() != Provider::OneDnn)
    return emitOpError("is native or onednn");
  if (getByToken() && getLengths().size() != 1)
    return emitOpError("takes operands by token only with one axis of lengths");
  return rnn::verifyOuterSum(*this, getLeft(), getRight(), getLengths());
}

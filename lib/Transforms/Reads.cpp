#include "Reads.h"
#include "Frames.h"
#include "rnnc/Support/Signature.h"

using namespace mlir;
using namespace rnnc;

static SmallVector<OpFoldResult> sizesOf(Value tensor) {
  if (auto expand = tensor.getDefiningOp<tensor::ExpandShapeOp>())
    return expand.getMixedOutputShape();
  if (tensor::EmptyOp empty = allocationOf(tensor))
    return empty.getMixedSizes();
  auto system = tensor.getDefiningOp<rnn::SystemOp>();
  if (!system || !system.getYielded()[cast<OpResult>(tensor).getResultNumber()]
                      .getDefiningOp<rnn::CollectOp>())
    return {};
  SmallVector<OpFoldResult> sizes = getAsOpFoldResult(
      system.getOperands().take_front(system.getNumAxes() + 1));
  sizes.push_back(
      getAsIndexOpFoldResult(tensor.getContext(), rnn::shapeOf(tensor).back()));
  return sizes;
}

/// The index into a tensor of `to`, if that differs only in axes of one
/// element.
static std::optional<SmallVector<AffineExpr>>
reindex(ArrayRef<AffineExpr> index, ArrayRef<OpFoldResult> from,
        ArrayRef<OpFoldResult> to) {
  if (from.empty() || to.empty())
    return std::nullopt;
  SmallVector<AffineExpr> result;
  size_t next = 0;
  auto skipOnes = [&] {
    while (next < from.size() && isOneInteger(from[next]))
      ++next;
  };
  for (OpFoldResult size : to) {
    skipOnes();
    if (!isOneInteger(size) &&
        (next == from.size() || !areEqualSizes(from[next], size)))
      return std::nullopt;
    result.push_back(isOneInteger(size)
                         ? getAffineConstantExpr(0, index[0].getContext())
                         : index[next++]);
  }
  skipOnes();
  return next == from.size() ? std::optional(result) : std::nullopt;
}

static void redirect(rnn::InputOp input, Value source,
                     ArrayRef<AffineExpr> index) {
  input.getSourceMutable().assign(source);
  input.setMap(simplifyAffineMap(AffineMap::get(input.getMap().getNumDims(),
                                                input.getMap().getNumSymbols(),
                                                index, input.getContext())));
}

static bool readPastReshape(rnn::InputOp input) {
  Value source = input.getSource();
  while (isa_and_present<tensor::CollapseShapeOp, tensor::ExpandShapeOp,
                         tensor::CastOp>(source.getDefiningOp()))
    source = source.getDefiningOp()->getOperand(0);
  auto index = source == input.getSource()
                   ? std::nullopt
                   : reindex(input.getMap().getResults(),
                             sizesOf(input.getSource()), sizesOf(source));
  if (index)
    redirect(input, source, *index);
  return index.has_value();
}

/// Unless the copy is there to bring a step's elements together.
static bool readPastCopy(rnn::InputOp input) {
  linalg::GenericOp copy = copyOfSystem(input.getSource());
  if (!copy)
    return false;
  AffineMap map = copy.getIndexingMapsArray()[0].compose(input.getMap());
  if (rnn::widthOf(input) > 1 &&
      !hasAdjacentChannels(map, rnn::shapeOf(copy.getInputs()[0])))
    return false;
  redirect(input, copy.getInputs()[0], map.getResults());
  return true;
}

/// A tensor that is padded along the steps is read as a shift of its source.
static bool readPastPadding(rnn::InputOp input) {
  auto system = cast<rnn::SystemOp>(input->getParentOp());
  auto padding = input.getSource().getDefiningOp<tensor::InsertSliceOp>();
  if (!padding || !padding.hasUnitStride() || system.getNumAxes() != 1 ||
      !system.getLengths().empty() || system.getStopCondition() ||
      !llvm::all_of(input->getUsers(), llvm::IsaPred<rnn::CellOp>) ||
      fillingOf(padding.getDest()) != 0)
    return false;
  SmallVector<OpFoldResult> part = padding.getMixedSizes(),
                            whole = sizesOf(padding);
  SmallVector<AffineExpr> index(input.getMap().getResults());
  AffineExpr step = getAffineDimExpr(0, input.getContext());
  std::optional<int64_t> offset;
  for (auto [place, first, size, extent] :
       llvm::zip(index, padding.getStaticOffsets(), part, whole)) {
    if (!place.isFunctionOfDim(0)) {
      if (!areEqualSizes(size, extent))
        return false;
      continue;
    }
    if (offset || ShapedType::isDynamic(first) ||
        !areEqualSizes(size, system.getSteps()[0]))
      return false;
    offset = constantOf(simplifyAffineExpr(place - step - first, 3,
                                           input.getMap().getNumSymbols()));
    if (!offset || std::abs(*offset) > rnn::maxOffset)
      return false;
    place = step;
  }
  if (!offset)
    return false;
  llvm::SmallBitVector dropped = padding.getDroppedDims();
  for (int axis = dropped.find_last(); axis >= 0;
       axis = dropped.find_prev(axis))
    index.erase(index.begin() + axis);
  redirect(input, padding.getSource(), index);
  if (*offset != 0) {
    rnnc::Builder builder(input.getLoc(), input);
    auto shift =
        rnn::ShiftOp::create(builder, input, ArrayRef(*offset), nullptr);
    input.getResult().replaceAllUsesExcept(shift, shift);
  }
  return true;
}

static void replaceByReshape(linalg::GenericOp copy) {
  rnnc::Builder builder(copy.getLoc(), copy);
  auto allAxes = [](Value tensor) {
    return SmallVector<ReassociationIndices>{
        llvm::to_vector<2>(llvm::seq(std::ssize(rnn::shapeOf(tensor))))};
  };
  Value result = copy.getResult(0),
        flat = tensor::CollapseShapeOp::create(builder, copy.getInputs()[0],
                                               allAxes(copy.getInputs()[0]));
  result.replaceAllUsesWith(
      rnn::shapeOf(result).size() == 1
          ? flat
          : tensor::ExpandShapeOp::create(builder, result.getType(), flat,
                                          allAxes(result), sizesOf(result)));
}

void rnnc::connectSystems(func::FuncOp function,
                          ArrayRef<linalg::GenericOp> idleCopies) {
  for (auto system : function.getOps<rnn::SystemOp>())
    for (auto input : system.getOps<rnn::InputOp>())
      while (!system.getPlan() &&
             (readPastCopy(input) || readPastReshape(input) ||
              readPastPadding(input)))
        ;
  llvm::for_each(idleCopies, replaceByReshape);
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(function.front())))
    if (isOpTriviallyDead(&op))
      op.erase();
}

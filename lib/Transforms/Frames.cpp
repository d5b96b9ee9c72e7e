#include "Frames.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "rnnc/Support/Array.h"
#include "rnnc/Support/Signature.h"

using namespace mlir;
using namespace rnnc;

bool rnnc::areEqualSizes(OpFoldResult a, OpFoldResult b) {
  if (getConstantIntValue(a) || getConstantIntValue(b))
    return getConstantIntValue(a) == getConstantIntValue(b);
  return a == b ||
         (expressionOf(cast<Value>(a)) &&
          expressionOf(cast<Value>(a)) == expressionOf(cast<Value>(b)));
}

tensor::EmptyOp rnnc::allocationOf(Value tensor) {
  while (auto writer = tensor.getDefiningOp<DestinationStyleOpInterface>())
    tensor = writer.getTiedOpOperand(cast<OpResult>(tensor))->get();
  return tensor.getDefiningOp<tensor::EmptyOp>();
}

std::optional<double> rnnc::fillingOf(Value tensor) {
  auto fill = tensor.getDefiningOp<linalg::FillOp>();
  Value number = fill ? fill.value() : nullptr;
  if (auto element =
          number ? number.getDefiningOp<tensor::ExtractOp>() : nullptr)
    number = element.getTensor();
  auto constant = number ? number.getDefiningOp<arith::ConstantOp>() : nullptr;
  if (auto scalar =
          constant ? dyn_cast<FloatAttr>(constant.getValue()) : nullptr)
    return scalar.getValueAsDouble();
  std::optional<Array> array = constant ? readConstant(constant) : std::nullopt;
  return array && array->size() == 1 ? std::optional(array->getFloat(0))
                                     : std::nullopt;
}

linalg::GenericOp rnnc::copyOfSystem(Value tensor) {
  auto copy = tensor.getDefiningOp<linalg::GenericOp>();
  return copy && copy.getNumOperands() == 2 &&
                 copy.getInputs()[0].getDefiningOp<rnn::SystemOp>() &&
                 copy.getBody()->back().getOperand(0) ==
                     copy.getBody()->getArgument(0) &&
                 copy.getIndexingMapsArray()[1].isIdentity()
             ? copy
             : nullptr;
}

std::optional<std::array<int64_t, 2>>
StepFrame::find(ArrayRef<OpFoldResult> extents) const {
  Value steps = sizes.front(), rows = sizes.back();
  std::array<int64_t, 2> axes = {-1, -1};
  for (auto [axis, extent] : llvm::enumerate(extents)) {
    if (axes[0] < 0 && areEqualSizes(extent, steps))
      axes[0] = int64_t(axis);
    else if (axes[1] < 0 && !isOneInteger(rows) && areEqualSizes(extent, rows))
      axes[1] = int64_t(axis);
    else if (!getConstantIntValue(extent))
      return std::nullopt;
  }
  return axes[0] < 0 || (axes[1] < 0 && !isOneInteger(rows))
             ? std::nullopt
             : std::optional(axes);
}

Value StepFrame::collect(rnnc::Builder &builder, ValueRange sequences) const {
  auto shape = llvm::map_to_vector(sizes, [](Value size) {
    return getConstantIntValue(size).value_or(ShapedType::kDynamic);
  });
  shape.push_back(llvm::sum_of(llvm::map_range(sequences, rnn::widthOf)));
  return rnn::CollectOp::create(
      builder, RankedTensorType::get(shape, builder.getF32Type()), sequences);
}

void StepFrame::replace(rnnc::Builder &builder, Value old,
                        ArrayRef<OpFoldResult> oldSizes, Value collected,
                        ArrayRef<AffineExpr> index, bool liesAlike) {
  auto type = cast<RankedTensorType>(old.getType());
  SmallVector<Value> open;
  for (auto [size, extent] : llvm::zip(oldSizes, type.getShape()))
    if (ShapedType::isDynamic(extent))
      open.push_back(
          getValueOrCreateConstantIndexOp(builder, builder.getLoc(), size));
  auto copy = linalg::GenericOp::create(
      builder, type, collected,
      tensor::EmptyOp::create(builder, type, open).getResult(),
      ArrayRef{AffineMap::get(type.getRank(), 0, index, builder.getContext()),
               builder.getMultiDimIdentityMap(type.getRank())},
      SmallVector<utils::IteratorType>(type.getRank(),
                                       utils::IteratorType::parallel),
      [](OpBuilder &body, Location loc, ValueRange x) {
        linalg::YieldOp::create(body, loc, x[0]);
      });
  old.replaceAllUsesWith(copy.getResult(0));
  if (liesAlike && type.hasStaticShape() ==
                       cast<ShapedType>(collected.getType()).hasStaticShape())
    idleCopies.push_back(copy);
}

void rnnc::turnSystem(StepFrame &frame, rnn::SystemOp system) {
  SmallVector<OpFoldResult> extents = getAsOpFoldResult(
      system.getOperands().take_front(system.getNumAxes() + 1));
  auto axes = frame.find(extents);
  if (!axes || system.getPlan() || !system.getLengths().empty() ||
      system.getBeams() != 1 ||
      llvm::count_if(extents, std::not_fn(isOneInteger)) !=
          ((*axes)[1] < 0 ? 1 : 2) ||
      (extents.size() == 2 && (*axes)[0] == 0) ||
      !llvm::all_of(system.getBody()->without_terminator(),
                    llvm::IsaPred<rnn::InputOp, rnn::CellOp, rnn::CollectOp>) ||
      system.walk([](rnn::AttendOp) { return WalkResult::interrupt(); })
          .wasInterrupted())
    return;
  rnnc::Builder builder(system.getLoc(), &system.getBody()->back());
  AffineExpr zero = builder.getAffineConstantExpr(0);
  SmallVector<AffineExpr> from(extents.size(), zero), to(2, zero);
  for (auto [own, axis] : llvm::enumerate(*axes)) {
    if (axis < 0)
      continue;
    from[axis] = builder.getAffineDimExpr(own);
    to[own] = builder.getAffineDimExpr(axis);
  }
  from.push_back(builder.getAffineDimExpr(2));
  to.push_back(builder.getAffineDimExpr(extents.size()));
  for (auto input : system.getOps<rnn::InputOp>())
    input.setMap(input.getMap().compose(
        AffineMap::get(3, 0, from, builder.getContext())));
  auto collects = llvm::map_to_vector(system.getYielded(), [&](Value old) {
    return frame.collect(builder, old.getDefiningOp()->getOperands());
  });
  SmallVector<Value> old(system.getYielded());
  std::unique_ptr<Block> body(
      system.getRegion().getBlocks().remove(system.getBody()));
  body->back().erase();
  for (Value collect : SetVector<Value>(old.begin(), old.end()))
    collect.getDefiningOp()->erase();
  builder.setInsertionPoint(system);
  ValueRange results =
      buildSystem(builder, ArrayRef(frame.sizes).drop_back(),
                  frame.sizes.back(), {}, std::move(body), collects)
          .getResults();
  for (auto [before, after] : llvm::zip(system.getResults(), results)) {
    SmallVector<OpFoldResult> sizes = extents;
    sizes.push_back(builder.getIndexAttr(rnn::shapeOf(after).back()));
    frame.replace(builder, before, sizes, after, to,
                  (*axes)[1] < 0 || (*axes)[0] < (*axes)[1]);
  }
  system.erase();
}

#include "Frames.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "rnnc/Support/Array.h"
#include "rnnc/Support/Shaped.h"
#include "rnnc/Support/Signature.h"

using namespace mlir;
using namespace rnnc;
using rnn::Extents;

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

std::optional<std::array<int64_t, 2>>
StepFrame::find(ArrayRef<OpFoldResult> extents) const {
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
  auto extentOf = [](Value size) {
    return getConstantIntValue(size).value_or(ShapedType::kDynamic);
  };
  int64_t width = llvm::sum_of(llvm::map_range(sequences, rnn::widthOf));
  return rnn::CollectOp::create(
      builder,
      RankedTensorType::get({extentOf(steps), extentOf(rows), width},
                            builder.getF32Type()),
      sequences);
}

void StepFrame::replace(rnnc::Builder &builder, Value old,
                        ArrayRef<OpFoldResult> sizes, Value collected,
                        ArrayRef<AffineExpr> index, bool liesAlike) {
  auto type = cast<RankedTensorType>(old.getType());
  SmallVector<Value> open;
  for (auto [size, extent] : llvm::zip(sizes, type.getShape()))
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
  ValueRange results = buildSystem(builder, frame.steps, frame.rows, {},
                                   std::move(body), collects)
                           .getResults();
  for (auto [before, after] : llvm::zip(system.getResults(), results)) {
    SmallVector<OpFoldResult> sizes = extents;
    sizes.push_back(builder.getIndexAttr(rnn::shapeOf(after).back()));
    frame.replace(builder, before, sizes, after, to,
                  (*axes)[1] < 0 || (*axes)[0] < (*axes)[1]);
  }
  system.erase();
}

namespace {
/// A loop nest as a cell. Its loops besides the steps and the rows are the axes
/// of a step.
class Raising {
public:
  Raising(StepFrame &frame, linalg::GenericOp nest)
      : frame(frame), nest(nest), builder(nest.getLoc(), nest),
        inside(builder) {}
  bool fits();
  void apply();

private:
  struct Operand {
    Value element, tensor;
    AffineMap map;
  };
  bool findOperands();
  bool findReduction();
  Value read(const Operand &operand, ArrayRef<int64_t> tap);
  Value computeTerm(ArrayRef<int64_t> tap);

  StepFrame &frame;
  linalg::GenericOp nest;
  rnnc::Builder builder, inside;
  std::array<int64_t, 2> frameLoops = {};
  /// The loops that are axes, and those that move along the steps too, as a
  /// convolution's taps do. These are unrolled.
  Extents axisLoops, shape, tapLoops, taps;
  rnn::Reduction kind = rnn::Reduction::Sum;
  /// What the body gives, or adds to its sum.
  Value term;
  SmallVector<Operand> operands;
  SmallVector<Operation *> arithmetic;
  SmallVector<Value> reads;
};
} // namespace

bool Raising::findOperands() {
  for (OpOperand *operand : nest.getDpsInputOperands())
    if (nest.payloadUsesValueFromOperand(operand))
      operands.push_back({nest.getMatchingBlockArgument(operand),
                          operand->get(),
                          nest.getMatchingIndexingMap(operand)});
  for (Operation &op : nest.getBody()->without_terminator()) {
    if (op.getNumResults() != 1)
      return false;
    Type type = op.getResult(0).getType();
    if (type.isIndex())
      continue;
    if (auto element = dyn_cast<tensor::ExtractOp>(op)) {
      auto index = llvm::map_to_vector(element.getIndices(), expressionOf);
      if (llvm::is_contained(index, nullptr))
        return false;
      auto map = AffineMap::inferFromExprList(
          ArrayRef<ArrayRef<AffineExpr>>(index), builder.getContext())[0];
      if (map.getNumSymbols() > 0)
        return false;
      operands.push_back(
          {element, element.getTensor(),
           AffineMap::get(nest.getNumLoops(), 0, index, builder.getContext())});
      continue;
    }
    if (!(isa<arith::ConstantOp>(op) || op.hasTrait<OpTrait::Elementwise>()) ||
        !(type.isF32() || type.isInteger(1)) ||
        llvm::any_of(op.getOperands(), [&](Value operand) {
          return operand.getParentBlock() != nest.getBody() ||
                 operand.getType().isIndex();
        }))
      return false;
    arithmetic.push_back(&op);
  }
  return llvm::all_of(operands, [](const Operand &operand) {
    return operand.element.getType().isF32();
  });
}

bool Raising::findReduction() {
  Value total = nest.getBody()->getArguments().back();
  Operation *step = term.getDefiningOp();
  if (!step || !total.hasOneUse() || *total.user_begin() != step ||
      step->getOperand(0) != total ||
      !isa<arith::AddFOp, arith::MaximumFOp, arith::MinimumFOp>(step))
    return false;
  kind = isa<arith::AddFOp>(step)       ? rnn::Reduction::Sum
         : isa<arith::MaximumFOp>(step) ? rnn::Reduction::Max
                                        : rnn::Reduction::Min;
  term = step->getOperand(1);
  return fillingOf(nest.getOutputs()[0]) == (kind == rnn::Reduction::Sum ? 0
                                             : kind == rnn::Reduction::Max
                                                 ? -INFINITY
                                                 : INFINITY);
}

bool Raising::fits() {
  tensor::EmptyOp empty =
      nest.getNumResults() == 1 ? allocationOf(nest.getOutputs()[0]) : nullptr;
  if (!empty || !empty.getType().getElementType().isF32() || !findOperands())
    return false;
  term = nest.getBody()->back().getOperand(0);
  if (term.getParentBlock() != nest.getBody() ||
      (nest.getNumReductionLoops() > 0
           ? !findReduction()
           : !nest.getBody()->getArguments().back().use_empty()))
    return false;

  SmallVector<unsigned> parallel;
  nest.getParallelDims(parallel);
  auto axes = frame.find(empty.getMixedSizes());
  if (!axes || nest.getIndexingMapsArray().back() !=
                   AffineMap::getMultiDimMapWithTargets(
                       nest.getNumLoops(), parallel, builder.getContext()))
    return false;
  frameLoops = {parallel[(*axes)[0]],
                (*axes)[1] < 0 ? -1 : int64_t(parallel[(*axes)[1]])};
  for (auto [loop, extent] : llvm::enumerate(nest.getStaticLoopRanges())) {
    if (llvm::is_contained(frameLoops, int64_t(loop)))
      continue;
    if (extent < 1)
      return false;
    bool isTap =
        !llvm::is_contained(parallel, loop) &&
        llvm::any_of(operands, [&](const Operand &operand) {
          return llvm::any_of(operand.map.getResults(), [&](AffineExpr index) {
            return index.isFunctionOfDim(loop) &&
                   index.isFunctionOfDim(frameLoops[0]);
          });
        });
    (isTap ? tapLoops : axisLoops).push_back(int64_t(loop));
    (isTap ? taps : shape).push_back(extent);
  }
  // With the steps innermost in memory, a step's elements would lie apart.
  constexpr int64_t mostTaps = 16;
  return countElements(shape).value_or(maxElements) <= rnn::maxWidth &&
         countElements(taps).value_or(maxElements) <= mostTaps &&
         (axisLoops.empty() || axisLoops.back() > frameLoops[0]);
}

Value Raising::read(const Operand &operand, ArrayRef<int64_t> tap) {
  AffineMap map = operand.map;
  Extents own = shape;
  for (auto [extent, loop] : llvm::zip(own, axisLoops))
    extent = map.isFunctionOfDim(loop) ? extent : 1;
  SmallVector<AffineExpr> loops(nest.getNumLoops(),
                                builder.getAffineConstantExpr(0));
  for (auto [dim, loop] : llvm::enumerate(frameLoops))
    if (loop >= 0)
      loops[loop] = builder.getAffineDimExpr(dim);
  for (auto [loop, index] : llvm::zip(tapLoops, tap))
    loops[loop] = builder.getAffineConstantExpr(index);
  int64_t width = llvm::product_of(own);
  for (auto [loop, extent, stride] :
       llvm::zip(axisLoops, own, rnn::Layout::rowMajor(own).strides)) {
    AffineExpr index = builder.getAffineDimExpr(2).floorDiv(stride);
    if (extent > 1)
      loops[loop] = extent * stride == width ? index : index % extent;
  }
  reads.push_back(rnn::InputOp::create(
      builder, builder.getType<rnn::SequenceType>(width), operand.tensor,
      ValueRange(),
      simplifyAffineMap(
          map.compose(AffineMap::get(3, 0, loops, builder.getContext())))));
  Value vector = inside.getBlock()->addArgument(
      rnn::vectorType(builder.getContext(), width), nest.getLoc());
  return Shaped{vector, own}.broadcast(inside, shape);
}

Value Raising::computeTerm(ArrayRef<int64_t> tap) {
  IRMapping vectors;
  for (const Operand &operand : operands)
    vectors.map(operand.element, read(operand, tap));
  for (Operation &op : llvm::make_pointee_range(arithmetic)) {
    auto type = RankedTensorType::get(llvm::product_of(shape),
                                      op.getResult(0).getType());
    if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
      vectors.map(op.getResult(0),
                  arith::ConstantOp::create(
                      inside, DenseElementsAttr::get(type, constant.getValue()))
                      .getResult());
    } else if (!llvm::is_contained(op.getOperands(),
                                   nest.getBody()->getArguments().back())) {
      Operation *clone = inside.clone(op, vectors);
      clone->getResult(0).setType(type);
    }
  }
  return vectors.lookup(term);
}

void Raising::apply() {
  auto body = std::make_unique<Block>(), cellBody = std::make_unique<Block>();
  builder.setInsertionPointToEnd(body.get());
  inside.setInsertionPointToEnd(cellBody.get());
  Value total;
  SmallVector<int64_t> tap(taps.size());
  do {
    Value next = computeTerm(tap);
    total = !total ? next
            : kind == rnn::Reduction::Sum
                ? arith::AddFOp::create(inside, total, next).getResult()
            : kind == rnn::Reduction::Max
                ? arith::MaximumFOp::create(inside, total, next).getResult()
                : arith::MinimumFOp::create(inside, total, next).getResult();
  } while (advance(tap, taps));

  // The result's axes are the parallel loops.
  SmallVector<unsigned> parallel;
  nest.getParallelDims(parallel);
  auto axisOf = [&](int64_t loop) {
    return loop < 0 ? builder.getAffineConstantExpr(0)
                    : builder.getAffineDimExpr(llvm::find(parallel, loop) -
                                               parallel.begin());
  };
  Extents summed;
  AffineExpr channel = builder.getAffineConstantExpr(0);
  for (auto [axis, loop] : llvm::enumerate(axisLoops)) {
    if (llvm::is_contained(parallel, loop))
      channel = channel * shape[axis] + axisOf(loop);
    else
      summed.push_back(int64_t(axis));
  }
  total = Shaped{total, shape}.reduce(inside, kind, summed);
  auto named = nest.getLoc()->findInstanceOf<NameLoc>();
  StringRef name =
      named ? named.getName().strref().split('\'').second.split('\'').first
            : "";
  Value collect = frame.collect(
      builder,
      buildCell(builder, name, reads, std::move(cellBody), total).getResults());
  builder.setInsertionPoint(nest);
  Value collected = buildSystem(builder, frame.steps, frame.rows, {},
                                std::move(body), collect)
                        .getResult(0);
  bool liesAlike = frameLoops[0] == parallel[0] &&
                   (frameLoops[1] < 0 || frameLoops[1] == parallel[1]);
  frame.replace(builder, nest.getResult(0),
                allocationOf(nest.getOutputs()[0]).getMixedSizes(), collected,
                {axisOf(frameLoops[0]), axisOf(frameLoops[1]), channel},
                liesAlike);
  nest.erase();
}

void rnnc::raiseLoopNest(StepFrame &frame, linalg::GenericOp nest) {
  if (Raising raising(frame, nest); raising.fits())
    raising.apply();
}

// Makes a system of a loop nest.

#include "Frames.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "rnnc/Passes.h"
#include "rnnc/Support/Array.h"
#include "rnnc/Support/Shaped.h"
#include "rnnc/Support/Signature.h"

using namespace mlir;
using namespace rnnc;
using rnn::Extents;

static std::optional<double> numberIn(Value tensor) {
  auto constant = tensor.getDefiningOp<arith::ConstantOp>();
  std::optional<Array> array =
      constant && cast<ShapedType>(tensor.getType()).getNumElements() == 1
          ? readConstant(constant)
          : std::nullopt;
  return array ? std::optional(array->getFloat(0)) : std::nullopt;
}

/// Whether a system of one channel comes from wider vectors, as a mean does.
static bool isStatistic(rnn::SystemOp system) {
  return !system.walk([](rnn::MatvecOp) { return WalkResult::interrupt(); })
              .wasInterrupted() &&
         system.getOps<rnn::ShiftOp>().empty();
}

namespace {
/// A loop nest as a cell. Its loops besides the steps and the rows are the axes
/// of a step.
class Raising {
public:
  explicit Raising(linalg::GenericOp nest)
      : nest(nest), builder(nest.getLoc(), nest), inside(builder) {}
  bool isCell();
  bool fits(const StepFrame &frame);
  /// The system whose vectors it follows up, if that is all it does.
  rnn::SystemOp findProducer();
  rnn::CellOp apply(StepFrame &frame);

private:
  struct Operand {
    Value element, tensor;
    AffineMap map;
  };
  bool findOperands();
  bool findReduction();
  bool findAxes();
  bool liesAlike();
  std::optional<Extents> frameLoopsOf(const Operand &operand) const;
  AffineMap mapOf(const Operand &operand, ArrayRef<int64_t> tap);
  Extents shapeOf(const Operand &operand) const;
  Value read(const Operand &operand, ArrayRef<int64_t> tap);
  Value computeTerm(ArrayRef<int64_t> tap);

  linalg::GenericOp nest;
  rnnc::Builder builder, inside;
  SmallVector<unsigned> parallel;
  /// The loops of the steps and the rows; -1 where there is just one.
  Extents frameLoops;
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

bool Raising::isCell() {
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

  nest.getParallelDims(parallel);
  return nest.getIndexingMapsArray().back() ==
         AffineMap::getMultiDimMapWithTargets(nest.getNumLoops(), parallel,
                                              builder.getContext());
}

bool Raising::fits(const StepFrame &frame) {
  auto axes = frame.find(allocationOf(nest.getOutputs()[0]).getMixedSizes());
  if (!axes)
    return false;
  frameLoops = {parallel[(*axes)[0]],
                (*axes)[1] < 0 ? -1 : int64_t(parallel[(*axes)[1]])};
  return findAxes();
}

/// If the operand is what a system collected, at its own steps and rows.
std::optional<Extents> Raising::frameLoopsOf(const Operand &operand) const {
  auto system = operand.tensor.getDefiningOp<rnn::SystemOp>();
  if (!system || system.getPlan() || !system.getLengths().empty() ||
      system.getBeams() != 1 || system.getStopCondition() ||
      system->getBlock() != nest->getBlock() ||
      !system.getYielded()[cast<OpResult>(operand.tensor).getResultNumber()]
           .getDefiningOp<rnn::CollectOp>())
    return std::nullopt;
  Extents loops;
  for (auto [index, size] :
       llvm::zip(operand.map.getResults(), StepFrame(system).sizes)) {
    auto loop = dyn_cast<AffineDimExpr>(index);
    if (loop ? !llvm::is_contained(parallel, loop.getPosition()) ||
                   llvm::is_contained(loops, loop.getPosition()) ||
                   operand.map.getResults().back().isFunctionOfDim(
                       loop.getPosition())
             : index != 0 || !isOneInteger(size))
      return std::nullopt;
    loops.push_back(loop ? int64_t(loop.getPosition()) : -1);
  }
  return loops;
}

rnn::SystemOp Raising::findProducer() {
  Value latest;
  for (Operand &operand : operands) {
    if (linalg::GenericOp copy = copyOfSystem(operand.tensor)) {
      operand.tensor = copy.getInputs()[0];
      operand.map = simplifyAffineMap(
          copy.getIndexingMapsArray()[0].compose(operand.map));
    }
    std::optional<Extents> loops = frameLoopsOf(operand);
    if (loops && (!latest || latest.getDefiningOp()->isBeforeInBlock(
                                 operand.tensor.getDefiningOp()))) {
      latest = operand.tensor;
      frameLoops = *loops;
    }
  }
  if (!latest || !findAxes() || !taps.empty() || !liesAlike() ||
      arithmetic.empty())
    return nullptr;
  // A cell works on one vector at a time, so that must fill the registers. It
  // must also be all that an op loops over, or be a sum of such a vector.
  constexpr int64_t fewestChannels = 16;
  int64_t width = llvm::product_of(shape);
  auto producer = latest.getDefiningOp<rnn::SystemOp>();
  bool followsUp = false;
  for (const Operand &operand : operands) {
    int64_t own = llvm::product_of(shapeOf(operand));
    if (own > 1 &&
        !hasAdjacentChannels(mapOf(operand, {}), rnn::shapeOf(operand.tensor)))
      return nullptr;
    followsUp |= own == width && frameLoopsOf(operand) == frameLoops;
  }
  bool isWide =
      width >= fewestChannels || (width == 1 && isStatistic(producer));
  return followsUp && isWide ? producer : nullptr;
}

/// Whether the result has the steps and rows first, in their order.
bool Raising::liesAlike() {
  Extents loops = frameLoops;
  llvm::erase(loops, -1);
  return llvm::equal(loops, ArrayRef(parallel).take_front(loops.size()),
                     [](int64_t a, int64_t b) { return a == b; });
}

bool Raising::findAxes() {
  for (auto [loop, extent] : llvm::enumerate(nest.getStaticLoopRanges())) {
    if (llvm::is_contained(frameLoops, int64_t(loop)))
      continue;
    if (extent < 1)
      return false;
    bool isTap =
        !llvm::is_contained(parallel, loop) &&
        llvm::any_of(operands, [&](const Operand &operand) {
          return llvm::any_of(operand.map.getResults(), [&](AffineExpr index) {
            return index.isFunctionOfDim(loop) && frameLoops[0] >= 0 &&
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

Extents Raising::shapeOf(const Operand &operand) const {
  Extents own = shape;
  for (auto [extent, loop] : llvm::zip(own, axisLoops))
    extent = operand.map.isFunctionOfDim(loop) ? extent : 1;
  return own;
}

/// From the steps, the row and the channel to the operand's element.
AffineMap Raising::mapOf(const Operand &operand, ArrayRef<int64_t> tap) {
  Extents own = shapeOf(operand);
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
    AffineExpr index =
        builder.getAffineDimExpr(frameLoops.size()).floorDiv(stride);
    if (extent > 1)
      loops[loop] = extent * stride == width ? index : index % extent;
  }
  return simplifyAffineMap(operand.map.compose(
      AffineMap::get(frameLoops.size() + 1, 0, loops, builder.getContext())));
}

Value Raising::read(const Operand &operand, ArrayRef<int64_t> tap) {
  Extents own = shapeOf(operand);
  if (std::optional<double> number = numberIn(operand.tensor))
    return arith::ConstantOp::create(
        inside, DenseElementsAttr::get(rnn::vectorType(builder.getContext(),
                                                       llvm::product_of(shape)),
                                       float(*number)));
  int64_t width = llvm::product_of(own);
  reads.push_back(
      rnn::InputOp::create(builder, builder.getType<rnn::SequenceType>(width),
                           operand.tensor, ValueRange(), mapOf(operand, tap)));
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

rnn::CellOp Raising::apply(StepFrame &frame) {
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
  rnn::CellOp cell =
      buildCell(builder, name, reads, std::move(cellBody), total);
  Value collect = frame.collect(builder, cell.getResults());
  builder.setInsertionPoint(nest);
  Value collected =
      buildSystem(builder, ArrayRef(frame.sizes).drop_back(),
                  frame.sizes.back(), {}, std::move(body), collect)
          .getResult(0);
  auto index = llvm::map_to_vector(frameLoops, axisOf);
  index.push_back(channel);
  frame.replace(builder, nest.getResult(0),
                allocationOf(nest.getOutputs()[0]).getMixedSizes(), collected,
                index, liesAlike());
  nest.erase();
  return cell;
}

void rnnc::raiseLoopNest(StepFrame &frame, linalg::GenericOp nest) {
  if (Raising raising(nest); raising.isCell() && raising.fits(frame))
    raising.apply(frame);
}

SmallVector<linalg::GenericOp> rnnc::raiseEpilogue(linalg::GenericOp nest) {
  Raising raising(nest);
  rnn::SystemOp producer = raising.isCell() ? raising.findProducer() : nullptr;
  if (!producer)
    return {};
  StepFrame frame(producer);
  raising.apply(frame)->setAttr(epilogueAttr,
                                UnitAttr::get(producer.getContext()));
  return frame.idleCopies;
}

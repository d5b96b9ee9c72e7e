#include "Causality.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

#include <numeric>

using namespace mlir;
using namespace rnnc;

using Shape = SmallVector<AffineExpr>;

static constexpr StringLiteral mixesSteps =
    "it mixes steps that lie in different chunks";

void Causality::Fact::include(const Fact &source) {
  isSummary |= source.isSummary;
  if (source.culprit)
    fail(source.culprit, source.reason);
}

void Causality::Fact::fail(Operation *op, StringRef why) {
  if (!culprit)
    std::tie(culprit, reason) = std::pair(op, why);
}

bool Causality::hasTime(AffineExpr expr) const {
  return expr &&
         expr.isFunctionOfSymbol(cast<AffineSymbolExpr>(time).getPosition());
}

std::optional<unsigned>
Causality::timeAxisOf(ArrayRef<AffineExpr> shape) const {
  const auto *axis =
      llvm::find_if(shape, [&](AffineExpr extent) { return hasTime(extent); });
  return axis == shape.end() ? std::nullopt
                             : std::optional<unsigned>(axis - shape.begin());
}

static Shape expressionsOf(MLIRContext *context,
                           ArrayRef<OpFoldResult> extents) {
  return llvm::map_to_vector(extents, [&](OpFoldResult extent) {
    auto value = dyn_cast<Value>(extent);
    return value ? expressionOf(value)
                 : getAffineConstantExpr(*getConstantIntValue(extent), context);
  });
}

/// The least and the largest value of `expr` over `loops`.
static std::optional<std::pair<int64_t, int64_t>>
rangeOf(AffineExpr expr, ArrayRef<AffineExpr> loops) {
  if (!expr.isPureAffine())
    return std::nullopt;
  unsigned numSymbols =
      AffineMap::inferFromExprList(ArrayRef(expr), expr.getContext())[0]
          .getNumSymbols();
  SmallVector<std::optional<int64_t>> lowest(loops.size(), 0), highest;
  for (AffineExpr extent : loops)
    highest.push_back(constantOf(extent - 1));
  lowest.resize(loops.size() + numSymbols);
  highest.resize(loops.size() + numSymbols);
  expr = simplifyAffineExpr(expr, loops.size(), numSymbols);
  auto low = getBoundForAffineExpr(expr, loops.size(), numSymbols, lowest,
                                   highest, false);
  auto high = getBoundForAffineExpr(expr, loops.size(), numSymbols, lowest,
                                    highest, true);
  return low && high ? std::optional(std::pair(*low, *high)) : std::nullopt;
}

void Causality::addTaps(Value tensor, AffineExpr offset,
                        ArrayRef<AffineExpr> loops) {
  AffineMap map = simplifyAffineMap(AffineMap::get(
      loops.size(),
      AffineMap::inferFromExprList(ArrayRef(offset), offset.getContext())[0]
          .getNumSymbols(),
      offset));
  offset = map.getResult(0);
  SmallVector<int64_t> extents;
  for (auto [dim, extent] : llvm::enumerate(loops))
    extents.push_back(
        offset.isFunctionOfDim(dim) ? constantOf(extent).value_or(-1) : 1);
  constexpr int64_t mostPoints = 1 << 16;
  if (countElements(extents).value_or(maxElements) > mostPoints ||
      !getUnusedSymbolsBitVector(map).all())
    return;
  auto &[uses, offsets] = taps[tensor];
  ++uses;
  SmallVector<int64_t> point(loops.size());
  do
    offsets.insert(evaluate(offset, point, {}));
  while (advance(point, extents));
}

SmallVector<int64_t>
Causality::sparseTapsOf(tensor::InsertSliceOp padding) const {
  auto [uses, offsets] = taps.lookup(padding);
  Shape covered = expressionsOf(padding.getContext(), padding.getMixedSizes());
  unsigned axis = *timeAxisOf(shapeOf(padding));
  int64_t lag = padding.getStaticOffset(axis);
  bool isChunk = covered[axis] == time;
  covered[axis] = covered[axis] + lag;
  offsets.insert(lag);
  constexpr int64_t leastSpacing = 16;
  if (uses != padding.getResult().getNumUses() || !isChunk ||
      covered != shapeOf(padding) ||
      !padding.getDest().getDefiningOp<linalg::FillOp>() ||
      leastSpacing * (std::ssize(offsets) - 1) > lag)
    return {};
  return llvm::to_vector(offsets);
}

void Causality::addRead(Fact &fact, Operation *op, ArrayRef<AffineExpr> loops,
                        Value tensor, ArrayRef<AffineExpr> index) {
  const Fact &source = facts.at(tensor);
  fact.include(source);
  if (source.awaitedOffset)
    fact.fail(op, mixesSteps);
  std::optional<unsigned> loop = timeAxisOf(loops),
                          axis = timeAxisOf(source.shape);
  for (auto [position, expr] : llvm::enumerate(index))
    if (position != axis && expr &&
        (hasTime(expr) || (loop && expr.isFunctionOfDim(*loop))))
      fact.fail(op, "it depends on a step's position in the sequence");
  if (loop && source.isSummary)
    fact.fail(op, "it needs the end of the sequence at every step");
  if (!axis || source.lead == unchanging)
    return;
  auto range =
      index[*axis]
          ? rangeOf(
                index[*axis] -
                    (loop ? getAffineDimExpr(*loop, op->getContext()) : time),
                loops)
          : std::nullopt;
  if (!range || (loop && range->first < 0))
    return fact.fail(op, mixesSteps);
  if (range->second > source.lead - !loop)
    fact.fail(op, "it looks ahead, or lacks the padding in front that would "
                  "make it causal");
  if (loop)
    fact.lead = std::min(fact.lead, source.lead - range->second);
  if (loop && loops[*loop] == time &&
      tensor.getDefiningOp<tensor::InsertSliceOp>())
    addTaps(tensor, index[*axis] - getAffineDimExpr(*loop, op->getContext()),
            loops);
  fact.isSummary |= !loop;
}

void Causality::addReadsWithin(Fact &fact, Operation *op,
                               ArrayRef<AffineExpr> loops) {
  std::optional<unsigned> loop = timeAxisOf(loops);
  op->walk([&](Operation *inner) {
    if (auto extract = dyn_cast<tensor::ExtractOp>(inner);
        extract && facts.contains(extract.getTensor()))
      addRead(fact, op, loops, extract.getTensor(),
              llvm::map_to_vector(extract.getIndices(), expressionOf));
    AffineExpr number = isa<arith::IndexCastOp>(inner) && !inner->use_empty()
                            ? expressionOf(inner->getOperand(0))
                            : nullptr;
    if (number && (hasTime(number) || (loop && number.isFunctionOfDim(*loop))))
      fact.fail(op, "it depends on a step's position in the sequence");
  });
}

/// A nest that updates one tensor in place, as a scatter or a sort does.
void Causality::visitUpdates(scf::ForOp outer) {
  Shape loops;
  outer.walk<WalkOrder::PreOrder>([&](scf::ForOp loop) {
    loops.push_back(expressionOf(loop.getUpperBound()));
  });
  if (outer.getNumResults() != 1 || !facts.contains(outer.getInitArgs()[0]) ||
      llvm::is_contained(loops, AffineExpr()))
    return visitOther(outer);
  Value start = outer.getInitArgs()[0];
  Fact fact{facts[start].shape};
  std::optional<unsigned> loop = timeAxisOf(loops),
                          axis = timeAxisOf(fact.shape);
  if (llvm::count_if(loops, [&](auto one) { return hasTime(one); }) !=
          axis.has_value() ||
      (axis && loops[*loop] != fact.shape[*axis]))
    fact.fail(outer, mixesSteps);
  auto addAccess = [&](ValueRange indices) {
    Shape index = llvm::map_to_vector(indices, expressionOf);
    if (axis && loop &&
        index[*axis] != getAffineDimExpr(*loop, outer.getContext()))
      fact.fail(outer, mixesSteps);
    addRead(fact, outer, loops, start, index);
  };
  outer.walk([&](Operation *inner) {
    if (auto insert = dyn_cast<tensor::InsertOp>(inner))
      addAccess(insert.getIndices());
    else if (auto extract = dyn_cast<tensor::ExtractOp>(inner);
             extract && !facts.contains(extract.getTensor()))
      addAccess(extract.getIndices());
  });
  addReadsWithin(fact, outer, loops);
  facts[outer.getResult(0)] = fact;
}

void Causality::visitLoops(Operation *op) {
  auto nest = cast<linalg::LinalgOp>(op);
  Shape loops(nest.getNumLoops());
  for (OpOperand &operand : op->getOpOperands())
    for (auto [index, extent] :
         llvm::zip(nest.getMatchingIndexingMap(&operand).getResults(),
                   facts[operand.get()].shape))
      if (auto loop = dyn_cast<AffineDimExpr>(index))
        loops[loop.getPosition()] = extent;
  Fact fact;
  std::optional<unsigned> loop = timeAxisOf(loops);
  if (loop &&
      (timeAxisOf(ArrayRef(loops).drop_front(*loop + 1)) ||
       nest.getIteratorTypesArray()[*loop] == utils::IteratorType::reduction))
    fact.fail(op, mixesSteps);
  for (OpOperand &operand : op->getOpOperands())
    addRead(fact, op, loops, operand.get(),
            nest.getMatchingIndexingMap(&operand).getResults());
  addReadsWithin(fact, op, loops);
  for (auto [result, init] : llvm::zip(op->getResults(), nest.getDpsInits())) {
    fact.shape = facts[init].shape;
    facts[result] = fact;
  }
}

void Causality::visitSystem(rnn::SystemOp system) {
  Shape extents = llvm::map_to_vector(
      system.getOperands().take_front(system.getNumAxes() + 1), expressionOf);
  std::optional<unsigned> axis = timeAxisOf(extents);
  Fact fact;
  if (axis && timeAxisOf(ArrayRef(extents).drop_front(*axis + 1)))
    fact.fail(system, mixesSteps);
  if (system.getBeams() > 1 || system.getStopCondition())
    fact.fail(system, "it searches or stops within a call");
  bool isRecurrent = !system.getOps<rnn::ShiftOp>().empty() ||
                     !system.getOps<rnn::FinalOp>().empty();
  // A recurrence along another axis, with time for its rows, needs no history.
  bool runsInTime = isRecurrent && axis < system.getNumAxes() && axis;
  if (runsInTime) {
    recurrences.push_back(system);
    fact.lead = 0;
    if (system.getNumAxes() != 1 || extents[0] != time)
      fact.fail(system, "its steps are not those of the stream");
  }
  system.walk([&](Operation *op) {
    if (auto input = dyn_cast<rnn::InputOp>(op)) {
      Shape loops = extents;
      loops.push_back(
          getAffineConstantExpr(rnn::widthOf(input), op->getContext()));
      Shape symbols = llvm::map_to_vector(input.getSymbols(), expressionOf);
      addRead(fact, op, loops, input.getSource(),
              llvm::map_to_vector(input.getMap().getResults(),
                                  [&](AffineExpr index) {
                                    return index.replaceSymbols(symbols);
                                  }));
    } else if (auto shift = dyn_cast<rnn::ShiftOp>(op);
               shift && runsInTime && shift.getOffsets()[0] > 0) {
      fact.fail(op, "it reads a later step");
    } else if (auto final = dyn_cast<rnn::FinalOp>(op);
               final && runsInTime && final.getEnd() == rnn::End::First) {
      fact.fail(op, "it gives the first step, where a backward run ends");
    } else if (op == system || isa<rnn::CellOp>(op->getParentOp())) {
      for (Value captured : op->getOperands())
        if (facts.contains(captured) && isa<TensorType>(captured.getType()))
          addRead(fact, op, extents, captured,
                  Shape(facts[captured].shape.size()));
    }
  });
  for (auto [result, store] :
       llvm::zip(system.getResults(), system.getYielded())) {
    Fact &own = facts[result] = fact;
    bool isFinal = store.getDefiningOp<rnn::FinalOp>();
    own.shape = isFinal ? Shape{extents.back()} : extents;
    own.shape.push_back(getAffineConstantExpr(
        cast<ShapedType>(result.getType()).getShape().back(),
        system.getContext()));
    own.isSummary |= isFinal && runsInTime;
  }
}

void Causality::visitInsertion(tensor::InsertSliceOp insert) {
  Fact fact = facts[insert.getDest()], source = facts[insert.getSource()];
  fact.include(source);
  Shape offsets = expressionsOf(insert.getContext(), insert.getMixedOffsets());
  Shape sizes = expressionsOf(insert.getContext(), insert.getMixedSizes());
  if (std::optional<unsigned> axis = timeAxisOf(fact.shape)) {
    std::optional<int64_t> offset = constantOf(offsets[*axis]);
    auto pastEnd = rangeOf(offsets[*axis] - time, {});
    if (fact.isSummary || insert.getStaticStrides()[*axis] != 1)
      fact.fail(insert, mixesSteps);
    if (offset && hasTime(sizes[*axis]) &&
        (offset == 0 || fact.lead == unchanging)) {
      auto excess = rangeOf(sizes[*axis] - time, {});
      fact.lead = std::min({fact.lead, *offset + source.lead,
                            excess ? *offset + excess->first : -1});
      if (offset > 0)
        paddings.push_back(insert);
      // The next chunk starts with the steps that follow the first T.
      if (offset > 0 && fact.lead < *offset)
        fact.fail(insert, "it drops a chunk's last steps before it pads the "
                          "front; pad first, and then slice");
    } else if (pastEnd && pastEnd->first >= fact.lead) {
      // Padding at the end lies beyond what a causal reader sees.
    } else if (offset == 0 && fact.lead == unchanging &&
               source.lead == unchanging) {
      // The start of a concatenation is sound once the sequence follows it.
      fact.awaitedOffset = constantOf(sizes[*axis]).value_or(unchanging);
    } else {
      fact.fail(insert, mixesSteps);
    }
    if (offset >= fact.awaitedOffset && hasTime(sizes[*axis]))
      fact.awaitedOffset = 0;
    if (fact.lead < 0)
      fact.fail(insert, mixesSteps);
  }
  facts[insert] = fact;
}

void Causality::visitReshape(Operation *op) {
  Value source = op->getOperand(0);
  while (isa_and_present<tensor::CollapseShapeOp>(source.getDefiningOp()))
    source = source.getDefiningOp()->getOperand(0);
  Fact fact = facts[source];
  auto sizeOf = [&](ArrayRef<AffineExpr> shape) {
    return std::accumulate(shape.begin(), shape.end(),
                           getAffineConstantExpr(1, op->getContext()),
                           std::multiplies<>());
  };
  auto expand = dyn_cast<tensor::ExpandShapeOp>(op);
  Shape shape;
  if (expand)
    shape = expressionsOf(op->getContext(), expand.getMixedOutputShape());
  else
    for (ArrayRef<int64_t> axes :
         cast<tensor::CollapseShapeOp>(op).getReassociationIndices())
      shape.push_back(sizeOf(ArrayRef(facts[op->getOperand(0)].shape)
                                 .slice(axes.front(), axes.size())));
  std::optional<unsigned> before = timeAxisOf(fact.shape),
                          after = timeAxisOf(shape);
  if (before && (!after || fact.shape[*before] != shape[*after] ||
                 sizeOf(ArrayRef(fact.shape).take_front(*before)) !=
                     sizeOf(ArrayRef(shape).take_front(*after))))
    fact.fail(op, mixesSteps);
  fact.shape = shape;
  facts[op->getResult(0)] = fact;
}

/// What the analysis does not know has to stay clear of time.
void Causality::visitOther(Operation *op) {
  Fact fact;
  op->walk([&](Operation *inner) {
    for (Value operand : inner->getOperands()) {
      Fact source = facts.lookup(operand);
      fact.include(source);
      if (!isa<tensor::EmptyOp>(op) &&
          (timeAxisOf(source.shape) ||
           (operand.getType().isIndex() &&
            operand.getParentBlock() == op->getBlock() &&
            hasTime(expressionOf(operand)))))
        fact.fail(op, "it depends on the whole sequence, or on its length");
    }
  });
  for (OpResult result : op->getResults()) {
    auto type = dyn_cast<RankedTensorType>(result.getType());
    if (auto empty = dyn_cast<tensor::EmptyOp>(op))
      fact.shape = expressionsOf(op->getContext(), empty.getMixedSizes());
    else if (auto loop = dyn_cast<LoopLikeOpInterface>(op))
      fact.shape = facts.lookup(loop.getTiedLoopInit(result)->get()).shape;
    else if (type)
      fact.shape = getAffineConstantExprs(type.getShape(), op->getContext());
    if (!result.getType().isIndex())
      facts[result] = fact;
  }
}

Causality::Causality(func::FuncOp function, const Signature &signature,
                     AffineExpr time)
    : time(time) {
  for (auto [input, argument] :
       llvm::zip(signature.inputs,
                 function.getArguments().drop_front(signature.sizes.size())))
    facts[argument] = {input.shape, timeAxisOf(input.shape) ? 0 : unchanging};
  for (Operation &op : function.front().without_terminator())
    llvm::TypeSwitch<Operation *>(&op)
        .Case([&](linalg::LinalgOp nest) { visitLoops(nest); })
        .Case([&](scf::ForOp outer) { visitUpdates(outer); })
        .Case([&](rnn::SystemOp system) { visitSystem(system); })
        .Case([&](tensor::InsertSliceOp insert) { visitInsertion(insert); })
        .Case<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(
            [&](auto reshape) { visitReshape(reshape); })
        .Default([&](Operation *other) { visitOther(other); });
}

LogicalResult Causality::check(Value output,
                               const Signature::Tensor &tensor) const {
  const Fact &fact = facts.at(output);
  std::optional<unsigned> axis = timeAxisOf(tensor.shape);
  if (!fact.culprit && !fact.awaitedOffset &&
      (!axis || tensor.shape[*axis] == time))
    return success();
  Location loc = fact.culprit ? fact.culprit->getLoc() : output.getLoc();
  auto named = loc->findInstanceOf<NameLoc>();
  return emitError(loc)
         << (named ? named.getName().str() + ": " : "") << "output '"
         << tensor.name << "' cannot be streamed: "
         << (fact.culprit
                 ? fact.reason
                 : "it does not have one step for each of the input's");
}

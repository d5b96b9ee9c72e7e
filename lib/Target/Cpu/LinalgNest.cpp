#include "LinalgNest.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

using Slope = std::optional<int64_t>;

bool LinalgNest::isPlain(linalg::LinalgOp op) {
  auto holdsNumbers = [](Type type) {
    auto buffer = dyn_cast<MemRefType>(type);
    return !buffer ||
           (buffer.isStrided() && buffer.getElementType().isIntOrFloat());
  };
  auto isPlainOp = [&](Operation &inner) {
    return inner.getNumResults() == 1 &&
           inner.getResult(0).getType().isIntOrIndexOrFloat() &&
           llvm::all_of(inner.getOperandTypes(), holdsNumbers) &&
           (inner.hasTrait<OpTrait::Vectorizable>() ||
            isa<arith::ConstantOp, linalg::IndexOp, affine::AffineApplyOp,
                memref::LoadOp>(inner));
  };
  auto isWrittenOnce = [&](OpOperand &output) {
    SmallVector<unsigned> parallel, written;
    op.getParallelDims(parallel);
    for (AffineExpr index : op.getMatchingIndexingMap(&output).getResults()) {
      auto loop = dyn_cast<AffineDimExpr>(index);
      written.push_back(loop ? loop.getPosition() : op.getNumLoops());
    }
    llvm::sort(written);
    return written == parallel;
  };
  return op.hasPureBufferSemantics() && op.getNumLoops() <= Loops().size() &&
         llvm::all_of(op->getOperandTypes(), holdsNumbers) &&
         llvm::all_of(op.getBlock()->without_terminator(), isPlainOp) &&
         llvm::all_of(op.getDpsInitsMutable(), isWrittenOnce);
}

LinalgNest::LinalgNest(Emitter &e, linalg::LinalgOp op) : op(op) {
  for (Range range : op.createLoopRanges(e, op.getLoc())) {
    std::optional<int64_t> known = getConstantIntValue(range.size);
    reductions[extents.size()] =
        linalg::isReductionIterator(op.getIteratorTypesArray()[extents.size()]);
    extents.push_back(known ? e(*known) : e.toInt(cast<Value>(range.size)));
  }
  Block &body = *op.getBlock();
  for (BlockArgument input : op.getRegionInputArgs())
    if (!input.use_empty() && memrefOf(input))
      reads.push_back(input);
  llvm::append_range(reads, body.getOps<memref::LoadOp>());
  for (auto [before, after] :
       llvm::zip(op.getRegionOutputArgs(), body.back().getOperands()))
    outputs.push_back({before, after});
  for (Value read : reads)
    addBuffer(e, memrefOf(read));
  for (const Output &output : outputs)
    addBuffer(e, memrefOf(output.before));
  findDependences();
  findEpilogues();
  mergeLoops(e);
}

void LinalgNest::addBuffer(Emitter &e, Value memref) {
  if (buffers.contains(memref))
    return;
  auto type = cast<MemRefType>(memref.getType());
  auto layout = memref::ExtractStridedMetadataOp::create(e, memref);
  auto toInt = [&](int64_t known, Value computed) {
    return ShapedType::isDynamic(known) ? e.toInt(computed) : e(known);
  };
  auto [strides, offset] = type.getStridesAndOffset();
  Buffer &buffer = buffers[memref];
  buffer.stored = type.getElementType().isInteger(1) ? e.getI8Type()
                                                     : type.getElementType();
  buffer.first = e.advance(e.pointerTo(memref), buffer.stored,
                           toInt(offset, layout.getOffset()));
  for (auto [known, computed] : llvm::zip(strides, layout.getStrides()))
    buffer.strides.push_back(toInt(known, computed));
  if (layout->use_empty())
    layout.erase();
}

Value LinalgNest::memrefOf(Value element) const {
  if (auto load = element.getDefiningOp<memref::LoadOp>())
    return load.getMemRef();
  auto argument = dyn_cast<BlockArgument>(element);
  if (!argument || argument.getOwner() != op.getBlock())
    return nullptr;
  Value operand = op->getOperand(argument.getArgNumber());
  return isa<MemRefType>(operand.getType()) ? operand : nullptr;
}

LinalgNest::Loops LinalgNest::loopsOf(Value value) const {
  return dependences.lookup(value);
}

void LinalgNest::findDependences() {
  for (auto [argument, map] :
       llvm::zip(op.getBlock()->getArguments(), op.getIndexingMapsArray()))
    for (size_t loop = 0; loop < numLoops(); ++loop)
      dependences[argument][loop] = map.isFunctionOfDim(loop);
  for (const Output &output : outputs)
    dependences[output.before] |= reductions;
  for (Operation &inner : op.getBlock()->without_terminator()) {
    Loops loops;
    if (auto index = dyn_cast<linalg::IndexOp>(inner);
        index && !index.use_empty())
      counted |= loops.set(index.getDim());
    for (Value operand : inner.getOperands())
      loops |= loopsOf(operand);
    dependences[inner.getResult(0)] = loops;
  }
}

void LinalgNest::findEpilogues() {
  for (auto [loop, extent] : llvm::enumerate(extents))
    if (reductions[loop] && !(extent.constant() > 0))
      return;
  DenseSet<Value> settled;
  for (const Output &output : outputs)
    if (!output.before.use_empty())
      settled.insert(output.after);
  auto isSettled = [&](Value value) {
    return settled.contains(value) || (loopsOf(value) & reductions).none();
  };
  for (Operation &inner : op.getBlock()->without_terminator())
    if (!isa<linalg::IndexOp>(inner) &&
        llvm::all_of(inner.getOperands(), isSettled))
      settled.insert(inner.getResult(0));
  for (Output &output : outputs)
    output.isEpilogue = output.before.use_empty() && isSettled(output.after);
}

static Slope slopeOfExpr(AffineExpr expr,
                         function_ref<Slope(AffineExpr)> slopeOfLeaf) {
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (!binary)
    return isa<AffineConstantExpr>(expr) ? 0 : slopeOfLeaf(expr);
  Slope left = slopeOfExpr(binary.getLHS(), slopeOfLeaf),
        right = slopeOfExpr(binary.getRHS(), slopeOfLeaf);
  if (!left || !right)
    return std::nullopt;
  if (expr.getKind() == AffineExprKind::Add || (left == 0 && right == 0))
    return *left + *right;
  auto factor = dyn_cast<AffineConstantExpr>(binary.getRHS());
  return factor && expr.getKind() == AffineExprKind::Mul
             ? Slope(*left * factor.getValue())
             : std::nullopt;
}

Slope LinalgNest::slopeOf(Value index, size_t loop) const {
  if (!loopsOf(index)[loop])
    return 0;
  Operation *source = index.getDefiningOp();
  // Narrower integers wrap round.
  if (!source || !(index.getType().isIndex() || index.getType().isInteger(64)))
    return std::nullopt;
  if (isa<linalg::IndexOp>(source))
    return 1;
  auto operand = [&](unsigned position) {
    return slopeOf(source->getOperand(position), loop);
  };
  if (auto apply = dyn_cast<affine::AffineApplyOp>(source))
    return slopeOfExpr(apply.getMap().getResult(0), [&](AffineExpr leaf) {
      auto dim = dyn_cast<AffineDimExpr>(leaf);
      return operand(dim ? dim.getPosition()
                         : apply.getMap().getNumDims() +
                               cast<AffineSymbolExpr>(leaf).getPosition());
    });
  if (isa<arith::IndexCastOp>(source))
    return operand(0);
  if (!isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(source))
    return std::nullopt;
  bool multiplies = isa<arith::MulIOp>(source);
  Slope left = operand(0),
        right = multiplies ? getConstantIntValue(source->getOperand(1))
                           : operand(1);
  if (!left || !right)
    return std::nullopt;
  return multiplies                   ? *left * *right
         : isa<arith::AddIOp>(source) ? *left + *right
                                      : *left - *right;
}

/// The quotient and the remainder in a reshape's indices cancel in the address.
static AffineMap flatten(AffineMap map, ArrayRef<Int> strides) {
  AffineExpr place = getAffineConstantExpr(0, map.getContext());
  for (auto [index, stride] : llvm::zip(map.getResults(), strides)) {
    if (!stride.constant())
      return {};
    place = place + index * *stride.constant();
  }
  return simplifyAffineMap(AffineMap::get(map.getNumDims(), 0, place));
}

Slope LinalgNest::strideOf(Value element, size_t loop) const {
  auto load = element.getDefiningOp<memref::LoadOp>();
  AffineMap map = load ? AffineMap()
                       : op.getMatchingIndexingMap(&op->getOpOperand(
                             cast<BlockArgument>(element).getArgNumber()));
  auto slopeAlong = [&](AffineExpr index) {
    return slopeOfExpr(index, [&](AffineExpr leaf) {
      return Slope(leaf.isFunctionOfDim(loop));
    });
  };
  ArrayRef<Int> strides = buffers.at(memrefOf(element)).strides;
  int64_t total = 0;
  for (auto [axis, stride] : llvm::enumerate(strides)) {
    Slope slope = load ? slopeOf(load.getIndices()[axis], loop)
                       : slopeAlong(map.getResult(axis));
    if (AffineMap flat = slope || load ? AffineMap() : flatten(map, strides))
      return slopeAlong(flat.getResult(0));
    if (!slope || (slope != 0 && !stride.constant()))
      return std::nullopt;
    total += *slope * stride.constant().value_or(0);
  }
  return total;
}

memref::LoadOp LinalgNest::guardedRead(Value choice, size_t loop) const {
  auto select = choice.getDefiningOp<arith::SelectOp>();
  auto read =
      select ? select.getTrueValue().getDefiningOp<memref::LoadOp>() : nullptr;
  return read && !choice.getType().isInteger(1) &&
                 matchPattern(select.getFalseValue(), m_Constant()) &&
                 !loopsOf(select.getCondition())[loop] &&
                 strideOf(read, loop) == 1
             ? read
             : nullptr;
}

/// The inner loop runs on past its extent, and the outer one stays at 0.
void LinalgNest::mergeLoops(Emitter &e) {
  SmallVector<Value> elements(reads);
  for (const Output &output : outputs)
    elements.push_back(output.before);
  for (size_t inner = numLoops(); inner-- > 0;) {
    for (size_t outer = inner; outer-- > 0;) {
      std::optional<int64_t> extent = extents[inner].constant();
      if (!(extent > 1) || counted[inner] || counted[outer] ||
          reductions[inner] != reductions[outer] ||
          !llvm::all_of(elements, [&](Value element) {
            Slope step = strideOf(element, inner);
            return step && strideOf(element, outer) == *step * *extent;
          }))
        continue;
      extents[inner] = std::exchange(extents[outer], e(1)) * extents[inner];
    }
  }
}

Operation *LinalgNest::combiner() const {
  auto sums = llvm::filter_to_vector(
      outputs, [](const Output &output) { return !output.isEpilogue; });
  Operation *step = sums.size() == 1 ? sums[0].after.getDefiningOp() : nullptr;
  if (!step || !sums[0].before.hasOneUse() ||
      *sums[0].before.user_begin() != step)
    return nullptr;
  if (auto add = dyn_cast<arith::AddFOp>(step))
    return arith::bitEnumContainsAll(add.getFastmath(),
                                     arith::FastMathFlags::reassoc)
               ? step
               : nullptr;
  return isa<arith::MaximumFOp, arith::MinimumFOp, arith::AddIOp, arith::AndIOp,
             arith::OrIOp, arith::MaxSIOp, arith::MinSIOp, arith::MaxUIOp,
             arith::MinUIOp>(step)
             ? step
             : nullptr;
}

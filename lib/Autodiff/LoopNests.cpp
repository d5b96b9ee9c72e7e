#include "LoopNests.h"
#include "Gradients.h"
#include "Slopes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::autodiff;

namespace {
/// An element that the body reads of the tensor in question.
struct Read {
  Value element;
  /// Null for a tensor.extract.
  AffineMap map;
};

class NestAdjoint {
public:
  NestAdjoint(rnnc::Builder &builder, linalg::GenericOp op,
              const IRMapping &outside, Value gradient);
  Value addTo(const Read &read, Value total);

private:
  bool isExtreme() const {
    return isa_and_present<arith::MaximumFOp, arith::MinimumFOp>(combiner);
  }
  void findTerm();
  void cloneBody(IRMapping &values, ValueRange elements, ValueRange loops);
  Value gradientAt(const IRMapping &values, ValueRange elements, Value read);
  Value sumAlong(AffineMap map, Value total,
                 function_ref<Value(IRMapping &, ValueRange)> termAt);
  Value scatter(const Read &read, Value total);

  rnnc::Builder &builder;
  linalg::GenericOp op;
  const IRMapping &outside;
  /// What an iteration gives, and the op that folds it into the result, if any.
  Value term;
  Operation *combiner = nullptr;
  /// The forward inputs, for an extreme the result, and then the gradient.
  SmallVector<Value> inputs;
  SmallVector<AffineMap> maps;
};
} // namespace

void NestAdjoint::findTerm() {
  term = op.getBody()->back().getOperand(0);
  BlockArgument before = op.getRegionOutputArgs()[0];
  if (before.use_empty() && op.getNumReductionLoops() == 0)
    return;
  combiner = term.getDefiningOp();
  if (!before.hasOneUse() || *before.user_begin() != combiner ||
      !(isa<arith::AddFOp>(combiner) || isExtreme()))
    refuseGradient(op, "this reduction");
  term = combiner->getOperand(combiner->getOperand(0) == before);
}

NestAdjoint::NestAdjoint(rnnc::Builder &builder, linalg::GenericOp op,
                         const IRMapping &outside, Value gradient)
    : builder(builder), op(op), outside(outside),
      maps(op.getIndexingMapsArray()) {
  if (op.getNumResults() != 1)
    refuseGradient(op, "a loop nest with several results");
  findTerm();
  for (Value input : op.getInputs())
    inputs.push_back(outside.lookup(input));
  if (isExtreme()) {
    // The elements that reach the extreme share its gradient.
    Value extreme = inputs.emplace_back(outside.lookup(op.getResult(0)));
    Value hits = sumAlong(maps.back(), buildZerosLike(builder, extreme),
                          [&](IRMapping &values, ValueRange elements) {
                            return buildHits(builder, values.lookup(term),
                                             elements.back());
                          });
    SmallVector<Value> open =
        tensor::createDynamicDimValues(builder, builder.getLoc(), extreme);
    gradient = buildElementwise(
        builder, {gradient, hits}, cast<RankedTensorType>(extreme.getType()),
        open, [&](ValueRange x) -> Value {
          return arith::DivFOp::create(builder, x[0], x[1]);
        });
    maps.push_back(AffineMap(maps.back()));
  }
  inputs.push_back(gradient);
}

/// Without `loops`, it stands in a linalg op of the same loops.
void NestAdjoint::cloneBody(IRMapping &values, ValueRange elements,
                            ValueRange loops) {
  values = outside;
  values.map(op.getRegionInputArgs(), elements);
  for (Operation &inner : op.getBody()->without_terminator()) {
    if (auto index = dyn_cast<linalg::IndexOp>(inner); index && !loops.empty())
      values.map(index.getResult(), loops[index.getDim()]);
    else if (&inner != combiner)
      builder.clone(inner, values);
  }
}

Value NestAdjoint::gradientAt(const IRMapping &values, ValueRange elements,
                              Value read) {
  Activity active = {read};
  for (Operation &inner : op.getBody()->without_terminator())
    if (&inner != combiner && inner.getNumResults() == 1 && hasSlope(&inner) &&
        llvm::any_of(inner.getOperands(),
                     [&](Value one) { return active.contains(one); }))
      active.insert(inner.getResult(0));
  auto unlessEqual = [&](Value a, Value b, Value ifEqual,
                         Value otherwise) -> Value {
    return arith::SelectOp::create(
        builder,
        arith::CmpFOp::create(builder, arith::CmpFPredicate::OEQ, a, b),
        ifEqual, otherwise);
  };
  auto zeroLike = [&](Value like) {
    return buildNumber(builder, like.getType(), 0);
  };
  DenseMap<Value, Value> adjoints;
  adjoints[term] = isExtreme() ? unlessEqual(values.lookup(term),
                                             elements.drop_back().back(),
                                             elements.back(), zeroLike(term))
                               : elements.back();
  for (Operation &inner : llvm::reverse(op.getBody()->without_terminator())) {
    Value g = inner.getNumResults() == 1 ? adjoints.lookup(inner.getResult(0))
                                         : nullptr;
    if (!g || !active.contains(inner.getResult(0)))
      continue;
    for (OpOperand &use : inner.getOpOperands()) {
      if (!active.contains(use.get()))
        continue;
      Value slope =
          buildSlope(builder, &inner, use.getOperandNumber(), g,
                     [&](Value value) { return values.lookup(value); });
      // The side of a choice that was not taken may have no finite slope.
      if (isa<math::MathDialect>(inner.getDialect()) ||
          isa<arith::DivFOp>(inner))
        slope = unlessEqual(g, zeroLike(g), g, slope);
      adjoints[use.get()] =
          buildSum(builder, adjoints.lookup(use.get()), slope);
    }
  }
  return adjoints.contains(read) ? adjoints[read] : zeroLike(read);
}

/// `map` is a projected permutation.
Value NestAdjoint::sumAlong(
    AffineMap map, Value total,
    function_ref<Value(IRMapping &, ValueRange)> termAt) {
  auto iterators =
      llvm::map_to_vector(llvm::seq(op.getNumLoops()), [&](unsigned loop) {
        return map.isFunctionOfDim(loop) ? utils::IteratorType::parallel
                                         : utils::IteratorType::reduction;
      });
  SmallVector<AffineMap> all = maps;
  all.push_back(map);
  auto sum = linalg::GenericOp::create(
      builder, total.getType(), inputs, total, all, iterators,
      [&](OpBuilder &body, Location, ValueRange elements) {
        OpBuilder::InsertionGuard guard(builder);
        builder.setInsertionPointToEnd(body.getBlock());
        IRMapping values;
        cloneBody(values, elements, {});
        Value own = termAt(values, elements.drop_back());
        linalg::YieldOp::create(
            builder, arith::AddFOp::create(builder, elements.back(), own,
                                           arith::FastMathFlags::reassoc)
                         .getResult());
      });
  return sum.getResult(0);
}

/// Iterations may meet the same element, so they run one after the other.
Value NestAdjoint::scatter(const Read &read, Value total) {
  SmallVector<Value> extents(op.getNumLoops());
  for (auto [input, map] : llvm::zip(inputs, maps))
    for (auto [axis, index] : llvm::enumerate(map.getResults()))
      if (auto loop = dyn_cast<AffineDimExpr>(index))
        extents[loop.getPosition()] =
            builder.createOrFold<tensor::DimOp>(input, int64_t(axis));
  auto repeated = [&](int64_t number) {
    return SmallVector<Value>(extents.size(),
                              arith::ConstantIndexOp::create(builder, number));
  };
  auto addOne = [&](OpBuilder &body, Location, ValueRange loops,
                    ValueRange known) -> scf::ValueVector {
    OpBuilder::InsertionGuard guard(builder);
    builder.restoreInsertionPoint(body.saveInsertionPoint());
    auto indicesOf = [&](AffineMap map) {
      return llvm::map_to_vector(
          llvm::seq(map.getNumResults()), [&](unsigned axis) {
            return builder.createOrFold<affine::AffineApplyOp>(
                map.getSubMap(axis), loops);
          });
    };
    SmallVector<Value> elements;
    for (auto [input, map] : llvm::zip(inputs, maps))
      elements.push_back(
          isa<TensorType>(input.getType())
              ? tensor::ExtractOp::create(builder, input, indicesOf(map))
              : input);
    IRMapping values;
    cloneBody(values, elements, loops);
    SmallVector<Value> place =
        read.map
            ? indicesOf(read.map)
            : llvm::map_to_vector(
                  read.element.getDefiningOp<tensor::ExtractOp>().getIndices(),
                  [&](Value index) { return values.lookup(index); });
    Value before = tensor::ExtractOp::create(builder, known[0], place);
    Value after =
        buildSum(builder, before, gradientAt(values, elements, read.element));
    return {tensor::InsertOp::create(builder, after, known[0], place)};
  };
  SmallVector<Value> zeros = repeated(0), ones = repeated(1);
  return scf::buildLoopNest(builder, builder.getLoc(), zeros, extents, ones,
                            total, addOne)
      .results[0];
}

Value NestAdjoint::addTo(const Read &read, Value total) {
  if (!read.map || !read.map.isProjectedPermutation())
    return scatter(read, total);
  return sumAlong(read.map, total, [&](IRMapping &values, ValueRange elements) {
    return gradientAt(values, elements, read.element);
  });
}

Value autodiff::addNestGradient(rnnc::Builder &builder, linalg::GenericOp op,
                                const IRMapping &outside, Value gradient,
                                Value tensor, Value total) {
  builder.setLoc(op.getLoc());
  if (llvm::is_contained(op.getOutputs(), tensor))
    refuseGradient(op, "the start of a reduction");
  SmallVector<Read> reads;
  for (OpOperand *input : op.getDpsInputOperands())
    if (input->get() == tensor)
      reads.push_back({op.getMatchingBlockArgument(input),
                       op.getMatchingIndexingMap(input)});
  for (Operation *user : tensor.getUsers()) {
    if (!op->isProperAncestor(user) || isa<tensor::DimOp>(user))
      continue;
    if (!isa<tensor::ExtractOp>(user) || user->getParentOp() != op)
      refuseGradient(op, "this loop");
    reads.push_back({user->getResult(0)});
  }
  NestAdjoint adjoint(builder, op, outside, gradient);
  for (const Read &read : reads)
    total = adjoint.addTo(read, total);
  return total;
}

/// Whether the source is known to have just the system's extents.
static bool readsWhole(rnn::InputOp input, ValueRange extents) {
  Value source = input.getSource();
  ArrayRef<int64_t> shape = rnn::shapeOf(source);
  if (!input.getMap().isMinorIdentity() || shape.empty() ||
      shape.back() != rnn::widthOf(input))
    return false;
  extents = extents.take_back(shape.size() - 1);
  if (auto writer = source.getDefiningOp<rnn::SystemOp>())
    return writer.getNumAxes() + 2 >= shape.size() &&
           llvm::equal(writer.getOperands()
                           .take_front(writer.getNumAxes() + 1)
                           .take_back(extents.size()),
                       extents);
  return llvm::equal(shape.drop_back(), extents,
                     [&](int64_t size, Value extent) {
                       return ShapedType::isDynamic(size)
                                  ? isa<BlockArgument>(extent)
                                  : getConstantIntValue(extent) == size;
                     });
}

static void copyInput(rnn::InputOp input, ValueRange extents) {
  rnnc::Builder builder(input.getLoc(), input->getParentOp());
  AffineMap map = input.getMap();
  unsigned numDims = map.getNumDims(), row = numDims - 2;
  unsigned first =
      llvm::any_of(llvm::seq(row),
                   [&](unsigned axis) { return map.isFunctionOfDim(axis); })
          ? 0
      : map.isFunctionOfDim(row) ? row
                                 : row + 1;
  if (first == 0 && llvm::any_of(input->getUses(), [](OpOperand &use) {
        return isa<rnn::ShiftOp>(use.getOwner()) && use.getOperandNumber() > 0;
      }))
    refuseGradient(input, "an initial state that varies with the step");
  SmallVector<OpFoldResult> sizes =
      getAsOpFoldResult(extents.drop_front(first));
  sizes.push_back(builder.getIndexAttr(rnn::widthOf(input)));
  Value empty = tensor::EmptyOp::create(builder, sizes, builder.getF32Type());
  unsigned rank = sizes.size();
  SmallVector<AffineExpr> dims(first, builder.getAffineConstantExpr(0));
  llvm::append_range(dims, builder.getMultiDimIdentityMap(rank).getResults());
  map = map.replaceDimsAndSymbols(dims, {}, rank, map.getNumSymbols());
  // An indexing map cannot have symbols, and a size cannot come from two sides.
  bool isOperand =
      map.getNumSymbols() == 0 && map.isProjectedPermutation() &&
      llvm::equal(map.getResults(), rnn::shapeOf(input.getSource()),
                  [&](AffineExpr index, int64_t size) {
                    return size ==
                           rnn::shapeOf(
                               empty)[cast<AffineDimExpr>(index).getPosition()];
                  });
  SmallVector<AffineMap> maps(isOperand, map);
  maps.push_back(builder.getMultiDimIdentityMap(rank));
  auto copy = linalg::GenericOp::create(
      builder, empty.getType(),
      SmallVector<Value>(isOperand, input.getSource()), empty, maps,
      SmallVector(rank, utils::IteratorType::parallel),
      [&](OpBuilder &body, Location loc, ValueRange elements) {
        if (isOperand)
          return void(linalg::YieldOp::create(body, loc, elements[0]));
        SmallVector<Value> operands, indices;
        for (unsigned loop = 0; loop < rank; ++loop)
          operands.push_back(linalg::IndexOp::create(body, loc, loop));
        llvm::append_range(operands, input.getSymbols());
        for (unsigned axis = 0; axis < map.getNumResults(); ++axis)
          indices.push_back(affine::AffineApplyOp::create(
              body, loc, map.getSubMap(axis), operands));
        linalg::YieldOp::create(
            body, loc,
            tensor::ExtractOp::create(body, loc, input.getSource(), indices)
                .getResult());
      });
  input.getSourceMutable().assign(copy.getResult(0));
  input.getSymbolsMutable().clear();
  input.setMap(
      AffineMap::getMinorIdentityMap(numDims, rank, builder.getContext()));
}

void autodiff::copyMappedInputs(rnn::SystemOp system, const Activity &active) {
  ValueRange extents = system.getOperands().take_front(system.getNumAxes() + 1);
  for (auto input : system.getOps<rnn::InputOp>())
    if (active.contains(input) && !readsWhole(input, extents))
      copyInput(input, extents);
}

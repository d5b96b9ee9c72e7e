// A depthwise convolution or a pooling does so little for each element that a
// padded copy of its input would take as long as the op itself.

#include "rnnc/Passes.h"
#include "rnnc/Support/Signature.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace rnnc;

namespace rnnc {
#define GEN_PASS_DEF_READUNPADDEDPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

static AffineExpr extentOf(OpFoldResult size, MLIRContext *context) {
  std::optional<int64_t> known = getConstantIntValue(size);
  return known ? getAffineConstantExpr(*known, context)
               : expressionOf(cast<Value>(size));
}

/// What each axis gains, if that is known.
static std::optional<SmallVector<int64_t>>
paddingOf(tensor::InsertSliceOp insert, tensor::EmptyOp whole) {
  SmallVector<int64_t> padding;
  for (auto [outer, inner] :
       llvm::zip(whole.getMixedSizes(), insert.getMixedSizes())) {
    AffineExpr a = extentOf(outer, insert.getContext()),
               b = extentOf(inner, insert.getContext());
    auto symbols = unsigned(llvm::count_if(
        insert->getParentOfType<func::FuncOp>().getArgumentTypes(),
        llvm::IsaPred<IndexType>));
    std::optional<int64_t> gain =
        a && b ? constantOf(simplifyAffineExpr(a - b, 0, symbols))
               : std::nullopt;
    if (!gain)
      return std::nullopt;
    padding.push_back(*gain);
  }
  return padding;
}

/// A read in the padding goes to element 0 instead, which has to exist. It does
/// where a window is longer than the padding.
static bool isNeverEmpty(linalg::GenericOp op, AffineMap map,
                         ArrayRef<int64_t> padding) {
  SmallVector<int64_t> lastTaps;
  for (auto [extent, kind] :
       llvm::zip(op.getStaticLoopRanges(), op.getIteratorTypesArray()))
    lastTaps.push_back(
        linalg::isReductionIterator(kind) && extent > 0 ? extent - 1 : 0);
  return llvm::equal(map.compose(lastTaps), padding,
                     [](int64_t last, int64_t gain) { return last >= gain; });
}

static Value readOrPad(OpBuilder &builder, Location loc, AffineMap map,
                       tensor::InsertSliceOp insert, ArrayRef<int64_t> padding,
                       Value filler) {
  SmallVector<Value> loops, indices;
  for (unsigned loop = 0; loop < map.getNumDims(); ++loop)
    loops.push_back(linalg::IndexOp::create(builder, loc, loop));
  Value inside;
  llvm::SmallBitVector dropped = insert.getDroppedDims();
  for (auto [axis, size] : llvm::enumerate(insert.getMixedSizes())) {
    Value index = affine::makeComposedAffineApply(
        builder, loc,
        AffineMap::get(map.getNumDims(), 0,
                       map.getResult(axis) - insert.getStaticOffset(axis)),
        getAsOpFoldResult(loops));
    if (padding[axis] > 0) {
      Value exists = arith::CmpIOp::create(
          builder, loc, arith::CmpIPredicate::ult, index,
          getValueOrCreateConstantIndexOp(builder, loc, size));
      index = arith::SelectOp::create(
          builder, loc, exists, index,
          arith::ConstantIndexOp::create(builder, loc, 0));
      inside =
          inside ? arith::AndIOp::create(builder, loc, inside, exists) : exists;
    }
    if (!dropped[axis])
      indices.push_back(index);
  }
  Value element =
      tensor::ExtractOp::create(builder, loc, insert.getSource(), indices);
  return inside ? arith::SelectOp::create(builder, loc, inside, element, filler)
                : element;
}

static void readUnpadded(linalg::GenericOp op, OpOperand &use) {
  auto insert = use.get().getDefiningOp<tensor::InsertSliceOp>();
  auto fill =
      insert ? insert.getDest().getDefiningOp<linalg::FillOp>() : nullptr;
  auto whole = fill ? fill.output().getDefiningOp<tensor::EmptyOp>() : nullptr;
  if (!whole || !insert->hasOneUse() || !insert.hasUnitStride() ||
      !insert.getOffsets().empty())
    return;
  AffineMap map = op.getMatchingIndexingMap(&use);
  SmallVector<AffineMap> others = op.getIndexingMapsArray();
  others.erase(others.begin() + use.getOperandNumber());
  std::optional<SmallVector<int64_t>> padding = paddingOf(insert, whole);
  // One test has to serve whole vectors, which run along the last axis.
  constexpr int64_t fewestChannels = 8;
  if (!padding || padding->empty() || padding->back() > 0 ||
      insert.getType().getShape().back() < fewestChannels ||
      !isNeverEmpty(op, map, *padding) ||
      !inversePermutation(concatAffineMaps(others, op.getContext())))
    return;
  auto builder = OpBuilder::atBlockBegin(op.getBody());
  unsigned number = use.getOperandNumber();
  op.getBody()->getArgument(number).replaceAllUsesWith(
      readOrPad(builder, op.getLoc(), map, insert, *padding, fill.value()));
  op.getBody()->eraseArgument(number);
  op.getInputsMutable().erase(number);
  op.setIndexingMapsAttr(builder.getAffineMapArrayAttr(others));
  for (Operation *unused :
       {insert.getOperation(), fill.getOperation(), whole.getOperation()})
    if (unused->use_empty())
      unused->erase();
}

namespace {
struct ReadUnpadded : rnnc::impl::ReadUnpaddedPassBase<ReadUnpadded> {
  void runOnOperation() override {
    getOperation().walk([](linalg::GenericOp op) {
      for (int64_t input = op.getNumDpsInputs();
           op.getNumReductionLoops() > 0 && input-- > 0;)
        readUnpadded(op, op->getOpOperand(input));
    });
  }
};
} // namespace

#include "rnnc/Support/Cells.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

Value rnnc::buildSlice(Builder &builder, Value vector, int64_t offset,
                       int64_t width) {
  if (width == rnn::widthOf(vector))
    return vector;
  auto index = [&](int64_t value) {
    return SmallVector<OpFoldResult>{builder.getIndexAttr(value)};
  };
  return tensor::ExtractSliceOp::create(builder, vector, index(offset),
                                        index(width), index(1));
}

Value rnnc::buildConcat(Builder &builder, ValueRange vectors) {
  return vectors.size() == 1 ? vectors[0]
                             : tensor::ConcatOp::create(builder, 0, vectors);
}

Value rnnc::buildNumber(Builder &builder, Type like, double number) {
  TypedAttr value = builder.getF32FloatAttr(static_cast<float>(number));
  if (auto shaped = dyn_cast<ShapedType>(like))
    value = DenseElementsAttr::get(shaped, Attribute(value));
  return arith::ConstantOp::create(builder, value);
}

Value rnnc::buildSoftplus(Builder &builder, Value x) {
  // -|x|, in the form whose slope at 0 makes the whole function's right there.
  Value negative =
      arith::MinimumFOp::create(builder, arith::NegFOp::create(builder, x), x);
  Value tail =
      math::Log1pOp::create(builder, math::ExpOp::create(builder, negative));
  Value zero = buildNumber(builder, x.getType(), 0);
  return arith::AddFOp::create(
      builder, arith::MaximumFOp::create(builder, x, zero), tail);
}

static void attachBody(rnnc::Builder &builder, Operation *op,
                       std::unique_ptr<Block> body, ValueRange yielded) {
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(body.get());
  rnnc::rnn::YieldOp::create(builder, yielded);
  op->getRegion(0).push_back(body.release());
}

rnnc::rnn::CellOp rnnc::buildCell(Builder &builder, const Twine &name,
                                  ValueRange reads, std::unique_ptr<Block> body,
                                  ValueRange yielded) {
  auto types = llvm::map_to_vector(yielded, [&](Value vector) -> Type {
    return rnn::SequenceType::get(builder.getContext(), rnn::widthOf(vector));
  });
  auto cell = rnn::CellOp::create(builder, types, name.str(), reads);
  attachBody(builder, cell, std::move(body), yielded);
  return cell;
}

rnnc::rnn::CellOp
rnnc::buildCell(Builder &builder, const Twine &name, ValueRange reads,
                function_ref<SmallVector<Value>(ValueRange)> compute) {
  auto body = std::make_unique<Block>();
  for (Value read : reads)
    body->addArgument(rnn::vectorType(builder.getContext(), rnn::widthOf(read)),
                      builder.getLoc());
  SmallVector<Value> yielded;
  {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToEnd(body.get());
    yielded = compute(body->getArguments());
  }
  return buildCell(builder, name, reads, std::move(body), yielded);
}

rnnc::rnn::SystemOp rnnc::buildSystem(Builder &builder, ValueRange steps,
                                      Value rows, ValueRange lengths,
                                      std::unique_ptr<Block> body,
                                      ValueRange yielded) {
  auto system = rnn::SystemOp::create(builder, yielded.getTypes(), steps, rows,
                                      lengths, FlatSymbolRefAttr());
  attachBody(builder, system, std::move(body), yielded);
  return system;
}

Value rnnc::buildUniformInput(Builder &builder, Value vector,
                              unsigned numAxes) {
  return rnn::InputOp::create(
      builder,
      rnn::SequenceType::get(builder.getContext(), rnn::widthOf(vector)),
      vector, ValueRange(),
      AffineMap::get(numAxes + 2, 0, builder.getAffineDimExpr(numAxes + 1)));
}

rnnc::Window::Window(Value vector) : base(vector), width(rnn::widthOf(vector)) {
  while (auto slice = base.getDefiningOp<tensor::ExtractSliceOp>()) {
    if (!isa<rnn::CellOp>(slice->getParentOp()))
      return;
    offset += slice.getStaticOffset(0);
    base = slice.getSource();
  }
}

bool rnnc::mixesChannels(Operation *op) {
  return isa<rnn::MatvecOp, rnn::ReduceOp, rnn::BroadcastOp, tensor::ConcatOp>(
      op);
}

bool rnnc::hasAdjacentChannels(AffineMap map, ArrayRef<int64_t> shape) {
  unsigned channel = map.getNumDims() - 1;
  AffineExpr excess = -getAffineDimExpr(channel, map.getContext());
  int64_t stride = 1;
  for (auto [index, extent] :
       llvm::reverse(llvm::zip(map.getResults(), shape))) {
    if (index.isFunctionOfDim(channel)) {
      if (ShapedType::isDynamic(stride) || !index.isPureAffine())
        return false;
      excess = excess + index * stride;
    }
    stride = ShapedType::isDynamic(stride) || ShapedType::isDynamic(extent)
                 ? ShapedType::kDynamic
                 : stride * extent;
  }
  return !simplifyAffineExpr(excess, map.getNumDims(), map.getNumSymbols())
              .isFunctionOfDim(channel);
}

#include "rnnc/Support/Cells.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "rnnc/Support/Array.h"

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
  TypedAttr value = builder.getFloatAttr(getElementTypeOrSelf(like), number);
  if (auto shaped = dyn_cast<ShapedType>(like))
    value = DenseElementsAttr::get(shaped, Attribute(value));
  return arith::ConstantOp::create(builder, value);
}

Value rnnc::buildVector(OpBuilder &builder, int64_t width,
                        function_ref<double(int64_t)> element) {
  Array array(float32, width);
  for (int64_t i = 0; i < width; ++i)
    array.setFloat(i, element(i));
  return buildConstant(builder, builder.getUnknownLoc(),
                       std::make_shared<Array>(std::move(array)));
}

Value rnnc::buildInt32(Builder &builder, Value x) {
  Value fits = arith::CmpFOp::create(builder, arith::CmpFPredicate::OLT,
                                     math::AbsFOp::create(builder, x),
                                     buildNumber(builder, x.getType(), 0x1p31));
  return arith::FPToSIOp::create(
      builder, builder.getI32Type(),
      arith::SelectOp::create(builder, fits, x,
                              buildNumber(builder, x.getType(), -0x1p31)));
}

Value rnnc::buildElementwise(Builder &builder, ValueRange tensors,
                             RankedTensorType type, ValueRange extents,
                             function_ref<Value(ValueRange)> compute) {
  AffineMap all = builder.getMultiDimIdentityMap(type.getRank());
  SmallVector<AffineExpr> read(all.getResults());
  read.resize(rnn::shapeOf(tensors[0]).size(),
              builder.getAffineConstantExpr(0));
  SmallVector<AffineMap> maps(
      tensors.size(),
      AffineMap::get(type.getRank(), 0, read, type.getContext()));
  maps.push_back(all);
  Value empty = tensor::EmptyOp::create(builder, type, extents);
  return linalg::GenericOp::create(
             builder, type, tensors, empty, maps,
             SmallVector<utils::IteratorType>(type.getRank(),
                                              utils::IteratorType::parallel),
             [&](OpBuilder &, Location, ValueRange x) {
               linalg::YieldOp::create(builder, compute(x));
             })
      .getResult(0);
}

Value rnnc::buildConversion(Builder &builder, Value tensor,
                            RankedTensorType type, ValueRange extents,
                            double offset) {
  return buildElementwise(
      builder, tensor, type, extents, [&](ValueRange x) -> Value {
        if (type.getElementType().isF32())
          return arith::SIToFPOp::create(builder, type.getElementType(), x[0]);
        return buildInt32(
            builder, offset == 0
                         ? x[0]
                         : arith::AddFOp::create(
                               builder, x[0],
                               buildNumber(builder, x[0].getType(), offset)));
      });
}

Value rnnc::buildSoftplus(Builder &builder, Value x) {
  // One comparison decides both parts, so that their slopes add up rightly at
  // 0.
  Value zero = buildNumber(builder, x.getType(), 0);
  Value isPositive =
      arith::CmpFOp::create(builder, arith::CmpFPredicate::OGT, x, zero);
  Value negative = arith::SelectOp::create(
      builder, isPositive, arith::NegFOp::create(builder, x), x);
  Value tail =
      math::Log1pOp::create(builder, math::ExpOp::create(builder, negative));
  return arith::AddFOp::create(
      builder, arith::SelectOp::create(builder, isPositive, x, zero), tail);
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
  auto cell = rnn::CellOp::create(builder, types, name.str(), reads,
                                  IntegerAttr(), false);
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

Value rnnc::buildBlockInput(Builder &builder, Value tensor, int64_t period,
                            int64_t offset) {
  AffineExpr step, row, channel;
  bindDims(builder.getContext(), step, row, channel);
  return rnn::InputOp::create(
      builder, builder.getType<rnn::SequenceType>(rnn::shapeOf(tensor).back()),
      tensor, ValueRange(),
      AffineMap::get(3, 0, {step.floorDiv(period) + offset, row, channel},
                     builder.getContext()));
}

Value rnnc::buildBlockEnds(Builder &builder, Value sequence, rnn::End end,
                           int64_t period) {
  auto type = RankedTensorType::get(
      {ShapedType::kDynamic, ShapedType::kDynamic, rnn::widthOf(sequence)},
      builder.getF32Type());
  return rnn::FinalOp::create(builder, type, end, sequence, nullptr,
                              builder.getI64IntegerAttr(period));
}

/// A copy of `op` that has taken over its body and its uses.
static Operation *widen(Operation *op, ValueRange yielded, TypeRange types) {
  Operation *yield = op->getRegion(0).front().getTerminator();
  yield->insertOperands(yield->getNumOperands(), yielded);
  SmallVector<Type> all(op->getResultTypes());
  llvm::append_range(all, types);
  Operation *wider = OpBuilder(op).insert(
      Operation::create(op->getLoc(), op->getName(), all, op->getOperands(),
                        op->getDiscardableAttrDictionary(),
                        op->getPropertiesStorage(), BlockRange(), 1));
  wider->getRegion(0).takeBody(op->getRegion(0));
  op->replaceAllUsesWith(wider->getResults().take_front(op->getNumResults()));
  op->erase();
  return wider;
}

ValueRange rnnc::addResults(rnn::SystemOp &system, ValueRange stores) {
  system = cast<rnn::SystemOp>(widen(system, stores, stores.getTypes()));
  return system.getResults().take_back(stores.size());
}

ValueRange rnnc::addResults(rnn::CellOp cell, ValueRange vectors) {
  auto types = llvm::map_to_vector(vectors, [](Value vector) -> Type {
    return rnn::SequenceType::get(vector.getContext(), rnn::widthOf(vector));
  });
  return widen(cell, vectors, types)->getResults().take_back(types.size());
}

Value rnnc::buildPlaceholder(Builder &builder, int64_t width) {
  return UnrealizedConversionCastOp::create(
             builder, builder.getType<rnn::SequenceType>(width), ValueRange())
      .getResult(0);
}

void rnnc::resolvePlaceholder(Value placeholder, Value sequence) {
  placeholder.replaceAllUsesWith(sequence);
  placeholder.getDefiningOp()->erase();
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

#include "StepRing.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace rnnc;

StepRing::StepRing(StreamStates &states, int64_t lag,
                   ArrayRef<AffineExpr> shape, Type element, Value steps,
                   Value lengths)
    : states(states), builder(states.builder), lag(lag), shape(shape),
      steps(steps), lengths(lengths),
      touched(arith::MinUIOp::create(builder, steps, number(lag))) {
  SmallVector<AffineExpr> whole = {builder.getAffineConstantExpr(2 * lag)};
  llvm::append_range(whole, shape);
  ring = states.addInPlace(whole, element);
  rows = lengths ? StreamStates::Rows{{0}, {shape[0]}}
                 : StreamStates::rowsOf(shape);
  position = states.add(rows.shape, builder.getI64Type());
}

Value StepRing::number(int64_t value) {
  return arith::ConstantIndexOp::create(builder, value);
}

Value StepRing::lengthOf(ValueRange indices) {
  if (!lengths)
    return steps;
  // A bad length fails the call, but must not lead outside the tensors.
  Value given = tensor::ExtractOp::create(builder, lengths, indices[0]);
  return arith::MinUIOp::create(
      builder, steps,
      arith::IndexCastOp::create(builder, steps.getType(), given));
}

Value StepRing::positionOf(ValueRange row) {
  Value count = tensor::ExtractOp::create(builder, position.value, row);
  return arith::IndexCastOp::create(builder, builder.getIndexType(), count);
}

SmallVector<Value> StepRing::placeOf(Value step, ValueRange indices) {
  Value count =
      arith::AddIOp::create(builder, positionOf(rows.pick(indices)), step);
  SmallVector<Value> place = {
      arith::RemUIOp::create(builder, count, number(2 * lag))};
  llvm::append_range(place, indices);
  return place;
}

Value StepRing::read(Value step, ValueRange indices, Step first) {
  Value kept =
      tensor::ExtractOp::create(builder, ring.value, placeOf(step, indices));
  if (!first)
    return kept;
  Value count =
      arith::AddIOp::create(builder, positionOf(rows.pick(indices)), step);
  Value isEarly = arith::CmpIOp::create(builder, arith::CmpIPredicate::ult,
                                        count, number(lag));
  Value early =
      first(arith::MinUIOp::create(builder, count, number(lag - 1)), indices);
  return arith::SelectOp::create(builder, isEarly, early, kept);
}

void StepRing::append(Step chunk) {
  auto keptOf = [&](ValueRange indices) -> Value {
    return arith::MinUIOp::create(builder, lengthOf(indices), touched);
  };
  SmallVector<Value> ends = {touched};
  for (AffineExpr extent : shape)
    ends.push_back(states.apply(extent));
  // A shorter row also writes steps that it does not have, which nothing reads.
  auto write = [&](OpBuilder &, Location, ValueRange at,
                   ValueRange carried) -> scf::ValueVector {
    ValueRange indices = at.drop_front();
    Value length = lengthOf(indices);
    Value skipped = arith::SubIOp::create(builder, length, keptOf(indices));
    Value element =
        chunk(arith::AddIOp::create(builder, skipped, at[0]), indices);
    Value step = arith::AddIOp::create(builder, at[0], number(lag));
    return {tensor::InsertOp::create(builder, element, carried[0],
                                     placeOf(step, indices))};
  };
  SmallVector<Value> zeros(ends.size(), number(0)),
      ones(ends.size(), number(1));
  states.setNext(ring, scf::buildLoopNest(builder, builder.getLoc(), zeros,
                                          ends, ones, ring.value, write)
                           .results[0]);
  auto advance = [&](ValueRange row) -> Value {
    Value before = positionOf(row);
    return arith::IndexCastOp::create(
        builder, builder.getI64Type(),
        arith::AddIOp::create(builder, before, keptOf(row)));
  };
  states.setNext(position, states.generate(states.sizesOf(rows.shape),
                                           builder.getI64Type(), advance));
}

#include "StreamStates.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace rnnc;

StreamStates::StreamStates(func::FuncOp function, Signature &signature)
    : builder(function.getLoc(), function.getBody()), function(function),
      signature(signature) {}

StreamStates::Rows StreamStates::rowsOf(ArrayRef<AffineExpr> shape) {
  Rows rows;
  for (auto [axis, extent] : llvm::enumerate(shape)) {
    if (constantOf(extent))
      continue;
    rows.axes.push_back(axis);
    rows.shape.push_back(extent);
  }
  return rows;
}

SmallVector<Value> StreamStates::Rows::pick(ValueRange indices) const {
  return llvm::map_to_vector(axes, [&](size_t axis) { return indices[axis]; });
}

Value StreamStates::startedFlags(ArrayRef<AffineExpr> rows) {
  for (const auto &[shape, flags] : started)
    if (ArrayRef(shape) == rows)
      return flags;
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(&function.front());
  Carried flags = add(rows, builder.getI1Type());
  setNext(flags, generate(sizesOf(rows), builder.getI1Type(),
                          [&](ValueRange) -> Value {
                            return arith::ConstantIntOp::create(builder, 1, 1);
                          }));
  return started.emplace_back(rows, flags.value).second;
}

Value StreamStates::apply(AffineExpr expr, ValueRange dims) {
  SmallVector<Value> operands(dims);
  llvm::append_range(
      operands, function.getArguments().take_front(signature.sizes.size()));
  return builder.createOrFold<affine::AffineApplyOp>(
      AffineMap::get(dims.size(), signature.sizes.size(), expr), operands);
}

SmallVector<OpFoldResult> StreamStates::sizesOf(ArrayRef<AffineExpr> shape) {
  return llvm::map_to_vector(shape, [&](AffineExpr extent) {
    return getAsOpFoldResult(apply(extent));
  });
}

Value StreamStates::generate(ArrayRef<OpFoldResult> sizes, Type element,
                             Element body) {
  Value empty = tensor::EmptyOp::create(builder, sizes, element);
  auto generic = linalg::GenericOp::create(
      builder, empty.getType(), ValueRange(), empty,
      builder.getMultiDimIdentityMap(sizes.size()),
      SmallVector<utils::IteratorType>(sizes.size(),
                                       utils::IteratorType::parallel));
  OpBuilder::InsertionGuard guard(builder);
  builder.createBlock(&generic.getRegion(), {}, element, builder.getLoc());
  SmallVector<Value> indices;
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    indices.push_back(linalg::IndexOp::create(builder, axis));
  linalg::YieldOp::create(builder, body(indices));
  return generic.getResult(0);
}

StreamStates::Carried StreamStates::add(ArrayRef<AffineExpr> shape,
                                        Type element, Element first) {
  Rows rows = rowsOf(shape);
  Value flags = first ? startedFlags(rows.shape) : nullptr;
  Signature::Tensor tensor{
      "stream history " + std::to_string(nextStates.size()),
      ElementType::fromMlir(element), llvm::to_vector(shape)};
  signature.outputs.push_back(tensor);
  tensor.carriedFrom = signature.outputs.size() - 1;
  signature.inputs.push_back(tensor);
  Value value = function.front().addArgument(
      tensor.toMlir(builder.getContext()), builder.getLoc());
  if (first)
    value = generate(sizesOf(shape), element, [&](ValueRange indices) -> Value {
      Value goesOn =
          tensor::ExtractOp::create(builder, flags, rows.pick(indices));
      Value carried = tensor::ExtractOp::create(builder, value, indices);
      return arith::SelectOp::create(builder, goesOn, carried, first(indices));
    });
  nextStates.emplace_back();
  return {nextStates.size() - 1, value};
}

StreamStates::Carried StreamStates::addInPlace(ArrayRef<AffineExpr> shape,
                                               Type element) {
  Carried state = add(shape, element);
  signature.inputs.back().isInPlace = true;
  return state;
}

void StreamStates::finish() {
  cast<func::ReturnOp>(function.front().back())
      .getOperandsMutable()
      .append(nextStates);
  signature.write(function);
}

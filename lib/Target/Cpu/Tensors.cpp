#include "Tensors.h"
#include "rnnc/Support/Cells.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

Value cpu::bufferOf(Emitter &e, Value tensor) {
  auto type = cast<RankedTensorType>(tensor.getType());
  return bufferization::ToBufferOp::create(
      e, MemRefType::get(type.getShape(), type.getElementType()), tensor,
      /*read_only=*/true);
}

Value cpu::tensorOf(Emitter &e, Value buffer) {
  return bufferization::ToTensorOp::create(
      e, memref::getTensorTypeFromMemRefType(buffer.getType()), buffer,
      /*restrict=*/true, /*writable=*/false);
}

Value cpu::bufferFor(Emitter &e, Value result, ArrayRef<Int> extents) {
  for (Operation *user : result.getUsers()) {
    if (auto output = dyn_cast<bufferization::MaterializeInDestinationOp>(user);
        output && isa<MemRefType>(output.getDest().getType())) {
      Value buffer = output.getDest();
      output.erase();
      return buffer;
    }
  }
  auto type = cast<RankedTensorType>(result.getType());
  Emitter::Values open;
  // Channels that are fixed need no extent.
  int64_t given = type.getRank() - !type.isDynamicDim(type.getRank() - 1);
  for (auto [size, extent] :
       llvm::zip(type.getShape(), extents.take_back(given)))
    if (ShapedType::isDynamic(size))
      open.push_back(e.toIndex(extent));
  return memref::AllocOp::create(
      e, MemRefType::get(type.getShape(), type.getElementType()), open);
}

BoundTensor cpu::bindTensor(Emitter &e, Value tensor) {
  if (!tensor)
    return {};
  Value buffer = bufferOf(e, tensor);
  BoundTensor bound{e.pointerTo(buffer)};
  for (size_t axis = 0; axis < rnn::shapeOf(tensor).size(); ++axis)
    bound.shape.push_back(e.toInt(e.createOrFold<memref::DimOp>(buffer, axis)));
  return bound;
}

BoundView::BoundView(Emitter &e, kern::ViewOp op)
    : op(op), source(bindTensor(e, op.getSource())) {
  for (Value symbol : op.getSymbols())
    symbols.push_back(e.toInt(symbol));
}

bool BoundView::isContiguous(kern::ViewOp op) {
  return kern::elementsOf(op) == 1 ||
         hasAdjacentChannels(op.getMap(), op.getSource().getType().getShape());
}

Value BoundView::locate(Emitter &e, ArrayRef<Int> steps, Int row,
                        Value spare) const {
  auto element = [&](Int channel) {
    SmallVector<Int> dims(steps);
    dims.append({row, channel});
    Int offset = e(0);
    for (auto [index, extent] :
         llvm::zip(kern::ViewOp(op).getMap().getResults(), source.shape))
      offset = offset * extent + e.evaluate(index, dims, symbols);
    return e.floatsAfter(source.data, offset);
  };
  if (isContiguous(op))
    return element(e(0));
  e.forLoop(
      0, kern::elementsOf(kern::ViewOp(op)), 1, {},
      [&](Int channel, ValueRange) {
        e.store(e.load(e.getF32Type(), element(channel)), spare, channel);
        return Emitter::Values();
      },
      /*unroll=*/4);
  return spare;
}

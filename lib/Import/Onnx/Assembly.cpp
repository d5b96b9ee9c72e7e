#include "Assembly.h"

#include "LoopCell.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

/// All arguments are in the order of `whole`'s axes.
static Value insert(Net &net, Value whole, const Tensor &part,
                    ArrayRef<AffineExpr> offsets, ArrayRef<int64_t> strides) {
  if (llvm::is_contained(part.shape, 0))
    return whole;
  // Without its axes of one element, as loop nests give it, so that one can
  // write straight into the slice.
  Shape squeezed = part.shape;
  llvm::erase(squeezed, net.number(1));
  Value source = materialize(net, part.reshape(squeezed));
  return tensor::InsertSliceOp::create(
      net.builder, source, whole, net.mixedValuesOf(offsets),
      net.mixedValuesOf(part.shape),
      getAsIndexOpFoldResult(net.context(), strides));
}

static std::optional<Tensor> concatenateExtents(Net &net,
                                                ArrayRef<Tensor> parts,
                                                int64_t axis,
                                                const Shape &shape) {
  Shape elements;
  for (const Tensor &part : parts) {
    std::optional<Shape> own = part.moveAxis(axis, 0).toExtents();
    if (!own)
      return std::nullopt;
    elements.append(*own);
  }
  Integers moved = *staticShape(shape);
  std::rotate(moved.begin(), moved.begin() + axis, moved.begin() + axis + 1);
  return Tensor::ofExtents(net.context(), parts[0].type, moved, elements)
      .moveAxis(0, axis);
}

Tensor importer::concatenate(Net &net, ArrayRef<Tensor> parts, int64_t axis) {
  Shape shape = parts[0].shape;
  AffineExpr total = net.number(0);
  Tensors filled;
  for (auto [index, part] : llvm::enumerate(parts)) {
    if (part.rank() > axis)
      shape[axis] = part.shape[axis];
    net.requireShape(part, shape, "input " + Twine(index));
    total = simplify(total + part.shape[axis]);
    if (part.shape[axis] != 0)
      filled.push_back(part);
  }
  shape[axis] = total;
  if (filled.size() <= 1)
    return filled.empty() ? parts[0] : filled[0];
  if (std::optional<Tensor> known =
          concatenateExtents(net, filled, axis, shape))
    return *known;
  if (net.cell && net.cell->varies(filled))
    return net.cell->concatenate(filled, axis);

  const Tensor *leader =
      llvm::max_element(filled, [&](const Tensor &a, const Tensor &b) {
        auto weightOf = [&](const Tensor &part) {
          return part.storage->constant
                     ? 0
                     : constantOf(part.shape[axis]).value_or(maxElements);
        };
        return weightOf(a) < weightOf(b);
      });
  Integers order = leader->memoryOrder();
  Value whole = net.empty(parts[0].type, applyPermutation(shape, order));
  Shape offsets(shape.size(), net.number(0));
  for (const Tensor &part : filled) {
    whole = insert(net, whole, part.transpose(order),
                   applyPermutation(offsets, order), Integers(shape.size(), 1));
    offsets[axis] = simplify(offsets[axis] + part.shape[axis]);
  }
  return net.adopt(parts[0].type, whole, applyPermutation(shape, order))
      .transpose(invertPermutationVector(order));
}

Tensor importer::overwrite(Net &net, const Tensor &whole, const Tensor &part,
                           ArrayRef<AffineExpr> offsets,
                           ArrayRef<int64_t> strides, ArrayRef<int64_t> order) {
  Tensor ordered = whole.transpose(order);
  Value base =
      whole.storage->shape.empty()
          ? fill(net, whole.view({}, Shape(whole.rank(), net.number(0))),
                 ordered.shape)
          : materialize(net, ordered);
  Value result =
      insert(net, base, part.transpose(order), applyPermutation(offsets, order),
             applyPermutation(strides, order));
  return net.adopt(whole.type, result, ordered.shape)
      .transpose(invertPermutationVector(order));
}

Tensor importer::pad(Net &net, const Tensor &x, const Tensor &value,
                     ArrayRef<AffineExpr> before, ArrayRef<AffineExpr> after,
                     ArrayRef<int64_t> spreads, ArrayRef<int64_t> order) {
  Shape shape;
  for (auto [extent, head, tail, spread] :
       llvm::zip(x.shape, before, after, spreads))
    shape.push_back(simplify((extent - 1) * spread + 1 + head + tail));
  if (llvm::equal(shape, x.shape, areEqual))
    return x;
  if (net.cell && net.cell->varies(x))
    return net.cell->pad(x, value, shape, before, spreads);
  return overwrite(net, value.broadcast(shape), x, before, spreads, order);
}

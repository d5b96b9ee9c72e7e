#include "Systems.h"

#include "LoopCell.h"
#include "Quantized.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

System::System(Net &net, Shape extents)
    : builder(net.builder), net(net), extents(std::move(extents)) {
  builder.setInsertionPointToEnd(body.get());
}

static int64_t checkWidth(int64_t width) {
  if (width < 1 || width > rnn::maxWidth)
    refuse("a vector has 1 to {0} channels, not {1}", rnn::maxWidth, width);
  return width;
}

static AffineMap mapOf(Net &net, const Tensor &tensor) {
  auto map = AffineMap::get(tensor.rank(), net.signature.sizes.size(),
                            tensor.index, net.context());
  return getUnusedSymbolsBitVector(map).all() ? compressUnusedSymbols(map)
                                              : map;
}

Value System::read(const Tensor &tensor) {
  int64_t width = checkWidth(
      net.requireStatic(tensor.shape.back(), "the number of channels"));
  Shape shape = extents;
  shape.push_back(tensor.shape.back());
  // A constant is laid out as it is read.
  bool isRepacked = tensor.isConstant() && constantOf(tensor.size()) <=
                                               tensor.storage->constant->size();
  Tensor source = (isRepacked ? compact(net, tensor) : tensor).broadcast(shape);
  for (AffineExpr &index : source.index)
    index = index.replace(net.stepSymbol(), source.dim(0));
  AffineMap map = mapOf(net, source);
  return rnn::InputOp::create(
      builder, builder.getType<rnn::SequenceType>(width), net.storageOf(source),
      net.sizeValues().take_front(map.getNumSymbols()), map);
}

Value System::placeholder(int64_t width) {
  return buildPlaceholder(builder, checkWidth(width));
}

Type System::addResult(Shape shape, int64_t width) {
  shape.push_back(net.number(width));
  return RankedTensorType::get(typeShape(shapes.emplace_back(shape)),
                               builder.getF32Type());
}

void System::collect(ValueRange sequences) {
  int64_t width = 0;
  for (Value sequence : sequences)
    width += rnn::widthOf(sequence);
  yielded.push_back(
      rnn::CollectOp::create(builder, addResult(extents, width), sequences));
}

void System::addFinal(rnn::End end, Value sequence, Value fallback) {
  yielded.push_back(rnn::FinalOp::create(
      builder, addResult({extents.back()}, rnn::widthOf(sequence)), end,
      sequence, fallback, nullptr));
}

Tensors System::finish(ValueRange lengths) {
  auto values = llvm::map_to_vector(
      extents, [&](AffineExpr extent) { return net.valueOf(extent); });
  rnn::SystemOp system =
      buildSystem(net.builder, ArrayRef(values).drop_back(), values.back(),
                  lengths, std::move(body), yielded);
  Tensors results;
  for (auto [result, shape] : llvm::zip(system.getResults(), shapes))
    results.push_back(net.adopt(float32, result, shape));
  return results;
}

/// The operand's trailing axes from `first` on, as few vectors as lie in place.
static Tensors splitIntoVectors(Net &net, const Tensor &x, int64_t first) {
  constexpr int64_t mostVectors = 32;
  auto mergedFrom = [&](const Tensor &tensor, int64_t axis) {
    Shape shape(ArrayRef(tensor.shape).take_front(first));
    shape.push_back(product(ArrayRef(tensor.shape).slice(first, axis - first),
                            net.context()));
    shape.push_back(
        product(ArrayRef(tensor.shape).drop_front(axis), net.context()));
    return tensor.reshape(shape);
  };
  for (int64_t axis = first; axis < x.rank(); ++axis) {
    Tensor merged = mergedFrom(x, axis);
    if (constantOf(merged.shape[first]) > mostVectors)
      break;
    Tensors vectors;
    for (int64_t i = 0; i < *constantOf(merged.shape[first]); ++i)
      vectors.push_back(merged.at(first, net.number(i)));
    if (llvm::all_of(vectors, [&](const Tensor &vector) {
          return vector.shape.back() == 1 ||
                 hasAdjacentChannels(mapOf(net, vector),
                                     typeShape(vector.storage->shape));
        }))
      return vectors;
  }
  return {mergedFrom(compact(net, x), first).at(first, net.number(0))};
}

/// Steps, then rows, for the axes that a product keeps: in memory order, so
/// that a layer's output is read as that layer wrote it, and the two can fuse.
static Shape extentsFor(const Tensor &x, ArrayRef<int64_t> order) {
  Shape extents;
  for (int64_t axis : order)
    if (x.shape[axis] != 1)
      extents.push_back(x.shape[axis]);
  if (extents.size() == 1 && x.storage->shape.size() == 3 &&
      x.storage->shape[0] == extents[0])
    extents.push_back(x.number(1));
  while (extents.size() < 2)
    extents.insert(extents.begin(), x.number(1));
  while (extents.size() > 3) {
    extents[1] = extents[0] * extents[1];
    extents.erase(extents.begin());
  }
  return extents;
}

static Value addLinearCell(Net &net, System &system, const Linear &part,
                           ArrayRef<Tensor> vectors) {
  SmallVector<Value> reads;
  for (const Tensor &vector : vectors)
    reads.push_back(system.read(vector));
  if (part.scaleOfX)
    reads.push_back(system.read(
        map(net, float32, {scalesOfOutputs(part.weights), part.scaleOfX},
            [](Point &p) { return p[0] * p[1]; })));
  if (part.bias)
    reads.push_back(system.read(part.bias));
  Value matrix = materialize(
      net, (part.scaleOfX ? *part.weights.whole : part.weights).flatten(1));
  Type type = rnn::vectorType(net.context(),
                              checkWidth(*constantOf(part.weights.shape[0])));
  rnnc::Builder &builder = system.builder;
  return buildCell(builder, net.nodeName, reads,
                   [&](ValueRange arguments) {
                     Value bias = part.bias ? arguments.back() : nullptr,
                           sum = part.scaleOfX ? nullptr : bias;
                     int64_t column = 0;
                     for (Value vector : arguments.take_front(vectors.size())) {
                       Value term = rnn::MatvecOp::create(builder, type, matrix,
                                                          0, column, vector);
                       sum = sum ? arith::AddFOp::create(builder, sum, term)
                                 : term;
                       column += rnn::widthOf(vector);
                     }
                     if (part.scaleOfX)
                       sum = arith::MulFOp::create(builder, sum,
                                                   arguments[vectors.size()]);
                     if (part.scaleOfX && bias)
                       sum = arith::AddFOp::create(builder, sum, bias);
                     return SmallVector<Value>{sum};
                   })
      .getResult(0);
}

/// Undoes an exporter's merging of two open axes into a matrix's rows.
static Tensor splitRows(const Tensor &x) {
  for (AffineExpr index : x.index) {
    auto division = dyn_cast<AffineBinaryOpExpr>(index);
    if (index.getKind() != AffineExprKind::FloorDiv ||
        division.getLHS() != x.dim(0))
      continue;
    if (AffineExpr outer = divideExactly(x.shape[0], division.getRHS()))
      return x.reshape({outer, division.getRHS(), x.shape[1]});
  }
  return {};
}

Tensor importer::applyLinear(Net &net, ArrayRef<Linear> parts) {
  const Tensor &first = parts[0].x;
  if (net.cell && net.cell->varies({first, parts[0].weights}))
    return net.cell->applyLinear(parts);
  int64_t numKept = first.rank() - (parts[0].weights.rank() - 1);
  if (Tensor split =
          parts.size() == 1 && first.rank() == 2 ? splitRows(first) : Tensor())
    return applyLinear(net, Linear{split, parts[0].weights, parts[0].bias,
                                   parts[0].scaleOfX})
        .flatten(2);
  Integers order = first.memoryOrder();
  llvm::erase_if(order, [&](int64_t axis) { return axis >= numKept; });
  Shape extents = extentsFor(first, order);
  llvm::append_range(order, llvm::seq(numKept, first.rank()));

  System system(net, extents);
  SmallVector<Value> sequences;
  for (const Linear &part : parts) {
    Tensors vectors = splitIntoVectors(net, part.x.transpose(order), numKept);
    for (Tensor &vector : vectors) {
      Shape shape = extents;
      shape.push_back(vector.shape.back());
      vector = vector.reshape(shape);
    }
    sequences.push_back(addLinearCell(net, system, part, vectors));
  }
  system.collect(sequences);
  Tensor result = system.finish()[0];
  Shape shape = applyPermutation(first.shape, order);
  shape.resize(numKept);
  shape.push_back(result.shape.back());
  order.resize(numKept + 1);
  return result.reshape(shape).transpose(invertPermutationVector(order));
}

// Operators that take or give indices. Every index is checked, and clamped, so
// that a call with a bad one fails without touching foreign memory.

#include "Limits.h"
#include "LoopCell.h"
#include "Node.h"
#include "Reductions.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

/// Gives int64 indices in 0 to `extent` - 1.
static Tensor checkIndices(Net &net, const Tensor &indices, AffineExpr extent) {
  if (indices.type != int32 && indices.type != int64)
    refuse("its indices have type {0}, and must have int32 or int64",
           indices.type->name);
  net.requireAtLeast(extent, net.facts.min(indices.size(), net.number(1)),
                     "the indexed axis");
  requireAll(net,
             generate(net, boolean, indices,
                      [&](Point &p) {
                        Scalar index = p[0].to(int64),
                               limit = p.evaluate(extent);
                        return both(atMost(-limit, index), less(index, limit));
                      }),
             "an index is outside its axis");
  return generate(net, int64, indices, [&](Point &p) {
    Scalar index = p[0].to(int64), limit = p.evaluate(extent);
    return clamp(select(less(index, 0), index + limit, index), 0, limit - 1);
  });
}

/// Known indices as a function of their own position, if it is linear.
static AffineExpr asLinear(const Tensor &indices) {
  if (!indices.isConstant() || indices.size() == 0)
    return nullptr;
  Array array = indices.toArray();
  AffineExpr linear = indices.number(array.getInt(0));
  int64_t stride = array.size();
  for (auto [axis, extent] : llvm::enumerate(array.shape))
    if (stride /= extent; extent > 1)
      linear =
          linear + indices.dim(axis) * (array.getInt(stride) - array.getInt(0));
  Integers position(array.shape.size());
  for (int64_t i = 0; i < array.size(); ++i, advance(position, array.shape))
    if (evaluate(linear, position, {}) != array.getInt(i))
      return nullptr;
  return linear;
}

static Tensor gatherOne(Net &net, const Tensor &x, int64_t axis,
                        AffineExpr index) {
  checkMagnitude(index);
  // Both bounds are linear in a loop's step, which the wrapped index is not.
  if (!net.facts.proves(index))
    net.requireAtLeast(index, -x.shape[axis], "the index");
  if (!net.facts.disproves(index))
    net.requireAtLeast(x.shape[axis], index + 1, "the indexed axis");
  return x.at(axis, net.facts.choose(index, index, index + x.shape[axis]));
}

static Tensors importGather(Node &node) {
  Net &net = node.net;
  const Tensor &x = node[0];
  int64_t axis = normalizeAxis(node.getInt("axis", 0), x.rank()),
          count = node[1].rank();
  Shape shape = x.shape;
  shape.insert(shape.erase(shape.begin() + axis), node[1].shape.begin(),
               node[1].shape.end());
  if (node[1].size() == 1 && node[1].toExtents())
    return {gatherOne(net, x, axis, node.extent(1)).reshape(shape)};

  if (net.cell && net.cell->varies(node[1]) && !net.cell->varies(x) &&
      axis == 0 && (node[1].type == int32 || node[1].type == int64))
    return {net.cell->lookUp(x, node[1])};
  if (net.cell && net.cell->varies(node[1]) &&
      (node[1].type == int32 || node[1].type == int64)) {
    Shape each = x.shape, place(x.rank(), net.number(1));
    each[axis] = place[axis] = node[1].size();
    return {net.cell->take(x, node[1].reshape(place).broadcast(each), axis)
                .reshape(shape)};
  }
  Tensor indices = checkIndices(net, node[1], x.shape[axis]);
  Shape from;
  for (int64_t other = 0; other < x.rank(); ++other)
    from.push_back(other == axis
                       ? net.number(0)
                       : x.dim(other > axis ? other + count - 1 : other));
  if (AffineExpr linear = asLinear(indices)) {
    from[axis] = linear.shiftDims(count, axis);
    return {x.view(shape, from)};
  }
  if (std::optional<Shape> elements =
          x.storage->extents && x.rank() == 1 ? x.toExtents() : std::nullopt;
      elements && indices.toExtents())
    return {Tensor::ofExtents(
        net.context(), x.type, *staticShape(shape),
        llvm::map_to_vector(*indices.toExtents(), [&](AffineExpr index) {
          return (*elements)[*constantOf(index)];
        }))};
  if (net.cell && net.cell->varies(x) && indices.toExtents()) {
    auto parts =
        llvm::map_to_vector(*indices.toExtents(), [&](AffineExpr index) {
          return x.slice(axis, index, net.number(1));
        });
    if (!parts.empty())
      return {concatenate(net, parts, axis).reshape(shape)};
  }
  Shape own = llvm::map_to_vector(llvm::seq(count),
                                  [&](int64_t i) { return x.dim(axis + i); });
  return {generateInOrder(net, x.type, indices.view(shape, own), [&](Point &p) {
    auto position = llvm::map_to_vector(
        from, [&](AffineExpr index) { return p.evaluate(index); });
    position[axis] = p[0];
    return p.read(x, position);
  })};
}

/// For the operators whose indices have the data's own axes.
static Tensor checkElementIndices(Node &node, int64_t axis) {
  const Tensor &x = node[0], &indices = node[1];
  requireRank(indices, x.rank(), x.rank(), "the indices");
  for (int64_t other = 0; other < x.rank(); ++other)
    if (other != axis)
      node.net.requireAtLeast(x.shape[other], indices.shape[other],
                              "axis " + Twine(other) + " of the data");
  return checkIndices(node.net, indices, x.shape[axis]);
}

static Tensors importGatherElements(Node &node) {
  const Tensor &x = node[0];
  int64_t axis = normalizeAxis(node.getInt("axis", 0), x.rank());
  if (LoopCell *cell = node.net.cell;
      cell && cell->varies(node.inputs) && node[1].rank() == x.rank() &&
      (node[1].type == int32 || node[1].type == int64))
    return {cell->take(x, node[1], axis)};
  return {generate(node.net, x.type, checkElementIndices(node, axis),
                   [&](Point &p) {
                     Scalars position = p.indices(0, x.rank());
                     position[axis] = p[0];
                     return p.read(x, position);
                   })};
}

static std::string getReduction(Node &node) {
  return node.getChoice("reduction",
                        {"none", "add", "mul", "max", "min", "mean"});
}

static Tensor scatterWith(Net &net, const Tensor &x, const Tensor &updates,
                          StringRef reduction,
                          function_ref<Scalars(Point &)> positionOf) {
  Value result = iterate(
      net, updates.shape, materialize(net, x), [&](Point &p, ValueRange data) {
        Scalars position = positionOf(p);
        Scalar update = p.read(updates, p.indices(0, updates.rank()));
        Scalar old = p.load(x.type, data[0], position);
        update = reduction == "add"
                     ? (x.type == boolean ? either(old, update) : old + update)
                 : reduction == "mul" ? old * update
                 : reduction == "max" ? max(old, update)
                 : reduction == "min" ? min(old, update)
                                      : update;
        return SmallVector<Value>{p.store(update, data[0], position)};
      })[0];
  return net.adopt(x.type, result, x.shape);
}

static Tensor scatter(Node &node, function_ref<Scalars(Point &)> positionOf) {
  Net &net = node.net;
  const Tensor &x = node[0], &updates = node.typed(2, x.type);
  if (getReduction(node) != "mean")
    return scatterWith(net, x, updates, getReduction(node), positionOf);
  const ElementType *wide = node.numeric(0).type == float32 ? float32 : int64;
  Tensor one = net.scalar(wide, 1);
  return map(net, x.type,
             {scatterWith(net, cast(net, x, wide), cast(net, updates, wide),
                          "add", positionOf),
              scatterWith(net, one.broadcast(x.shape),
                          one.broadcast(updates.shape), "add", positionOf)},
             [&](Point &p) {
               Scalar quotient = p[0] / p[1];
               // Integers round down.
               return (wide == float32
                           ? quotient
                           : quotient - less(p[0], quotient * p[1]).to(wide))
                   .to(x.type);
             });
}

static Tensors importScatterElements(Node &node) {
  int64_t rank = node[0].rank(),
          axis = normalizeAxis(node.getInt("axis", 0), rank);
  Tensor indices = checkElementIndices(node, axis);
  node.net.requireShape(node[2], indices.shape, "the updates");
  return {scatter(node, [&](Point &p) {
    Scalars position = p.indices(0, rank);
    position[axis] = p.read(indices, position);
    return position;
  })};
}

/// Exporters write an assignment to a slice as a scatter of constant indices.
static std::optional<Tensor> scatterAsSlice(Node &node,
                                            ArrayRef<Tensor> coordinates) {
  const Tensor &x = node[0];
  Shape offsets(x.rank(), x.number(0)), sizes = x.shape;
  Integers strides(x.rank(), 1);
  Integers varying;
  for (auto [axis, extent] : llvm::enumerate(coordinates[0].shape))
    if (extent != 1)
      varying.push_back(static_cast<int64_t>(axis));
  ArrayRef<int64_t> remaining = varying;
  for (auto [axis, coordinate] : llvm::enumerate(coordinates)) {
    AffineExpr linear = asLinear(coordinate);
    if (!linear)
      return std::nullopt;
    offsets[axis] = linear.replaceDims(Shape(coordinate.rank(), x.number(0)));
    sizes[axis] = x.number(1);
    if (linear == offsets[axis])
      continue;
    AffineExpr stride =
        remaining.empty()
            ? nullptr
            : divideExactly(simplify(linear - offsets[axis], coordinate.shape),
                            x.dim(remaining[0]));
    if (!stride || !(constantOf(stride) > 0))
      return std::nullopt;
    strides[axis] = *constantOf(stride);
    sizes[axis] = coordinate.shape[remaining.consume_front()];
  }
  if (!remaining.empty())
    return std::nullopt;
  return overwrite(node.net, x, node.typed(2, x.type).reshape(sizes), offsets,
                   strides, llvm::to_vector(llvm::seq(x.rank())));
}

static Tensors importScatterND(Node &node) {
  Net &net = node.net;
  const Tensor &x = node[0], &indices = node[1];
  requireRank(indices, 1, INT64_MAX, "the indices");
  int64_t outer = indices.rank() - 1;
  int64_t depth =
      net.requireStatic(indices.shape.back(), "the last axis of the indices");
  requireRank(x, depth, INT64_MAX, "the data");
  Shape shape(ArrayRef(indices.shape).drop_back());
  shape.append(x.shape.begin() + depth, x.shape.end());
  net.requireShape(node[2], shape, "the updates");
  Tensors coordinates;
  for (int64_t axis = 0; axis < depth; ++axis)
    coordinates.push_back(
        checkIndices(net, indices.at(outer, net.number(axis)), x.shape[axis]));
  if (depth > 0 && getReduction(node) == "none")
    if (std::optional<Tensor> sliced = scatterAsSlice(node, coordinates))
      return {*sliced};
  return {scatter(node, [&](Point &p) {
    Scalars position;
    for (const Tensor &coordinate : coordinates)
      position.push_back(p.read(coordinate, p.indices(0, outer)));
    position.append(p.indices(outer, std::ssize(shape)));
    return position;
  })};
}

static Tensors importGatherND(Node &node) {
  Net &net = node.net;
  const Tensor &x = node[0], &indices = node[1];
  int64_t shared = node.getInt("batch_dims", 0), outer = indices.rank() - 1;
  if (shared < 0 || shared > outer)
    refuse("'batch_dims' is {0}, and the indices have {1} axes", shared,
           indices.rank());
  int64_t depth =
      net.requireStatic(indices.shape.back(), "the last axis of the indices");
  if (depth < 1)
    refuse("the last axis of the indices is empty");
  requireRank(x, shared + depth, INT64_MAX, "the data");
  for (int64_t axis = 0; axis < shared; ++axis)
    net.requireEqual(indices.shape[axis], x.shape[axis],
                     "axis " + Twine(axis) + " of the indices");
  Shape shape(ArrayRef(indices.shape).drop_back());
  shape.append(x.shape.begin() + shared + depth, x.shape.end());
  Tensors coordinates;
  for (int64_t axis = 0; axis < depth; ++axis)
    coordinates.push_back(
        checkIndices(net, indices.at(outer, net.number(axis)),
                     x.shape[shared + axis])
            .view(shape, ArrayRef(indices.dims()).drop_back()));
  return {generateInOrder(net, x.type, coordinates, [&](Point &p) {
    Scalars position = p.indices(0, shared);
    position.append(p.elements.begin(), p.elements.begin() + depth);
    position.append(p.indices(outer, std::ssize(shape)));
    return p.read(x, position);
  })};
}

/// The int64 positions along an axis of `extent`, which has `after` behind it.
static Tensor positions(Net &net, AffineExpr extent, int64_t after) {
  Shape shape(after + 1, net.number(1));
  shape[0] = extent;
  return generate(net, int64, net.scalar(int64, 0).broadcast(shape),
                  [](Point &p) { return p.index(0); });
}

static Tensors importOneHot(Node &node) {
  Net &net = node.net;
  int64_t axis = normalizeAxis(node.getInt("axis", -1), node[0].rank() + 1);
  AffineExpr depth =
      node[1].type == float32
          ? net.number(int64_t(std::fmin(node.number(1), double(maxElements))))
          : node.extent(1);
  checkMagnitude(depth);
  net.requireAtLeast(depth, net.number(1), "the depth");
  net.requireShape(node[2], net.number(2), "the values");
  Tensor indices = cast(net, node.numeric(0), int64).insertAxis(axis);
  return {map(net, node[2].type,
              {indices, positions(net, depth, node[0].rank() - axis),
               Tensor::ofExtents(net.context(), int64, {}, {depth}),
               node[2].at(0, net.number(0)), node[2].at(0, net.number(1))},
              [](Point &p) {
                return select(
                    either(equal(p[0], p[1]), equal(p[0], p[1] - p[2])), p[4],
                    p[3]);
              })};
}

static Tensors importTrilu(Node &node) {
  Net &net = node.net;
  const Tensor &x = node[0];
  requireRank(x, 2, INT64_MAX, "the input");
  bool isUpper = node.getFlag("upper", true);
  Tensor diagonal = node.has(1) ? node.scalar(1, int64) : net.scalar(int64, 0);
  return {map(net, x.type,
              {x, positions(net, x.shape[x.rank() - 2], 1),
               positions(net, x.shape.back(), 0), diagonal},
              [&](Point &p) {
                Scalar above = p[2] - p[1];
                return select(isUpper ? atMost(p[3], above)
                                      : atMost(above, p[3]),
                              p[0], 0);
              })};
}

static Tensors importReverseSequence(Node &node) {
  Net &net = node.net;
  const Tensor &x = node[0];
  requireRank(x, 2, INT64_MAX, "the input");
  int64_t time = node.getFlag("time_axis"),
          batch = node.getFlag("batch_axis", true);
  if (time == batch)
    refuse("'time_axis' and 'batch_axis' are the same");
  Tensor lengths = node.typed(1, int64, "sequence_lens");
  net.requireShape(lengths, x.shape[batch], "sequence_lens");
  AffineExpr steps = x.shape[time];
  if (lengths.isAll(steps))
    return {x.reverse(time)};
  requireAll(net,
             generate(net, boolean, lengths,
                      [&](Point &p) {
                        return both(atMost(0, p[0]),
                                    atMost(p[0], p.evaluate(steps)));
                      }),
             "a length is outside its axis");
  return {generateInOrder(
      net, x.type, lengths.view(x.shape, x.dim(batch)), [&](Point &p) {
        Scalars position = p.indices(0, x.rank());
        Scalar step = position[time], length = min(p[0], p.evaluate(steps));
        position[time] = select(less(step, length), length - 1 - step, step);
        return p.read(x, position);
      })};
}

static Tensors importNonZero(Node &node) {
  Net &net = node.net;
  Tensor mask =
      cast(net, node[0].rank() == 0 ? node[0].insertAxis(0) : node[0], boolean);
  int64_t rank = mask.rank();
  AffineExpr count = node.sizeOfResult(
      reduceBy(net, rnn::Reduction::Sum, cast(net, mask, int64),
               llvm::to_vector(llvm::seq(rank))));
  // Each element writes the next place, and only those that count keep it.
  Shape shape = {net.number(rank), simplify(count + 1)};
  Value places = iterate(
      net, mask.shape,
      {net.empty(int64, shape), Point{net}.evaluate(net.number(0)).value},
      [&](Point &p, ValueRange known) {
        Value all = known[0];
        Scalar next{&net.builder, known[1], int64};
        for (int64_t axis = 0; axis < rank; ++axis)
          all = p.store(p.index(axis), all, {next.number(double(axis)), next});
        next = next + p.read(mask, p.indices(0, rank)).to(int64);
        return SmallVector<Value>{all, min(next, p.evaluate(count)).value};
      })[0];
  return {net.adopt(int64, places, shape).slice(1, net.number(0), count)};
}

Family importer::indexingFamily() {
  static constexpr Operator operators[] = {
      {"Gather", 2, importGather},
      {"GatherElements", 2, importGatherElements},
      {"GatherND", 2, importGatherND},
      {"NonZero", 1, importNonZero},
      {"OneHot", 3, importOneHot},
      {"ReverseSequence", 2, importReverseSequence},
      {"Scatter", 3, importScatterElements},
      {"ScatterElements", 3, importScatterElements},
      {"ScatterND", 3, importScatterND},
      {"Trilu", 2, importTrilu}};
  return {"Indexing", operators};
}

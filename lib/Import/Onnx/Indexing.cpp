// Operators that take or give indices. Every index is checked, and clamped, so
// that a call with a bad one fails without touching foreign memory.

#include "Limits.h"
#include "LoopCell.h"
#include "Node.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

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

static Scalars indicesOf(const Point &p, int64_t first, int64_t end) {
  Scalars indices;
  for (int64_t axis = first; axis < end; ++axis)
    indices.push_back(p.index(axis));
  return indices;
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
                     Scalars position = indicesOf(p, 0, x.rank());
                     position[axis] = p[0];
                     return p.read(x, position);
                   })};
}

static Value store(Scalar element, Value tensor, ArrayRef<Scalar> position) {
  return tensor::InsertOp::create(*element.builder, element.value, tensor,
                                  llvm::map_to_vector(position, toIndex));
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
        Scalar update = p.read(updates, indicesOf(p, 0, updates.rank()));
        Scalar old{
            &net.builder,
            tensor::ExtractOp::create(net.builder, data[0],
                                      llvm::map_to_vector(position, toIndex)),
            x.type};
        update = reduction == "add"
                     ? (x.type == boolean ? either(old, update) : old + update)
                 : reduction == "mul" ? old * update
                 : reduction == "max" ? max(old, update)
                 : reduction == "min" ? min(old, update)
                                      : update;
        return SmallVector<Value>{store(update, data[0], position)};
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
    Scalars position = indicesOf(p, 0, rank);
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
      position.push_back(p.read(coordinate, indicesOf(p, 0, outer)));
    position.append(indicesOf(p, outer, std::ssize(shape)));
    return position;
  })};
}

/// A total order, in which NaN is largest.
static Scalar isAbove(Scalar a, Scalar b) {
  return either(less(b, a), both(negate(equal(a, a)), equal(b, b)));
}

static Tensors importArgExtreme(Node &node) {
  Net &net = node.net;
  const Tensor &x = node[0];
  int64_t axis = normalizeAxis(node.getInt("axis", 0), x.rank());
  bool takesLast = node.getFlag("select_last_index"),
       largest = node.op() == "ArgMax";
  net.requireAtLeast(x.shape[axis], net.number(1), "the reduced axis");
  bool keepsAxis = node.getFlag("keepdims", true);
  if (net.cell && net.cell->varies(x)) {
    Tensor scores =
        largest ? x : map(net, x.type, x, [](Point &p) { return -p[0]; });
    Tensor index =
        net.cell->argMax(takesLast ? scores.reverse(axis) : scores, axis);
    if (takesLast)
      index = map(net, int64, index, [&](Point &p) {
        return double(net.requireStatic(x.shape[axis], "the axis") - 1) - p[0];
      });
    return {keepsAxis ? index : index.at(axis, net.number(0))};
  }
  Tensor index =
      reduce(net, x, axis, {net.scalar(x.type, 0), net.scalar(int64, -1)},
             [&](Point &p) {
               auto beats = [&](Scalar a, Scalar b) {
                 return largest       ? isAbove(a, b)
                        : a.isFloat() ? isAbove(-a, -b)
                                      : less(a, b);
               };
               Scalar winsTie = takesLast ? less(p[2], p.index(axis))
                                          : less(p.index(axis), p[2]);
               Scalar wins = either(either(less(p[2], 0), beats(p[0], p[1])),
                                    both(negate(beats(p[1], p[0])), winsTie));
               return Scalars{select(wins, p[0], p[1]),
                              select(wins, p.index(axis), p[2])};
             })[1];
  return {keepsAxis ? index : index.at(axis, net.number(0))};
}

/// Each place takes the best element among those after the previous place's.
static Tensors importTopK(Node &node) {
  Net &net = node.net;
  int64_t axis = normalizeAxis(node.getInt("axis", -1), node[0].rank()),
          last = node[0].rank() - 1;
  bool largest = node.getFlag("largest", true);
  node.getFlag("sorted"); // A sorted result serves either value.
  Tensor x = node[0].moveAxis(axis, last);
  Shape shape = x.shape;
  shape[last] =
      node.opset >= 10 ? node.extent(1) : net.number(node.getInt("k"));
  net.requireAtLeast(shape[last], net.number(0), "k");
  net.requireAtLeast(x.shape[last], shape[last], "the sorted axis");

  if (net.cell && net.cell->varies(x) && shape[last] == 1) {
    Tensor index = net.cell->argMax(
        largest ? node[0]
                : map(net, x.type, node[0],
                      [](Point &p) {
                        return select(equal(p[0], p[0]), -p[0], -INFINITY);
                      }),
        axis);
    return {net.cell->take(node[0], index, axis), index};
  }
  Value order = iterate(
      net, shape, fill(net, net.scalar(int64, 0), shape),
      [&](Point &p, ValueRange places) {
        Scalars position = indicesOf(p, 0, last + 1), earlier = position;
        earlier[last] = max(position[last] - 1, 0);
        Scalar previous{
            &net.builder,
            tensor::ExtractOp::create(net.builder, places[0],
                                      llvm::map_to_vector(earlier, toIndex)),
            int64};
        auto precedes = [&](Scalar i, Scalar j) {
          auto at = [&](Scalar index) {
            Scalars own = position;
            own[last] = max(index, 0);
            return p.read(x, own);
          };
          Scalar a = at(largest ? i : j), b = at(largest ? j : i);
          return either(isAbove(a, b), both(negate(isAbove(b, a)), less(i, j)));
        };
        Value best = iterate(
            net, x.shape[last], previous.number(-1).value,
            [&](Point &scan, ValueRange carried) {
              Scalar candidate = scan.index(0),
                     known{&net.builder, carried[0], int64};
              Scalar isLeft = either(equal(position[last], 0),
                                     precedes(previous, candidate));
              return SmallVector<Value>{
                  select(both(isLeft, either(less(known, 0),
                                             precedes(candidate, known))),
                         candidate, known)
                      .value};
            })[0];
        return SmallVector<Value>{
            store({&net.builder, best, int64}, places[0], position)};
      })[0];
  Tensor indices = net.adopt(int64, order, shape);
  Tensor values = generate(net, x.type, indices, [&](Point &p) {
    Scalars position = indicesOf(p, 0, last);
    position.push_back(p[0]);
    return p.read(x, position);
  });
  return {values.moveAxis(last, axis), indices.moveAxis(last, axis)};
}

Family importer::indexingFamily() {
  static constexpr Operator operators[] = {
      {"ArgMax", 1, importArgExtreme},
      {"ArgMin", 1, importArgExtreme},
      {"Gather", 2, importGather},
      {"GatherElements", 2, importGatherElements},
      {"Scatter", 3, importScatterElements},
      {"ScatterElements", 3, importScatterElements},
      {"ScatterND", 3, importScatterND},
      {"TopK", 2, importTopK}};
  return {"Indexing", operators};
}

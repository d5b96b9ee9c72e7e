// Operators that find the largest or the smallest elements.

#include "LoopCell.h"
#include "Node.h"
#include "Reductions.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;
using rnn::Reduction;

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
  // Two plain reductions run in vectors, where one that carries both does not.
  const ElementType *type = constantOf(x.shape[axis]) ? int32 : int64;
  Tensor best =
      reduceBy(net, largest ? Reduction::Max : Reduction::Min, x, axis);
  Tensor places = generate(net, type, {x, best}, [&](Point &p) {
    Scalar isBest = either(equal(p[0], p[1]), negate(equal(p[0], p[0])));
    return select(
        isBest, p.index(axis).to(type),
        p.evaluate(takesLast ? net.number(0) : x.shape[axis] - 1).to(type));
  });
  Tensor index = cast(
      net,
      reduceBy(net, takesLast ? Reduction::Max : Reduction::Min, places, axis),
      int64);
  return {keepsAxis ? index : index.at(axis, net.number(0))};
}

namespace {
/// The best elements of one row so far, by their indices, with the worst of
/// them at the root. An index of -1 is a place that is still free.
struct Heap {
  Scalar at(Value places, Scalar place) const {
    return p.load(int64, places, inRow(place));
  }
  Scalars inRow(Scalar index) const {
    Scalars position = row;
    position.push_back(index);
    return position;
  }
  Scalar precedes(Scalar i, Scalar j) const;
  /// Takes the heap, and a value that an element must reach to get into it.
  SmallVector<Value> offer(ValueRange known, Scalar index, Scalar size) const;
  /// Puts `index` in the root's stead, if `happens`, in a heap of `size`.
  Value replaceRoot(Value places, Scalar index, Scalar size,
                    Scalar happens) const;

  const Point &p;
  const Tensor &x;
  bool wantsLargest;
  Scalars row;
  Value levels;
};
} // namespace

Scalar Heap::precedes(Scalar i, Scalar j) const {
  Scalar a = p.read(x, inRow(max(wantsLargest ? i : j, 0))),
         b = p.read(x, inRow(max(wantsLargest ? j : i, 0)));
  Scalar wins = either(isAbove(a, b), both(negate(isAbove(b, a)), less(i, j)));
  return both(atMost(0, i), either(less(j, 0), wins));
}

Value Heap::replaceRoot(Value places, Scalar index, Scalar size,
                        Scalar happens) const {
  rnnc::Builder &builder = p.net.builder;
  Value first = arith::SelectOp::create(builder, happens.value,
                                        p.net.valueOf(x.number(0)), levels);
  auto loop =
      scf::ForOp::create(builder, first, levels, p.net.valueOf(x.number(1)),
                         ValueRange{places, index.number(0).value});
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(loop.getBody());
  places = loop.getRegionIterArg(0);
  Scalar hole{&builder, loop.getRegionIterArg(1), int64},
      last = max(size - 1, 0);
  Scalar left = min(2 * hole + 1, last), right = min(2 * hole + 2, last);
  Scalar onLeft = at(places, left), onRight = at(places, right);
  Scalar goesRight = precedes(onLeft, onRight),
         worse = select(goesRight, onRight, onLeft);
  Scalar sinks = both(less(2 * hole + 1, size), precedes(index, worse));
  places = p.store(select(sinks, worse, index), places, inRow(hole));
  scf::YieldOp::create(
      builder,
      ValueRange{places,
                 select(sinks, select(goesRight, right, left), hole).value});
  return loop.getResult(0);
}

SmallVector<Value> Heap::offer(ValueRange known, Scalar index,
                               Scalar size) const {
  rnnc::Builder &builder = p.net.builder;
  Scalar element = p.read(x, inRow(index)), bar{&builder, known[1], x.type};
  Scalar fallsShort = wantsLargest ? less(element, bar) : less(bar, element);
  auto choice = scf::IfOp::create(builder, known.getTypes(), fallsShort.value,
                                  /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(choice.thenBlock());
  scf::YieldOp::create(builder, known);
  builder.setInsertionPointToEnd(choice.elseBlock());
  Scalar root = size.number(0);
  Value places =
      replaceRoot(known[0], index, size, precedes(index, at(known[0], root)));
  Scalar worst = at(places, root);
  bar = select(less(worst, 0), bar, p.read(x, inRow(max(worst, 0))));
  scf::YieldOp::create(builder, ValueRange{places, bar.value});
  return choice.getResults();
}

static Value countBits(Net &net, AffineExpr number) {
  if (std::optional<int64_t> known = constantOf(number))
    return net.valueOf(net.number(llvm::bit_width(uint64_t(*known))));
  Point point{net};
  Scalar value = point.evaluate(number), bits = value.number(0);
  for (int64_t power = 1; power <= maxElements; power *= 2)
    bits = bits + atMost(double(power), value).to(int64);
  return toIndex(bits);
}

/// The indices of the best `shape.back()` elements along the last axis.
static Tensor rankBest(Net &net, const Tensor &x, const Shape &shape,
                       bool wantsLargest) {
  AffineExpr count = shape.back(),
             candidates =
                 net.facts.choose(count - 1, x.shape.back(), net.number(0));
  Value levels = countBits(net, count);
  Value order = iterate(
      net, ArrayRef(shape).drop_back(), fill(net, net.scalar(int64, -1), shape),
      [&](Point &p, ValueRange rows) {
        Heap heap{p, x, wantsLargest, p.indices(0, x.rank() - 1), levels};
        Scalar size = p.evaluate(count), root = size.number(0);
        Value bar =
            p.read(extreme(net, x.type, wantsLargest ? -1 : 1), {}).value;
        Value filled = iterate(net, candidates, {rows[0], bar},
                               [&](Point &next, ValueRange known) {
                                 return heap.offer(known, next.index(0), size);
                               })[0];
        return iterate(net, count, filled, [&](Point &next, ValueRange places) {
          Scalar last = size - 1 - next.index(0),
                 index = heap.at(places[0], last);
          Value shrunk =
              p.store(heap.at(places[0], root), places[0], heap.inRow(last));
          return SmallVector<Value>{
              heap.replaceRoot(shrunk, index, last, less(0, last))};
        });
      })[0];
  return net.adopt(int64, order, shape);
}

/// The indices of all elements along the last axis, best first. Each pass of a
/// merge sort reads one half of a row of twice their number, and writes the
/// other.
static Tensor rankAll(Net &net, const Tensor &x, bool wantsLargest) {
  int64_t last = x.rank() - 1, count = *constantOf(x.shape[last]),
          passes = llvm::Log2_64_Ceil(count);
  Shape shape = x.shape;
  shape[last] = net.number(2 * count);
  Tensor start =
      generateInOrder(net, int64, net.scalar(int64, 0).broadcast(shape),
                      [&](Point &p) { return p.index(last); });
  auto sortRow = [&](Point &p, ValueRange rows) {
    Heap row{p, x, wantsLargest, p.indices(0, last)};
    Scalar one = p.evaluate(net.number(1));
    auto mergeRuns = [&](Point &pass, ValueRange known) {
      Scalar run{&net.builder, known[1], int64},
          half = pass.index(0),
          from = select(equal(half - half / 2 * 2, 0), one * 0,
                        one * double(count));
      auto takeOne = [&](Point &next, ValueRange state) -> SmallVector<Value> {
        auto at = [&](size_t i) {
          return Scalar{&net.builder, state[i], int64};
        };
        Scalar place = next.index(0), isNew = equal(place, at(3));
        Scalar end = select(isNew, min(place + 2 * run, double(count)), at(3)),
               middle = select(isNew, min(place + run, double(count)), at(4)),
               left = select(isNew, place, at(1)),
               right = select(isNew, middle, at(2));
        Scalar a = row.at(state[0], from + min(left, double(count - 1))),
               b = row.at(state[0], from + min(right, double(count - 1)));
        Scalar takesLeft = both(less(left, middle),
                                either(atMost(end, right), row.precedes(a, b)));
        return {p.store(select(takesLeft, a, b), state[0],
                        row.inRow(double(count) - from + place)),
                select(takesLeft, left + 1, left).value,
                select(takesLeft, right, right + 1).value, end.value,
                middle.value};
      };
      Value zero = one.number(0).value;
      return SmallVector<Value>{iterate(net, net.number(count),
                                        {known[0], zero, zero, zero, zero},
                                        takeOne)[0],
                                (2 * run).value};
    };
    return SmallVector<Value>{
        iterate(net, net.number(passes), {rows[0], one.value}, mergeRuns)[0]};
  };
  Value order = iterate(net, ArrayRef(shape).drop_back(),
                        materialize(net, start), sortRow)[0];
  return net.adopt(int64, order, shape)
      .slice(last, net.number(passes % 2 * count), x.shape[last]);
}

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
  // A heap takes about four comparisons for each one of a merge sort.
  std::optional<int64_t> k = constantOf(shape[last]),
                         all = constantOf(x.shape[last]);
  Tensor indices =
      k && all && *all > 1 && 4 * *k >= *all
          ? rankAll(net, x, largest).slice(last, net.number(0), shape[last])
          : rankBest(net, x, shape, largest);
  Tensor values = generate(net, x.type, indices, [&](Point &p) {
    Scalars position = p.indices(0, last);
    position.push_back(p[0]);
    return p.read(x, position);
  });
  return {values.moveAxis(last, axis), indices.moveAxis(last, axis)};
}

Family importer::rankingFamily() {
  static constexpr Operator operators[] = {{"ArgMax", 1, importArgExtreme},
                                           {"ArgMin", 1, importArgExtreme},
                                           {"TopK", 2, importTopK}};
  return {"Ranking", operators};
}

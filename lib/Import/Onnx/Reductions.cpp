#include "Reductions.h"

#include "Assembly.h"
#include "LoopCell.h"
#include "Node.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;
using rnn::Reduction;

Tensor importer::extreme(Net &net, const ElementType *type, int sign) {
  if (type == float32)
    return net.scalar(type, sign * static_cast<double>(INFINITY));
  Array array(type, {});
  if (type->kind == ElementType::Signed)
    array.setInt(0, sign > 0 ? llvm::maxIntN(8 * type->bytes)
                             : llvm::minIntN(8 * type->bytes));
  else
    array.setInt(0, sign > 0 ? -1 : 0);
  return Tensor::ofArray(net.context(), array);
}

/// For what a cell has no fold: combines one half of each axis with the other,
/// until one element is left.
static Tensor foldInCell(Net &net, Tensor x, ArrayRef<int64_t> axes,
                         function_ref<Scalar(Point &)> combine) {
  for (int64_t axis : axes) {
    auto part = [&](int64_t first, int64_t count) {
      return x.slice(axis, net.number(first), net.number(count));
    };
    if (!(constantOf(x.shape[axis]) > 0))
      refuse("a cell cannot work across its rows, on axis {0} of {1}", axis,
             net.describe(x.shape));
    for (int64_t count = *constantOf(x.shape[axis]); count > 1;
         count -= count / 2) {
      Tensor halves =
          map(net, x.type, {part(0, count / 2), part(count / 2, count / 2)},
              combine);
      x = concatenate(net, {halves, part(count / 2 * 2, count % 2)}, axis);
    }
  }
  return x;
}

Tensor importer::reduceBy(Net &net, Reduction kind, const Tensor &x,
                          ArrayRef<int64_t> axes) {
  if (llvm::all_of(axes, [&](int64_t axis) { return x.shape[axis] == 1; }))
    return x;
  if (net.cell && net.cell->varies(x) && x.type != float32 && x.type != boolean)
    return foldInCell(net, x, axes, [&](Point &p) {
      return kind == Reduction::Sum   ? p[0] + p[1]
             : kind == Reduction::Max ? max(p[0], p[1])
                                      : min(p[0], p[1]);
    });
  if (net.cell && net.cell->varies(x))
    return net.cell->reduce(kind, x, axes);
  Tensor initial = kind == Reduction::Sum
                       ? net.scalar(x.type, 0)
                       : extreme(net, x.type, kind == Reduction::Max ? -1 : 1);
  return reduce(net, x, axes, initial, [&](Point &p) {
    return Scalars{kind == Reduction::Sum   ? p[1] + p[0]
                   : kind == Reduction::Max ? max(p[1], p[0])
                                            : min(p[1], p[0])};
  })[0];
}

Tensor importer::mean(Net &net, const Tensor &x, ArrayRef<int64_t> axes) {
  AffineExpr count = net.number(1);
  for (int64_t axis : axes)
    count = count * x.shape[axis];
  return map(
      net, x.type,
      {reduceBy(net, Reduction::Sum, x, axes),
       Tensor::ofExtents(net.context(), x.type, {}, {count})},
      [](Point &p) { return p[0] / (p[1].isFloat() ? p[1] : max(p[1], 1)); });
}

Tensor importer::contract(Net &net, ArrayRef<Tensor> operands,
                          ArrayRef<int64_t> axes, Order order) {
  if (net.cell && net.cell->varies(operands))
    return net.cell->contract(operands, axes);
  const ElementType *type =
      llvm::max_element(operands, [](const Tensor &a, const Tensor &b) {
        return a.type->bytes < b.type->bytes;
      })->type;
  return reduce(
      net, operands, axes, net.scalar(type, 0),
      [&](Point &p) {
        Scalar term = p[0].to(type);
        for (size_t next = 1; next < operands.size(); ++next)
          term = term * p[next].to(type);
        return Scalars{p[operands.size()] + term};
      },
      order)[0];
}

Tensor importer::dropAxes(Tensor x, Integers axes) {
  llvm::sort(axes, std::greater<>());
  for (int64_t axis : axes)
    x = x.at(axis, x.number(0));
  return x;
}

template <typename Op> static Tensor applyReal(Net &net, const Tensor &x) {
  return map(net, x.type, x, [&](Point &p) { return p[0].apply<Op>(); });
}

/// For integers, whose sums may overflow where the result does not.
static Tensor reduceInFloat64(Net &net, StringRef kind, const Tensor &x,
                              ArrayRef<int64_t> axes) {
  Tensor sum = reduce(net, x, axes, net.scalar(float64, 0), [&](Point &p) {
    Scalar term = p[0].to(float64);
    return Scalars{p[1] + (kind == "L2" ? term * term : term)};
  })[0];
  return map(net, x.type, sum, [&](Point &p) {
    return (kind == "L2" ? p[0].apply<math::SqrtOp>()
                         : p[0].apply<math::LogOp>())
        .to(x.type);
  });
}

/// x less its largest element, and that element.
static std::pair<Tensor, Tensor> centreOnLargest(Net &net, const Tensor &x,
                                                 ArrayRef<int64_t> axes) {
  Tensor largest =
      map(net, float32, reduceBy(net, Reduction::Max, x, axes),
          [](Point &p) { return select(equal(abs(p[0]), INFINITY), 0, p[0]); });
  return {map(net, float32, {x, largest}, [](Point &p) { return p[0] - p[1]; }),
          largest};
}

static Tensor multiplyAlong(Net &net, const Tensor &x, ArrayRef<int64_t> axes) {
  if (std::optional<Shape> extents = x.toExtents();
      extents && std::ssize(axes) == x.rank() && x.storage->extents)
    return Tensor::ofExtents(net.context(), x.type, Integers(x.rank(), 1),
                             {product(*extents, net.context())});
  if (net.cell && net.cell->varies(x))
    return foldInCell(net, x, axes, [](Point &p) { return p[0] * p[1]; });
  return reduce(net, x, axes, net.scalar(x.type, 1),
                [](Point &p) { return Scalars{p[1] * p[0]}; })[0];
}

static Tensor reduceAs(Node &node, StringRef kind, ArrayRef<int64_t> axes) {
  Net &net = node.net;
  if (kind == "Max" || kind == "Min")
    return reduceBy(net, kind == "Max" ? Reduction::Max : Reduction::Min,
                    node[0], axes);
  Tensor x = node.numeric(0);
  if (x.type != float32 && (kind == "L2" || kind == "LogSum"))
    return reduceInFloat64(net, kind, x, axes);
  if (kind == "Mean" && x.type != float32 && x.type->bytes < 8)
    return cast(net, mean(net, cast(net, x, int64), axes), x.type);
  if (kind == "Mean")
    return mean(net, x, axes);
  if (kind == "Prod")
    return multiplyAlong(net, x, axes);
  if (kind == "LogSumExp") {
    auto [centred, largest] =
        centreOnLargest(net, node.typed(0, float32), axes);
    Tensor sum = reduceBy(net, Reduction::Sum,
                          applyReal<math::ExpOp>(net, centred), axes);
    return map(net, float32, {sum, largest},
               [](Point &p) { return p[0].apply<math::LogOp>() + p[1]; });
  }
  if (kind == "L1" || kind == "L2" || kind == "SumSquare")
    x = map(net, x.type, x,
            [&](Point &p) { return kind == "L1" ? abs(p[0]) : p[0] * p[0]; });
  Tensor sum = reduceBy(net, Reduction::Sum, x, axes);
  return kind == "L2"       ? applyReal<math::SqrtOp>(net, sum)
         : kind == "LogSum" ? applyReal<math::LogOp>(net, sum)
                            : sum;
}

static Tensors importReduce(Node &node) {
  StringRef kind = node.op().drop_front(StringRef("Reduce").size());
  int64_t rank = node[0].rank();
  Integers axes =
      normalizeAxes(node.findMovedInts("axes", 1, kind == "Sum" ? 13 : 18)
                        .value_or(Integers()),
                    rank);
  if (!node.getFlag("noop_with_empty_axes") && axes.empty())
    axes = llvm::to_vector(llvm::seq(rank));
  Tensor result = reduceAs(node, kind, axes);
  return {node.getFlag("keepdims", true) ? result : dropAxes(result, axes)};
}

static Tensors importSoftmax(Node &node) {
  Net &net = node.net;
  const Tensor &x = node.typed(0, float32);
  int64_t axis =
      normalizeAxis(node.getInt("axis", node.opset < 13 ? 1 : -1), x.rank());
  Integers axes =
      llvm::to_vector(llvm::seq(axis, node.opset < 13 ? x.rank() : axis + 1));
  Tensor centred = centreOnLargest(net, x, axes).first;
  if (node.op() == "Softmax") {
    Tensor powers = applyReal<math::ExpOp>(net, centred);
    return {map(net, float32,
                {powers, reduceBy(net, Reduction::Sum, powers, axes)},
                [](Point &p) { return p[0] / p[1]; })};
  }
  // The largest elements give exactly 1, which would swallow a small rest.
  auto sumOf = [&](function_ref<Scalar(Point &)> term) {
    return reduceBy(net, Reduction::Sum, map(net, float32, centred, term),
                    axes);
  };
  Tensor ones = sumOf([](Point &p) { return equal(p[0], 0).to(float32); });
  Tensor rest = sumOf([](Point &p) {
    return select(equal(p[0], 0), 0, p[0].apply<math::ExpOp>());
  });
  Tensor logSum = map(net, float32, {ones, rest}, [](Point &p) {
    return (p[0] - 1 + p[1]).apply<math::Log1pOp>();
  });
  return {map(net, float32, {centred, logSum},
              [](Point &p) { return p[0] - p[1]; })};
}

static Tensors importCumSum(Node &node) {
  Net &net = node.net;
  int64_t axis = normalizeAxis(net.requireStatic(node.extent(1), "the axis"),
                               node[0].rank());
  bool isReverse = node.getFlag("reverse"),
       isExclusive = node.getFlag("exclusive");
  Integers order = node.numeric(0).memoryOrder();
  Tensor x = (isReverse ? node[0].reverse(axis) : node[0]).transpose(order);
  int64_t along = llvm::find(order, axis) - order.begin();
  Value sums = iterate(
      net, x.shape, net.empty(x.type, x.shape), [&](Point &p, ValueRange all) {
        Scalars place = p.indices(0, x.rank()), before = place;
        before[along] = max(place[along] - 1, 0);
        Scalar isFirst = equal(place[along], 0),
               known = p.load(x.type, all[0], before),
               term = p.read(x, isExclusive ? before : place);
        Scalar sum =
            select(isFirst, isExclusive ? term.number(0) : term, known + term);
        return SmallVector<Value>{p.store(sum, all[0], place)};
      })[0];
  Tensor result = net.adopt(x.type, sums, x.shape)
                      .transpose(invertPermutationVector(order));
  return {isReverse ? result.reverse(axis) : result};
}

Family importer::reductionFamily() {
  static constexpr Operator operators[] = {
      {"CumSum", 2, importCumSum},       {"LogSoftmax", 1, importSoftmax},
      {"ReduceL1", 2, importReduce},     {"ReduceL2", 2, importReduce},
      {"ReduceLogSum", 2, importReduce}, {"ReduceLogSumExp", 2, importReduce},
      {"ReduceMax", 2, importReduce},    {"ReduceMean", 2, importReduce},
      {"ReduceMin", 2, importReduce},    {"ReduceProd", 2, importReduce},
      {"ReduceSum", 2, importReduce},    {"ReduceSumSquare", 2, importReduce},
      {"Softmax", 1, importSoftmax}};
  return {"Reductions", operators};
}

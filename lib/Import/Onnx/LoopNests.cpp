#include "LoopNests.h"

#include "LoopCell.h"
#include "ShapeArithmetic.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

Value importer::toIndex(Scalar integer) {
  if (auto cast = integer.value.getDefiningOp<arith::IndexCastOp>())
    return cast.getIn();
  return integer.builder->createOrFold<arith::IndexCastOp>(
      integer.builder->getIndexType(), integer.value);
}

Scalar Point::evaluate(AffineExpr expr) const {
  return {&net.builder,
          arith::IndexCastOp::create(net.builder, net.builder.getI64Type(),
                                     net.apply(expr.replaceDims(axes), loops)),
          int64};
}

Scalar Point::index(int64_t axis) const {
  return evaluate(getAffineDimExpr(axis, net.context()));
}

Scalars Point::indices(int64_t firstAxis, int64_t endAxis) const {
  Scalars all;
  for (int64_t axis = firstAxis; axis < endAxis; ++axis)
    all.push_back(index(axis));
  return all;
}

Scalar Point::load(const ElementType *type, Value tensor,
                   ArrayRef<Scalar> indices) const {
  return {&net.builder,
          tensor::ExtractOp::create(net.builder, tensor,
                                    llvm::map_to_vector(indices, toIndex)),
          type};
}

Value Point::store(Scalar element, Value tensor,
                   ArrayRef<Scalar> indices) const {
  return tensor::InsertOp::create(net.builder, element.value, tensor,
                                  llvm::map_to_vector(indices, toIndex));
}

static Scalar extract(Net &net, const Tensor &tensor, ValueRange indices) {
  auto position = llvm::map_to_vector(
      tensor.index, [&](AffineExpr expr) { return net.apply(expr, indices); });
  return {
      &net.builder,
      tensor::ExtractOp::create(net.builder, net.storageOf(tensor), position),
      tensor.type};
}

Scalar Point::read(const Tensor &tensor, ArrayRef<Scalar> indices) const {
  return extract(net, tensor, llvm::map_to_vector(indices, toIndex));
}

namespace {
/// The loops that cover a shape. An axis of one element has none, and one that
/// a reshape merged has several, so that no index needs a division.
class Nest {
public:
  Nest(Net &net, ArrayRef<Tensor> operands, ArrayRef<int64_t> reduced);
  void followMemory();
  /// `initial` is empty, or has a scalar for each result.
  Tensors build(ArrayRef<const ElementType *> types, ArrayRef<Tensor> initial,
                function_ref<Scalars(Point &)> body);

private:
  struct Loop {
    int64_t axis;
    AffineExpr extent;
    /// What one iteration adds to the index along `axis`.
    int64_t stride;
  };

  Shape extents() const {
    return llvm::map_to_vector(loops,
                               [](const Loop &loop) { return loop.extent; });
  }
  Shape axesFromLoops() const;
  Tensor overLoops(const Tensor &operand) const {
    return operand.view(extents(), axesFromLoops());
  }
  bool isReduced(const Loop &loop) const {
    return llvm::is_contained(reduced, loop.axis);
  }
  bool splitOneLoop();
  Tensor viewResult(const Tensor &stored) const;

  Net &net;
  Tensors operands;
  ArrayRef<int64_t> reduced;
  Shape shape;
  SmallVector<Loop> loops;
};
} // namespace

static bool dividesLoops(const Tensor &operand) {
  bool divides = false;
  for (AffineExpr index : operand.index)
    index.walk([&](AffineExpr part) {
      divides |=
          part.getKind() == AffineExprKind::Mod && !part.isSymbolicOrConstant();
    });
  return divides;
}

Nest::Nest(Net &net, ArrayRef<Tensor> given, ArrayRef<int64_t> reduced)
    : net(net), reduced(reduced) {
  shape = net.broadcastShapes(
      llvm::map_to_vector(given, [](const Tensor &one) { return one.shape; }));
  for (const Tensor &operand : given)
    operands.push_back(operand.broadcast(shape));
  for (auto [axis, extent] : llvm::enumerate(shape))
    if (extent != 1)
      loops.push_back({static_cast<int64_t>(axis), extent, 1});
  while (splitOneLoop())
    ;
  // A factor is read many times, so a reshape that no split undoes is made
  // once.
  for (auto [operand, own] : llvm::zip(operands, given))
    if (!reduced.empty() && !own.storage->constant && own.shape != shape &&
        dividesLoops(overLoops(operand)))
      operand = Tensor::ofValue(own.type, materialize(net, own), own.shape)
                    .broadcast(shape);
}

Shape Nest::axesFromLoops() const {
  Shape axes(shape.size(), net.number(0));
  for (auto [position, loop] : llvm::enumerate(loops))
    axes[loop.axis] = axes[loop.axis] +
                      getAffineDimExpr(position, net.context()) * loop.stride;
  return axes;
}

bool Nest::splitOneLoop() {
  std::optional<std::pair<unsigned, int64_t>> split;
  for (const Tensor &operand : operands)
    for (AffineExpr index : overLoops(operand).index)
      index.walk([&](AffineExpr part) {
        if (part.getKind() != AffineExprKind::FloorDiv &&
            part.getKind() != AffineExprKind::Mod)
          return;
        auto loop = dyn_cast<AffineDimExpr>(
            llvm::cast<AffineBinaryOpExpr>(part).getLHS());
        int64_t divisor =
            constantOf(llvm::cast<AffineBinaryOpExpr>(part).getRHS())
                .value_or(0);
        int64_t extent =
            loop ? constantOf(loops[loop.getPosition()].extent).value_or(0) : 0;
        if (divisor > 1 && extent > divisor && extent % divisor == 0)
          split = {loop.getPosition(), divisor};
      });
  if (!split || loops.size() >= 12)
    return false;
  auto [position, divisor] = *split;
  Loop outer = loops[position];
  loops[position].extent = net.number(divisor);
  loops.insert(
      loops.begin() + position,
      {outer.axis, outer.extent.floorDiv(divisor), outer.stride * divisor});
  return true;
}

void Nest::followMemory() {
  auto weightOf = [&](const Tensor &operand) {
    double elements = 1;
    for (const Loop &loop : loops)
      if (operand.dependsOn(loop.axis))
        elements *= static_cast<double>(constantOf(loop.extent).value_or(16));
    // Constants are laid out to suit the loops.
    return operand.storage->constant ? 0 : elements;
  };
  const Tensor &largest =
      *llvm::max_element(operands, [&](const Tensor &a, const Tensor &b) {
        return weightOf(a) < weightOf(b);
      });
  if (weightOf(largest) == 0)
    return;
  Tensor leader = overLoops(largest);
  Integers order = leader.memoryOrder();
  // In a product, the other factor's own loops make the result's channels.
  auto *used = llvm::find_if(
      order, [&](int64_t loop) { return leader.dependsOn(loop); });
  constexpr int64_t fewestChannels = 8;
  if (used != order.end() &&
      (isReduced(loops[order.back()]) ||
       (!reduced.empty() &&
        constantOf(loops[order.back()].extent).value_or(fewestChannels) <
            fewestChannels)))
    std::rotate(order.begin(), used, order.end());
  loops = applyPermutation(loops, order);
}

Tensor Nest::viewResult(const Tensor &stored) const {
  Shape resultShape = shape, from;
  for (int64_t axis : reduced)
    resultShape[axis] = net.number(1);
  for (const Loop &loop : loops) {
    AffineExpr index =
        getAffineDimExpr(loop.axis, net.context()).floorDiv(loop.stride);
    if (!isReduced(loop))
      from.push_back(loop.extent * loop.stride == shape[loop.axis]
                         ? index
                         : index % loop.extent);
  }
  return stored.view(resultShape, from);
}

/// A constant as a dense array over just the loops that it varies with.
static Tensor repack(const Tensor &operand) {
  Tensor varying = operand;
  Shape used;
  for (int64_t axis = operand.rank() - 1; axis >= 0; --axis) {
    if (operand.dependsOn(axis))
      used.insert(used.begin(), operand.dim(axis));
    else
      varying = varying.at(axis, operand.number(0));
  }
  if (!varying.isConstant() || operand.index == used ||
      constantOf(varying.size()) > operand.storage->constant->size())
    return operand;
  return Tensor::ofArray(operand.context(), varying.toArray())
      .view(operand.shape, used);
}

/// linalg wants an axis that a plain loop indexes to have that loop's extent.
static bool fitsLinalg(const Tensor &operand) {
  return llvm::all_of_zip(
      operand.index, operand.storage->shape,
      [&](AffineExpr index, AffineExpr extent) {
        bool hasSymbols = false;
        index.walk([&](AffineExpr part) {
          hasSymbols |= isa<AffineSymbolExpr>(part);
        });
        auto loop = dyn_cast<AffineDimExpr>(index);
        return loop ? operand.shape[loop.getPosition()] == extent
                    : !hasSymbols && !llvm::is_contained(operand.shape, 0);
      });
}

/// Lets a sum be vectorised, in another order than the one written.
static void allowReordering(Value sum) {
  auto add = sum.getDefiningOp<arith::AddFOp>();
  // Which zero is the largest does not matter, and costs instructions.
  if (auto *step = sum.getDefiningOp();
      isa_and_present<arith::MaximumFOp, arith::MinimumFOp>(step))
    step->setAttr("fastmath", arith::FastMathFlagsAttr::get(
                                  sum.getContext(), arith::FastMathFlags::nsz));
  if (!add)
    return;
  add.setFastmath(arith::FastMathFlags::reassoc |
                  arith::FastMathFlags::contract);
  if (auto multiply = add.getRhs().getDefiningOp<arith::MulFOp>())
    multiply.setFastmath(arith::FastMathFlags::contract);
}

Tensors Nest::build(ArrayRef<const ElementType *> types,
                    ArrayRef<Tensor> initial,
                    function_ref<Scalars(Point &)> body) {
  rnnc::Builder &builder = net.builder;
  auto mapOf = [&](ArrayRef<AffineExpr> index) {
    return AffineMap::get(loops.size(), 0, index, net.context());
  };
  Shape stored, storedIndex;
  SmallVector<utils::IteratorType> iterators;
  for (auto [position, loop] : llvm::enumerate(loops)) {
    iterators.push_back(isReduced(loop) ? utils::IteratorType::reduction
                                        : utils::IteratorType::parallel);
    if (!isReduced(loop)) {
      stored.push_back(loop.extent);
      storedIndex.push_back(builder.getAffineDimExpr(position));
    }
  }

  SmallVector<Value> inputs, outputs;
  SmallVector<AffineMap> maps;
  Shape bounded = storedIndex;
  for (Tensor &operand : operands) {
    operand = repack(overLoops(operand));
    if (fitsLinalg(operand)) {
      inputs.push_back(net.storageOf(operand));
      maps.push_back(mapOf(operand.index));
      bounded.append(operand.index);
    }
  }
  // A loop takes its extent from an operand, if need be from one that is
  // unread.
  for (auto [position, loop] : llvm::enumerate(loops)) {
    if (!llvm::is_contained(bounded, builder.getAffineDimExpr(position))) {
      inputs.push_back(net.empty(boolean, loop.extent));
      maps.push_back(mapOf(builder.getAffineDimExpr(position)));
    }
  }
  for (auto [index, type] : llvm::enumerate(types)) {
    outputs.push_back(initial.empty() ? net.empty(type, stored)
                                      : fill(net, initial[index], stored));
    maps.push_back(mapOf(storedIndex));
  }

  auto generic =
      linalg::GenericOp::create(builder, ValueRange(outputs).getTypes(), inputs,
                                outputs, maps, iterators);
  {
    OpBuilder::InsertionGuard guard(builder);
    Block *block = builder.createBlock(&generic.getRegion());
    for (Value operand : generic->getOperands())
      block->addArgument(getElementTypeOrSelf(operand), builder.getLoc());
    Point point{net, {}, {}, axesFromLoops()};
    for (size_t loop = 0; loop < loops.size(); ++loop)
      point.loops.push_back(linalg::IndexOp::create(builder, loop));
    unsigned next = 0;
    for (const Tensor &operand : operands)
      point.elements.push_back(
          fitsLinalg(operand)
              ? Scalar{&builder, block->getArgument(next++), operand.type}
              : extract(net, operand, point.loops));
    for (auto [argument, type] :
         llvm::zip(block->getArguments().take_back(types.size()), types))
      point.elements.push_back({&builder, argument, type});
    auto results = llvm::map_to_vector(
        body(point), [](Scalar result) { return result.value; });
    if (!initial.empty())
      allowReordering(results[0]);
    linalg::YieldOp::create(builder, results);
  }
  Tensors results;
  for (auto [result, type] : llvm::zip(generic.getResults(), types))
    results.push_back(viewResult(net.adopt(type, result, stored)));
  return results;
}

Value importer::fill(Net &net, const Tensor &scalar,
                     ArrayRef<AffineExpr> shape) {
  Value empty = net.empty(scalar.type, shape);
  std::optional<double> number =
      scalar.type == float32 ? scalar.toNumber() : std::nullopt;
  Value element =
      number ? arith::ConstantOp::create(
                   net.builder, net.builder.getF32FloatAttr(float(*number)))
             : extract(net, scalar.reshape({}), {}).value;
  return linalg::FillOp::create(net.builder, element, empty).getResult(0);
}

Tensor importer::map(Net &net, const ElementType *type,
                     ArrayRef<Tensor> operands,
                     function_ref<Scalar(Point &)> body) {
  if (net.cell && net.cell->varies(operands))
    return net.cell->map(type, operands, body);
  return generate(net, type, operands, body);
}

Tensor importer::cast(Net &net, const Tensor &tensor, const ElementType *type) {
  if (type == tensor.type)
    return tensor;
  if (type == float32 && tensor.asFloat)
    return *tensor.asFloat;
  // Exporters pass sizes through int32 and float32, and back.
  if (tensor.storage->extents)
    if (Tensor sizes = castExtents(net, tensor, type))
      return sizes;
  return map(net, type, tensor, [&](Point &p) { return p[0].to(type); });
}

Tensor importer::generate(Net &net, const ElementType *type,
                          ArrayRef<Tensor> operands,
                          function_ref<Scalar(Point &)> body) {
  Nest nest(net, operands, {});
  nest.followMemory();
  return nest.build(type, {},
                    [&](Point &point) { return Scalars{body(point)}; })[0];
}

Tensor importer::generateInOrder(Net &net, const ElementType *type,
                                 ArrayRef<Tensor> operands,
                                 function_ref<Scalar(Point &)> body) {
  return Nest(net, operands, {}).build(type, {}, [&](Point &point) {
    return Scalars{body(point)};
  })[0];
}

Tensors importer::reduce(Net &net, ArrayRef<Tensor> operands,
                         ArrayRef<int64_t> axes, ArrayRef<Tensor> initial,
                         function_ref<Scalars(Point &)> body, Order order) {
  Nest nest(net, operands, axes);
  if (order == Order::OfOperands)
    nest.followMemory();
  return nest.build(
      llvm::map_to_vector(initial, [](const Tensor &one) { return one.type; }),
      initial, body);
}

SmallVector<Value>
importer::iterate(Net &net, ArrayRef<AffineExpr> shape, ValueRange initial,
                  function_ref<SmallVector<Value>(Point &, ValueRange)> body) {
  OpBuilder::InsertionGuard guard(net.builder);
  Point point{net};
  auto nestFrom = [&](size_t axis, ValueRange carried,
                      auto &self) -> SmallVector<Value> {
    if (axis == shape.size())
      return body(point, carried);
    auto loop = scf::ForOp::create(net.builder, net.valueOf(net.number(0)),
                                   net.valueOf(shape[axis]),
                                   net.valueOf(net.number(1)), carried);
    net.builder.setInsertionPointToStart(loop.getBody());
    point.loops.push_back(loop.getInductionVar());
    point.axes.push_back(net.builder.getAffineDimExpr(axis));
    SmallVector<Value> results = self(axis + 1, loop.getRegionIterArgs(), self);
    net.builder.setInsertionPointToEnd(loop.getBody());
    scf::YieldOp::create(net.builder, results);
    return loop.getResults();
  };
  return nestFrom(0, initial, nestFrom);
}

static Tensor copy(Net &net, const Tensor &tensor) {
  return Nest(net, tensor, {}).build(tensor.type, {}, [](Point &point) {
    return Scalars{point[0]};
  })[0];
}

Tensor importer::compact(Net &net, const Tensor &tensor) {
  if (tensor.isDense())
    return tensor;
  return tensor.isConstant() ? Tensor::ofArray(net.context(), tensor.toArray())
                             : copy(net, tensor);
}

static Value buildReshape(Net &net, Value value, ArrayRef<AffineExpr> shape) {
  auto from = llvm::cast<RankedTensorType>(value.getType());
  RankedTensorType to = from.clone(typeShape(shape));
  bool isScalar = from.getRank() == 0 || to.getRank() == 0;
  auto allAxes = [&](RankedTensorType type) {
    return SmallVector<ReassociationIndices>(
        !isScalar, llvm::to_vector<2>(llvm::seq(type.getRank())));
  };
  if (from.getRank() > (isScalar ? 0 : 1))
    value = tensor::CollapseShapeOp::create(net.builder, value, allAxes(from));
  if (from.hasStaticShape() != to.hasStaticShape())
    value = tensor::CastOp::create(net.builder,
                                   to.clone(to.hasStaticShape()
                                                ? to.getNumElements()
                                                : ShapedType::kDynamic),
                                   value);
  if (to.getRank() > (isScalar ? 0 : 1))
    value = tensor::ExpandShapeOp::create(net.builder, to, value, allAxes(to),
                                          net.mixedValuesOf(shape));
  return value;
}

Value importer::materialize(Net &net, const Tensor &tensor) {
  if (llvm::is_contained(tensor.shape, 0))
    return net.empty(tensor.type, tensor.shape);
  if (tensor.isConstant() && !tensor.isDense())
    return net.storageOf(Tensor::ofArray(net.context(), tensor.toArray()));
  if (tensor.isConstant() && tensor.storage->shape != tensor.shape)
    return net.storageOf(Tensor(
        tensor.type, {net.context(), tensor.shape, tensor.storage->constant}));
  Tensor dense = compact(net, tensor);
  Value value = net.storageOf(dense);
  return dense.storage->shape == tensor.shape
             ? value
             : buildReshape(net, value, tensor.shape);
}

void importer::requireAll(Net &net, const Tensor &condition,
                          const Twine &problem) {
  Tensor holds =
      reduce(net, condition, llvm::to_vector(llvm::seq(condition.rank())),
             net.scalar(boolean, 1),
             [](Point &p) { return Scalars{both(p[0], p[1])}; })[0]
          .reshape({});
  if (holds.toNumber() == 0)
    refuse("{0}", problem.str());
  if (holds.isConstant())
    return;
  if (net.branchTaken)
    holds = map(net, boolean, {holds, net.branchTaken},
                [](Point &p) { return either(p[0], negate(p[1])); });
  rnn::RequireOp::create(net.builder, materialize(net, holds),
                         (net.place + ": " + problem).str());
}

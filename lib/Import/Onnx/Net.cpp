#include "Net.h"

#include "Advice.h"
#include "Limits.h"
#include "LoopCell.h"
#include "rnnc/Interpreter/Interpreter.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

Net::Net(func::FuncOp function, Clamps &clamps)
    : builder(function.getLoc(), function.getContext()), clamps(clamps),
      body(*function.addEntryBlock()) {
  builder.setInsertionPointToEnd(&body);
}

std::string Net::describe(ArrayRef<AffineExpr> shape) const {
  auto extents = llvm::map_to_vector(shape, [&](AffineExpr extent) {
    return describeExtent(extent, signature.sizes);
  });
  return "[" + llvm::join(extents, ", ") + "]";
}

static SmallVector<Value> valuesUsedBy(Operation *op) {
  SmallVector<Value> values;
  op->walk([&](Operation *user) {
    for (Value operand : user->getOperands())
      if (operand.getParentBlock() == op->getBlock())
        values.push_back(operand);
  });
  return values;
}

static SetVector<Value> sourcesOf(ArrayRef<Value> values) {
  SetVector<Value> sources(values.begin(), values.end());
  for (size_t i = 0; i < sources.size(); ++i)
    if (Operation *op = sources[i].getDefiningOp())
      sources.insert_range(valuesUsedBy(op));
  return sources;
}

bool Net::isState(const Tensor &tensor) {
  return !states.empty() &&
         llvm::any_of(argumentsBehind(tensor),
                      [&](Value source) { return states.contains(source); });
}

SetVector<Value> Net::argumentsBehind(const Tensor &tensor) {
  SetVector<Value> sources = sourcesOf(storageOf(tensor));
  sources.remove_if([](Value source) { return !isa<BlockArgument>(source); });
  return sources;
}

SetVector<Value> Net::traceFoundSizes(ArrayRef<Value> given) {
  SetVector<Value> sources(given.begin(), given.end());
  for (auto find : llvm::reverse(body.getOps<rnn::FindSizeOp>()))
    if (sources.contains(body.getArgument(find.getIndex())))
      sources.insert_range(sourcesOf(Value(find.getValue())));
  sources.remove_if([](Value source) { return !isa<BlockArgument>(source); });
  return sources;
}

SmallVector<Value> Net::sizeValuesOf(AffineExpr extent) {
  SetVector<Value> used;
  bool isStep = false;
  extent.walk([&](AffineExpr part) {
    if (auto size = dyn_cast<AffineSymbolExpr>(part)) {
      isStep |= size == stepSymbol();
      if (size != stepSymbol())
        used.insert(body.getArgument(size.getPosition()));
    }
  });
  if (isStep)
    refuse("this operator cannot depend on a loop's step in this way");
  return {used.begin(), used.end()};
}

Value Net::apply(AffineExpr expr, ValueRange dims) {
  SmallVector<Value> operands(dims), sizes = sizeValuesOf(expr);
  DenseMap<AffineExpr, AffineExpr> renumbered;
  for (auto [position, size] : llvm::enumerate(sizes))
    renumbered[getAffineSymbolExpr(
        llvm::cast<BlockArgument>(size).getArgNumber(), context())] =
        getAffineSymbolExpr(position, context());
  operands.append(sizes);
  return builder.createOrFold<affine::AffineApplyOp>(
      AffineMap::get(dims.size(), sizes.size(), expr.replace(renumbered)),
      operands);
}

Value Net::valueOf(AffineExpr extent) {
  if (!extentValues.contains(extent)) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(&body);
    Value value = apply(extent, {});
    extentValues[extent] = value;
  }
  return extentValues[extent];
}

SmallVector<OpFoldResult> Net::mixedValuesOf(ArrayRef<AffineExpr> extents) {
  return llvm::map_to_vector(extents, [&](AffineExpr extent) -> OpFoldResult {
    if (std::optional<int64_t> known = constantOf(extent))
      return builder.getIndexAttr(*known);
    return valueOf(extent);
  });
}

Value Net::buildExtents(const Tensor &tensor) {
  Type element = tensor.type->toMlir(context());
  auto elements = llvm::map_to_vector(
      *tensor.storage->extents, [&](AffineExpr extent) -> Value {
        Scalar number{&builder,
                      arith::IndexCastOp::create(builder, builder.getI64Type(),
                                                 apply(extent, {})),
                      int64};
        return (tensor.type == boolean ? less(0, number)
                                       : number.to(tensor.type))
            .value;
      });
  return tensor::FromElementsOp::create(
      builder, RankedTensorType::get(typeShape(tensor.storage->shape), element),
      elements);
}

Value Net::storageOf(const Tensor &tensor) {
  Storage &storage = *tensor.storage;
  if (!storage.value) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(&body);
    storage.value =
        storage.constant
            ? buildConstant(builder, builder.getLoc(), storage.constant,
                            *staticShape(storage.shape))
            : buildExtents(tensor);
  }
  if (storage.value.getParentBlock() != &body)
    refuse("this operator cannot stand in a cell");
  return storage.value;
}

Value Net::empty(const ElementType *type, ArrayRef<AffineExpr> shape) {
  return tensor::EmptyOp::create(builder, mixedValuesOf(shape),
                                 type->toMlir(context()));
}

bool Net::followsFromConstants(Value value) const {
  SetVector<Value> sources;
  sources.insert(value);
  for (size_t i = 0; i < sources.size(); ++i) {
    Operation *op = sources[i].getDefiningOp();
    if (!op || runTimeValues.contains(sources[i]))
      return false;
    sources.insert_range(valuesUsedBy(op));
  }
  return true;
}

Tensor Net::adopt(const ElementType *type, Value value, Shape shape) {
  // Larger ones are left for run time, which is much quicker.
  constexpr int64_t mostFolded = 1 << 24;
  Tensor tensor = Tensor::ofValue(type, value, std::move(shape));
  int64_t size = constantOf(tensor.size()).value_or(maxElements);
  std::optional<int64_t> steps;
  if (size <= mostFolded && followsFromConstants(value))
    steps = stepsToFold(llvm::map_to_vector(
        sourcesOf(value), [](Value source) { return source.getDefiningOp(); }));
  if (!steps) {
    runTimeValues.insert(value);
    return tensor;
  }
  Budget::current().spendSteps(*steps);
  Budget::current().spendBytes(size * type->bytes);
  return Tensor::ofArray(context(), orRefuse(interpretConstant(value, type)));
}

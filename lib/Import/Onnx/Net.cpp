#include "Net.h"

#include "Limits.h"
#include "LoopCell.h"
#include "rnnc/Interpreter/Interpreter.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

Net::Net(func::FuncOp function)
    : builder(function.getLoc(), function.getContext()),
      body(*function.addEntryBlock()) {
  builder.setInsertionPointToEnd(&body);
}

std::string Net::describe(ArrayRef<AffineExpr> shape) const {
  auto extents = llvm::map_to_vector(shape, [&](AffineExpr extent) {
    return describeExtent(extent, signature.sizes);
  });
  return "[" + llvm::join(extents, ", ") + "]";
}

void Net::requireAtLeast(AffineExpr extent, AffineExpr least,
                         const Twine &what) {
  AffineExpr slack = simplify(extent - least);
  if (isNonNegative(slack) ||
      llvm::any_of(signature.requirements, [&](const auto &known) {
        return known.nonNegative == slack;
      }))
    return;
  std::string message =
      llvm::formatv("{0} is {1}, and must be at least {2}", what.str(),
                    describeExtent(extent, signature.sizes),
                    describeExtent(least, signature.sizes));
  if (constantOf(slack))
    refuse("{0}", message);
  if (cell && slack.isFunctionOfSymbol(signature.sizes.size())) {
    cell->requirements.emplace_back(slack, what.str());
    return;
  }
  sizeValuesOf(slack);
  signature.requirements.push_back({slack, place + ": " + message});
}

void Net::requireEqual(AffineExpr actual, AffineExpr expected,
                       const Twine &what) {
  if (areEqual(actual, expected))
    return;
  std::string message =
      llvm::formatv("{0} is {1}, and must be {2}", what.str(),
                    describeExtent(actual, signature.sizes),
                    describeExtent(expected, signature.sizes));
  if (constantOf(simplify(actual - expected)))
    refuse("{0}", message);
  sizeValuesOf(actual - expected);
  for (auto [one, other] :
       {std::pair(actual, expected), std::pair(expected, actual)}) {
    auto size = dyn_cast<AffineSymbolExpr>(one),
         earlier = dyn_cast<AffineSymbolExpr>(other);
    if (size && constantOf(other))
      throw SizeFound{signature.sizes[size.getPosition()], *constantOf(other)};
    if (size && earlier && earlier.getPosition() < size.getPosition())
      throw SizeFound{signature.sizes[size.getPosition()],
                      signature.sizes[earlier.getPosition()]};
  }
  signature.requirements.push_back({actual - expected, place + ": " + message});
  signature.requirements.push_back({expected - actual, place + ": " + message});
}

void Net::requireShape(const Tensor &tensor, ArrayRef<AffineExpr> shape,
                       const Twine &name) {
  if (!llvm::equal(tensor.shape, shape, [](AffineExpr a, AffineExpr b) {
        return constantOf(simplify(a - b)).value_or(0) == 0;
      }))
    refuse("{0} has the shape {1}, and must have {2}", name.str(),
           describe(tensor.shape), describe(shape));
  for (auto [axis, extent] : llvm::enumerate(shape))
    requireEqual(tensor.shape[axis], extent,
                 "axis " + Twine(axis) + " of " + name);
}

Shape Net::broadcastShapes(ArrayRef<Shape> shapes) {
  Shape result;
  for (const Shape &shape : shapes) {
    if (shape.size() > result.size())
      result.insert(result.begin(), shape.size() - result.size(), number(1));
    for (auto [extent, common] :
         llvm::zip(llvm::reverse(shape), llvm::reverse(result))) {
      if (common == 1)
        common = extent;
      else if (extent != 1 && !areEqual(extent, common))
        requireEqual(extent, common,
                     "in broadcasting " + describe(shape) + " to " +
                         describe(result) + ", an axis");
    }
  }
  return result;
}

int64_t Net::requireStatic(AffineExpr extent, const Twine &what) {
  if (!constantOf(extent))
    refuse("{0} must be known when compiling; {1}", what.str(),
           adviceToFix(sizeValuesOf(extent)));
  return *constantOf(extent);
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
         llvm::any_of(sourcesOf(storageOf(tensor)),
                      [&](Value source) { return states.contains(source); });
}

std::string Net::adviceToFix(ArrayRef<Value> values) {
  SetVector<Value> sources = sourcesOf(values);
  SmallVector<std::string> flags;
  for (auto [input, argument] :
       llvm::zip(signature.inputs,
                 body.getArguments().drop_front(signature.sizes.size()))) {
    bool hasOpenSize = llvm::any_of(input.shape, [&](AffineExpr extent) {
      return !constantOf(extent) && sources.contains(valueOf(extent));
    });
    if (sources.contains(argument))
      flags.push_back("--const " + input.name + "=VALUE");
    if (hasOpenSize)
      flags.push_back(
          "--shape " + input.name + "=" +
          llvm::join(llvm::map_range(input.shape,
                                     [](AffineExpr extent) {
                                       return constantOf(extent)
                                                  ? std::to_string(
                                                        *constantOf(extent))
                                                  : "?";
                                     }),
                     "x"));
  }
  return "pass " + llvm::join(flags, " and ");
}

std::string Net::adviceToFix(const Tensor &tensor) {
  return adviceToFix(storageOf(tensor));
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
  if (tensor.type == float64)
    refuse("float64 is not supported; convert the model to float32");
  if (!storage.value) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(&body);
    storage.value = storage.constant ? buildConstant(builder, builder.getLoc(),
                                                     *storage.constant)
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

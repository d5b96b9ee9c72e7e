#include "Tensor.h"

#include "Limits.h"
#include "rnnc/Runtime/Program.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

static void checkLimits(ArrayRef<AffineExpr> shape) {
  if (shape.size() > maxRank)
    refuse("a tensor has {0} axes, above the limit of {1}", shape.size(),
           maxRank);
  auto known = llvm::map_to_vector(
      shape, [](AffineExpr extent) { return constantOf(extent).value_or(1); });
  if (!countElements(known))
    refuse("the shape {0} is negative, or above the limit of 2^31 elements",
           describeShape(known));
  llvm::for_each(shape, checkMagnitude);
}

Tensor::Tensor(const ElementType *type, Storage given)
    : type(type), shape(given.shape),
      storage(std::make_shared<Storage>(std::move(given))) {
  checkLimits(shape);
  for (AffineExpr axis : dims())
    index.push_back(simplify(axis, shape));
}

Tensor Tensor::ofArray(MLIRContext *context,
                       std::shared_ptr<const Array> array) {
  const ElementType *type = array->type;
  Shape shape = getAffineConstantExprs(array->shape, context);
  return {type, {context, shape, std::move(array)}};
}

Tensor Tensor::ofNumber(MLIRContext *context, const ElementType *type,
                        double number) {
  Array array(type, {});
  array.setFloat(0, number);
  return ofArray(context, array);
}

Tensor Tensor::ofExtents(MLIRContext *context, const ElementType *type,
                         ArrayRef<int64_t> shape, Shape extents) {
  std::optional<Integers> numbers = staticShape(extents);
  if (!numbers)
    return {type,
            {context, getAffineConstantExprs(shape, context), nullptr,
             std::move(extents)}};
  Array array(type, shape);
  for (auto [i, number] : llvm::enumerate(*numbers))
    array.setInt(i, number);
  return ofArray(context, array);
}

Tensor Tensor::ofValue(const ElementType *type, Value value, Shape shape) {
  return {type,
          {value.getContext(), std::move(shape), nullptr, std::nullopt, value}};
}

Shape Tensor::dims() const {
  return llvm::map_to_vector(llvm::seq(rank()),
                             [&](int64_t axis) { return dim(axis); });
}

bool Tensor::dependsOn(int64_t axis) const {
  return llvm::any_of(
      index, [&](AffineExpr expr) { return expr.isFunctionOfDim(axis); });
}

static bool hasSymbols(ArrayRef<AffineExpr> exprs) {
  bool found = false;
  for (AffineExpr expr : exprs)
    expr.walk([&](AffineExpr part) { found |= isa<AffineSymbolExpr>(part); });
  return found;
}

Integers Tensor::memoryOrder() const {
  // An axis that the elements ignore goes outermost.
  SmallVector<std::pair<int64_t, int64_t>> keys(rank(), {-1, 0});
  for (auto [position, expr] : llvm::enumerate(index)) {
    for (int64_t axis = 0; axis < rank(); ++axis) {
      if (!expr.isFunctionOfDim(axis))
        continue;
      Shape origin(rank(), number(0)), next = origin;
      next[axis] = number(1);
      auto stride = constantOf(
          simplify(expr.replaceDims(next) - expr.replaceDims(origin)));
      keys[axis] = {position, -std::abs(stride.value_or(maxElements))};
    }
  }
  auto order = llvm::to_vector(llvm::seq(rank()));
  llvm::stable_sort(order,
                    [&](int64_t a, int64_t b) { return keys[a] < keys[b]; });
  return order;
}

bool Tensor::isDense() const {
  return areEqual(size(), product(storage->shape, context())) &&
         Tensor(type, {context(), storage->shape}).reshape(shape).index ==
             index;
}

bool Tensor::isConstant() const {
  return storage->constant && staticShape(shape) && !hasSymbols(index);
}

void Tensor::forEachOffset(function_ref<void(int64_t)> visit) const {
  Integers extents = *staticShape(shape), position(rank());
  if (llvm::is_contained(extents, 0))
    return;
  AffineExpr offset = number(0);
  for (auto [expr, extent] : llvm::zip(index, storage->shape))
    offset = offset * extent + expr;
  offset = simplify(offset, shape);
  constexpr int64_t termsInAStep = 32;
  Budget::current().spendSteps(*countElements(extents) * countTerms(offset) /
                               termsInAStep);
  do
    visit(evaluate(offset, position, {}));
  while (advance(position, extents));
}

Array Tensor::toArray() const {
  Budget::current().spendBytes(*constantOf(size()) * type->bytes);
  Array array(type, *staticShape(shape));
  const std::vector<char> &source = storage->constant->data;
  char *next = array.data.data();
  if (isDense())
    llvm::copy(source, next);
  else
    forEachOffset([&](int64_t offset) {
      next = std::copy_n(&source[offset * type->bytes], type->bytes, next);
    });
  return array;
}

std::optional<Shape> Tensor::toExtents() const {
  constexpr int64_t mostExtents = 1024;
  bool isKnown = storage->extents ||
                 (storage->constant && type->kind != ElementType::Float);
  if (!isKnown || !staticShape(shape) || hasSymbols(index) ||
      constantOf(size()) > mostExtents)
    return std::nullopt;
  Shape elements;
  forEachOffset([&](int64_t offset) {
    elements.push_back(storage->extents
                           ? (*storage->extents)[offset]
                           : number(storage->constant->getInt(offset)));
  });
  return elements;
}

bool Tensor::isAll(AffineExpr extent) const {
  std::optional<Shape> known = Tensor(type, *storage).toExtents();
  return known && llvm::count(*known, extent) == std::ssize(*known);
}

std::optional<double> Tensor::toNumber() const {
  if (!storage->constant || storage->constant->size() == 0)
    return std::nullopt;
  ArrayRef<char> bytes = storage->constant->data;
  if (bytes.drop_front(type->bytes) == bytes.drop_back(type->bytes))
    return storage->constant->getFloat(0);
  return isConstant() && size() == 1 ? std::optional(toArray().getFloat(0))
                                     : std::nullopt;
}

Tensor Tensor::view(Shape newShape, ArrayRef<AffineExpr> from) const {
  checkLimits(newShape);
  Tensor result = *this;
  result.shape = std::move(newShape);
  for (AffineExpr &expr : result.index)
    expr = simplify(expr.replaceDims(from), result.shape);
  for (auto *form : {&result.asFloat, &result.whole, &result.scale})
    if (*form)
      *form = std::make_shared<Tensor>((*form)->view(result.shape, from));
  return result;
}

Tensor Tensor::transpose(ArrayRef<int64_t> order) const {
  return view(applyPermutation(shape, order),
              applyPermutation(dims(), invertPermutationVector(order)));
}

Tensor Tensor::reshape(Shape newShape) const {
  Shape from(rank(), number(0));
  if (llvm::is_contained(shape, 0))
    return view(newShape, from);
  // Each run of old axes that has the size of a run of new ones maps by itself.
  int64_t old = 0, next = 0, newRank = std::ssize(newShape);
  while (old < rank()) {
    int64_t firstOld = old;
    AffineExpr oldSize = shape[old++], newSize = number(1), offset = number(0);
    while (!areEqual(oldSize, newSize) && (old < rank() || next < newRank)) {
      if (next < newRank &&
          (old == rank() || divideExactly(oldSize, newSize))) {
        newSize = newSize * newShape[next];
        offset = offset * newShape[next] + dim(next);
        ++next;
      } else {
        oldSize = oldSize * shape[old++];
      }
    }
    for (int64_t axis = old - 1; axis > firstOld; --axis) {
      from[axis] = offset % shape[axis];
      offset = offset.floorDiv(shape[axis]);
    }
    from[firstOld] = offset;
  }
  return view(newShape, from);
}

Tensor Tensor::flatten(int64_t axis) const {
  return reshape({product(ArrayRef(shape).take_front(axis), context()),
                  product(ArrayRef(shape).drop_front(axis), context())});
}

Tensor Tensor::broadcast(Shape newShape) const {
  Shape from;
  for (int64_t axis = 0; axis < rank(); ++axis)
    from.push_back(shape[axis] == 1
                       ? number(0)
                       : dim(std::ssize(newShape) - rank() + axis));
  return view(newShape, from);
}

Tensor Tensor::slice(int64_t axis, AffineExpr first, AffineExpr count,
                     int64_t step) const {
  Shape newShape = shape, from = dims();
  newShape[axis] = simplify(count);
  from[axis] = dim(axis) * step + first;
  return view(newShape, from);
}

Tensor Tensor::at(int64_t axis, AffineExpr position) const {
  Shape newShape = shape, from = dims();
  newShape.erase(newShape.begin() + axis);
  from.pop_back();
  from.insert(from.begin() + axis, position);
  return view(newShape, from);
}

Tensor Tensor::insertAxis(int64_t axis) const {
  Shape newShape = shape, from = dims();
  newShape.insert(newShape.begin() + axis, number(1));
  from.push_back(dim(rank()));
  from.erase(from.begin() + axis);
  return view(newShape, from);
}

Tensor Tensor::moveAxis(int64_t from, int64_t to) const {
  auto order = llvm::to_vector(llvm::seq(rank()));
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return transpose(order);
}

#include "LoopCell.h"

#include "ShapeArithmetic.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

LoopCell::LoopCell(Net &net, AffineExpr rows, AffineExpr mostSteps,
                   bool tiesRows)
    : net(net), rows(rows), tiesRows(tiesRows), builder(net.builder) {
  if (net.cell)
    refuse("a loop cannot stand in a cell");
  builder.setInsertionPointToEnd(block.get());
  net.cell = this;
  net.facts.step = net.stepSymbol();
  if (mostSteps)
    net.facts.known.push_back(mostSteps - 1 - net.stepSymbol());
}

void LoopCell::close() {
  net.cell = nullptr;
  llvm::erase_if(net.facts.known,
                 [&](AffineExpr fact) { return net.dependsOnStep(fact); });
}

bool LoopCell::varies(ArrayRef<Tensor> tensors) const {
  auto hasStep = [&](AffineExpr expr) { return net.dependsOnStep(expr); };
  return llvm::any_of(tensors, [&](const Tensor &tensor) {
    Storage &storage = *tensor.storage;
    return (storage.value && storage.value.getParentBlock() == block.get()) ||
           llvm::any_of(tensor.index, hasStep) ||
           (storage.extents && llvm::any_of(*storage.extents, hasStep));
  });
}

static Shape withWidth(Shape shape, int64_t width) {
  shape.back() = getAffineConstantExpr(width, shape.back().getContext());
  return shape;
}

Tensor LoopCell::asRows(const Tensor &tensor) {
  Tensor matrix = tensor.rank() == 0 ? tensor.flatten(0)
                                     : tensor.flatten(tensor.rank() - 1);
  int64_t width = net.requireStatic(matrix.shape[1], "the number of channels");
  if (width < 1 || width > rnn::maxWidth)
    refuse("a vector has 1 to {0} channels, not {1}", rnn::maxWidth, width);
  if (matrix.shape[0] != 1 && !areEqual(matrix.shape[0], rows) &&
      (rows == 1 || !tiesRows || constantOf(simplify(matrix.shape[0] - rows))))
    refuse("the shape {0} does not have the loop's rows",
           net.describe(tensor.shape));
  if (matrix.shape[0] != 1)
    net.requireEqual(matrix.shape[0], rows, "the number of rows");
  return matrix.broadcast({rows, matrix.shape[1]});
}

Value LoopCell::addRead(const Tensor &matrix, bool isState) {
  if (matrix.type != float32)
    refuse("a cell works on float32, not {0}", matrix.type->name);
  reads.push_back({matrix, isState});
  return block->addArgument(
      rnn::vectorType(net.context(), *constantOf(matrix.shape[1])),
      builder.getLoc());
}

Scalar LoopCell::vectorOf(const Tensor &tensor) {
  Tensor matrix = asRows(tensor);
  int64_t width = *constantOf(matrix.shape[1]);
  Type type = rnn::vectorType(net.context(), width);
  Value stored = matrix.storage->value;
  if (!stored || stored.getParentBlock() != block.get()) {
    if (std::optional<double> number = matrix.toNumber();
        number && matrix.type != boolean)
      return {&builder, buildNumber(builder, type, *number), float32};
    if (matrix.type != boolean)
      return {&builder, addRead(matrix, false), float32};
    if (matrix.storage->extents) {
      Tensor flags = castExtents(net, matrix, float32);
      return Scalar{&builder, addRead(flags, false), float32}.to(boolean);
    }
    net.storageOf(matrix);
    Tensor whole = cast(net, Tensor(boolean, *matrix.storage), float32);
    return Scalar{&builder,
                  addRead(whole.view(matrix.shape, matrix.index), false),
                  float32}
        .to(boolean);
  }
  std::optional<int64_t> fixed = constantOf(matrix.index[1]);
  std::optional<int64_t> offset =
      fixed
          ? fixed
          : constantOf(simplify(matrix.index[1] - matrix.dim(1), matrix.shape));
  if ((matrix.storage->shape[0] != 1 &&
       matrix.index[0] != simplify(matrix.dim(0), matrix.shape)) ||
      !offset)
    refuse("a cell cannot reorder rows or channels");
  Scalar vector{&builder, stored, matrix.type};
  if (width == rnn::widthOf(stored) && (!fixed || width == 1))
    return vector;
  vector = vector.to(float32);
  vector.value = buildSlice(builder, vector.value, *offset, fixed ? 1 : width);
  if (fixed && width > 1)
    vector.value = rnn::BroadcastOp::create(builder, type, vector.value);
  return vector.to(matrix.type);
}

void LoopCell::requireRows(Value vector, const Shape &shape) const {
  if (!areEqual(product(shape, net.context()), rows * rnn::widthOf(vector)))
    refuse("the shape {0} does not have the loop's rows", net.describe(shape));
}

Tensor LoopCell::wrap(Scalar vector, const Shape &shape) {
  AffineExpr width = net.number(rnn::widthOf(vector.value));
  // A value of one row is computed in every row alike.
  bool isOneRow = areEqual(product(shape, net.context()), width);
  if (!isOneRow)
    requireRows(vector.value, shape);
  return Tensor::ofValue(vector.type, vector.value,
                         {isOneRow ? net.number(1) : rows, width})
      .reshape(shape);
}

Tensor LoopCell::map(const ElementType *type, ArrayRef<Tensor> operands,
                     function_ref<Scalar(Point &)> body) {
  Shape shape = net.broadcastShapes(llvm::map_to_vector(
      operands, [](const Tensor &one) { return one.shape; }));
  Point point{net};
  for (const Tensor &operand : operands) {
    for (const ElementType *used : {type, operand.type})
      if (used != float32 && used != boolean)
        refuse("a cell works on float32, not {0}", used->name);
    point.elements.push_back(vectorOf(operand.broadcast(shape)));
  }
  return wrap(body(point), shape);
}

Tensor LoopCell::concatenate(ArrayRef<Tensor> parts, int64_t axis) {
  if (axis != parts[0].rank() - 1 || parts[0].type != float32)
    refuse("a cell can only concatenate float32 channels");
  Value all =
      buildConcat(builder, llvm::map_to_vector(parts, [&](const Tensor &part) {
                    return vectorOf(part).value;
                  }));
  return wrap({&builder, all, float32},
              withWidth(parts[0].shape, rnn::widthOf(all)));
}

Tensor LoopCell::reduce(rnn::Reduction kind, const Tensor &x,
                        ArrayRef<int64_t> axes) {
  if (x.type != float32 || llvm::any_of(axes, [&](int64_t axis) {
        return axis < x.rank() - 1 && x.shape[axis] != 1;
      }))
    refuse("a cell can only reduce float32 channels");
  Value result = rnn::ReduceOp::create(
      builder, rnn::vectorType(net.context(), 1), kind, vectorOf(x).value);
  return wrap({&builder, result, float32}, withWidth(x.shape, 1));
}

Tensor LoopCell::applyLinear(ArrayRef<Linear> parts) {
  const Linear &part = parts[0];
  if (parts.size() > 1 || part.weights.rank() != 2)
    refuse("a convolution cannot stand in a cell");
  int64_t width = *constantOf(part.weights.shape[0]);
  Value vector = vectorOf(part.x).value;
  Scalar result{
      &builder,
      rnn::MatvecOp::create(builder, rnn::vectorType(net.context(), width),
                            materialize(net, part.weights), 0, 0, vector),
      float32};
  return wrap(part.bias ? result + vectorOf(part.bias) : result,
              withWidth(part.x.shape, width));
}

Tensor LoopCell::addState(const Tensor &initial) {
  Value state = addRead(asRows(initial), true);
  requireRows(state, initial.shape);
  return wrap({&builder, state, float32}, initial.shape);
}

void LoopCell::requireAtEveryStep(AffineExpr slack, AffineExpr steps,
                                  const Twine &what) {
  AffineExpr step = net.stepSymbol();
  if (Facts::Scope inLoop(net.facts, steps - 1 - step); net.facts.proves(slack))
    return;
  // If it is linear in the step, one end decides.
  std::optional<int64_t> slope =
      constantOf(simplify(slack.replace(step, step + 1) - slack));
  if (!slope)
    refuse("an index is not linear in the step");
  AffineExpr least =
      slack.replace(step, *slope < 0 ? steps - 1 : net.number(0));
  net.requireAtLeast(net.facts.choose(steps - 1, least, net.number(0)),
                     net.number(0), "the room left in " + what);
}

/// Computes a number that follows from the step before the loop, for all steps.
Tensor LoopCell::listSteps(const Tensor &number, AffineExpr steps) {
  const Shape &elements = *number.storage->extents;
  if (elements.size() != 1)
    refuse("a cell can take only one number at a time from its step");
  AffineExpr byPlace = elements[0].replace(net.stepSymbol(), number.dim(0));
  return generate(net, float32, net.scalar(float32, 0).broadcast({steps}),
                  [&](Point &p) { return p.evaluate(byPlace).to(float32); })
      .view(number.shape, net.stepSymbol());
}

Tensors LoopCell::finish(AffineExpr steps, ArrayRef<Tensor> nextStates,
                         ArrayRef<Tensor> outputs) {
  SmallVector<Value> yielded, operands, pending, inits;
  for (const Tensor &result : llvm::concat<const Tensor>(nextStates, outputs)) {
    if (result.type != float32)
      refuse("a cell gives float32, not {0}", result.type->name);
    yielded.push_back(vectorOf(result).value);
    requireRows(yielded.back(), result.shape);
  }
  close();
  for (const auto &[slack, what] : requirements)
    requireAtEveryStep(slack, steps, what);

  System system(net, {steps, rows});
  for (const Read &read : reads) {
    bool countsSteps = read.tensor.storage->extents &&
                       varies(Tensor(float32, *read.tensor.storage));
    operands.push_back(
        system.read(countsSteps ? listSteps(read.tensor, steps) : read.tensor));
    if (!read.isState)
      continue;
    inits.push_back(operands.back());
    pending.push_back(system.placeholder(rnn::widthOf(inits.back())));
    operands.back() = rnn::ShiftOp::create(system.builder, pending.back(),
                                           ArrayRef<int64_t>(-1), inits.back());
  }
  ValueRange sequences = buildCell(system.builder, net.nodeName, operands,
                                   std::move(block), yielded)
                             .getResults();
  for (auto [placeholder, sequence, init] :
       llvm::zip(pending, sequences, inits)) {
    resolvePlaceholder(placeholder, sequence);
    system.addFinal(rnn::End::Last, sequence, init);
  }
  for (Value sequence : sequences.drop_front(nextStates.size()))
    system.collect(sequence);
  Tensors results = system.finish();
  for (auto [result, state] : llvm::zip(results, nextStates))
    result = result.reshape(state.shape);
  for (auto [result, output] : llvm::zip(
           MutableArrayRef(results).drop_front(nextStates.size()), outputs)) {
    Shape shape = output.shape;
    shape.insert(shape.begin(), steps);
    result = result.reshape(shape);
  }
  return results;
}

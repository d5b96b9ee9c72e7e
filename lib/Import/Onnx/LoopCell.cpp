#include "LoopCell.h"

#include "IntegerParts.h"
#include "Limits.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

LoopCell::LoopCell(Net &net, Rows rows, AffineExpr mostSteps)
    : net(net), rows(rows), builder(net.builder) {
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

RowSplit LoopCell::splitOf(const Shape &shape, ArrayRef<int64_t> otherAxes) {
  std::optional<RowSplit> split = RowSplit::find(shape, rows.count);
  if (!split && rows.areTied && shape.size() > 1 && rows.count != 1) {
    AffineExpr own = product(ArrayRef(shape).drop_back(), net.context());
    if (!constantOf(simplify(own - rows.count)))
      net.requireEqual(own, rows.count, "the number of rows");
    split = RowSplit::find(shape, own);
    if (split)
      split->rows = rows.count;
  }
  if (!split)
    refuse("the shape {0} does not have the loop's rows", net.describe(shape));
  for (int64_t axis : otherAxes)
    if (split->holdsRows(axis) && shape[axis] != 1)
      refuse("a cell cannot work across its rows, on axis {0} of {1}", axis,
             net.describe(shape));
  return *split;
}

Scalar LoopCell::addReads(const Tensor &matrix, bool isState) {
  Type type = rnn::vectorType(net.context(),
                              checkedWidth(*constantOf(matrix.shape[1])));
  Scalars parts;
  for (int part = 0; part < countParts(matrix.type); ++part) {
    reads.push_back({matrix, part, isState});
    parts.push_back(
        {&builder, block->addArgument(type, builder.getLoc()), float32});
  }
  return joinParts(parts, matrix.type);
}

Scalar LoopCell::moveParts(ArrayRef<Scalar> vectors,
                           function_ref<Value(ValueRange)> move) {
  Scalars parts;
  for (int part = 0; part < countParts(vectors[0].type); ++part)
    parts.push_back(
        {&builder,
         move(llvm::map_to_vector(
             vectors,
             [&](Scalar vector) { return partOf(vector, part).value; })),
         float32});
  return joinParts(parts, vectors[0].type);
}

std::pair<Scalar, AffineExpr> LoopCell::locate(const Tensor &tensor,
                                               const RowSplit &split) {
  Tensor byRow = split.apart(tensor);
  Value stored = tensor.storage->value;
  if (stored && stored.getParentBlock() == block.get()) {
    bool hasSymbols = false;
    byRow.index[1].walk(
        [&](AffineExpr part) { hasSymbols |= isa<AffineSymbolExpr>(part); });
    if ((tensor.storage->shape[0] != 1 &&
         (split.rows == 1 || byRow.index[0] != byRow.dim(0))) ||
        byRow.index[1].isFunctionOfDim(0) || hasSymbols)
      refuse("a cell cannot reorder its rows, or index its values by the step");
    return {{&builder, stored, tensor.type},
            byRow.at(0, net.number(0)).index[1]};
  }
  // Only the axes that it varies along are read.
  AffineExpr place = net.number(0);
  for (int64_t axis = 0; axis < byRow.rank(); ++axis) {
    if (!byRow.dependsOn(axis))
      byRow = byRow.slice(axis, net.number(0), net.number(1));
    else if (axis > 0)
      place = place * byRow.shape[axis] + byRow.dim(axis - 1);
  }
  if (std::optional<double> number = byRow.toNumber();
      number && tensor.type == float32)
    return {{&builder,
             buildNumber(builder, rnn::vectorType(net.context(), 1), *number),
             float32},
            net.number(0)};
  return {addReads(byRow.flatten(1), false), place};
}

Scalar LoopCell::vectorOf(const Tensor &tensor, const RowSplit &split) {
  int64_t width = checkedWidth(split.inner);
  auto [vector, place] = locate(tensor, split);
  std::optional<rnn::Loops> loops;
  std::vector<int64_t> places;
  if (std::optional<rnn::Layout> layout = linearLayoutOf(place, split.inner)) {
    loops = {split.inner, {*layout}};
  } else {
    Budget::current().spendSteps(width);
    for (Integers index(split.inner.size()); std::ssize(places) < width;
         advance(index, split.inner))
      places.push_back(evaluate(place, index, {}));
    loops = loopsThrough(places);
  }
  if (loops && loops->isDense(loops->layouts[0], rnn::widthOf(vector.value)))
    return vector;
  return moveParts(vector, [&](ValueRange part) -> Value {
    if (loops)
      return buildView(builder, part[0], loops->extents, loops->layouts[0]);
    Value indices = buildVector(net.builder, width,
                                [&](int64_t i) { return double(places[i]); });
    return rnn::TakeOp::create(builder, indices.getType(), part[0], indices);
  });
}

Tensor LoopCell::wrap(Scalar vector, const RowSplit &split) {
  // A value of one row is computed in every row alike.
  return split.together(
      Tensor::ofValue(vector.type, vector.value,
                      {split.rows, net.number(rnn::widthOf(vector.value))}));
}

Tensor LoopCell::addState(const Tensor &initial) {
  RowSplit split = splitOf(initial.shape);
  checkedWidth(split.inner);
  return wrap(addReads(split.apart(initial).flatten(1), true), split);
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
  return generate(net, number.type, net.scalar(float32, 0).broadcast({steps}),
                  [&](Point &p) {
                    return number.type == boolean
                               ? less(0, p.evaluate(byPlace))
                               : p.evaluate(byPlace).to(number.type);
                  })
      .view(number.shape, net.stepSymbol());
}

Tensor LoopCell::sourceOf(const Read &read, AffineExpr steps) {
  Tensor source = read.tensor;
  if (source.storage->extents && varies(Tensor(source.type, *source.storage)))
    source = listSteps(source, steps);
  if (source.type == float32)
    return source;
  net.storageOf(source);
  return generate(net, float32, Tensor(source.type, *source.storage),
                  [&](Point &p) { return partOf(p[0], read.part); })
      .view(source.shape, source.index);
}

static void requireKernelOps(Block &body) {
  for (Operation &op : body)
    if (!rnn::belongsInCell(&op) ||
        (isa<math::MathDialect>(op.getDialect()) &&
         getElementTypeOrSelf(op.getResult(0)).isF64()))
      refuse("'{0}' cannot stand in a cell with these types",
             op.getName().getStringRef());
}

Tensors LoopCell::finish(AffineExpr steps, ArrayRef<Tensor> nextStates,
                         ArrayRef<Tensor> outputs, const Tensor &goesOn,
                         const Tensor &starts) {
  Tensors given(nextStates);
  if (goesOn) {
    if (rows.count != 1)
      refuse(
          "its condition depends on data, which needs a batch of a fixed size");
    Tensor count = addState(net.scalar(int64, 0));
    given.push_back(map(int64, count, [](Point &p) { return p[0] + 1; }));
  }
  size_t numStates = given.size();
  llvm::append_range(given, outputs);
  SmallVector<Value> yielded, operands, pending, inits;
  std::vector<RowSplit> splits;
  for (const Tensor &result : given) {
    RowSplit &split = splits.emplace_back(splitOf(result.shape));
    if (split.rows != rows.count)
      refuse("the shape {0} does not have the loop's rows",
             net.describe(result.shape));
    Scalar vector = vectorOf(result, split);
    for (int part = 0; part < countParts(result.type); ++part)
      yielded.push_back(partOf(vector, part).value);
  }
  if (goesOn)
    yielded.push_back(
        negate(vectorOf(goesOn, splitOf(goesOn.shape))).to(float32).value);
  requireKernelOps(*block);
  close();
  for (const auto &[slack, what] : requirements)
    requireAtEveryStep(slack, steps, what);

  System system(net, {steps, rows.count});
  for (const Read &read : reads) {
    operands.push_back(system.read(sourceOf(read, steps)));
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
  for (Value sequence :
       sequences.drop_front(pending.size()).drop_back(bool(goesOn)))
    system.collect(sequence);
  if (goesOn)
    rnn::StopOp::create(system.builder, sequences.back());

  SmallVector<Value> lengths;
  if (starts)
    lengths.push_back(materialize(
        net,
        generate(net, int32, starts.reshape({net.number(1)}), [&](Point &p) {
          return select(p[0], p.evaluate(steps), 0).to(int32);
        })));
  Tensors parts = system.finish(lengths), results;
  ArrayRef<Tensor> remaining = parts;
  for (auto [tensor, split] : llvm::zip(given, splits)) {
    const ElementType *type = tensor.type;
    Tensor whole =
        type == float32
            ? remaining[0]
            : generate(net, type, remaining.take_front(countParts(type)),
                       [&](Point &p) {
                         return joinParts(
                             ArrayRef(p.elements).take_front(countParts(type)),
                             type);
                       });
    remaining = remaining.drop_front(countParts(type));
    results.push_back(split.together(whole));
  }
  if (goesOn)
    std::rotate(&results[numStates - 1], &results[numStates - 1] + 1,
                results.end());
  return results;
}

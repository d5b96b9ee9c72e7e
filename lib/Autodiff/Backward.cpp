#include "Backward.h"
#include "rnn/Recurrence.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::autodiff;

CellDraft::CellDraft(rnnc::Builder &system) : builder(system), system(system) {
  builder.setInsertionPointToEnd(body.get());
}

Value CellDraft::read(Value sequence) {
  Value &argument = arguments[sequence];
  if (!argument)
    argument = body->addArgument(
        rnn::vectorType(builder.getContext(), rnn::widthOf(sequence)),
        builder.getLoc());
  return argument;
}

ValueRange CellDraft::finish(const Twine &name, ValueRange yielded) {
  return buildCell(system, name,
                   llvm::to_vector(llvm::make_first_range(arguments)),
                   std::move(body), yielded)
      .getResults();
}

Value Backward::readTensor(Value tensor, int64_t firstChannel, int64_t width) {
  unsigned rank = forward.getNumAxes() + 2;
  AffineMap whole = AffineMap::getMinorIdentityMap(
      rank, cast<ShapedType>(tensor.getType()).getRank(), builder.getContext());
  AffineExpr channel = builder.getAffineDimExpr(rank - 1);
  return rnn::InputOp::create(
      builder, builder.getType<rnn::SequenceType>(width), tensor, ValueRange(),
      whole.replace(channel, channel + firstChannel, rank, 0));
}

Value Backward::uniform(int64_t width, int number) {
  Value &known = uniforms[{width, number}];
  if (known)
    return known;

  return known = buildUniformInput(
             builder,
             buildNumber(tensors.function,
                         rnn::vectorType(builder.getContext(), width), number),
             forward.getNumAxes());
}

Value Backward::shift(Value sequence, ArrayRef<int64_t> offsets, int sign,
                      Value init) {
  if (llvm::all_of(offsets, [](int64_t offset) { return offset == 0; }))
    return sequence;
  return rnn::ShiftOp::create(
      builder, sequence,
      llvm::map_to_vector(offsets,
                          [&](int64_t offset) { return sign * offset; }),
      init);
}

bool Backward::isReplayed(Value sequence) {
  return forward.getNumAxes() == 1 && sequence.getDefiningOp<rnn::CellOp>() &&
         isExpanded(sequence);
}

/// A forward value in `cell` that is not computed again.
Value Backward::recall(CellDraft &draft, rnn::CellOp cell, Value value) {
  if (auto argument = dyn_cast<BlockArgument>(value))
    return draft.read(
        forwardSequence(cell.getReads()[argument.getArgNumber()]));
  auto yielded = llvm::find(cell.getYielded(), value);
  return draft.read(forwardSequence(
      yielded == cell.getYielded().end()
          ? value
          : cell.getResult(yielded - cell.getYielded().begin())));
}

/// Gives a placeholder, since the state reads itself.
Value Backward::replay(Value sequence) {
  auto cell = sequence.getDefiningOp<rnn::CellOp>();
  Value placeholder = forwardSequences[sequence] =
      buildPlaceholder(builder, rnn::widthOf(sequence));
  CellDraft draft(builder);
  auto recallOwn = [&](Value value) { return recall(draft, cell, value); };
  Value vector =
      CellAdjoint(draft.builder, tensors.function, cell, active,
                  tensors.outside, recallOwn)
          .primal(
              cell.getYielded()[cast<OpResult>(sequence).getResultNumber()]);
  replays.emplace_back(placeholder,
                       draft.finish(cell.getName() + "_again", vector)[0]);
  return placeholder;
}

Value Backward::forwardSequence(Value sequence) {
  if (!sequence || forwardSequences.contains(sequence))
    return forwardSequences.lookup(sequence);
  int64_t width = rnn::widthOf(sequence);
  Value result;
  if (auto shifted = sequence.getDefiningOp<rnn::ShiftOp>()) {
    Value source = forwardSequence(shifted.getSource()),
          init = forwardSequence(shifted.getInit());
    // Its own source may have needed it meanwhile.
    if (forwardSequences.contains(sequence))
      return forwardSequences.lookup(sequence);
    if (int64_t offset = shifted.getOffsets()[0];
        std::abs(offset) == 1 && isReplayed(shifted.getSource())) {
      Value ends = tensors.checkpoints(
          shifted.getSource(), offset < 0 ? rnn::End::Last : rnn::End::First);
      Value from = buildBlockInput(builder, ends, replayedSteps, offset);
      init = rnn::RestartOp::create(builder, replayedSteps, from,
                                    init ? init : uniform(width, 0));
    }
    result = shift(source, shifted.getOffsets(), 1, init);
  } else if (auto input = sequence.getDefiningOp<rnn::InputOp>()) {
    IRMapping mapping = tensors.outside;
    result = builder.clone(*input, mapping)->getResult(0);
  } else {
    result = isReplayed(sequence)
                 ? replay(sequence)
                 : readTensor(tensors.saved(sequence), 0, width);
  }
  return forwardSequences[sequence] = result;
}

static bool isDeferredUse(OpOperand &use) {
  auto product = dyn_cast<rnn::MatvecOp>(use.getOwner());
  return product && CellAdjoint::isDeferred(product);
}

/// Visits the sequences whose sum, each after its product's transpose if it has
/// one, is the adjoint of a cell's read.
void Backward::forEachTerm(OpOperand &read,
                           function_ref<void(Value, rnn::MatvecOp)> visit) {
  Value argument = cast<rnn::CellOp>(read.getOwner())
                       .getBody()
                       ->getArgument(read.getOperandNumber());
  if (adjoints.contains(argument))
    visit(adjoints[argument], nullptr);
  for (Operation &op : *argument.getParentBlock())
    if (auto product = dyn_cast<rnn::MatvecOp>(op);
        product && product.getVector() == argument)
      visit(adjoints.at(product), product);
}

Value Backward::gatherFinal(CellDraft &draft, rnn::FinalOp final,
                            Value gradient) {
  // A shift gives its init just at the end that it runs off.
  int64_t width = rnn::widthOf(final.getSource());
  Value result;
  for (unsigned axis = 0; axis < forward.getNumAxes(); ++axis) {
    SmallVector<int64_t> offsets(forward.getNumAxes());
    offsets[axis] = final.getEnd() == rnn::End::Last ? 1 : -1;
    Value factor = draft.read(
        shift(uniform(width, 0), offsets, 1,
              axis ? uniform(width, 1) : readTensor(gradient, 0, width)));
    result =
        result ? arith::MulFOp::create(draft.builder, result, factor) : factor;
  }
  return result;
}

/// The adjoint of a forward sequence, from all that read it.
Value Backward::gather(CellDraft &draft, Value sequence) {
  Value plain, products;
  auto addReads = [&](Operation *user, Value through,
                      ArrayRef<int64_t> offsets) {
    for (OpOperand &read : user->getOpOperands())
      if (read.get() == through && isa<rnn::CellOp>(user))
        forEachTerm(read, [&](Value term, rnn::MatvecOp product) {
          Value vector = draft.read(shift(term, offsets, -1));
          if (product)
            vector = buildTransposed(
                draft.builder, product,
                tensors.outside.lookup(product.getMatrix()), vector);
          Value &sum = product ? products : plain;
          sum = buildSum(draft.builder, sum, vector);
        });
  };
  // Unshifted reads go first: they are the ones that can leave a recurrence.
  for (Operation *user :
       SetVector<Operation *>(llvm::from_range, sequence.getUsers()))
    addReads(user, sequence, {});
  Value lifted = std::exchange(products, nullptr);
  for (auto shifted : forward.getOps<rnn::ShiftOp>())
    if (shifted.getSource() == sequence)
      for (Operation *user :
           SetVector<Operation *>(llvm::from_range, shifted->getUsers()))
        addReads(user, shifted, shifted.getOffsets());
  for (auto [store, gradient] :
       llvm::zip(forward.getYielded(), tensors.resultGradients)) {
    if (!gradient)
      continue;
    if (auto final = store.getDefiningOp<rnn::FinalOp>()) {
      if (final.getSource() == sequence)
        plain =
            buildSum(draft.builder, plain, gatherFinal(draft, final, gradient));
      continue;
    }
    int64_t channel = 0;
    for (Value source : store.getDefiningOp()->getOperands()) {
      if (source == sequence)
        plain = buildSum(
            draft.builder, plain,
            draft.read(readTensor(gradient, channel, rnn::widthOf(source))));
      channel += rnn::widthOf(source);
    }
  }
  return buildSum(draft.builder, buildSum(draft.builder, lifted, plain),
                  products);
}

/// The sum runs with the cell's adjoint, so that it can join that sweep.
void Backward::addRunningTerm(rnn::CellOp cell, const ParameterTerm &term,
                              Value sequence) {
  int64_t offset =
      rnn::CellGraph(forward).recurrenceOf(cell).directions[0] < 0 ? -1 : 1;
  Value placeholder = buildPlaceholder(builder, rnn::widthOf(sequence));
  CellDraft draft(builder);
  Value before = draft.read(shift(placeholder, offset, 1));
  Value sums =
      draft.finish("d_" + cell.getName(),
                   buildSum(draft.builder, before, draft.read(sequence)))[0];
  resolvePlaceholder(placeholder, sums);
  runningTerms.push_back({term.parameter, term.column, sums,
                          offset < 0 ? rnn::End::Last : rnn::End::First});
}

void Backward::resolveReplays() {
  for (auto [placeholder, sequence] : replays)
    resolvePlaceholder(placeholder, sequence);
}

void Backward::addAdjointOf(rnn::CellOp cell) {
  builder.setLoc(cell.getLoc());
  CellDraft draft(builder);
  auto recallOwn = [&](Value value) { return recall(draft, cell, value); };
  CellAdjoint adjoint(draft.builder, tensors.function, cell, active,
                      tensors.outside, recallOwn);
  adjoint.run(llvm::map_to_vector(cell.getResults(), [&](Value result) {
    return active.contains(result) ? gather(draft, result) : nullptr;
  }));

  SetVector<Value> yielded;
  SmallVector<std::pair<Value, Value>> resolved;
  auto adjointOrZero = [&](Value value) {
    Value vector = adjoint.adjointOf(value);
    return vector ? vector : buildNumber(draft.builder, value.getType(), 0);
  };
  // An operand that is stored already stays a sequence, and needs no copy.
  auto operandOf = [&](rnn::MatvecOp product) {
    if (CellAdjoint::isDeferred(product)) {
      Value read = forwardSequence(
          cell.getReads()[cast<BlockArgument>(product.getVector())
                              .getArgNumber()]);
      if (read.getDefiningOp<rnn::InputOp>())
        return read;
    }
    return adjoint.primal(product.getVector());
  };
  auto isVector = [](Value value) {
    return value && isa<TensorType>(value.getType());
  };
  SmallVector<ParameterTerm> terms;
  SmallVector<Value> values(cell.getBody()->getArguments());
  for (auto product : cell.getOps<rnn::MatvecOp>()) {
    values.push_back(product);
    if (!active.contains(product.getMatrix()) || !adjoint.adjointOf(product))
      continue;
    ParameterTerm &term = terms.emplace_back(
        ParameterTerm{product.getMatrix(), int64_t(product.getRow()),
                      int64_t(product.getColumn()), adjoint.adjointOf(product),
                      operandOf(product)});
    if (product.getTransposed()) {
      std::swap(term.row, term.column);
      std::swap(term.left, term.right);
    }
  }
  for (const CellAdjoint::VectorTerm &term : adjoint.vectorTerms)
    terms.push_back({term.parameter, 0, term.offset, nullptr, term.adjoint});
  for (Value value : values)
    if (adjoints.contains(value))
      yielded.insert(resolved.emplace_back(value, adjointOrZero(value)).second);
  for (const ParameterTerm &term : terms)
    for (Value vector : {term.left, term.right})
      if (isVector(vector))
        yielded.insert(vector);
  SmallVector<TensorTerm> reads;
  for (Operation *op : adjoint.tensorReads) {
    reads.push_back({op, adjoint.primal(op->getOperand(isa<rnn::LookupOp>(op))),
                     adjoint.adjointOf(op->getResult(0))});
    yielded.insert(reads.back().operand);
    yielded.insert(reads.back().adjoint);
  }
  if (yielded.empty())
    return;

  ValueRange results =
      draft.finish("d_" + cell.getName(), yielded.getArrayRef());
  auto sequenceOf = [&](Value vector) {
    return isVector(vector)
               ? results[llvm::find(yielded, vector) - yielded.begin()]
               : vector;
  };
  for (auto [value, vector] : resolved)
    resolvePlaceholder(std::exchange(adjoints[value], sequenceOf(vector)),
                       sequenceOf(vector));
  for (const ParameterTerm &term : terms) {
    // Only a parameter of several axes is as wide as a matrix state.
    if (!term.left && forward.getNumAxes() == 1 &&
        term.parameter.getDefiningOp<tensor::CollapseShapeOp>())
      addRunningTerm(cell, term, sequenceOf(term.right));
    else
      parameterTerms.push_back({term.parameter, term.row, term.column,
                                sequenceOf(term.left), sequenceOf(term.right)});
  }
  for (auto [op, operand, gradient] : reads)
    tensorTerms.push_back({op, sequenceOf(operand), sequenceOf(gradient)});
}

Backward::Backward(rnnc::Builder &builder, rnn::SystemOp forward,
                   const Activity &active, Tensors tensors)
    : builder(builder), forward(forward), active(active), tensors(tensors) {
  // Adjoint cells refer to each other in cycles, as the forward ones do.
  auto addPlaceholder = [&](Value value) {
    adjoints[value] = buildPlaceholder(builder, rnn::widthOf(value));
  };
  for (auto cell : forward.getOps<rnn::CellOp>()) {
    for (Value argument : cell.getBody()->getArguments())
      if (active.contains(argument) &&
          !llvm::all_of(argument.getUses(), isDeferredUse))
        addPlaceholder(argument);
    for (auto product : cell.getOps<rnn::MatvecOp>())
      if (CellAdjoint::isDeferred(product) &&
          active.contains(product.getVector()))
        addPlaceholder(product);
  }
  auto cells = llvm::to_vector(forward.getOps<rnn::CellOp>());
  for (rnn::CellOp cell : llvm::reverse(cells))
    addAdjointOf(cell);
  builder.setLoc(forward.getLoc());
}

Value Backward::gradientOfReads(rnn::InputOp input) {
  CellDraft draft(builder);
  Value sum = gather(draft, input);
  return sum ? draft.finish("d_input", sum)[0] : nullptr;
}

SmallVector<Backward::InitTerm> Backward::termsOfInit(rnn::InputOp init) {
  SmallVector<InitTerm> terms;
  for (auto shifted : forward.getOps<rnn::ShiftOp>())
    if (shifted.getInit() == init)
      for (OpOperand &read : shifted->getUses())
        forEachTerm(read, [&](Value sequence, rnn::MatvecOp product) {
          terms.push_back({sequence, product, shifted.getOffsets()});
        });
  return terms;
}

Value Backward::keepOutside(Value sequence, ArrayRef<int64_t> offsets) {
  CellDraft draft(builder);
  int64_t width = rnn::widthOf(sequence);
  Value mask =
      draft.read(shift(uniform(width, 0), offsets, 1, uniform(width, 1)));
  return draft.finish(
      "d_init", arith::MulFOp::create(draft.builder, mask, draft.read(sequence))
                    .getResult())[0];
}

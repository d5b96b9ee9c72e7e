// Makes the history that a causal model needs into carried state.

#include "Causality.h"
#include "rnnc/Passes.h"
#include "rnnc/Support/Cells.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace rnnc;

namespace rnnc {
#define GEN_PASS_DEF_STREAMPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

namespace {
class Streamer {
public:
  Streamer(func::FuncOp function, Signature &signature);
  void addHistory(rnn::SystemOp system);
  void addHistory(tensor::InsertSliceOp padding, ArrayRef<AffineExpr> shape,
                  unsigned axis, AffineExpr time);
  void finish();

private:
  /// The index of a state among the new ones, and its value in this call.
  struct State {
    size_t index;
    Value value;
  };

  Value apply(AffineExpr expr, ValueRange dims = {});
  Value generate(ArrayRef<AffineExpr> shape, Type element,
                 function_ref<Value(ValueRange)> body);
  /// `first` gives its elements in the first call after a reset.
  State addState(ArrayRef<AffineExpr> shape, Type element,
                 function_ref<Value(ValueRange)> first);
  State addState(rnn::SystemOp system, int64_t steps, Value init,
                 int64_t width);
  Value readHistory(rnn::SystemOp system, Value history, bool byStep);
  Value lastSteps(rnn::SystemOp system, Value history, Value whole,
                  int64_t count);

  func::FuncOp function;
  Signature &signature;
  rnnc::Builder builder;
  Value hasStarted;
  SmallVector<Value> nextStates;
};
} // namespace

Streamer::Streamer(func::FuncOp function, Signature &signature)
    : function(function), signature(signature),
      builder(function.getLoc(), function.getBody()) {
  hasStarted = addState({}, builder.getI1Type(), nullptr).value;
  nextStates[0] = generate({}, builder.getI1Type(), [&](ValueRange) -> Value {
    return arith::ConstantIntOp::create(builder, 1, 1);
  });
}

Value Streamer::apply(AffineExpr expr, ValueRange dims) {
  SmallVector<Value> operands(dims);
  llvm::append_range(
      operands, function.getArguments().take_front(signature.sizes.size()));
  return builder.createOrFold<affine::AffineApplyOp>(
      AffineMap::get(dims.size(), signature.sizes.size(), expr), operands);
}

Value Streamer::generate(ArrayRef<AffineExpr> shape, Type element,
                         function_ref<Value(ValueRange)> body) {
  auto sizes = llvm::map_to_vector(shape, [&](AffineExpr extent) {
    return getAsOpFoldResult(apply(extent));
  });
  Value empty = tensor::EmptyOp::create(builder, sizes, element);
  auto generic = linalg::GenericOp::create(
      builder, empty.getType(), ValueRange(), empty,
      builder.getMultiDimIdentityMap(shape.size()),
      SmallVector<utils::IteratorType>(shape.size(),
                                       utils::IteratorType::parallel));
  OpBuilder::InsertionGuard guard(builder);
  builder.createBlock(&generic.getRegion(), {}, element, builder.getLoc());
  SmallVector<Value> indices;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    indices.push_back(linalg::IndexOp::create(builder, axis));
  linalg::YieldOp::create(builder, body(indices));
  return generic.getResult(0);
}

Streamer::State Streamer::addState(ArrayRef<AffineExpr> shape, Type element,
                                   function_ref<Value(ValueRange)> first) {
  Signature::Tensor tensor{
      "stream history " + std::to_string(nextStates.size()),
      ElementType::fromMlir(element), llvm::to_vector(shape)};
  signature.outputs.push_back(tensor);
  tensor.carriedFrom = signature.outputs.size() - 1;
  signature.inputs.push_back(tensor);
  Value value = function.front().addArgument(
      tensor.toMlir(builder.getContext()), builder.getLoc());
  if (first)
    value = generate(shape, element, [&](ValueRange indices) -> Value {
      Value started = tensor::ExtractOp::create(builder, hasStarted);
      Value carried = tensor::ExtractOp::create(builder, value, indices);
      return arith::SelectOp::create(builder, started, carried, first(indices));
    });
  nextStates.emplace_back();
  return {nextStates.size() - 1, value};
}

/// As [steps, rows, channels].
Streamer::State Streamer::addState(rnn::SystemOp system, int64_t steps,
                                   Value init, int64_t width) {
  auto first = [&](ValueRange indices) -> Value {
    auto input = init.getDefiningOp<rnn::InputOp>();
    auto symbols = llvm::map_to_vector(input.getSymbols(), expressionOf);
    return tensor::ExtractOp::create(
        builder, input.getSource(),
        llvm::map_to_vector(input.getMap().getResults(), [&](AffineExpr index) {
          return apply(index.replaceSymbols(symbols), indices);
        }));
  };
  builder.setInsertionPoint(system);
  return addState({builder.getAffineConstantExpr(steps),
                   expressionOf(system.getRows()),
                   builder.getAffineConstantExpr(width)},
                  builder.getF32Type(),
                  init ? function_ref<Value(ValueRange)>(first) : nullptr);
}

Value Streamer::readHistory(rnn::SystemOp system, Value history, bool byStep) {
  builder.setInsertionPointToStart(system.getBody());
  AffineExpr step =
      byStep ? builder.getAffineDimExpr(0) : builder.getAffineConstantExpr(0);
  return rnn::InputOp::create(
      builder,
      builder.getType<rnn::SequenceType>(
          cast<ShapedType>(history.getType()).getDimSize(2)),
      history, ValueRange(),
      AffineMap::get(
          3, 0,
          {step, builder.getAffineDimExpr(1), builder.getAffineDimExpr(2)},
          builder.getContext()));
}

/// The last `count` steps of each row of `history` followed by `whole`.
Value Streamer::lastSteps(rnn::SystemOp system, Value history, Value whole,
                          int64_t count) {
  int64_t width = cast<ShapedType>(history.getType()).getDimSize(2);
  return generate(
      {builder.getAffineConstantExpr(count), expressionOf(system.getRows()),
       builder.getAffineConstantExpr(width)},
      builder.getF32Type(), [&](ValueRange at) -> Value {
        if (cast<ShapedType>(whole.getType()).getRank() == 2)
          return tensor::ExtractOp::create(builder, whole, at.drop_front());
        Value length = system.getSteps()[0],
              limit = arith::ConstantIndexOp::create(builder, count);
        if (!system.getLengths().empty()) {
          Value given =
              tensor::ExtractOp::create(builder, system.getLengths()[0], at[1]);
          // A bad length fails the call, but must not lead outside the tensors.
          length = arith::MinUIOp::create(
              builder, length,
              arith::IndexCastOp::create(builder, length.getType(), given));
        }
        Value step = arith::AddIOp::create(builder, at[0], length);
        auto readAt = [&](Value tensor, Value place) {
          scf::YieldOp::create(
              builder,
              tensor::ExtractOp::create(builder, tensor, {place, at[1], at[2]})
                  .getResult());
        };
        return scf::IfOp::create(
                   builder,
                   arith::CmpIOp::create(builder, arith::CmpIPredicate::slt,
                                         step, limit),
                   [&](OpBuilder &, Location) { readAt(history, step); },
                   [&](OpBuilder &, Location) {
                     readAt(whole, arith::SubIOp::create(builder, step, limit));
                   })
            .getResult(0);
      });
}

void Streamer::addHistory(rnn::SystemOp system) {
  struct Kept {
    State state;
    int64_t steps;
    size_t result;
  };
  SmallVector<Kept> kept;
  SmallVector<Value> yielded(system.getYielded());
  for (auto [result, store] : llvm::enumerate(system.getYielded())) {
    if (auto final = store.getDefiningOp<rnn::FinalOp>()) {
      State state = addState(system, 1, final.getFallback(),
                             rnn::widthOf(final.getSource()));
      final.getFallbackMutable().assign(
          readHistory(system, state.value, false));
      kept.push_back({state, 1, result});
    }
  }
  for (auto shift : system.getOps<rnn::ShiftOp>()) {
    int64_t steps = -shift.getOffsets()[0], width = rnn::widthOf(shift);
    if (steps == 0)
      continue;
    State state = addState(system, steps, shift.getInit(), width);
    shift.getInitMutable().assign(readHistory(system, state.value, steps > 1));
    kept.push_back({state, steps, yielded.size()});
    auto type = RankedTensorType::get(
        {ShapedType::kDynamic,
         cast<ShapedType>(state.value.getType()).getDimSize(1), width},
        builder.getF32Type());
    if (steps == 1)
      yielded.push_back(rnn::FinalOp::create(
          builder, type.clone(type.getShape().drop_front()), rnn::End::Last,
          shift.getSource(), shift.getInit()));
    else
      yielded.push_back(
          rnn::CollectOp::create(builder, type, shift.getSource()));
  }

  std::unique_ptr<Block> body(
      system.getRegion().getBlocks().remove(system.getBody()));
  body->back().erase();
  builder.setInsertionPoint(system);
  builder.setLoc(system.getLoc());
  rnn::SystemOp wider =
      buildSystem(builder, system.getSteps(), system.getRows(),
                  system.getLengths(), std::move(body), yielded);
  system->replaceAllUsesWith(
      wider.getResults().take_front(system.getNumResults()));
  for (const Kept &one : kept)
    nextStates[one.state.index] = lastSteps(
        wider, one.state.value, wider.getResult(one.result), one.steps);
  system.erase();
}

void Streamer::addHistory(tensor::InsertSliceOp padding,
                          ArrayRef<AffineExpr> whole, unsigned axis,
                          AffineExpr time) {
  builder.setInsertionPoint(padding);
  SmallVector<AffineExpr> shape(whole);
  shape[axis] = builder.getAffineConstantExpr(padding.getStaticOffset(axis));
  Type element = padding.getType().getElementType();
  State state = addState(shape, element, [&](ValueRange indices) -> Value {
    return tensor::ExtractOp::create(builder, padding.getDest(), indices);
  });
  auto sizes = llvm::map_to_vector(shape, [&](AffineExpr extent) {
    return getAsOpFoldResult(apply(extent));
  });
  padding.getDestMutable().assign(tensor::InsertSliceOp::create(
      builder, state.value, padding.getDest(),
      SmallVector<OpFoldResult>(shape.size(), builder.getIndexAttr(0)), sizes,
      SmallVector<OpFoldResult>(shape.size(), builder.getIndexAttr(1))));
  builder.setInsertionPointAfter(padding);
  nextStates[state.index] =
      generate(shape, element, [&](ValueRange indices) -> Value {
        SmallVector<Value> later(indices);
        later[axis] = apply(builder.getAffineDimExpr(0) + time, indices[axis]);
        return tensor::ExtractOp::create(builder, padding, later);
      });
}

void Streamer::finish() {
  cast<func::ReturnOp>(function.front().back())
      .getOperandsMutable()
      .append(nextStates);
  signature.write(function);
}

namespace {
struct Stream : rnnc::impl::StreamPassBase<Stream> {
  LogicalResult stream(Signature signature) {
    func::FuncOp function = Signature::findFunction(getOperation());
    Location loc = getOperation().getLoc();
    // Only what an output needs is checked, so nothing else may remain.
    for (Operation &op :
         llvm::make_early_inc_range(llvm::reverse(function.front())))
      if (isOpTriviallyDead(&op))
        op.erase();
    AffineExpr time = findTime(function);
    if (!time)
      return emitError(
          loc, "--stream needs a recurrence or a causal convolution whose "
               "number of steps is open; "
               "for a model that takes its state as an input, use --state");
    if (!getOperation().getOps<sched::PlanOp>().empty())
      return emitError(
          loc, "--stream comes before scheduling; use the form of --emit rnn");
    Causality causality(function, signature, time);
    for (auto [value, output] :
         llvm::zip(function.front().back().getOperands(), signature.outputs))
      if (failed(causality.check(value, output)))
        return failure();
    if (!causality.paddings.empty() &&
        llvm::any_of(causality.recurrences, [](rnn::SystemOp system) {
          return !system.getLengths().empty();
        }))
      return emitError(loc, "--stream cannot carry a convolution's history for "
                            "rows of different lengths");

    Streamer streamer(function, signature);
    for (tensor::InsertSliceOp padding : causality.paddings) {
      ArrayRef<AffineExpr> shape = causality.shapeOf(padding);
      streamer.addHistory(padding, shape, *causality.timeAxisOf(shape), time);
    }
    for (rnn::SystemOp system : causality.recurrences)
      streamer.addHistory(system);
    streamer.finish();
    return Signature::read(getOperation());
  }

  void runOnOperation() override {
    FailureOr<Signature> signature = Signature::read(getOperation());
    if (failed(signature) || failed(stream(*signature)))
      signalPassFailure();
  }
};
} // namespace

// Makes the history that a causal model needs into carried state.

#include "Causality.h"
#include "StepRing.h"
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
/// Gives a recurrence the steps that its shifts and finals miss in a chunk.
class RecurrenceHistory {
public:
  RecurrenceHistory(StreamStates &states, rnn::SystemOp system)
      : states(states), builder(states.builder), system(system),
        yielded(system.getYielded()) {}
  void add();

private:
  SmallVector<AffineExpr> shapeOfStep(Value sequence);
  Value elementOf(Value init, Value step, ValueRange indices);
  Value readAsInput(Value history, bool byStep);
  /// Returns the input that replaces `init`.
  Value carryLastStep(Value sequence, Value init, size_t result);
  void carrySteps(rnn::ShiftOp shift);

  StreamStates &states;
  rnnc::Builder &builder;
  rnn::SystemOp system;
  SmallVector<Value> yielded;
  /// With the result of the system that each takes up.
  SmallVector<std::pair<StreamStates::Carried, size_t>> lastSteps;
  std::vector<std::pair<StepRing, size_t>> rings;
};
} // namespace

SmallVector<AffineExpr> RecurrenceHistory::shapeOfStep(Value sequence) {
  return {expressionOf(system.getRows()),
          builder.getAffineConstantExpr(rnn::widthOf(sequence))};
}

Value RecurrenceHistory::elementOf(Value init, Value step, ValueRange indices) {
  auto input = init.getDefiningOp<rnn::InputOp>();
  auto symbols = llvm::map_to_vector(input.getSymbols(), expressionOf);
  return tensor::ExtractOp::create(
      builder, input.getSource(),
      llvm::map_to_vector(input.getMap().getResults(), [&](AffineExpr index) {
        return states.apply(index.replaceSymbols(symbols),
                            {step, indices[0], indices[1]});
      }));
}

Value RecurrenceHistory::readAsInput(Value history, bool byStep) {
  builder.setInsertionPointToStart(system.getBody());
  return rnn::InputOp::create(
      builder, builder.getType<rnn::SequenceType>(rnn::shapeOf(history).back()),
      history, ValueRange(),
      AffineMap::getMinorIdentityMap(3, byStep ? 3 : 2, builder.getContext()));
}

Value RecurrenceHistory::carryLastStep(Value sequence, Value init,
                                       size_t result) {
  auto first = [&](ValueRange indices) {
    return elementOf(init, arith::ConstantIndexOp::create(builder, 0), indices);
  };
  builder.setInsertionPoint(system);
  StreamStates::Carried state =
      states.add(shapeOfStep(sequence), builder.getF32Type(),
                 init ? StreamStates::Element(first) : nullptr);
  lastSteps.emplace_back(state, result);
  return readAsInput(state.value, false);
}

void RecurrenceHistory::carrySteps(rnn::ShiftOp shift) {
  int64_t lag = -shift.getOffsets()[0];
  SmallVector<AffineExpr> shape = shapeOfStep(shift);
  auto type = RankedTensorType::get(
      {constantOf(shape[0]).value_or(ShapedType::kDynamic),
       rnn::widthOf(shift)},
      builder.getF32Type());
  if (lag == 1) {
    shift.getInitMutable().assign(
        carryLastStep(shift, shift.getInit(), yielded.size()));
    yielded.push_back(rnn::FinalOp::create(builder, type, rnn::End::Last,
                                           shift.getSource(), shift.getInit(),
                                           nullptr));
    return;
  }
  builder.setInsertionPoint(system);
  StepRing ring(states, lag, shape, builder.getF32Type(), system.getSteps()[0],
                system.getLengths().empty() ? Value() : system.getLengths()[0]);
  auto first = [&](Value step, ValueRange indices) {
    return elementOf(shift.getInit(), step, indices);
  };
  SmallVector<OpFoldResult> sizes = states.sizesOf(shape);
  sizes.insert(sizes.begin(), ring.reach());
  Value head = states.generate(sizes, builder.getF32Type(), [&](ValueRange at) {
    return ring.read(at[0], at.drop_front(),
                     shift.getInit() ? StepRing::Step(first) : nullptr);
  });
  shift.getInitMutable().assign(readAsInput(head, true));
  rings.emplace_back(ring, yielded.size());
  yielded.push_back(
      rnn::CollectOp::create(builder, head.getType(), shift.getSource()));
}

void RecurrenceHistory::add() {
  for (auto [result, store] : llvm::enumerate(system.getYielded()))
    if (auto final = store.getDefiningOp<rnn::FinalOp>())
      final.getFallbackMutable().assign(
          carryLastStep(final.getSource(), final.getFallback(), result));
  for (auto shift : system.getOps<rnn::ShiftOp>())
    if (shift.getOffsets()[0] != 0)
      carrySteps(shift);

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
  // A copy, since the result may be an output as well.
  for (const auto &[state, result] : lastSteps) {
    Value last = wider.getResult(result);
    SmallVector<AffineExpr> shape = {
        expressionOf(system.getRows()),
        builder.getAffineConstantExpr(rnn::shapeOf(last)[1])};
    states.setNext(state,
                   states.generate(states.sizesOf(shape), builder.getF32Type(),
                                   [&](ValueRange at) -> Value {
                                     return tensor::ExtractOp::create(builder,
                                                                      last, at);
                                   }));
  }
  for (auto &[ring, result] : rings)
    ring.append([&](Value step, ValueRange at) -> Value {
      return tensor::ExtractOp::create(builder, wider.getResult(result),
                                       {step, at[0], at[1]});
    });
  system.erase();
}

/// The padding in front becomes the steps before the chunk.
static void carryPadding(StreamStates &states, tensor::InsertSliceOp padding,
                         ArrayRef<AffineExpr> whole, unsigned axis,
                         AffineExpr time) {
  rnnc::Builder &builder = states.builder;
  builder.setInsertionPoint(padding);
  SmallVector<AffineExpr> shape(whole);
  shape[axis] = builder.getAffineConstantExpr(padding.getStaticOffset(axis));
  Type element = padding.getType().getElementType();
  StreamStates::Carried state =
      states.add(shape, element, [&](ValueRange indices) -> Value {
        return tensor::ExtractOp::create(builder, padding.getDest(), indices);
      });
  SmallVector<OpFoldResult> sizes = states.sizesOf(shape);
  padding.getDestMutable().assign(tensor::InsertSliceOp::create(
      builder, state.value, padding.getDest(),
      SmallVector<OpFoldResult>(shape.size(), builder.getIndexAttr(0)), sizes,
      SmallVector<OpFoldResult>(shape.size(), builder.getIndexAttr(1))));
  builder.setInsertionPointAfter(padding);
  states.setNext(
      state, states.generate(sizes, element, [&](ValueRange indices) -> Value {
        SmallVector<Value> later(indices);
        later[axis] =
            states.apply(builder.getAffineDimExpr(0) + time, indices[axis]);
        return tensor::ExtractOp::create(builder, padding, later);
      }));
}

/// The same for a convolution whose few taps lie far apart. Only the steps that
/// they reach are filled in.
static void carryTaps(StreamStates &states, tensor::InsertSliceOp padding,
                      ArrayRef<AffineExpr> whole, unsigned axis,
                      AffineExpr time, ArrayRef<int64_t> taps) {
  rnnc::Builder &builder = states.builder;
  builder.setInsertionPoint(padding);
  int64_t lag = padding.getStaticOffset(axis);
  Type element = padding.getType().getElementType();
  SmallVector<AffineExpr> shape(whole);
  shape.erase(shape.begin() + axis);
  StepRing ring(states, lag, shape, element, states.apply(time), nullptr);
  auto fill = padding.getDest().getDefiningOp<linalg::FillOp>();
  auto first = [&](Value, ValueRange) { return fill.value(); };
  SmallVector<OpFoldResult> sizes = states.sizesOf(whole);
  Value front = tensor::EmptyOp::create(builder, sizes, element);
  SmallVector<OpFoldResult> offsets(sizes.size(), builder.getIndexAttr(0)),
      strides(sizes.size(), builder.getIndexAttr(1));
  for (auto [tap, next] : llvm::zip(taps, taps.drop_front())) {
    offsets[axis] = builder.getIndexAttr(tap);
    sizes[axis] = builder.createOrFold<arith::MinUIOp>(
        ring.reach(), arith::ConstantIndexOp::create(builder, next - tap));
    Value steps = states.generate(sizes, element, [&](ValueRange at) {
      SmallVector<Value> indices(at);
      indices.erase(indices.begin() + axis);
      return ring.read(
          states.apply(builder.getAffineDimExpr(0) + tap, at[axis]), indices,
          first);
    });
    front = tensor::InsertSliceOp::create(builder, steps, front, offsets, sizes,
                                          strides);
  }
  padding.getDestMutable().assign(front);
  builder.setInsertionPointAfter(padding);
  ring.append([&](Value step, ValueRange indices) -> Value {
    SmallVector<Value> at(indices);
    at.insert(at.begin() + axis,
              states.apply(builder.getAffineDimExpr(0) + lag, step));
    return tensor::ExtractOp::create(builder, padding, at);
  });
  if (fill->use_empty())
    fill.erase();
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
    if (!getOperation().getOps<sched::PlanOp>().empty())
      return emitError(
          loc, "--stream comes before scheduling; use the form of --emit rnn");
    AffineExpr time = findTime(function);
    if (!time)
      return emitError(
          loc, "--stream needs a recurrence or a causal convolution whose "
               "number of steps is open; "
               "for a model that takes its state as an input, use --state");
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

    StreamStates states(function, signature);
    auto taps = llvm::map_to_vector(causality.paddings, [&](auto padding) {
      return causality.sparseTapsOf(padding);
    });
    for (auto [padding, own] : llvm::zip(causality.paddings, taps)) {
      ArrayRef<AffineExpr> shape = causality.shapeOf(padding);
      unsigned axis = *causality.timeAxisOf(shape);
      if (own.empty())
        carryPadding(states, padding, shape, axis, time);
      else
        carryTaps(states, padding, shape, axis, time, own);
    }
    for (rnn::SystemOp system : causality.recurrences)
      RecurrenceHistory(states, system).add();
    states.finish();
    return Signature::read(getOperation());
  }

  void runOnOperation() override {
    FailureOr<Signature> signature = Signature::read(getOperation());
    if (succeeded(signature) && signature->numFoundSizes > 0) {
      emitError(getOperation().getLoc(), "the size '")
          << signature->sizes.back()
          << "' depends on data, so the model cannot be streamed";
      return signalPassFailure();
    }
    if (failed(signature) || failed(stream(*signature)))
      signalPassFailure();
  }
};
} // namespace

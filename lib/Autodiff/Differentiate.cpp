// Reverse-mode differentiation of @model. The forward function gains results
// that save what the backward one needs; that one goes in a module @backward.

#include "Gradients.h"
#include "rnnc/Passes.h"
#include "rnnc/Support/Error.h"
#include "rnnc/Support/Signature.h"
#include <deque>

using namespace mlir;
using namespace rnnc;
using namespace rnnc::autodiff;

namespace rnnc {
#define GEN_PASS_DEF_DIFFERENTIATEPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

static Activity findActivity(ArrayRef<Value> wanted) {
  Activity active;
  SmallVector<Value> pending(wanted);
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    if (!active.insert(value).second)
      continue;
    for (OpOperand &use : value.getUses()) {
      Operation *user = use.getOwner();
      if (auto custom = dyn_cast<rnn::WithGradientOp>(user);
          custom && !llvm::is_contained(custom.getTargets(), value))
        continue;
      if (auto cell = dyn_cast<rnn::CellOp>(user))
        pending.push_back(cell.getBody()->getArgument(use.getOperandNumber()));
      else if (isa<rnn::YieldOp>(user))
        pending.push_back(
            user->getParentOp()->getResult(use.getOperandNumber()));
      else
        llvm::append_range(pending, user->getResults());
    }
  }
  return active;
}

static bool isConversion(Operation &op) {
  auto generic = dyn_cast<linalg::GenericOp>(op);
  return generic && generic.getNumOperands() <= 3 &&
         llvm::any_of(op.getOperands(), [](Value operand) {
           return getElementTypeOrSelf(operand).isInteger(32);
         });
}

/// The form that a .rnn file has: systems, with nothing but indices converted
/// and steps reshaped around them.
static void checkForm(func::FuncOp function, const Signature &signature) {
  auto isPlain = [&](Operation &op) {
    auto system = dyn_cast<rnn::SystemOp>(op);
    if (!system)
      return isa<arith::ConstantOp, tensor::EmptyOp, tensor::CollapseShapeOp,
                 tensor::ExpandShapeOp>(op) ||
             isConversion(op);
    if (system.getBeams() > 1 || system.getStopCondition())
      refuse("a stage with 'beams' or 'stop' has no gradients");
    return !system.getPlan() &&
           llvm::all_of(system.getOperands(), llvm::IsaPred<BlockArgument>) &&
           llvm::all_of(system.getOps<rnn::InputOp>(), [](rnn::InputOp input) {
             return input.getMap().isMinorIdentity();
           });
  };
  if (signature.numStates() > 0 ||
      !llvm::all_of(function.front().without_terminator(), isPlain) ||
      llvm::any_of(function.front().back().getOperands(),
                   llvm::IsaPred<BlockArgument>))
    refuse("only a model in the form of a .rnn file can be differentiated");
}

namespace {
/// A sequence or a value in a cell, at each step or at one end of each block.
struct Saved {
  Value value;
  std::optional<rnn::End> end;
};
} // namespace

static void saveInForward(func::FuncOp function, rnn::SystemOp system,
                          ArrayRef<Saved> all) {
  rnnc::Builder builder(system.getLoc(), &system.getBody()->back());
  SmallVector<Value> stores;
  llvm::MapVector<Operation *, SmallVector<Operation *>> inCells;
  for (auto [value, end] : all) {
    stores.push_back(
        end ? buildBlockEnds(builder, value, *end, replayedSteps)
            : rnn::CollectOp::create(
                  builder, collectedType(system, rnn::widthOf(value)), value,
                  /*unpadded=*/true));
    if (!isa<rnn::SequenceType>(value.getType()))
      inCells[value.getParentBlock()->getParentOp()].push_back(
          stores.back().getDefiningOp());
  }
  for (auto &[cell, collects] : inCells) {
    auto vectors = llvm::map_to_vector(
        collects, [](Operation *collect) { return collect->getOperand(0); });
    for (auto [collect, sequence] :
         llvm::zip(collects, addResults(cast<rnn::CellOp>(cell), vectors)))
      collect->setOperand(0, sequence);
  }
  cast<func::ReturnOp>(function.front().back())
      .getOperandsMutable()
      .append(addResults(system, stores));
}

namespace {
/// Builds @backward's function, system by system from the last.
class Differentiation {
public:
  Differentiation(ModuleOp module, Signature signature, ArrayRef<Value> wanted);
  void run();

private:
  Value addInput(const Signature::Tensor &tensor);
  /// A further output of the forward function, and input of this one.
  Value addSaved(rnn::SystemOp system, ArrayRef<int64_t> shape,
                 int64_t every = 1);
  void bringOutsideValues();
  Value denseGradientOf(Value tensor);
  void addAdjointOf(rnn::SystemOp system);
  void addOutputs(const Signature::Tensor &input, Value argument);

  func::FuncOp forward, function;
  Signature signature, adjoint;
  ArrayRef<Value> wanted;
  Activity active;
  rnnc::Builder builder;
  IRMapping outside;
  llvm::DenseMap<Value, SmallVector<Value>> outputGradients;
  std::deque<Gradients> gradients;
  std::deque<SmallVector<Value>> resultGradients;
  llvm::MapVector<Operation *, SmallVector<Saved>> saved;
  size_t numSaved = 0;
  SmallVector<Value> results;
};
} // namespace

Differentiation::Differentiation(ModuleOp module, Signature signature,
                                 ArrayRef<Value> wanted)
    : forward(Signature::findFunction(module)), signature(signature),
      adjoint{signature.sizes, signature.inputs}, wanted(wanted),
      active(findActivity(wanted)),
      builder(rnnc::Builder::atBlockEnd(forward.getLoc(), module.getBody())) {
  builder.setInsertionPointToEnd(
      ModuleOp::create(builder, Signature::backwardName).getBody());
  function = func::FuncOp::create(
      builder, Signature::functionName,
      builder.getFunctionType(forward.getArgumentTypes(), {}));
  builder.setInsertionPointToEnd(function.addEntryBlock());
  outside.map(forward.getArguments(), function.getArguments());
}

Value Differentiation::addInput(const Signature::Tensor &tensor) {
  adjoint.inputs.push_back(tensor);
  return function.front().addArgument(tensor.toMlir(builder.getContext()),
                                      builder.getLoc());
}

Value Differentiation::addSaved(rnn::SystemOp system, ArrayRef<int64_t> shape,
                                int64_t every) {
  Signature::Tensor tensor{"saved/" + std::to_string(numSaved++), float32};
  for (Value extent : system.getOperands()
                          .take_front(system.getNumAxes() + 1)
                          .take_back(shape.size() - 1))
    tensor.shape.push_back(expressionOf(extent));
  tensor.shape[0] = tensor.shape[0].ceilDiv(every);
  tensor.shape.push_back(builder.getAffineConstantExpr(shape.back()));
  signature.outputs.push_back(tensor);
  return addInput(tensor);
}

/// What one system takes from another is saved, and the rest is computed again.
void Differentiation::bringOutsideValues() {
  auto end = cast<func::ReturnOp>(forward.front().back());
  for (auto [output, value] : llvm::zip(signature.outputs, end.getOperands()))
    if (output.type == float32)
      outputGradients[value].push_back(
          addInput({"grad/" + output.name, float32, output.shape}));
  auto isInSystem = [&](Operation *op) { return op->getParentOp() != forward; };
  for (Operation &op : forward.front().without_terminator()) {
    if (auto system = dyn_cast<rnn::SystemOp>(op)) {
      for (Value result : system.getResults()) {
        if (llvm::none_of(result.getUsers(), isInSystem))
          continue;
        outside.map(result, addSaved(system, rnn::shapeOf(result)));
        end.getOperandsMutable().append(result);
      }
    } else if (llvm::all_of(op.getOperands(), [&](Value value) {
                 return outside.contains(value);
               })) {
      builder.clone(op, outside);
    }
  }
}

Value Differentiation::denseGradientOf(Value tensor) {
  Value total;
  for (Gradients &reader : gradients)
    total = reader.addTo(total, tensor);
  SmallVector<Value> terms = outputGradients[tensor];
  for (Operation *user : tensor.getUsers()) {
    Value reshaped = isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(user)
                         ? denseGradientOf(user->getResult(0))
                         : nullptr;
    if (auto flat = dyn_cast<tensor::CollapseShapeOp>(user); flat && reshaped)
      terms.push_back(tensor::ExpandShapeOp::create(
          builder, tensor.getType(), reshaped, flat.getReassociationIndices(),
          tensor::getMixedSizes(builder, builder.getLoc(),
                                outside.lookup(tensor))));
    else if (reshaped)
      terms.push_back(tensor::CollapseShapeOp::create(
          builder, reshaped,
          cast<tensor::ExpandShapeOp>(user).getReassociationIndices()));
  }
  for (Value term : terms)
    total = total ? accumulate(builder, term, total) : term;
  return total;
}

void Differentiation::addAdjointOf(rnn::SystemOp system) {
  resultGradients.push_back(
      llvm::map_to_vector(system.getResults(), [&](Value result) {
        return denseGradientOf(result);
      }));
  auto save = [&](Value value) {
    saved[system].push_back({value});
    return addSaved(system,
                    collectedType(system, rnn::widthOf(value)).getShape());
  };
  auto checkpoint = [&](Value sequence, rnn::End end) {
    saved[system].push_back({sequence, end});
    return addSaved(system,
                    collectedType(system, rnn::widthOf(sequence)).getShape(),
                    replayedSteps);
  };
  gradients.emplace_back(builder, system, active,
                         Backward::Tensors{outside, builder,
                                           resultGradients.back(), save,
                                           checkpoint});
}

void Differentiation::addOutputs(const Signature::Tensor &input,
                                 Value argument) {
  int lookups = 0;
  for (Gradients &reader : gradients) {
    for (auto [table, rows, values] : reader.sparse) {
      if (table != argument)
        continue;
      std::string suffix = std::to_string(lookups++) + "/" + input.name;
      auto shape = llvm::map_to_vector(reader.extents(), expressionOf);
      adjoint.outputs.push_back({"rows/" + suffix, int32, shape});
      shape.push_back(input.shape.back());
      adjoint.outputs.push_back({"values/" + suffix, float32, shape});
      results.append({rows, values});
    }
  }
  Value dense = denseGradientOf(argument);
  if (!dense && lookups > 0)
    return;
  if (!dense) {
    SmallVector<Value> open;
    for (AffineExpr extent : input.shape)
      if (auto size = dyn_cast<AffineSymbolExpr>(extent))
        open.push_back(function.getArgument(size.getPosition()));
    dense = buildZeros(builder, input.toMlir(builder.getContext()), open);
  }
  adjoint.outputs.push_back({"grad/" + input.name, float32, input.shape});
  results.push_back(dense);
}

void Differentiation::run() {
  bringOutsideValues();
  auto systems = llvm::to_vector(forward.getOps<rnn::SystemOp>());
  for (rnn::SystemOp system : llvm::reverse(systems))
    addAdjointOf(system);
  for (Value argument : wanted)
    addOutputs(signature.inputs[cast<BlockArgument>(argument).getArgNumber() -
                                signature.sizes.size()],
               argument);
  func::ReturnOp::create(builder, results);
  adjoint.write(function);
  for (auto &[system, values] : saved)
    saveInForward(forward, cast<rnn::SystemOp>(system), values);
  signature.write(forward);
}

static void differentiate(ModuleOp module, const Signature &signature,
                          ArrayRef<std::string> frozen) {
  func::FuncOp forward = Signature::findFunction(module);
  for (const std::string &name : frozen)
    if (llvm::none_of(signature.inputs, [&](const Signature::Tensor &input) {
          return input.name == name;
        }))
      refuse("--freeze names '{0}', which is no input or parameter", name);
  SmallVector<Value> wanted;
  for (auto [input, argument] :
       llvm::zip(signature.inputs,
                 forward.getArguments().drop_front(signature.sizes.size())))
    if (input.type == float32 && !llvm::is_contained(frozen, input.name))
      wanted.push_back(argument);
  if (wanted.empty())
    return;
  checkForm(forward, signature);
  Differentiation(module, signature, wanted).run();
}

namespace {
struct Differentiate : rnnc::impl::DifferentiatePassBase<Differentiate> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<Signature> signature = Signature::read(getOperation());
    if (failed(signature))
      return signalPassFailure();
    try {
      differentiate(getOperation(), *signature, llvm::to_vector(frozen));
    } catch (const Refusal &refusal) {
      emitError(getOperation().getLoc(), refusal.what());
      signalPassFailure();
    }
  }
};
} // namespace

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
  return generic && generic.getNumOperands() == 2 &&
         llvm::any_of(op.getOperands(), [](Value operand) {
           return getElementTypeOrSelf(operand).isInteger(32);
         });
}

/// The form that a .rnn file has: systems, with nothing but indices converted
/// around them.
static void checkForm(func::FuncOp function, const Signature &signature) {
  auto isPlain = [&](Operation &op) {
    auto system = dyn_cast<rnn::SystemOp>(op);
    if (!system)
      return isa<arith::ConstantOp, tensor::EmptyOp>(op) || isConversion(op);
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

/// Makes each of `values`, a sequence or a value in a cell, a further result.
static void saveInForward(func::FuncOp function, rnn::SystemOp system,
                          ArrayRef<Value> values) {
  rnnc::Builder builder(system.getLoc(), &system.getBody()->back());
  SmallVector<Value> yielded(system.getYielded());
  llvm::MapVector<Operation *, SmallVector<std::pair<Value, rnn::CollectOp>>>
      inCells;
  for (Value value : values) {
    auto collect = rnn::CollectOp::create(
        builder, collectedType(system, rnn::widthOf(value)), value,
        /*unpadded=*/true);
    yielded.push_back(collect);
    if (!isa<rnn::SequenceType>(value.getType()))
      inCells[value.getParentBlock()->getParentOp()].emplace_back(value,
                                                                  collect);
  }
  auto takeBody = [](Operation *op) {
    std::unique_ptr<Block> body(
        op->getRegion(0).getBlocks().remove(op->getRegion(0).front()));
    body->back().erase();
    return body;
  };
  for (auto &[op, extras] : inCells) {
    auto cell = cast<rnn::CellOp>(op);
    SmallVector<Value> vectors(cell.getYielded());
    llvm::append_range(vectors, llvm::make_first_range(extras));
    builder.setInsertionPoint(cell);
    ValueRange results = buildCell(builder, cell.getName(), cell.getReads(),
                                   takeBody(cell), vectors)
                             .getResults();
    for (auto [extra, result] :
         llvm::zip(extras, results.drop_front(cell.getNumResults())))
      extra.second.setOperand(0, result);
    cell->replaceAllUsesWith(results.take_front(cell.getNumResults()));
    cell.erase();
  }
  builder.setInsertionPoint(system);
  ValueRange results =
      buildSystem(builder, system.getSteps(), system.getRows(),
                  system.getLengths(), takeBody(system), yielded)
          .getResults();
  cast<func::ReturnOp>(function.front().back())
      .getOperandsMutable()
      .append(results.drop_front(system.getNumResults()));
  system->replaceAllUsesWith(results.take_front(system.getNumResults()));
  system.erase();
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
  Value addSaved(rnn::SystemOp system, ArrayRef<int64_t> shape);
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
  llvm::MapVector<Operation *, SmallVector<Value>> saved;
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

Value Differentiation::addSaved(rnn::SystemOp system, ArrayRef<int64_t> shape) {
  Signature::Tensor tensor{"saved/" + std::to_string(numSaved++), float32};
  for (Value extent : system.getOperands()
                          .take_front(system.getNumAxes() + 1)
                          .take_back(shape.size() - 1))
    tensor.shape.push_back(expressionOf(extent));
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
  for (Value given : outputGradients[tensor])
    total = total ? accumulate(builder, given, total) : given;
  return total;
}

void Differentiation::addAdjointOf(rnn::SystemOp system) {
  resultGradients.push_back(
      llvm::map_to_vector(system.getResults(), [&](Value result) {
        return denseGradientOf(result);
      }));
  auto save = [&](Value value) {
    saved[system].push_back(value);
    return addSaved(system,
                    collectedType(system, rnn::widthOf(value)).getShape());
  };
  gradients.emplace_back(
      builder, system, active,
      Backward::Tensors{outside, builder, resultGradients.back(), save});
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

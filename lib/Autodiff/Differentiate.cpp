// Reverse-mode differentiation of @model. The forward function gains results
// that save what the backward one needs; that one goes in a module @backward.

#include "Gradients.h"
#include "rnnc/Passes.h"
#include "rnnc/Support/Error.h"
#include "rnnc/Support/Signature.h"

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
      if (auto cell = dyn_cast<rnn::CellOp>(user))
        pending.push_back(cell.getBody()->getArgument(use.getOperandNumber()));
      else if (isa<rnn::YieldOp>(user) && isa<rnn::CellOp>(user->getParentOp()))
        pending.push_back(
            user->getParentOp()->getResult(use.getOperandNumber()));
      else
        llvm::append_range(pending, user->getResults());
    }
  }
  return active;
}

/// The form that a .rnn file has: one system, straight between inputs and
/// outputs.
static rnn::SystemOp findOnlySystem(func::FuncOp function,
                                    const Signature &signature) {
  auto ops = llvm::make_filter_range(
      function.front().without_terminator(),
      [](Operation &op) { return !isa<arith::ConstantOp>(op); });
  auto system = llvm::hasSingleElement(ops)
                    ? dyn_cast<rnn::SystemOp>(*ops.begin())
                    : nullptr;
  if (!system || system.getPlan() || signature.numStates() > 0 ||
      !llvm::equal(
          system.getOperands().take_front(system.getNumAxes() + 1),
          function.getArguments().take_front(signature.sizes.size())) ||
      !llvm::equal(function.front().back().getOperands(),
                   system.getResults()) ||
      llvm::any_of(system.getOps<rnn::InputOp>(), [](rnn::InputOp input) {
        return !input.getMap().isMinorIdentity();
      }))
    refuse("only a model in the form of a .rnn file can be differentiated");
  return system;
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

static void differentiate(ModuleOp module, Signature signature,
                          ArrayRef<std::string> frozen) {
  func::FuncOp forward = Signature::findFunction(module);
  rnn::SystemOp system = findOnlySystem(forward, signature);
  Signature adjoint{signature.sizes, signature.inputs};
  SmallVector<Value> wanted;
  for (const std::string &name : frozen)
    if (llvm::none_of(signature.inputs, [&](const Signature::Tensor &input) {
          return input.name == name;
        }))
      refuse("--freeze names '{0}', which is no input or parameter", name);
  for (auto [input, argument] :
       llvm::zip(signature.inputs,
                 forward.getArguments().drop_front(signature.sizes.size()))) {
    if (input.type != float32 || llvm::is_contained(frozen, input.name))
      continue;
    wanted.push_back(argument);
    adjoint.outputs.push_back({"grad/" + input.name, float32, input.shape});
  }
  if (wanted.empty())
    return;

  auto builder = rnnc::Builder::atBlockEnd(forward.getLoc(), module.getBody());
  builder.setInsertionPointToEnd(
      ModuleOp::create(builder, Signature::backwardName).getBody());
  auto function = func::FuncOp::create(
      builder, Signature::functionName,
      builder.getFunctionType(forward.getArgumentTypes(), {}));
  builder.setInsertionPointToEnd(function.addEntryBlock());
  IRMapping outside;
  outside.map(forward.getArguments(), function.getArguments());
  for (auto constant : forward.getOps<arith::ConstantOp>())
    builder.clone(*constant, outside);
  auto addInput = [&](const Signature::Tensor &tensor) {
    adjoint.inputs.push_back(tensor);
    return function.front().addArgument(tensor.toMlir(builder.getContext()),
                                        builder.getLoc());
  };
  SmallVector<Value> resultGradients, saved;
  for (const Signature::Tensor &output : signature.outputs)
    resultGradients.push_back(
        addInput({"grad/" + output.name, float32, output.shape}));
  auto save = [&](Value value) -> Value {
    Signature::Tensor tensor{"saved/" + std::to_string(saved.size()), float32};
    for (unsigned size = 0; size < signature.sizes.size(); ++size)
      tensor.shape.push_back(builder.getAffineSymbolExpr(size));
    tensor.shape.push_back(builder.getAffineConstantExpr(rnn::widthOf(value)));
    saved.push_back(value);
    signature.outputs.push_back(tensor);
    return addInput(tensor);
  };

  Activity active = findActivity(wanted);
  Gradients gradients(builder, system, active,
                      {outside, resultGradients, save});
  func::ReturnOp::create(builder,
                         llvm::map_to_vector(wanted, [&](Value tensor) {
                           return gradients.of(tensor);
                         }));
  adjoint.write(function);
  saveInForward(forward, system, saved);
  signature.write(forward);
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

// Moves all that follows from the weights alone into a model of its own, which
// runs when they are set.

#include "rnnc/Passes.h"
#include "rnnc/Runtime/Program.h"
#include "rnnc/Support/Signature.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace rnnc;

namespace rnnc {
#define GEN_PASS_DEF_HOISTWEIGHTSPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

static bool canBeAWeight(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.hasStaticShape() && tensor.getRank() <= maxRank &&
         ElementType::fromMlir(tensor.getElementType());
}

static SetVector<Value> allOperandsOf(Operation &op) {
  SetVector<Value> operands(llvm::from_range, op.getOperands());
  getUsedValuesDefinedAbove(op.getRegions(), operands);
  return operands;
}

static void eraseDeadOps(Block &body) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

static Signature::Tensor describe(Value prepared, size_t index) {
  auto type = cast<RankedTensorType>(prepared.getType());
  return {"prepared/" + std::to_string(index),
          ElementType::fromMlir(type.getElementType()),
          getAffineConstantExprs(type.getShape(), type.getContext())};
}

/// Copies to `builder` each op that needs only weights and constants. Returns
/// what the other ops read of the weights, or of results that depend on them.
static SetVector<Value> copyOps(Block &model, ValueRange weights,
                                OpBuilder &builder, IRMapping &copies) {
  DenseSet<Value> dependent(llvm::from_range, weights);
  auto isDependent = [&](Value value) { return dependent.contains(value); };
  SetVector<Value> needed;
  for (Operation &op : model) {
    SetVector<Value> operands = allOperandsOf(op);
    bool depends = llvm::any_of(operands, isDependent);
    if (op.getNumResults() == 0 || !isMemoryEffectFree(&op) ||
        !llvm::all_of(operands, [&](Value v) { return copies.contains(v); }) ||
        (depends && !llvm::all_of(op.getResultTypes(), canBeAWeight))) {
      needed.insert_range(llvm::make_filter_range(operands, isDependent));
      continue;
    }
    builder.clone(op, copies);
    if (depends)
      dependent.insert_range(op.getResults());
  }
  return needed;
}

static void hoist(ModuleOp module, Signature signature) {
  func::FuncOp model = Signature::findFunction(module);
  Block &body = model.front();
  eraseDeadOps(body);
  auto builder = OpBuilder::atBlockEnd(module.getBody());
  builder.setInsertionPointToEnd(
      ModuleOp::create(builder, model.getLoc(), Signature::weightsName)
          .getBody());
  auto preparation =
      func::FuncOp::create(builder, model.getLoc(), Signature::functionName,
                           builder.getFunctionType({}, {}));
  builder.setInsertionPointToEnd(preparation.addEntryBlock());

  Signature own;
  IRMapping copies;
  SmallVector<Value> weights;
  for (auto [input, argument] :
       llvm::zip(signature.inputs,
                 body.getArguments().drop_front(signature.sizes.size()))) {
    if (!input.isWeight)
      continue;
    own.inputs.push_back({input.name, input.type, input.shape});
    weights.push_back(argument);
    copies.map(argument, preparation.front().addArgument(argument.getType(),
                                                         argument.getLoc()));
  }
  llvm::erase_if(signature.inputs, std::mem_fn(&Signature::Tensor::isWeight));
  SmallVector<Value> results;
  for (Value prepared : copyOps(body, weights, builder, copies)) {
    own.outputs.push_back(describe(prepared, results.size()));
    results.push_back(copies.lookup(prepared));
    signature.inputs.push_back(own.outputs.back());
    signature.inputs.back().isWeight = true;
    prepared.replaceAllUsesWith(
        body.addArgument(prepared.getType(), prepared.getLoc()));
  }
  func::ReturnOp::create(builder, model.getLoc(), results);
  eraseDeadOps(preparation.front());
  own.write(preparation);
  eraseDeadOps(body);
  body.eraseArguments([&](BlockArgument argument) {
    return llvm::is_contained(weights, argument);
  });
  signature.write(model);
}

namespace {
struct HoistWeights : rnnc::impl::HoistWeightsPassBase<HoistWeights> {
  void runOnOperation() override {
    FailureOr<Signature> signature = Signature::read(getOperation());
    if (failed(signature))
      return signalPassFailure();
    if (signature->numWeights() > 0 &&
        !getOperation().lookupSymbol(Signature::weightsName))
      hoist(getOperation(), *signature);
  }
};
} // namespace

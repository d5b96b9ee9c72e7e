// The values that training saves, and the gradients of the gates, are most of
// its memory. Only rnnc's own code reads them, so a ragged batch's need no
// gaps.

#include "rnnc/Passes.h"
#include "rnnc/Support/Signature.h"

using namespace mlir;
using namespace rnnc;

namespace rnnc {
#define GEN_PASS_DEF_STOREBYTOKENPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

/// Null unless the op's rows are ragged on its one axis, and otherwise plain.
static Value lengthsOf(Operation *op) {
  if (auto sum = dyn_cast<kern::OuterSumOp>(op))
    return sum.getLengths().size() == 1 ? sum.getLengths()[0] : nullptr;
  auto system = dyn_cast<kern::SystemOp>(op->getParentOp());
  return system && system.getLengths().size() == 1 && system.getBeams() == 1 &&
                 system.getOps<kern::StopOp>().empty()
             ? system.getLengths()[0]
             : nullptr;
}

/// Whether it takes each step of each row from that step and row, if they
/// exist.
static bool readsInPlace(Operation *reader) {
  auto view = dyn_cast<kern::ViewOp>(reader);
  if (!view)
    return isa<kern::OuterSumOp>(reader);
  AffineMap map = view.getMap();
  auto readsElsewhere = [&](Operation *user) {
    auto shift = dyn_cast<kern::ShiftOp>(user);
    return shift ? shift.getInit() == view : !isa<kern::StatementOp>(user);
  };
  return map.getNumResults() == 3 &&
         map.getResult(0) == getAffineDimExpr(0, map.getContext()) &&
         map.getResult(1) == getAffineDimExpr(1, map.getContext()) &&
         !map.getResult(2).isFunctionOfDim(0) &&
         !map.getResult(2).isFunctionOfDim(1) &&
         llvm::none_of(view->getUsers(), readsElsewhere);
}

static bool canReadByToken(Value tensor, Value lengths) {
  return lengths && llvm::all_of(tensor.getUsers(), [&](Operation *reader) {
           return readsInPlace(reader) && lengthsOf(reader) == lengths;
         });
}

static void readByToken(Value tensor) {
  for (OpOperand &use : tensor.getUses()) {
    if (auto view = dyn_cast<kern::ViewOp>(use.getOwner())) {
      view.setByToken(true);
      continue;
    }
    auto sum = cast<kern::OuterSumOp>(use.getOwner());
    SmallVector<int64_t> operands(
        sum.getByToken().value_or(ArrayRef<int64_t>()));
    operands.push_back(use.getOperandNumber());
    llvm::sort(operands);
    sum.setByToken(operands);
  }
}

/// Null unless it is an unpadded result that is not yet by token.
static kern::CollectOp collectOf(Value tensor) {
  auto system = tensor.getDefiningOp<kern::SystemOp>();
  auto collect =
      system ? system.getYielded()[cast<OpResult>(tensor).getResultNumber()]
                   .getDefiningOp<kern::CollectOp>()
             : nullptr;
  return collect && collect.getUnpadded() && !collect.getByToken() ? collect
                                                                   : nullptr;
}

/// The adjoint of a system has that system's lengths.
static void storeSaved(ModuleOp forward, const Signature &outer,
                       ModuleOp backward, const Signature &inner) {
  Operation &end = Signature::findFunction(forward).front().back();
  auto arguments = Signature::findFunction(backward).getArguments().drop_front(
      inner.sizes.size());
  for (auto [output, saved] : llvm::zip(outer.outputs, end.getOperands())) {
    auto input = llvm::find_if(inner.inputs, [&](const Signature::Tensor &one) {
      return one.name == output.name;
    });
    kern::CollectOp collect = collectOf(saved);
    if (!StringRef(output.name).starts_with(Signature::savedPrefix) ||
        input == inner.inputs.end() || !collect || !lengthsOf(collect) ||
        !saved.hasOneUse())
      continue;
    Value argument = arguments[input - inner.inputs.begin()];
    if (argument.use_empty() ||
        canReadByToken(argument, lengthsOf(*argument.user_begin()))) {
      collect.setByToken(true);
      readByToken(argument);
    }
  }
}

namespace {
struct StoreByToken : rnnc::impl::StoreByTokenPassBase<StoreByToken> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    module.walk([](kern::SystemOp system) {
      for (Value result : system.getResults()) {
        if (kern::CollectOp collect = collectOf(result);
            collect && canReadByToken(result, lengthsOf(collect))) {
          collect.setByToken(true);
          readByToken(result);
        }
      }
    });
    auto backward = module.lookupSymbol<ModuleOp>(Signature::backwardName);
    if (!backward)
      return;
    FailureOr<Signature> outer = Signature::read(module),
                         inner = Signature::read(backward);
    if (failed(outer) || failed(inner))
      return signalPassFailure();
    storeSaved(module, *outer, backward, *inner);
  }
};
} // namespace

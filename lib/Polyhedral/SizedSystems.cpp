#include "SizedSystems.h"

#include "rnnc/Support/Signature.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::polyhedral;

template <typename System>
static Sizes sizesOf(System system, ArrayRef<int64_t> sizes) {
  auto valueOf = [&](Value extent) {
    AffineExpr expr = expressionOf(extent);
    return expr ? evaluate(expr, {}, sizes) : 0;
  };
  return {valueOf(system.getSteps()[0]),
          system.getNumAxes() == 2 ? valueOf(system.getSteps()[1]) : 1,
          valueOf(system.getRows())};
}

/// Nothing unless it compares sizes.
static std::optional<bool> decide(Value condition, ArrayRef<int64_t> sizes) {
  if (auto both = condition.getDefiningOp<arith::AndIOp>()) {
    std::optional<bool> a = decide(both.getLhs(), sizes),
                        b = decide(both.getRhs(), sizes);
    return a && b ? std::optional(*a && *b) : std::nullopt;
  }
  auto compare = condition.getDefiningOp<arith::CmpIOp>();
  if (!compare || !expressionOf(compare.getLhs()) ||
      !expressionOf(compare.getRhs()))
    return std::nullopt;
  auto valueOf = [&](Value size) {
    return APInt(64, evaluate(expressionOf(size), {}, sizes), true);
  };
  return arith::applyCmpPredicate(compare.getPredicate(),
                                  valueOf(compare.getLhs()),
                                  valueOf(compare.getRhs()));
}

LogicalResult
polyhedral::forEachSystemAt(ModuleOp module, ArrayRef<int64_t> sizes,
                            function_ref<void(const Problem &, Sizes)> visit) {
  auto add = [&](auto system) -> WalkResult {
    if (auto choice = dyn_cast<scf::IfOp>(system->getParentOp());
        choice && decide(choice.getCondition(), sizes) ==
                      (system->getBlock() != choice.thenBlock()))
      return WalkResult::advance();
    auto plan = module.lookupSymbol<sched::PlanOp>(system.getPlanAttr());
    return withIsl(module.getLoc(), [&](isl::ctx ctx) {
      visit(Problem(ctx, plan), sizesOf(system, sizes));
    });
  };
  return failure(Signature::findFunction(module)
                     .walk([&](Operation *op) {
                       return llvm::TypeSwitch<Operation *, WalkResult>(op)
                           .Case<rnn::SystemOp, kern::SystemOp>(add)
                           .Default(WalkResult::advance());
                     })
                     .wasInterrupted());
}

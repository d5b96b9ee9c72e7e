// Only a kernel's results follow its elementwise ops, so one map holds them
// all.

#include "rnnc/Passes.h"

using namespace mlir;
using namespace rnnc;

namespace rnnc {
#define GEN_PASS_DEF_FUSEMAPSPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

static bool isElementwise(Operation *op) {
  return op &&
         (isa<arith::ConstantOp>(op) || op->hasTrait<OpTrait::Elementwise>());
}

static Value buildScalar(OpBuilder &builder, Operation *op,
                         IRMapping &scalars) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return arith::ConstantOp::create(
        builder, op->getLoc(),
        cast<SplatElementsAttr>(constant.getValue())
            .getSplatValue<TypedAttr>());
  Value scalar = builder.clone(*op, scalars)->getResult(0);
  scalar.setType(getElementTypeOrSelf(scalar));
  return scalar;
}

static LogicalResult fuse(kern::KernelOp kernel) {
  auto ops = llvm::filter_to_vector(llvm::make_pointer_range(*kernel.getBody()),
                                    isElementwise);
  auto isInside = [](Value value) {
    return isElementwise(value.getDefiningOp());
  };
  SetVector<Value> inputs, results;
  for (Operation *op : ops)
    inputs.insert_range(
        llvm::make_filter_range(op->getOperands(), std::not_fn(isInside)));
  results.insert_range(llvm::make_filter_range(kernel.getYielded(), isInside));
  if (results.empty())
    return success();
  if (!kernel.getOps<kern::MapOp>().empty())
    return ops[0]->emitOpError("stands beside a map; move it into that");

  Location loc = kernel.getLoc();
  auto builder = OpBuilder::atBlockTerminator(kernel.getBody());
  auto map = kern::MapOp::create(builder, loc,
                                 ValueRange(results.getArrayRef()).getTypes(),
                                 ValueRange(inputs.getArrayRef()));
  Block *body = builder.createBlock(&map.getRegion());
  IRMapping scalars;
  for (Value input : inputs)
    scalars.map(input, body->addArgument(getElementTypeOrSelf(input), loc));
  for (Operation *op : ops)
    scalars.map(op->getResult(0), buildScalar(builder, op, scalars));
  kern::YieldOp::create(builder, loc,
                        llvm::map_to_vector(results, [&](Value result) {
                          return scalars.lookup(result);
                        }));
  for (auto [result, fused] : llvm::zip(results, map.getResults()))
    Value(result).replaceAllUsesWith(fused);
  for (Operation *op : llvm::reverse(ops))
    op->erase();
  return success();
}

namespace {
struct FuseMaps : rnnc::impl::FuseMapsPassBase<FuseMaps> {
  void runOnOperation() override {
    for (auto kernel : getOperation().getOps<kern::KernelOp>())
      if (!kernel.getSlices() && failed(fuse(kernel)))
        return signalPassFailure();
  }
};
} // namespace

// With a matrix state, a function of parameters such as -exp(A) is as wide as
// the state, and would cost as much at each step.

#include "OpGraph.h"
#include "rnn/Loops.h"
#include "rnnc/Passes.h"
#include "rnnc/Support/Cells.h"

namespace rnnc {
#define GEN_PASS_DEF_HOISTINVARIANTSPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

using namespace mlir;
using namespace rnnc;

static void hoistInvariants(rnn::SystemOp system) {
  SetVector<Operation *> invariant;
  DenseSet<Operation *> working;
  for (auto cell : system.getOps<rnn::CellOp>()) {
    for (Operation &op : cell.getBody()->without_terminator()) {
      if (cell.getSlices() || !rnn::fitsNest(&op) ||
          !llvm::all_of(op.getOperands(), [&](Value operand) {
            return operand.getParentBlock() != cell.getBody() ||
                   invariant.contains(operand.getDefiningOp());
          }))
        continue;
      invariant.insert(&op);
      if (!isFree(&op))
        working.insert(&op);
    }
  }
  // What is free stays with its users, and reads the work behind it.
  SetVector<Value> hoisted;
  DenseSet<Operation *> staying;
  for (Operation *op : llvm::reverse(invariant)) {
    if (llvm::all_of(op->getUsers(), [&](Operation *user) {
          return invariant.contains(user) && !staying.contains(user);
        }))
      continue;
    if (working.contains(op))
      hoisted.insert(op->getResult(0));
    else
      staying.insert(op);
  }
  if (hoisted.empty())
    return;

  rnnc::Builder builder(system.getLoc(), system);
  Value one = arith::ConstantIndexOp::create(builder, 1);
  auto body = std::make_unique<Block>();
  builder.setInsertionPointToEnd(body.get());
  rnn::CellOp cell = buildCell(builder, "invariant", {}, [&](ValueRange) {
    IRMapping clones;
    for (Operation *op : invariant)
      builder.clone(*op, clones);
    return llvm::map_to_vector(
        hoisted, [&](Value value) { return clones.lookup(value); });
  });
  auto finals =
      llvm::map_to_vector(cell.getResults(), [&](Value sequence) -> Value {
        return rnn::FinalOp::create(
            builder,
            RankedTensorType::get({1, rnn::widthOf(sequence)},
                                  builder.getF32Type()),
            rnn::End::Last, sequence, nullptr, nullptr);
      });
  builder.setInsertionPoint(system);
  ValueRange results =
      buildSystem(builder, one, one, {}, std::move(body), finals).getResults();
  for (auto [value, result] : llvm::zip(hoisted, results))
    Value(value).replaceAllUsesWith(tensor::CollapseShapeOp::create(
        builder, result, ArrayRef<ReassociationIndices>{{0, 1}}));
  for (Operation *op : llvm::reverse(invariant))
    if (op->use_empty())
      op->erase();
}

namespace {
struct HoistInvariants : rnnc::impl::HoistInvariantsPassBase<HoistInvariants> {
  void runOnOperation() override {
    getOperation().walk([](rnn::SystemOp system) {
      if (!system.getPlan() && isShaped(system))
        hoistInvariants(system);
    });
  }
};
} // namespace

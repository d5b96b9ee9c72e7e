#include "Linear.h"
#include "rnn/Loops.h"
#include "rnnc/Transforms/Linearity.h"

using namespace mlir;
using namespace rnnc;

bool Linearity::dependsOnState(Value operand) const {
  Operation *source = OpGraph::originOf(operand).op;
  return source && members[graph.numbers.at(source)];
}

/// Why `op` is not linear in the operands that depend on the state, if it is
/// not.
static std::string findCurvature(const Linearity &linearity, Operation *op) {
  auto depends = [&](Value operand) {
    return linearity.dependsOnState(operand);
  };
  auto fold = dyn_cast<rnn::FoldOp>(op);
  auto reduce = dyn_cast<rnn::ReduceOp>(op);
  if (isa<arith::MulFOp>(op) || (fold && fold.getKind() == rnn::Reduction::Sum))
    return llvm::count_if(op->getOperands(), depends) > 1
               ? "it multiplies the state by itself"
               : "";
  if (isa<arith::DivFOp>(op))
    return depends(op->getOperand(1)) ? "it divides by the state" : "";
  if (isa<arith::CmpFOp>(op))
    return "it compares the state";
  if (isa<arith::AddFOp, arith::SubFOp, arith::NegFOp, arith::SelectOp,
          rnn::MatvecOp, rnn::ViewOp, rnn::BroadcastOp, tensor::ExtractSliceOp,
          tensor::ConcatOp>(op) ||
      (reduce && reduce.getKind() == rnn::Reduction::Sum))
    return "";
  StringRef name = fold     ? rnn::stringifyReduction(fold.getKind())
                   : reduce ? rnn::stringifyReduction(reduce.getKind())
                            : op->getName().stripDialect();
  if (llvm::is_contained({"absf", "maximumf", "minimumf"}, name))
    name = name.take_front(3);
  return llvm::formatv("the state goes through '{0}'", name);
}

Linearity::Linearity(const OpGraph &graph, const rnn::Recurrence &recurrence)
    : graph(graph), members(graph.setOf(recurrence)) {
  SmallVector<Operation *> ops = graph.opsOf(members);
  for (Operation *op : ops) {
    obstacle = findCurvature(*this, op);
    isLinear = obstacle.empty();
    if (!isLinear)
      return;
    for (Value operand : op->getOperands())
      if (Value shift = OpGraph::originOf(operand).sequence;
          shift && dependsOnState(operand))
        states.insert(shift);
  }
  constexpr size_t mostStates = 4;
  auto system = ops[0]->getParentOfType<rnn::SystemOp>();
  if (system.getNumAxes() != 1 || system.getBeams() != 1 ||
      system.getStopCondition())
    obstacle = "it has two axes, beams or a stop";
  else if (!llvm::all_of(ops, [](Operation *op) {
             return op->hasTrait<OpTrait::Elementwise>();
           }))
    obstacle =
        "it mixes the state's elements, so a block's effect is a whole matrix";
  else if (llvm::any_of(states, [&](rnn::Read read) {
             return read.offsets[0] != -recurrence.directions[0];
           }))
    obstacle = "it reaches further than one step";
  else if (states.size() > mostStates)
    obstacle = "it couples more than four states";
  else if (llvm::any_of(states, [](rnn::Read read) { return read.period > 1; }))
    obstacle = "it runs in blocks already";
}

std::string rnnc::describeLinearity(ModuleOp module) {
  std::string text;
  OwningOpRef<ModuleOp> copy = module.clone();
  copy->walk([&](rnn::SystemOp system) {
    OpGraph graph(system);
    for (const rnn::Recurrence &recurrence : graph.recurrences) {
      if (recurrence.directions[0] == 0)
        continue;
      Linearity linearity(graph, recurrence);
      text += llvm::formatv(
          "  {0}: {1}{2}\n",
          cast<rnn::CellOp>(graph.ops[recurrence.members.back()]->getParentOp())
              .getName(),
          !linearity.isLinear ? "not linear, as "
          : linearity.obstacle.empty()
              ? "linear in its state, so it can be scanned"
              : "linear in its state, but not scanned, as ",
          linearity.obstacle);
    }
  });
  return text.empty() ? "" : "recurrences\n" + text + "\n";
}

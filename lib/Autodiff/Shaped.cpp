// The adjoints of views and folds, which are folds again.

#include "rnnc/Support/Shaped.h"
#include "Adjoint.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::autodiff;

bool autodiff::isExpanded(Value value) {
  bool spreads = false;
  SetVector<Value> reached;
  reached.insert(value);
  for (size_t next = 0; next < reached.size(); ++next) {
    Value own = reached[next];
    Operation *op = own.getDefiningOp();
    if (auto cell = dyn_cast_if_present<rnn::CellOp>(op)) {
      reached.insert(cell.getYielded()[cast<OpResult>(own).getResultNumber()]);
    } else if (auto shift = dyn_cast_if_present<rnn::ShiftOp>(op)) {
      reached.insert(shift.getSource());
    } else if (isa<rnn::SequenceType>(own.getType()) ||
               !isa<rnn::CellOp>(own.getParentBlock()->getParentOp())) {
      continue;
    } else if (!op) {
      reached.insert(own.getParentBlock()->getParentOp()->getOperand(
          cast<BlockArgument>(own).getArgNumber()));
    } else if (isa<rnn::ViewOp, rnn::BroadcastOp>(op)) {
      spreads |= isa<rnn::ViewOp>(op) &&
                 rnn::widthOf(op->getOperand(0)) < rnn::widthOf(own);
    } else if (isa<arith::ConstantOp>(op) ||
               op->hasTrait<OpTrait::Elementwise>()) {
      reached.insert_range(op->getOperands());
    } else {
      return false;
    }
  }
  return spreads;
}

void CellAdjoint::differentiateLoops(Operation *op, Value g) {
  rnn::Loops loops = *rnn::Loops::of(op);
  auto sum = [&](ValueRange factors, SmallVector<rnn::Layout, 3> layouts,
                 Value like) {
    return buildFold(builder, rnn::Reduction::Sum, factors,
                     {loops.extents, std::move(layouts)}, rnn::widthOf(like));
  };
  auto fold = dyn_cast<rnn::FoldOp>(op);
  for (auto [index, operand] : llvm::enumerate(op->getOperands())) {
    const rnn::Layout &own = loops.layouts[index];
    add(operand, [&] {
      if (op->getNumOperands() == 2)
        return sum({primal(op->getOperand(1 - index)), g},
                   {loops.layouts[1 - index], loops.result(), own}, operand);
      if (!fold || fold.getKind() == rnn::Reduction::Sum)
        return sum(g, {loops.result(), own}, operand);
      // The elements that reach an extreme share its gradient.
      Value extreme = buildFold(builder, fold.getKind(), primal(operand), loops,
                                rnn::widthOf(g));
      Value terms = buildView(builder, primal(operand), loops.extents, own);
      Value hits =
          buildHits(builder, terms,
                    buildView(builder, extreme, loops.extents, loops.result()));
      rnn::Layout inOrder = rnn::Layout::rowMajor(loops.extents);
      Value shares = arith::DivFOp::create(
          builder, g, sum(hits, {inOrder, loops.result()}, g));
      return sum({hits, shares}, {inOrder, loops.result(), own}, operand);
    });
  }
}

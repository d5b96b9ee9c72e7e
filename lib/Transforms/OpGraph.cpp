#include "OpGraph.h"
#include "rnnc/Support/Cells.h"

using namespace mlir;
using namespace rnnc;

bool rnnc::isShaped(rnn::SystemOp system) {
  return system
      .walk([](Operation *op) {
        return isa<rnn::ViewOp, rnn::FoldOp>(op) ? WalkResult::interrupt()
                                                 : WalkResult::advance();
      })
      .wasInterrupted();
}

bool rnnc::isFree(Operation *op) {
  return isa<arith::ConstantOp, tensor::ExtractSliceOp, rnn::BroadcastOp,
             rnn::ViewOp>(op) ||
         !getElementTypeOrSelf(op->getResult(0)).isF32();
}

Value OpGraph::yieldedFor(Value sequence) {
  auto cell = sequence.getDefiningOp<rnn::CellOp>();
  return cell ? cell.getYielded()[cast<OpResult>(sequence).getResultNumber()]
              : nullptr;
}

OpGraph::Origin OpGraph::originOf(Value operand) {
  auto cell = dyn_cast<rnn::CellOp>(operand.getParentBlock()->getParentOp());
  auto argument = dyn_cast<BlockArgument>(operand);
  if (!cell || !argument)
    return {cell ? operand.getDefiningOp() : nullptr};
  Value sequence = cell.getReads()[argument.getArgNumber()];
  Value yielded = yieldedFor(rnn::Read(sequence).source);
  return {yielded ? yielded.getDefiningOp() : nullptr,
          sequence.getDefiningOp<rnn::CellOp>() ? nullptr : sequence};
}

OpGraph::OpGraph(rnn::SystemOp system) {
  for (auto cell : system.getOps<rnn::CellOp>()) {
    rnnc::Builder builder(cell.getLoc(), &cell.getBody()->back());
    // Adding minus zero changes no number.
    for (OpOperand &result : cell.getBody()->back().getOpOperands())
      if (Origin origin = originOf(result.get());
          !origin.op || isa<BlockArgument>(result.get()))
        result.set(arith::AddFOp::create(
            builder, result.get(),
            buildNumber(builder, result.get().getType(), -0.0)));
    for (Operation &op : cell.getBody()->without_terminator()) {
      numbers[&op] = ops.size();
      ops.push_back(&op);
    }
  }
  readers.resize(ops.size());
  writers.resize(ops.size());
  SmallVector<rnn::Arc> arcs;
  for (auto [reader, op] : llvm::enumerate(ops)) {
    for (Origin origin : llvm::map_range(op->getOperands(), originOf)) {
      if (!origin.op)
        continue;
      rnn::Arc &arc = arcs.emplace_back(
          rnn::Arc{numbers.at(origin.op), unsigned(reader), {0, 0}});
      if (origin.sequence)
        arc.offsets = rnn::Read(origin.sequence).offsets;
      readers[arc.writer].push_back(arc.reader);
      writers[arc.reader].push_back(arc.writer);
    }
  }
  recurrences = rnn::findRecurrences(ops.size(), arcs);
  recurrenceIndex.resize(ops.size());
  for (auto [index, recurrence] : llvm::enumerate(recurrences))
    for (unsigned member : recurrence.members)
      recurrenceIndex[member] = index;
}

SmallVector<Operation *> OpGraph::opsOf(const BitVector &set) const {
  SmallVector<Operation *> listed;
  for (unsigned index : set.set_bits())
    listed.push_back(ops[index]);
  return listed;
}

BitVector OpGraph::setOf(const rnn::Recurrence &recurrence) const {
  BitVector set(ops.size());
  for (unsigned member : recurrence.members)
    set.set(member);
  return set;
}

BitVector OpGraph::reach(BitVector set, const Edges &edges) {
  SmallVector<unsigned> pending(set.set_bits());
  while (!pending.empty()) {
    for (unsigned next : edges[pending.pop_back_val()]) {
      if (!set[next])
        pending.push_back(next);
      set.set(next);
    }
  }
  return set;
}

void OpGraph::tie(const BitVector &set) {
  unsigned first = set.find_first();
  for (unsigned member : set.set_bits()) {
    for (Edges *edges : {&readers, &writers}) {
      (*edges)[first].push_back(member);
      (*edges)[member].push_back(first);
    }
  }
}

#include "KernelCall.h"
#include "Int8.h"
#include "Vectors.h"
#include "rnnc/Runtime/Program.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

KernelLayout::KernelLayout(kern::StatementOp statement, kern::KernelOp op)
    : op(op), from(statement.getFrom()), reads(int64_t(op.getReads())),
      width(op.getWidth()), beams(int64_t(op.getBeams())),
      maxRows(int64_t(op.getRows().value_or(1))) {
  if (op.getSlices())
    nest = std::make_shared<NestPlan>(statement, op);
  int64_t staging = 0;
  int64_t block =
      std::min(std::max(op.getFewRows(), op.getManyRows()).value_or(0),
               llvm::alignTo(width, panelWidth));
  for (Operation &inner : *op.getBody()) {
    needsRow |= isa<rnn::AttendOp, rnn::QueryGradientOp>(inner);
    if (isa<rnn::ScatterOp, rnn::TopKOp, rnn::RankOp, rnn::AttendOp,
            rnn::QueryGradientOp>(inner)) {
      staged[&inner] = stagedFloats;
      stagedFloats +=
          llvm::alignTo(rnn::widthOf(inner.getResult(0)) +
                            (isa<rnn::RankOp>(inner) ? 2 * beams : 0),
                        panelWidth);
    }
    auto product = dyn_cast<kern::ContractOp>(inner);
    if (!product || product.getSemiring())
      continue;
    kern::WeightsType type = product.getWeights().getType();
    isInline = type.isInline();
    if (isInline)
      continue;
    products.push_back(product);
    if (auto registers = product.getRegisters())
      tileRows = std::ssize(*registers);
    sumFloats += type.getGates() * block;
    staging = std::max(staging, type.isForOneDnn() ? type.getDepth() : 0);
    for (int64_t depth : type.getDepths())
      quantizedFloats += type.roundsOperands() ? floatsToQuantize(depth) : 0;
  }
  sumFloats += staging;
}

TableLine::TableLine(Emitter &e, const KernelLayout &kernel,
                     const KernelCall &call, Int line)
    : e(e), kernel(kernel), call(call), line(line) {
  for (int64_t slot = 0; slot < kernel.tableStride() - kernel.needsRow; ++slot)
    pointers.push_back(e.load(e.pointerType(), call.table,
                              line * kernel.tableStride() + slot));
}

Value TableLine::operator[](Value read) const {
  rnn::Window window(read);
  return e.floatsAfter(
      pointers[cast<BlockArgument>(window.base).getArgNumber()], window.offset);
}

Value TableLine::destination(size_t index) const {
  return pointers[kernel.reads + index];
}

Value TableLine::stagedResult(Operation *op) const {
  return e.floatsAfter(call.sums,
                       line * kernel.stagedFloats + kernel.staged.lookup(op));
}

Int TableLine::number() const {
  return e.toInt(e.load(e.getI64Type(), call.table,
                        (line + 1) * kernel.tableStride() - 1));
}

Int TableLine::indexIn(Value read, int64_t count, Operation *user) const {
  return e.toInt(emitCheckedIndex(e, e.load(e.getF32Type(), (*this)[read]),
                                  count, call.context, user->getLoc()));
}

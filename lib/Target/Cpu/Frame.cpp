#include "Frame.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

SmallVector<Int> cpu::extentsOf(Emitter &e, OpResult result) {
  auto system = cast<kern::SystemOp>(result.getOwner());
  auto extents = llvm::map_to_vector(
      system.getOperands().take_front(system.getNumAxes() + 1),
      [&](Value extent) { return e.toInt(extent); });
  auto final = system.getYielded()[result.getResultNumber()]
                   .getDefiningOp<kern::FinalOp>();
  if (final && final.getEvery())
    extents[0] = divideUp(extents[0], int64_t(*final.getEvery()));
  return extents;
}

void Frame::bindTensors(Emitter &e) {
  for (auto view : system.getOps<kern::ViewOp>())
    views.try_emplace(view, e, view);
  for (Value tensor : system.getLengths())
    givenLengths.push_back(bindTensor(e, tensor).data);
  if (givenLengths.empty() && canStop())
    givenLengths.push_back(e.null());
  for (auto [result, yielded] :
       llvm::zip(system.getResults(), system.getYielded())) {
    resultBuffers.push_back(bufferFor(e, result, extentsOf(e, result)));
    tensors[yielded].data = e.pointerTo(resultBuffers.back());
  }
}

void Frame::bindStatements(Lowering &lowering) {
  for (auto pack : system.getOps<kern::PackOp>())
    packOffsets[pack] =
        WeightPool::takes(pack)
            ? lowering.pool.add(pack)
            : std::exchange(packedInCall,
                            packedInCall + packedBytes(pack.getType()));
  for (auto op : system.getOps<kern::StatementOp>()) {
    KernelLayout kernel(
        op, lowering.e.symbols.lookup<kern::KernelOp>(op.getKernel()));
    ScratchLayout own(op, kernel);
    scratchBytes = std::max(scratchBytes, own.bytes + counterStride);
    statements.try_emplace(op.getName(), BoundStatement{op, kernel, own});
    for (kern::ContractOp product : kernel.products) {
      kern::WeightsType type = product.getWeights().getType();
      if (!type.isForOneDnn())
        continue;
      auto pack =
          op->getOperand(
                cast<BlockArgument>(product.getWeights()).getArgNumber())
              .getDefiningOp<kern::PackOp>();
      oneDnnNumbers[pack] = lowering.pool.add(
          OneDnnProduct{WeightPool::takes(pack) ? packOffsets.at(pack)
                                                : OneDnnProduct::packedInCall,
                        kernel.maxRows, type.getDepth(),
                        packedBytes(type) / (4 * type.getDepth()),
                        int64_t(*kernel.op.getManyRows()) * type.getGates()});
    }
    for (Value shared : op.getShared())
      if (!packOffsets.contains(shared) && !tensors.contains(shared))
        tensors[shared] = bindTensor(lowering.e, shared);
  }
  for (auto planned : schedules[0].getParentOp().getOps<sched::StatementOp>())
    statements.find(planned.getName())->second.sweeps = planned.getSweeps();
}

void Frame::layOutWorkspace(Emitter &e) {
  Int variableFloats = e(0);
  bool isParallel = false;
  for (auto [schedule, layout] : llvm::zip(schedules, layouts)) {
    variableFloats = max(variableFloats, layout.floats(steps[0]));
    int64_t numCounters =
        (*schedule.getOps<sched::LoopsOp>().begin()).getCounters();
    counterBytes = std::max(
        counterBytes, numCounters * (schedule.getTasks() ? 1 : counterStride));
    isParallel |= schedule.getWorkers() > 1 || schedule.getTasks();
  }

  SmallVector<std::pair<Value *, Int>> parts;
  Int bytes = e(0);
  auto add = [&](Value &part, Int size) {
    parts.emplace_back(&part, bytes);
    bytes = bytes + divideUp(size, counterStride) * counterStride;
  };
  add(counters, e(counterBytes));
  add(packed, e(packedInCall));
  add(scratch, (isParallel ? threads : e(1)) * scratchBytes);
  lengths.resize(givenLengths.size());
  if (!lengths.empty()) {
    add(longest, e(8));
    add(order, rows * 4);
  }
  if (llvm::any_of(system.getOps<kern::ViewOp>(),
                   std::mem_fn(&kern::ViewOp::getByToken)) ||
      llvm::any_of(system.getOps<kern::CollectOp>(),
                   std::mem_fn(&kern::CollectOp::getByToken)))
    add(firstTokens, rows * 8);
  if (canStop())
    add(stopFlags, rows * (4 * beams));
  for (Value &part : lengths)
    add(part, rows * 4);
  add(variables, variableFloats * 4 * rowsPerStep());
  Value workspace = e.pointerTo(memref::AllocOp::create(
      e, MemRefType::get({ShapedType::kDynamic}, e.getI8Type()),
      e.toIndex(bytes)));
  for (auto [part, offset] : parts)
    *part = e.bytesAfter(workspace, offset);
}

Frame::Frame(Lowering &lowering, kern::SystemOp system, sched::PlanOp plan)
    : system(system), schedules(plan.getOps<sched::ScheduleOp>()),
      beams(int64_t(system.getBeams())) {
  Emitter &e = lowering.e;
  ValueRange main = system->getParentOfType<func::FuncOp>().getArguments();
  context = main[ContextArg];
  pool = main[WeightsArg];
  threads = e.toInt(main[ThreadsArg]);
  for (Value extent : system.getSteps())
    steps.push_back(e.toInt(extent));
  rows = e.toInt(system.getRows());
  for (sched::ScheduleOp schedule : schedules)
    layouts.emplace_back(system, schedule);
  int64_t widest = 1;
  for (auto shift : system.getOps<kern::ShiftOp>())
    widest = std::max(widest, kern::elementsOf(shift));
  zeros = e.bytesAfter(pool, lowering.pool.zeros(widest));
  bindTensors(e);
  bindStatements(lowering);
  layOutWorkspace(e);
}

Value Frame::weightsOf(Emitter &e, Value pack) const {
  return e.bytesAfter(
      WeightPool::takes(pack.getDefiningOp<kern::PackOp>()) ? pool : packed,
      packOffsets.at(pack));
}

Value Frame::forKernel(Emitter &e, Value pack) const {
  return oneDnnNumbers.contains(pack)
             ? e.callExternal("rnnc_onednn_weights",
                              {context, e(oneDnnNumbers.at(pack))},
                              e.pointerType())
             : weightsOf(e, pack);
}

Int Frame::tokenOf(Emitter &e, Int step, Int row) const {
  return e.toInt(e.load(e.getI64Type(), firstTokens, row)) + step;
}

Int Frame::lengthOf(Emitter &e, unsigned axis, Int row) const {
  if (stopFlags)
    return e.toInt(e.callExternal("rnnc_current_length", {lengths[0], row},
                                  e.getI32Type()));
  return lengths.empty() ? steps[axis]
                         : e.toInt(e.load(e.getI32Type(), lengths[axis], row));
}

Int Frame::positionOf(ArrayRef<Int> step, Int row) const {
  return (step.size() == 2 ? step[0] * steps[1] + step[1] : step[0]) * rows +
         row;
}

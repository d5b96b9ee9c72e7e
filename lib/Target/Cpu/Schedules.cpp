// Gives the sched ops in each schedule's loops their meaning.

#include "Schedules.h"
#include "Activities.h"
#include "Team.h"
#include "Tile.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

static sched::LoopsOp loopsOf(sched::ScheduleOp schedule) {
  return *schedule.getOps<sched::LoopsOp>().begin();
}

static SmallVector<Operation *> cloneRegion(Emitter &e, const Frame &frame,
                                            Region &region, Int steps,
                                            Int team) {
  IRMapping mapping;
  Value minor = frame.steps.size() == 2 ? frame.steps[1] : e(1);
  mapping.map(region.getArguments(),
              ValueRange{steps, minor, frame.rows, team});
  return llvm::map_to_vector(
      region.front(), [&](Operation &op) { return e.clone(op, mapping); });
}

static Value emitCondition(Emitter &e, const Frame &frame,
                           sched::ScheduleOp schedule, Int team) {
  Operation *choose = cloneRegion(e, frame, loopsOf(schedule).getCondition(),
                                  frame.steps[0], team)
                          .back();
  Value condition = choose->getOperand(0);
  choose->erase();
  return condition;
}

namespace {
class ScheduleLowering {
public:
  ScheduleLowering(Lowering &lowering, const Frame &frame, size_t index,
                   Int thread, Int team)
      : lowering(lowering), e(lowering.e), frame(frame), index(index),
        schedule(frame.schedules[index]), thread(thread), team(team) {
    for (auto tile : schedule.getOps<sched::TileOp>())
      tiles[tile.getStatement()] = tile;
  }
  void emit();

private:
  void emitLoops();
  void lower(Operation *op);
  void lowerCounter(bool isWait, ValueRange operands);
  void lowerTask(sched::TaskOp task);

  Lowering &lowering;
  Emitter &e;
  const Frame &frame;
  size_t index;
  sched::ScheduleOp schedule;
  Int thread, team;
  llvm::StringMap<sched::TileOp> tiles;
};
} // namespace

void ScheduleLowering::lowerCounter(bool isWait, ValueRange operands) {
  // Counters start at zero. Coordinates are within 2^30 of it, on either side.
  constexpr int64_t bias = (int64_t(1) << 30) + 1;
  Int progress = e(0);
  for (Value coordinate : operands.drop_front())
    progress = progress * (2 * bias) + e.toInt(coordinate) + bias;
  Emitter::Values arguments = {
      e.bytesAfter(frame.counters, e.toInt(operands[0]) * Frame::counterStride),
      progress};
  if (isWait)
    arguments.append({frame.context, thread});
  e.callExternal(isWait ? "rnnc_wait" : "rnnc_post", arguments);
}

void ScheduleLowering::lowerTask(sched::TaskOp task) {
  omp::TaskOperands clauses;
  for (auto [number, token] : llvm::enumerate(task.getOperands())) {
    clauses.dependVars.push_back(e.bytesAfter(frame.counters, e.toInt(token)));
    clauses.dependKinds.push_back(omp::ClauseTaskDependAttr::get(
        e.getContext(), number < task.getReads().size()
                            ? omp::ClauseTaskDepend::taskdependin
                            : omp::ClauseTaskDepend::taskdependinout));
  }
  emitRegion(e, omp::TaskOp::create(e, clauses), [&] {
    e.outline("task", [&] {
      e.getInsertionBlock()->getOperations().splice(
          e.getInsertionPoint(), task.getBody()->getOperations());
    });
  });
}

void ScheduleLowering::lower(Operation *op) {
  OpBuilder::InsertionGuard guard(e);
  e.setInsertionPoint(op);
  if (auto owns = dyn_cast<sched::OwnsOp>(op)) {
    // A full team, the usual case, needs no division.
    Int worker = e.toInt(owns.getWorker());
    Value owner = e.ifElse(
        less(worker, team), [&] { return worker; },
        [&] { return worker % team; });
    owns.replaceAllUsesWith(equal(e.toInt(owner), thread));
  } else if (auto run = dyn_cast<sched::RunOp>(op)) {
    Int runner = schedule.getTasks() ? threadNumber(e) : thread;
    markActivity(e, frame.context, runner, run.getStatement(),
                 frame.statements.at(run.getStatement()).op->getLoc());
    auto emitRun = [&] {
      emitTile(lowering, frame, index, tiles[run.getStatement()],
               llvm::map_to_vector(run.getTile(),
                                   [&](Value value) { return e.toInt(value); }),
               runner,
               e.bytesAfter(frame.scratch, runner * frame.scratchBytes));
    };
    if (schedule.getWorkers() > 1)
      unlessAbandoned(e, frame.context, emitRun);
    else
      emitRun();
    if (schedule.getTasks())
      markActivity(e, frame.context, runner, Waiting);
  } else if (auto task = dyn_cast<sched::TaskOp>(op)) {
    lowerTask(task);
  } else {
    if (isa<sched::WaitOp>(op))
      markActivity(e, frame.context, thread, Waiting);
    lowerCounter(isa<sched::WaitOp>(op), op->getOperands());
  }
  op->erase();
}

void ScheduleLowering::emitLoops() {
  Int steps = frame.lengths.empty()
                  ? frame.steps[0]
                  : e.toInt(e.load(e.getI64Type(), frame.longest));
  SmallVector<Operation *> pending;
  for (Operation *root :
       cloneRegion(e, frame, loopsOf(schedule).getLoops(), steps, team))
    root->walk([&](Operation *op) {
      if (isa<sched::SchedDialect>(op->getDialect()))
        pending.push_back(op);
    });
  for (Operation *op : pending)
    lower(op);
}

static bool hasLongSteps(sched::ScheduleOp schedule,
                         const target::Description &cpu) {
  int64_t surplus = 0;
  for (auto statement : schedule.getParentOp().getOps<sched::StatementOp>())
    surplus += int64_t(statement.getMacs()) - cpu.blocking.longStepMacs;
  return surplus > 0;
}

void ScheduleLowering::emit() {
  auto emitFunction = [&] {
    func::CallOp call = e.outline(schedule.getKind(), [&] { emitLoops(); });
    if (hasLongSteps(schedule, lowering.cpu))
      e.symbols.lookup(call.getCallee())
          ->setAttr("passthrough", e.getStrArrayAttr({"noinline", "optnone"}));
  };
  if (schedule.getTasks()) {
    // Not the calling thread, which may end: libomp's other threads would go on
    // using the memory of the tasks that it made.
    e.ifThen(equal(thread, team - 1), emitFunction);
    omp::BarrierOp::create(e);
  } else if (schedule.getWorkers() == 1) {
    e.ifThen(equal(thread, 0), emitFunction);
  } else {
    emitFunction();
  }
}

static void emitSchedules(Lowering &lowering, const Frame &frame, size_t first,
                          Int thread, Int team) {
  Emitter &e = lowering.e;
  auto emit = [&] {
    ScheduleLowering(lowering, frame, first, thread, team).emit();
  };
  if (first + 1 == frame.schedules.size())
    return emit();
  e.ifThen(emitCondition(e, frame, frame.schedules[first], team), emit,
           [&] { emitSchedules(lowering, frame, first + 1, thread, team); });
}

void cpu::emitSystem(Lowering &lowering, const Frame &frame) {
  Emitter &e = lowering.e;
  Int wanted = e(1);
  bool hasTasks = false;
  for (sched::ScheduleOp schedule : llvm::reverse(frame.schedules)) {
    wanted = e.choose(emitCondition(e, frame, schedule, frame.threads),
                      int64_t(schedule.getWorkers()), wanted);
    hasTasks |= schedule.getTasks();
  }
  if (wanted.constant() == 1 && !hasTasks) {
    emitSchedules(lowering, frame, 0, e(0), e(1));
  } else {
    auto call = emitForTeam(e, "system", min(wanted, frame.threads),
                            [&](Int thread, Int team) {
                              emitSchedules(lowering, frame, 0, thread, team);
                            });
    if (hasTasks)
      call->setAttr(tasksAttr, e.getUnitAttr());
  }
}

// One OpenMP region reaches from the first parallel system to the last. What
// stands between them runs on the first thread, between barriers.

#include "Activities.h"
#include "Team.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

namespace rnnc {
#define GEN_PASS_DEF_OPENTEAMPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

/// A parallel call, or a branch that holds one.
static bool needsTeam(Operation *op) {
  return op
      ->walk([](Operation *inner) {
        return inner->hasAttr(parallelAttr) ? WalkResult::interrupt()
                                            : WalkResult::advance();
      })
      .wasInterrupted();
}

static SmallVector<Operation *> opsOf(Region &region) {
  return region.empty() ? SmallVector<Operation *>()
                        : llvm::to_vector(llvm::make_pointer_range(
                              region.front().without_terminator()));
}

static void cloneAll(Emitter &e, ArrayRef<Operation *> ops) {
  IRMapping mapping;
  for (Operation *op : ops)
    e.clone(*op, mapping);
}

namespace {
class TeamRegion {
public:
  TeamRegion(Emitter &e, func::FuncOp main, Operation *first)
      : e(e), main(main), first(first) {}
  /// Makes what `op` gives visible to all threads.
  LogicalResult share(Operation *op);
  void emit(ArrayRef<Operation *> ops);

private:
  bool isKnownAtStart(Operation *op) const;
  void passThroughMemory(Value result);
  Int threadsFor(Operation *op);
  void emitWork(ArrayRef<Operation *> ops);
  void emitForAll(Operation *op);
  void emitTeam(ArrayRef<Operation *> ops, Int wanted, bool hasTasks);
  Value context() { return main.getArgument(ContextArg); }

  Emitter &e;
  func::FuncOp main;
  Operation *first;
  /// The loads of what only the first thread computed.
  DenseSet<Value> reloads;
  Int thread, team;
};
} // namespace

bool TeamRegion::isKnownAtStart(Operation *op) const {
  return isMemoryEffectFree(op) && !op->walk([&](Operation *inner) {
                                        for (Value used : inner->getOperands())
                                          if (reloads.contains(used))
                                            return WalkResult::interrupt();
                                        return WalkResult::advance();
                                      }).wasInterrupted();
}

void TeamRegion::passThroughMemory(Value result) {
  e.setInsertionPointToStart(&main.front());
  Value slot =
      memref::AllocaOp::create(e, MemRefType::get({}, result.getType()));
  for (OpOperand &use : llvm::make_early_inc_range(result.getUses())) {
    e.setInsertionPoint(use.getOwner());
    use.set(memref::LoadOp::create(e, slot));
    reloads.insert(use.get());
  }
  e.setInsertionPointAfterValue(result);
  memref::StoreOp::create(e, result, slot);
}

LogicalResult TeamRegion::share(Operation *op) {
  if (isKnownAtStart(op)) {
    op->moveBefore(first);
    return success();
  }
  for (Value result : op->getResults()) {
    if (!result.getType().isIntOrIndexOrFloat() || needsTeam(op))
      return op->emitOpError("cannot give this between two parallel systems");
    passThroughMemory(result);
  }
  if (needsTeam(op))
    for (Region &region : op->getRegions())
      for (Operation *inner : opsOf(region))
        if (!(inner->getNumResults() == 1 &&
              reloads.contains(inner->getResult(0))) &&
            failed(share(inner)))
          return failure();
  return success();
}

/// How many threads take part in `op`.
Int TeamRegion::threadsFor(Operation *op) {
  if (!needsTeam(op))
    return e(1);
  if (!op->hasAttr(waitlessAttr) ||
      llvm::any_of(op->getOperands(),
                   [&](Value operand) { return reloads.contains(operand); }))
    return team;
  Int wanted = e.toInt(op->getOperand(2));
  return e.choose(less(1, wanted), team, 1);
}

void TeamRegion::emitForAll(Operation *op) {
  IRMapping reloaded;
  for (Value operand : op->getOperands())
    if (reloads.contains(operand))
      e.clone(*operand.getDefiningOp(), reloaded);
  auto branch = dyn_cast<scf::IfOp>(op);
  if (!branch) {
    Int size = threadsFor(op);
    auto call = [&] {
      e.clone(*op, reloaded)->setOperands(0, 2, {thread, size});
    };
    return Value(size) == Value(team) ? call()
                                      : e.ifThen(less(thread, size), call);
  }
  Value condition = reloaded.lookupOrDefault(branch.getCondition());
  e.ifThen(
      condition, [&] { emitWork(opsOf(branch.getThenRegion())); },
      [&] { emitWork(opsOf(branch.getElseRegion())); });
}

void TeamRegion::emitWork(ArrayRef<Operation *> ops) {
  while (!ops.empty()) {
    ArrayRef<Operation *> serial = ops.take_until(needsTeam);
    unlessAbandoned(e, context(), [&] {
      if (serial.empty())
        emitForAll(ops.front());
      else
        e.ifThen(equal(thread, 0), [&] { cloneAll(e, serial); });
    });
    Int before = threadsFor(ops.front());
    ops = ops.drop_front(std::max<size_t>(serial.size(), 1));
    markActivity(e, context(), thread, Waiting);
    if (ops.empty())
      return;
    // The first thread need not wait for itself.
    e.ifThen(less(1, max(before, threadsFor(ops.front()))), [&] {
      e.callExternal("rnnc_barrier", {context(), thread, team});
    });
  }
}

void TeamRegion::emitTeam(ArrayRef<Operation *> ops, Int wanted,
                          bool hasTasks) {
  markActivity(e, context(), 0, Waiting);
  e.callExternal("rnnc_open_team", {context(), e(int64_t(hasTasks))});
  omp::ParallelOperands clauses;
  clauses.numThreads = arith::TruncIOp::create(e, e.getI32Type(), wanted);
  emitRegion(e, omp::ParallelOp::create(e, clauses), [&] {
    thread = threadNumber(e);
    team = teamSize(e);
    e.callExternal("rnnc_join_team", {context(), thread, team});
    emitWork(ops);
    e.ifThen(less(0, thread),
             [&] { markActivity(e, context(), thread, Idle); });
    e.callExternal("rnnc_leave_team", {context(), thread});
  });
  e.callExternal("rnnc_close_team", context());
}

void TeamRegion::emit(ArrayRef<Operation *> ops) {
  e.setInsertionPointAfter(ops.back());
  Int wanted = e(1);
  bool hasTasks = false;
  for (Operation *op : ops) {
    op->walk([&](func::CallOp call) {
      if (call->hasAttr(parallelAttr))
        wanted = max(wanted, e.toInt(call.getOperand(2)));
      hasTasks |= call->hasAttr(tasksAttr);
    });
  }
  e.ifThen(
      hasTasks ? e.boolean(true) : less(1, wanted),
      [&] { emitTeam(ops, wanted, hasTasks); }, [&] { cloneAll(e, ops); });
  Block::iterator rest = e.getInsertionPoint();
  unlessAbandoned(e, context(), [&] {
    e.getInsertionBlock()->getOperations().splice(
        e.getInsertionPoint(), main.front().getOperations(), rest,
        Block::iterator(main.front().getTerminator()));
  });
  for (Operation *op : llvm::reverse(ops))
    op->erase();
}

namespace {
struct OpenTeam : rnnc::impl::OpenTeamPassBase<OpenTeam> {
  void runOnOperation() override {
    Emitter e(getOperation());
    auto main = e.symbols.lookup<func::FuncOp>(mainName);
    if (!main)
      return;
    auto fromFirstToLast = [&] {
      SmallVector<Operation *> ops = opsOf(main.getBody());
      ops.erase(ops.begin(), llvm::find_if(ops, needsTeam));
      while (!ops.empty() && !needsTeam(ops.back()))
        ops.pop_back();
      return ops;
    };
    SmallVector<Operation *> ops = fromFirstToLast();
    if (ops.empty())
      return;
    TeamRegion region(e, main, ops.front());
    for (Operation *op : ops)
      if (failed(region.share(op)))
        return signalPassFailure();
    region.emit(fromFirstToLast());
  }
};
} // namespace

// One OpenMP region reaches from the first parallel system to the last. What
// stands between them runs on the first thread, between barriers.

#include "Activities.h"
#include "Team.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::codegen;

namespace rnnc {
#define GEN_PASS_DEF_OPENTEAMPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

static bool isParallel(Operation *op) { return op->hasAttr(parallelAttr); }

static void emitTeamWork(Emitter &e, Value context, ArrayRef<Operation *> ops) {
  Value mode = e.callExternal("rnnc_flush_denormals", {}, e.getI64Type());
  Int thread = threadNumber(e), team = teamSize(e);
  while (!ops.empty()) {
    ArrayRef<Operation *> serial = ops.take_until(isParallel);
    if (serial.empty()) {
      e.clone(*ops.front())->setOperands(0, 2, {thread, team});
    } else {
      e.ifThen(equal(thread, 0), [&] {
        for (Operation *op : serial)
          e.clone(*op);
      });
    }
    ops = ops.drop_front(std::max<size_t>(serial.size(), 1));
    markActivity(e, context, thread, Waiting);
    if (!ops.empty())
      omp::BarrierOp::create(e);
  }
  e.ifThen(less(0, thread), [&] { markActivity(e, context, thread, Idle); });
  e.callExternal("rnnc_set_float_mode", mode);
}

namespace {
struct OpenTeam : rnnc::impl::OpenTeamPassBase<OpenTeam> {
  void runOnOperation() override {
    Emitter e(getOperation());
    auto main = e.symbols.lookup<func::FuncOp>(mainName);
    if (!main)
      return;
    SmallVector<Operation *> ops;
    for (Operation &op : main.front())
      if (isParallel(&op) || !ops.empty())
        ops.push_back(&op);
    while (!ops.empty() && !isParallel(ops.back()))
      ops.pop_back();
    if (ops.empty())
      return;

    // Addresses and sizes go before the region, where all threads see them.
    Operation *first = ops.front();
    for (Operation *op : ops) {
      if (isMemoryEffectFree(op)) {
        op->moveBefore(first);
      } else if (op->getNumResults() > 0) {
        op->emitOpError("cannot give a value between two parallel systems");
        return signalPassFailure();
      }
    }
    llvm::erase_if(ops, isMemoryEffectFree);

    e.setInsertionPoint(first);
    Int wanted = e(1);
    bool hasTasks = false;
    for (Operation *op : llvm::make_filter_range(ops, isParallel)) {
      wanted = max(wanted, e.toInt(op->getOperand(2)));
      hasTasks |= op->hasAttr(tasksAttr);
    }
    e.ifThen(
        hasTasks ? e.boolean(true) : less(1, wanted),
        [&] {
          markActivity(e, main.getArgument(ContextArg), 0, Waiting);
          omp::ParallelOperands clauses;
          clauses.numThreads =
              arith::TruncIOp::create(e, e.getI32Type(), wanted);
          emitRegion(e, omp::ParallelOp::create(e, clauses), [&] {
            emitTeamWork(e, main.getArgument(ContextArg), ops);
          });
        },
        [&] {
          for (Operation *op : ops)
            e.clone(*op);
        });
    for (Operation *op : ops)
      op->erase();
  }
};
} // namespace

// Each linalg op becomes a function of vector loops, in which its buffers are
// known not to overlap. Repeated ops share their code.

#include "Activities.h"
#include "LinalgLoops.h"
#include "Team.h"
#include "mlir/Dialect/Linalg/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

namespace rnnc {
#define GEN_PASS_DEF_OUTLINEOPSPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

static void outlineApart(Emitter &e, Emitter::Body body) {
  auto function =
      e.symbols.lookup<func::FuncOp>(e.outline("op", body).getCallee());
  for (BlockArgument argument : function.getArguments())
    if (argument.getType() == e.pointerType())
      function.setArgAttr(argument.getArgNumber(),
                          LLVM::LLVMDialect::getNoAliasAttrName(),
                          e.getUnitAttr());
}

/// A sum starts in registers, from the number that has just filled its buffer.
static void absorbFills(LinalgNest &nest) {
  for (Operation *op = nest.op->getPrevNode(); op;) {
    auto fill = dyn_cast<linalg::FillOp>(op);
    if (!fill && !isMemoryEffectFree(op))
      return;
    op = op->getPrevNode();
    if (!fill)
      continue;
    auto *sum = llvm::find_if(nest.outputs, [&](const auto &output) {
      return nest.memrefOf(output.before) == fill.output() &&
             output.before.getType() == fill.value().getType();
    });
    if (sum == nest.outputs.end() || sum->initial)
      return;
    sum->initial = fill.value();
    fill.erase();
  }
}

/// The team follows branches, and no loops.
static bool canReachTeam(Operation *op) {
  Operation *parent = op->getParentOp();
  return isa<func::FuncOp>(parent) ||
         (isa<scf::IfOp>(parent) && parent->getNumResults() == 0 &&
          canReachTeam(parent));
}

namespace {
struct OutlineOps : rnnc::impl::OutlineOpsPassBase<OutlineOps> {
  using Base::Base;

  /// The threads that the op's work pays for.
  Int threadsFor(Emitter &e, const LinalgNest &nest, const LinalgPlan &plan) {
    if (threads == 1 || !canReachTeam(nest.op))
      return e(1);
    Int iterations = e(1), tiles = e(1);
    for (auto [loop, extent] : llvm::enumerate(nest.extents)) {
      iterations = iterations * extent;
      if (!nest.reductions[loop])
        tiles = max(tiles, divideUp(extent, plan.steps[loop]));
    }
    auto each = static_cast<int64_t>(
        double(target->blocking.sharedVectorOperations) / plan.cost);
    Int wanted = max(min(iterations / std::max<int64_t>(each, 1), tiles), 1);
    return wanted.constant() == 1 || tiles.constant() == 1
               ? e(1)
               : min(wanted, e.toInt(main.getArgument(ThreadsArg)));
  }

  void lower(Emitter &e, linalg::LinalgOp op, StringRef name) {
    auto mark = [&](Int thread) {
      markActivity(e, main.getArgument(ContextArg), thread, name, op.getLoc());
    };
    if (!LinalgNest::isPlain(op)) {
      mark(e(0));
      return outlineApart(e, [&] { e.clone(*op); });
    }
    LinalgNest nest(e, op);
    if (nest.reductions.any())
      absorbFills(nest);
    LinalgPlan plan = LinalgPlan::choose(nest, *target);
    Int wanted = threadsFor(e, nest, plan);
    auto emit = [&](Int thread, Int team) {
      mark(thread);
      outlineApart(e, [&] {
        emitLinalgLoops(e, nest, plan, thread, team,
                        team.constant().value_or(threads));
      });
    };
    if (wanted.constant() == 1)
      emit(e(0), wanted);
    else
      emitForTeam(e, "shared_op", wanted, emit)
          ->setAttr(waitlessAttr, e.getUnitAttr());
  }

  void runOnOperation() override {
    Emitter e(getOperation());
    main = e.symbols.lookup<func::FuncOp>(mainName);
    if (!main)
      return;
    target = target::Description::find(cpu, main.getLoc());
    if (!target)
      return signalPassFailure();
    auto lowerAll = [&]<typename Op>(Op) {
      SmallVector<Op> ops;
      main.walk([&](Op op) { ops.push_back(op); });
      for (Operation *op : ops) {
        e.setInsertionPoint(op);
        e.setLoc(op->getLoc());
        StringRef name = op->getName().getStringRef();
        // A strided memref.copy would call a library that is not there.
        if (auto copy = dyn_cast<memref::CopyOp>(op)) {
          op = linalg::makeMemRefCopyOp(e, op->getLoc(), copy.getSource(),
                                        copy.getTarget());
          copy.erase();
          e.setInsertionPoint(op);
        }
        lower(e, cast<linalg::LinalgOp>(op), name);
        op->erase();
      }
    };
    // Sums come first, and take their fills with them.
    lowerAll(linalg::GenericOp());
    lowerAll(linalg::LinalgOp());
    lowerAll(memref::CopyOp());
  }

  func::FuncOp main;
  const target::Description *target = nullptr;
};
} // namespace

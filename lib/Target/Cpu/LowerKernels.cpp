#include "Activities.h"
#include "Attention.h"
#include "Decode.h"
#include "OuterSum.h"
#include "Preparation.h"
#include "Schedules.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

namespace rnnc {
#define GEN_PASS_DEF_LOWERKERNELSPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

static bool hasLoops(sched::PlanOp plan) {
  return !plan.getOps<sched::ScheduleOp>().empty() &&
         llvm::none_of(plan.getOps<sched::ScheduleOp>(),
                       [](sched::ScheduleOp schedule) {
                         return schedule.getOps<sched::LoopsOp>().empty();
                       });
}

static bool isFloatVector(Type type) {
  auto tensor = cast<RankedTensorType>(type);
  return tensor.getRank() == 1 && tensor.getElementType().isF32();
}

/// The pass that `op` still waits for, if any.
static StringRef missingPass(SymbolTable &symbols, Operation *op) {
  if (auto system = dyn_cast<kern::SystemOp>(op))
    return hasLoops(symbols.lookup<sched::PlanOp>(system.getPlan()))
               ? ""
               : "sched-generate-loops";
  if (isa<rnn::SystemOp, rnn::OuterSumOp>(op))
    return "kern-form-kernels";
  if (isa<rnn::MatvecOp, rnn::SemiringProductOp>(op))
    return "kern-merge-gates";
  if (auto kernel = dyn_cast_if_present<kern::KernelOp>(op->getParentOp());
      kernel && !kernel.getSlices() &&
      (isa<arith::ConstantOp>(op) || op->hasTrait<OpTrait::Elementwise>()))
    return "kern-fuse-maps";
  bool isBlocked =
      llvm::TypeSwitch<Operation *, bool>(op)
          .Case([](kern::KernelOp kernel) { return bool(kernel.getRows()); })
          .Case([](kern::OuterSumOp sum) { return bool(sum.getPiece()); })
          .Case([](kern::ContractOp product) {
            kern::WeightsType type = product.getWeights().getType();
            return product.getRegisters() || product.getSemiring() ||
                   type.isForOneDnn() || type.isInline();
          })
          .Default(true);
  return isBlocked ? "" : "kern-block";
}

static WalkResult checkReady(SymbolTable &symbols, Operation *op) {
  if (StringRef pass = missingPass(symbols, op); !pass.empty())
    return op->emitOpError("cannot be lowered before ") << pass;
  SmallVector<Type> steps;
  for (Type type : op->getResultTypes())
    if (auto buffer = dyn_cast<kern::BufferType>(type))
      steps.push_back(buffer.getStep());
  if (auto kernel = dyn_cast<kern::KernelOp>(op))
    llvm::append_range(steps, kernel.getYielded().getTypes());
  if (!llvm::all_of(steps, isFloatVector))
    return op->emitOpError("has steps that are not vectors of f32, which the "
                           "CPU target needs");
  // Exact integers need the plain arithmetic of f64.
  bool isPlain =
      isa<math::FloorOp>(op) || isa<arith::ArithDialect>(op->getDialect());
  if (isa_and_present<kern::MapOp, kern::KernelOp>(op->getParentOp()) &&
      llvm::any_of(op->getResults(), [&](Value result) {
        Type type = getElementTypeOrSelf(result);
        return isa<FloatType>(type) && !type.isF32() &&
               !(type.isF64() && isPlain);
      }))
    return op->emitOpError("gives a float that is not f32, which the CPU "
                           "target needs");
  return WalkResult::advance();
}

static void lowerRequire(Emitter &e, rnn::RequireOp require) {
  Value context =
      require->getParentOfType<func::FuncOp>().getArgument(ContextArg);
  Value flag = bindTensor(e, require.getCondition()).data;
  e.outline("require", [&] {
    e.ifThen(
        e.load(e.getI1Type(), flag), [] {},
        [&] { emitFailure(e, context, require.getMessage()); });
  });
}

static void lowerFindSize(Emitter &e, rnn::FindSizeOp find) {
  Value context = find->getParentOfType<func::FuncOp>().getArgument(ContextArg);
  Value value = tensor::ExtractOp::create(e, find.getValue(), ValueRange());
  e.callExternal(findSizeName, {context, e(int64_t(find.getIndex())), value},
                 e.getI64Type());
}

static void lowerSystem(Lowering &lowering, kern::SystemOp system) {
  Frame frame(lowering, system,
              lowering.e.symbols.lookup<sched::PlanOp>(system.getPlan()));
  emitPreparation(lowering, frame);
  emitSystem(lowering, frame);
  for (auto [result, buffer] :
       llvm::zip(system.getResults(), frame.resultBuffers))
    result.replaceAllUsesWith(tensorOf(lowering.e, buffer));
}

/// Lets both sides of a choice between two systems write the same memory.
static void shareResults(Emitter &e, scf::IfOp choice) {
  for (auto [result, given] :
       llvm::zip(choice.getResults(), choice.elseYield().getOperands())) {
    auto system = given.getDefiningOp<kern::SystemOp>();
    if (!system || llvm::any_of(system.getOperands(), [&](Value operand) {
          return operand.getParentBlock() == choice.elseBlock();
        }))
      continue;
    e.setInsertionPoint(choice);
    Value buffer = bufferFor(e, result, extentsOf(e, cast<OpResult>(given)));
    for (scf::YieldOp yield : {choice.thenYield(), choice.elseYield()}) {
      e.setInsertionPoint(yield);
      bufferization::MaterializeInDestinationOp::create(
          e, Type(), yield.getOperand(result.getResultNumber()), buffer,
          /*restrict=*/false, /*writable=*/true);
    }
    e.setInsertionPointAfter(choice);
    result.replaceAllUsesWith(tensorOf(e, buffer));
  }
  llvm::BitVector unused;
  for (Value result : choice.getResults())
    unused.push_back(result.use_empty());
  choice.thenYield()->eraseOperands(unused);
  choice.elseYield()->eraseOperands(unused);
  IRRewriter(e).eraseOpResults(choice, unused);
}

static void lowerOps(Lowering &lowering, func::FuncOp main) {
  for (scf::IfOp choice : llvm::to_vector(main.getOps<scf::IfOp>()))
    if (choice.getNumResults() > 0)
      shareResults(lowering.e, choice);
  // Listed first, since a lowering may erase the ops that follow its own.
  SmallVector<Operation *> ops;
  main.walk([&](Operation *op) {
    if (isa<kern::SystemOp, kern::OuterSumOp, rnn::MemoryGradientsOp,
            rnn::DecodeOp, rnn::FindSizeOp, rnn::RequireOp>(op))
      ops.push_back(op);
  });
  Emitter &e = lowering.e;
  for (Operation *op : ops) {
    e.setInsertionPoint(op);
    e.setLoc(op->getLoc());
    if (auto system = dyn_cast<kern::SystemOp>(op))
      lowerSystem(lowering, system);
    else if (auto sum = dyn_cast<kern::OuterSumOp>(op))
      lowerOuterSum(lowering, sum);
    else if (auto gradients = dyn_cast<rnn::MemoryGradientsOp>(op))
      lowerMemoryGradients(e, gradients, lowering.threads > 1);
    else if (auto decode = dyn_cast<rnn::DecodeOp>(op))
      lowerDecode(lowering, decode);
    else if (auto find = dyn_cast<rnn::FindSizeOp>(op))
      lowerFindSize(e, find);
    else
      lowerRequire(e, cast<rnn::RequireOp>(op));
    op->erase();
  }
}

namespace {
struct LowerKernels : rnnc::impl::LowerKernelsPassBase<LowerKernels> {
  using Base::Base;

  LogicalResult lower(ModuleOp module) {
    const auto *described = target::Description::find(cpu, module.getLoc());
    if (!described)
      return failure();
    Lowering lowering(module, *described, threads);
    SymbolTable &symbols = lowering.e.symbols;
    auto main = symbols.lookup<func::FuncOp>(mainName);
    if (!main)
      return emitError(module.getLoc(), "needs rnn-build-entry first");
    for (Operation &top : module)
      if (!isa<ModuleOp>(top) &&
          top.walk<WalkOrder::PreOrder>(
                 [&](Operation *op) { return checkReady(symbols, op); })
              .wasInterrupted())
        return failure();
    lowerOps(lowering, main);
    for (Operation &op : llvm::make_early_inc_range(module))
      if (isa<sched::PlanOp, kern::KernelOp>(op))
        op.erase();
    if (failed(lowering.pool.emit(module)))
      return failure();
    // The matrices that are packed now would become globals besides.
    for (Operation &op :
         llvm::make_early_inc_range(llvm::reverse(main.front())))
      if (isa<arith::ConstantOp, tensor::CollapseShapeOp,
              tensor::ExpandShapeOp>(op) &&
          op.use_empty())
        op.erase();
    return success();
  }

  void runOnOperation() override {
    if (failed(lower(getOperation())))
      signalPassFailure();
  }
};
} // namespace

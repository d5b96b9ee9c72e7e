// With libgomp, a library shares its threads with a host such as PyTorch.

#include "Team.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

namespace rnnc {
#define GEN_PASS_DEF_BINDOPENMPPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

static Value callRuntime(Emitter &e, StringRef name, ValueRange arguments,
                         Type result) {
  OpBuilder detached(e.getContext());
  auto callee = e.symbols.lookup<LLVM::LLVMFuncOp>(name);
  if (!callee) {
    callee = LLVM::LLVMFuncOp::create(
        detached, e.getLoc(), name,
        LLVM::LLVMFunctionType::get(result,
                                    llvm::to_vector(arguments.getTypes())));
    e.symbols.insert(callee);
  }
  return LLVM::CallOp::create(e, callee, arguments).getResult();
}

/// Gives one of the queries in Team.h its body. libomp is asked by its own
/// names, since a libgomp in the same process may answer the standard ones.
static void defineQuery(Emitter &e, StringRef name, StringRef inLibomp,
                        StringRef inLibgomp, bool isGnu) {
  auto query = e.symbols.lookup<LLVM::LLVMFuncOp>(name);
  if (!query || !query.isExternal())
    return;
  e.setInsertionPointToStart(query.addEntryBlock(e));
  LLVM::ReturnOp::create(
      e, isGnu ? callRuntime(e, inLibgomp, {}, e.getI32Type())
               : callRuntime(e, inLibomp, e.null(), e.getI32Type()));
}

/// The region becomes a function, which finds its values in one record.
static void forkWithLibgomp(Emitter &e, omp::ParallelOp parallel) {
  IRRewriter rewriter(e.getContext());
  SmallVector<Value> captured = makeRegionIsolatedFromAbove(
      rewriter, parallel.getRegion(),
      [](Operation *op) { return op->hasTrait<OpTrait::ConstantLike>(); });
  auto record = LLVM::LLVMStructType::getLiteral(
      e.getContext(), llvm::to_vector(ValueRange(captured).getTypes()));
  auto fieldOf = [&](Value base, size_t index) -> Value {
    return LLVM::GEPOp::create(e, e.pointerType(), record, base,
                               ArrayRef<LLVM::GEPArg>{0, int32_t(index)});
  };
  auto number = [&](int32_t value) -> Value {
    return LLVM::ConstantOp::create(e, e.getI32Type(), value);
  };

  Type nothing = LLVM::LLVMVoidType::get(e.getContext());
  OpBuilder detached(e.getContext());
  auto team = LLVM::LLVMFuncOp::create(
      detached, parallel.getLoc(), "team",
      LLVM::LLVMFunctionType::get(nothing, e.pointerType()));
  e.symbols.insert(team);
  team.getBody().takeBody(parallel.getRegion());
  Block *work = &team.front();
  Value given =
      e.createBlock(work, e.pointerType(), e.getLoc())->getArgument(0);
  Emitter::Values values;
  for (auto [index, value] : llvm::enumerate(captured))
    values.push_back(
        LLVM::LoadOp::create(e, value.getType(), fieldOf(given, index)));
  LLVM::BrOp::create(e, values, work);
  team.walk([&](omp::TerminatorOp end) {
    e.setInsertionPoint(end);
    LLVM::ReturnOp::create(e, ValueRange());
    end.erase();
  });

  e.setInsertionPointToStart(&parallel->getParentRegion()->front());
  Value shared = LLVM::AllocaOp::create(e, e.pointerType(), record, number(1));
  e.setInsertionPoint(parallel);
  for (auto [index, value] : llvm::enumerate(captured))
    LLVM::StoreOp::create(e, value, fieldOf(shared, index));
  Value body = LLVM::AddressOfOp::create(e, team);
  Value threads = parallel.getNumThreads();
  callRuntime(e, "GOMP_parallel",
              {body, shared, threads ? threads : number(0), number(0)},
              nothing);
  parallel.erase();
}

namespace {
struct BindOpenMp : rnnc::impl::BindOpenMpPassBase<BindOpenMp> {
  using Base::Base;

  void runOnOperation() override {
    Emitter e(getOperation());
    defineQuery(e, threadNumberName, "__kmpc_bound_thread_num",
                "omp_get_thread_num", isGnu);
    defineQuery(e, teamSizeName, "__kmpc_bound_num_threads",
                "omp_get_num_threads", isGnu);
    if (!isGnu)
      return;
    SmallVector<omp::ParallelOp> regions;
    bool hasTasks = false;
    getOperation().walk([&](Operation *op) {
      hasTasks |= isa<omp::TaskOp, omp::BarrierOp>(op);
      if (auto parallel = dyn_cast<omp::ParallelOp>(op))
        regions.push_back(parallel);
    });
    if (hasTasks) {
      emitError(e.getLoc(), "the tasks schedule needs --openmp llvm");
      return signalPassFailure();
    }
    for (omp::ParallelOp parallel : regions)
      forkWithLibgomp(e, parallel);
  }
};
} // namespace

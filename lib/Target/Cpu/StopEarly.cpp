// What follows the finding of a size runs only if the call had guessed it. This
// comes after the arena is planned, which looks into no branch.

#include "Emitter.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

namespace rnnc {
#define GEN_PASS_DEF_STOPEARLYPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

namespace {
struct StopEarly : rnnc::impl::StopEarlyPassBase<StopEarly> {
  void runOnOperation() override {
    Emitter e(getOperation());
    auto main = e.symbols.lookup<func::FuncOp>(mainName);
    if (!main)
      return;
    for (func::CallOp call : llvm::to_vector(main.getOps<func::CallOp>())) {
      if (call.getCallee() != findSizeName)
        continue;
      Block *block = call->getBlock();
      e.setInsertionPointAfter(call);
      Block::iterator rest = e.getInsertionPoint();
      e.ifThen(less(0, e.toInt(call.getResult(0))), [&] {
        e.getInsertionBlock()->getOperations().splice(
            e.getInsertionPoint(), block->getOperations(), rest,
            Block::iterator(block->getTerminator()));
      });
    }
  }
};
} // namespace

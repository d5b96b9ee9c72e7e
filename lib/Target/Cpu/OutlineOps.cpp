// In a function of its own, an op's buffers are known not to overlap, so LLVM
// vectorises it without checks. Repeated ops share their code.

#include "Activities.h"
#include "Emitter.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Linalg/Utils/Utils.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

namespace rnnc {
#define GEN_PASS_DEF_OUTLINEOPSPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

namespace {
struct OutlineOps : rnnc::impl::OutlineOpsPassBase<OutlineOps> {
  void runOnOperation() override {
    Emitter e(getOperation());
    auto main = e.symbols.lookup<func::FuncOp>(mainName);
    if (!main)
      return;
    SmallVector<Operation *> ops;
    main.walk([&](Operation *op) {
      if (isa<linalg::LinalgOp, memref::CopyOp>(op))
        ops.push_back(op);
    });
    for (Operation &op : llvm::make_pointee_range(ops)) {
      e.setInsertionPoint(&op);
      markActivity(e, main.getArgument(ContextArg), 0,
                   op.getName().getStringRef(), op.getLoc());
      func::CallOp call = e.outline("op", [&] {
        // A strided memref.copy would call a library that is not there.
        if (auto copy = dyn_cast<memref::CopyOp>(op))
          linalg::makeMemRefCopyOp(e, op.getLoc(), copy.getSource(),
                                   copy.getTarget());
        else
          e.clone(op);
      });
      auto function = e.symbols.lookup<func::FuncOp>(call.getCallee());
      for (BlockArgument argument : function.getArguments())
        if (argument.getType() == e.pointerType())
          function.setArgAttr(argument.getArgNumber(),
                              LLVM::LLVMDialect::getNoAliasAttrName(),
                              e.getUnitAttr());
      op.erase();
    }
  }
};
} // namespace

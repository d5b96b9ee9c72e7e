// Weights are arguments, so the layers of a stack have equal kernels.

#include "Statements.h"
#include "rnnc/Support/Equivalence.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::kernel;

namespace rnnc {
#define GEN_PASS_DEF_SHAREKERNELSPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

/// What must be equal besides the bodies.
static Attribute keyOf(kern::KernelOp kernel) {
  NamedAttrList attributes(kernel->getAttrDictionary());
  attributes.erase(kernel.getSymNameAttrName());
  SmallVector<Attribute> key = {attributes.getDictionary(kernel.getContext())};
  // The message for a bad index names its place in the source.
  for (Operation &op : *kernel.getBody())
    if (isa<rnn::LookupOp, rnn::TakeOp, rnn::ScatterOp, rnn::FollowOp>(op))
      key.push_back(op.getLoc());
  return ArrayAttr::get(kernel.getContext(), key);
}

namespace {
struct ShareKernels : rnnc::impl::ShareKernelsPassBase<ShareKernels> {
  void runOnOperation() override {
    EqualBodies bodies;
    for (auto [kernel, statements] : findKernels(getOperation())) {
      auto first =
          cast<kern::KernelOp>(bodies.firstLike(kernel, keyOf(kernel)));
      for (kern::StatementOp statement : statements)
        statement.setKernel(first.getSymName());
      if (first != kernel)
        kernel.erase();
    }
  }
};
} // namespace

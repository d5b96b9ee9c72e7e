#include "rnnc/Passes.h"
#include "rnnc/Target/Description.h"

using namespace mlir;
using namespace rnnc;

namespace rnnc {
#define GEN_PASS_DEF_ASSIGNSTORAGEPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

/// Whole cache lines, so that no two rows share one.
static int64_t strideOf(const target::Description &cpu, kern::BufferOp buffer) {
  int64_t element = llvm::divideCeilSigned(
      buffer.getType().getStep().getElementTypeBitWidth(), 8);
  int64_t bytes =
      llvm::alignTo(kern::elementsOf(buffer) * element, target::cacheLine);
  if (bytes % cpu.blocking.crowdingBytes == 0)
    bytes += target::cacheLine;
  return bytes / element;
}

/// A part of a collect that receives the same result, and so holds all steps.
static Value findHome(kern::StatementOp writer, kern::BufferOp buffer,
                      int64_t result) {
  for (auto [write, from] : llvm::zip(writer.getWrites(), writer.getFrom()))
    if (auto collect = write.getDefiningOp<kern::CollectOp>();
        collect && from == result && collect->isBeforeInBlock(buffer))
      return write;
  return nullptr;
}

namespace {
struct AssignStorage : rnnc::impl::AssignStoragePassBase<AssignStorage> {
  using Base::Base;

  void runOnOperation() override {
    const auto *described =
        target::Description::find(cpu, getOperation().getLoc());
    if (!described)
      return signalPassFailure();
    getOperation().walk([&](kern::StatementOp writer) {
      for (auto [write, from] :
           llvm::zip(writer.getWrites(), writer.getFrom())) {
        auto buffer = write.getDefiningOp<kern::BufferOp>();
        if (!buffer || buffer.getStride())
          continue;
        buffer.setStride(strideOf(*described, buffer));
        if (Value home = findHome(writer, buffer, from))
          buffer.getHomeMutable().assign(home);
      }
    });
  }
};
} // namespace

#include "Scratch.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

static bool isScattered(Value buffer) {
  auto view = buffer ? buffer.getDefiningOp<kern::ViewOp>() : nullptr;
  return view && !BoundView::isContiguous(view);
}

ScratchLayout::ScratchLayout(kern::StatementOp statement,
                             const KernelLayout &kernel) {
  auto take = [&](int64_t size) {
    return std::exchange(bytes, bytes + llvm::alignTo(size, cacheLine));
  };
  sink = take(4 * kernel.width);
  table = take(8 * kernel.maxRows * kernel.tableStride());
  sums = take(4 * kernel.scratchFloats());
  for (kern::ShiftedBuffer read : statement.getReads())
    spares.push_back(
        take(isScattered(read.source) || isScattered(read.init) ||
                     isScattered(read.restart)
                 ? 4 * kernel.maxRows * kern::elementsOf(read.source)
                 : 0));
}

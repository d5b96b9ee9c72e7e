#include "Panels.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

int64_t cpu::packedBytes(kern::WeightsType type) {
  return llvm::divideCeilSigned(type.getWidth(), panelWidth) * type.getGates() *
         type.getPanelBytes();
}

int64_t cpu::lanesOfLastPanel(kern::WeightsType type) {
  return type.isInline() ? int64_t(llvm::PowerOf2Ceil(
                               (type.getWidth() - 1) % panelWidth + 1))
                         : panelWidth;
}

/// For the outputs from `first` to `end`, in panels of so many `lanes`.
static void addJobs(SmallVector<PackJob> &jobs, kern::PackOp pack,
                    int64_t first, int64_t end, int64_t lanes) {
  kern::WeightsType type = pack.getType();
  int64_t panel = type.getPanelBytes() / 4 / panelWidth * lanes, offset = 0;
  for (auto [index, matrix] : llvm::enumerate(pack.getMatrices())) {
    int64_t depth = type.getDepths()[index % type.getDepths().size()];
    if (size_t segments = type.getDepths().size(); index % segments == 0)
      offset = first * type.getGates() * type.getDepth() +
               int64_t(index / segments) * panel;
    auto [row, column, isTransposed] = pack.getCorner(index);
    int64_t rowStride = rnn::shapeOf(matrix)[1], columnStride = 1;
    if (isTransposed)
      std::swap(rowStride, columnStride);
    jobs.push_back({matrix,
                    offset,
                    (row + first) * rowStride + column * columnStride,
                    {end - first, depth, rowStride, columnStride,
                     type.getGates() * panel, lanes}});
    offset += depth * lanes;
  }
}

SmallVector<PackJob> cpu::packJobs(kern::PackOp pack) {
  int64_t width = pack.getType().getWidth(),
          lanes = lanesOfLastPanel(pack.getType()),
          wide = lanes == panelWidth ? width : width - width % panelWidth;
  SmallVector<PackJob> jobs;
  if (wide > 0)
    addJobs(jobs, pack, 0, wide, panelWidth);
  if (wide < width)
    addJobs(jobs, pack, wide, width, lanes);
  return jobs;
}

#include "Panels.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

int64_t cpu::packedBytes(kern::WeightsType type) {
  return llvm::divideCeilSigned(type.getWidth(), panelWidth) * type.getGates() *
         type.getPanelBytes();
}

SmallVector<PackJob> cpu::packJobs(kern::PackOp pack) {
  kern::WeightsType type = pack.getType();
  int64_t panelSize = type.getDepth() * panelWidth;
  int64_t laneStride = type.isForOneDnn() ? type.getDepth() : 1;
  int64_t depthStride = type.isForOneDnn() ? 1 : panelWidth;
  SmallVector<PackJob> jobs;
  for (int64_t gate = 0; gate < type.getGates(); ++gate) {
    int64_t offset = gate * panelSize;
    for (int64_t depth : type.getDepths()) {
      Value matrix = pack.getMatrices()[jobs.size()];
      auto [row, column, isTransposed] = pack.getCorner(jobs.size());
      int64_t rowStride = rnn::shapeOf(matrix)[1], columnStride = 1;
      if (isTransposed)
        std::swap(rowStride, columnStride);
      jobs.push_back({matrix,
                      offset,
                      row * rowStride + column * columnStride,
                      {type.getWidth(), depth, rowStride, columnStride,
                       panelSize * type.getGates(), laneStride, depthStride}});
      offset += depth * depthStride;
    }
  }
  return jobs;
}

// What generated code and the runtime agree on. Private to one library.

#ifndef RNNC_RUNTIME_PROGRAM_H
#define RNNC_RUNTIME_PROGRAM_H

#include "rnnc/Runtime/Abi.h"

namespace rnnc {

constexpr int maxRank = 16;

/// Words of feature bits: from CPUID and XCR0, or from AT_HWCAP and AT_HWCAP2.
enum CpuWord {
  Leaf1Ecx,
  Leaf7Ebx,
  Leaf7Ecx,
  Leaf7Edx,
  Leaf7Sub1Eax,
  ExtendedEcx,
  Xcr0,
  NumCpuWords,
  Hwcap = 0,
  Hwcap2 = 1
};

struct Program {
  /// Its `tensors` go on with the states' inputs, then the states' outputs.
  rnnc_model model;
  const char *weights;
  int64_t weightBytes;
  int32_t numStates;
  int32_t usesOpenMP;
  int32_t usesOneDnn;
  const char *cpuMessage;
  uint32_t cpuFeatures[NumCpuWords];
};

/// Packed weights are panels of this many outputs: one cache line for each
/// input. Every vector width divides it, so packing is the same on all targets.
constexpr int64_t panelWidth = 16;

/// Copies a `rows` x `depth` window of a matrix. Element (row, k) goes to
/// (row / panelWidth) * panelStride + (row % panelWidth) * laneStride +
/// k * depthStride; rows that fill the last panel are zero.
inline void packPanels(float *packed, const float *window, int64_t rowStride,
                       int64_t rows, int64_t depth, int64_t panelStride,
                       int64_t laneStride, int64_t depthStride) {
  for (int64_t first = 0; first < rows; first += panelWidth) {
    for (int64_t k = 0; k < depth; ++k)
      for (int64_t lane = 0; lane < panelWidth; ++lane)
        packed[lane * laneStride + k * depthStride] =
            first + lane < rows ? window[(first + lane) * rowStride + k] : 0;
    packed += panelStride;
  }
}

} // namespace rnnc

#endif

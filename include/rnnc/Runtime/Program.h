// What generated code and the runtime agree on. Private to one library.

#ifndef RNNC_RUNTIME_PROGRAM_H
#define RNNC_RUNTIME_PROGRAM_H

#include "rnnc/Runtime/Abi.h"

namespace rnnc {

constexpr int maxRank = 16;

enum StandardActivity { Idle, Waiting };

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

/// Panels of weights that oneDNN multiplies, by at most `rows` at once. It
/// takes their `columns` in pieces of `piece`.
struct OneDnnProduct {
  static constexpr int64_t packedInCall = -1;

  /// From the weights, or `packedInCall`.
  int64_t offset;
  int64_t rows, depth, columns, piece;
};

/// Packed weights are panels of this many outputs: one cache line for each
/// input. Every vector width divides it, so packing is the same on all targets.
constexpr int64_t panelWidth = 16;

/// Where element (row, k) of a `rows` x `depth` window comes from, and goes to:
/// (row / panelWidth) * panelStride + row % panelWidth + k * depthStride.
/// Rows that fill the last panel are zero. A `depthStride` below `panelWidth`
/// makes a panel of only so many lanes.
struct Packing {
  int64_t rows, depth, rowStride, columnStride, panelStride, depthStride;
};

/// A window of one of the prepared weights, which `set_weights` packs.
struct WeightPacking {
  /// `window` counts floats in that tensor. `offset` counts bytes from the
  /// constant weights, and is negative, since it lies before them.
  int64_t tensor, window, offset;
  Packing packing;
};

/// The next bytes of a program's weights, among those that the library stores.
struct WeightRun {
  int64_t offset, bytes;
};

/// The start of a stream's state. Its part of each carried tensor follows.
struct StateHeader {
  static constexpr uint32_t rnns = 0x736E6E72;
  static constexpr uint16_t currentVersion = 1;

  uint32_t magic;
  uint16_t version;
  /// Set only while a call looks for a state that it was given twice.
  uint16_t isSeen;
  uint64_t fingerprint;
};

/// A carried tensor, as [pieces][streams][pieceBytes].
struct CarriedTensor {
  int64_t pieces, pieceBytes;
  /// Whether a call updates it in place.
  int64_t isInPlace;
};

/// A transducer for `rnn.decode`, whose description explains these two.
struct GraphState {
  int32_t firstArc, firstEpsilon;
  float finalCost;
};
struct GraphArc {
  int32_t input, output;
  float cost;
  int32_t target;
};

/// Comes before a graph's arcs, its states, and one more state that ends them.
struct GraphSearch {
  /// Of a thread's workspace: for each state, and for each output label that it
  /// may have to remember.
  static constexpr int64_t bytesOfAState = 44, bytesOfALink = 12;

  int32_t numStates, numArcs, start, labels, active;
  /// `gain` is the most that epsilon arcs can add to a score.
  float beam, gain;
};

struct Program {
  /// Its `tensors` go on with the states' inputs, the states' outputs and the
  /// prepared weights.
  rnnc_model model;
  const char *storedWeights;
  int64_t storedBytes;
  const WeightRun *weightRuns;
  int64_t numWeightRuns, weightBytes;
  const CarriedTensor *carried;
  int64_t numStates;
  uint64_t fingerprint;
  /// Gives the model that computes the prepared weights from the caller's.
  const rnnc_model *(*preparation)();
  int64_t numPrepared;
  const WeightPacking *packings;
  int64_t numPackings;
  int32_t touchesPages, usesOneDnn;
  const OneDnnProduct *oneDnnProducts;
  int64_t numOneDnnProducts;
  const char *openMpLibrary;
  const char *cpuMessage;
  uint32_t cpuFeatures[NumCpuWords];
};

/// Transposes four rows of four.
inline void packSquare(float *to, int64_t toStride, const float *from,
                       int64_t fromStride) {
  using Quad = float __attribute__((vector_size(16)));
  Quad rows[4];
  for (int i = 0; i < 4; ++i)
    __builtin_memcpy(&rows[i], from + i * fromStride, sizeof(Quad));
  for (int round = 0; round < 2; ++round) {
    Quad mixed[] = {__builtin_shufflevector(rows[0], rows[2], 0, 4, 1, 5),
                    __builtin_shufflevector(rows[0], rows[2], 2, 6, 3, 7),
                    __builtin_shufflevector(rows[1], rows[3], 0, 4, 1, 5),
                    __builtin_shufflevector(rows[1], rows[3], 2, 6, 3, 7)};
    __builtin_memcpy(rows, mixed, sizeof rows);
  }
  for (int i = 0; i < 4; ++i)
    __builtin_memcpy(to + i * toStride, &rows[i], sizeof(Quad));
}

inline void packPanels(float *packed, const float *window, const Packing &p) {
  for (int64_t first = 0; first < p.rows;
       first += panelWidth, packed += p.panelStride) {
    const float *panel = window + first * p.rowStride;
    bool isWhole = first + panelWidth <= p.rows;
    int64_t k = 0;
    for (; isWhole && p.rowStride == 1 && k < p.depth; ++k)
      __builtin_memcpy(packed + k * p.depthStride, panel + k * p.columnStride,
                       panelWidth * sizeof(float));
    for (; isWhole && p.columnStride == 1 && k + 4 <= p.depth; k += 4)
      for (int64_t lane = 0; lane < panelWidth; lane += 4)
        packSquare(packed + k * p.depthStride + lane, p.depthStride,
                   panel + lane * p.rowStride + k, p.rowStride);
    for (; k < p.depth; ++k)
      for (int64_t lane = 0; lane < panelWidth && lane < p.depthStride; ++lane)
        packed[lane + k * p.depthStride] =
            first + lane < p.rows
                ? panel[lane * p.rowStride + k * p.columnStride]
                : 0;
  }
}

} // namespace rnnc

#endif

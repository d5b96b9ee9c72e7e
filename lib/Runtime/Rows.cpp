// The serial work on rows and weights that precedes a system.

#include "rnnc/Runtime/Program.h"

extern "C" void rnnc_fail(void *context, int status, const char *message);

/// Copies `lengths`, with any outside 0..steps reported and made 0, so that the
/// rest of the call stays in bounds. Returns the longest.
extern "C" int64_t rnnc_check_lengths(void *context, const int32_t *lengths,
                                      int64_t rows, int64_t steps,
                                      int32_t *checked, const char *message) {
  int64_t longest = 0;
  for (int64_t row = 0; row < rows; ++row) {
    bool valid = lengths[row] >= 0 && lengths[row] <= steps;
    if (!valid)
      rnnc_fail(context, RNNC_INVALID_DATA, message);
    checked[row] = valid ? lengths[row] : 0;
    longest = checked[row] > longest ? checked[row] : longest;
  }
  return longest;
}

/// Orders rows longest first, so that dealing them out in turn shares the real
/// steps evenly. Shell sort, since qsort may allocate.
extern "C" void rnnc_sort_rows(const int32_t *lengths, int64_t rows,
                               int32_t *order) {
  for (int64_t row = 0; row < rows; ++row)
    order[row] = static_cast<int32_t>(row);
  for (int64_t gap = rows; gap > 1;) {
    gap = gap < 5 ? 1 : gap * 5 / 11;
    for (int64_t next = gap; next < rows; ++next) {
      int32_t row = order[next];
      int64_t at = next;
      for (; at >= gap && lengths[order[at - gap]] < lengths[row]; at -= gap)
        order[at] = order[at - gap];
      order[at] = row;
    }
  }
}

extern "C" void rnnc_pack(float *packed, const float *window, int64_t rowStride,
                          int64_t rows, int64_t depth, int64_t panelStride,
                          int64_t laneStride, int64_t depthStride) {
  rnnc::packPanels(packed, window, rowStride, rows, depth, panelStride,
                   laneStride, depthStride);
}

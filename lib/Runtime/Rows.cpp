// The work on rows and weights that surrounds a system.

#include "System.h"
#include "rnnc/Runtime/Program.h"

/// Copies `lengths`, with any outside 0..steps reported and made 0, so that the
/// rest of the call stays in bounds. Null means full rows. Returns the longest.
extern "C" int64_t rnnc_check_lengths(void *context, const int32_t *lengths,
                                      int64_t rows, int64_t steps,
                                      int32_t *checked, const char *message) {
  int64_t longest = 0;
  for (int64_t row = 0; row < rows; ++row) {
    int64_t length = lengths ? lengths[row] : steps;
    bool valid = length >= 0 && length <= steps;
    if (!valid)
      rnnc_fail(context, RNNC_INVALID_DATA, message);
    checked[row] = valid ? static_cast<int32_t>(length) : 0;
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

extern "C" void rnnc_count_tokens(const int32_t *lengths, int64_t rows,
                                  int64_t *firstTokens) {
  for (int64_t row = 0, tokens = 0; row < rows; tokens += lengths[row++])
    firstTokens[row] = tokens;
}

extern "C" [[gnu::noinline]] void
rnnc_pack(float *packed, const float *window, int64_t rows, int64_t depth,
          int64_t rowStride, int64_t columnStride, int64_t panelStride,
          int64_t depthStride) {
  rnnc::packPanels(
      packed, window,
      {rows, depth, rowStride, columnStride, panelStride, depthStride});
}

/// Lists up to `most` places that exist in a tensor of [steps, minorSteps,
/// rows], from the place `list[most]` on, which it advances. Returns how many.
extern "C" int64_t rnnc_list_steps(int64_t *list, int64_t most, int64_t steps,
                                   int64_t minorSteps, int64_t rows,
                                   const int32_t *lengths,
                                   const int32_t *minorLengths) {
  int64_t count = 0, place = list[most];
  for (; count < most && place < steps * minorSteps * rows; ++place) {
    int64_t row = place % rows, line = place / rows;
    if ((!lengths || line / minorSteps < lengths[row]) &&
        (!minorLengths || line % minorSteps < minorLengths[row]))
      list[count++] = place;
  }
  list[most] = place;
  return count;
}

/// The same places in a tensor that is stored by token. They ascend. A length
/// that the call will fail for counts as 0, as it did when they were stored.
extern "C" void rnnc_list_tokens(int64_t *tokens, const int64_t *list,
                                 int64_t count, int64_t steps, int64_t rows,
                                 const int32_t *lengths) {
  for (int64_t k = 0, row = 0, first = 0; k < count; ++k) {
    if (list[k] % rows < row)
      row = first = 0;
    for (; row < list[k] % rows; ++row)
      first += lengths[row] >= 0 && lengths[row] <= steps ? lengths[row] : 0;
    tokens[k] = first + list[k] / rows;
  }
}

/// Copies `channels` of the listed vectors into panels, the last filled with
/// zeros.
extern "C" void rnnc_gather_steps(float *panels, const float *tensor,
                                  int64_t width, int64_t channels,
                                  const int64_t *list, int64_t count,
                                  int64_t panelStride, int64_t stepStride) {
  using rnnc::panelWidth;
  constexpr int64_t lookAhead = 4;
  for (int64_t k = 0; k < count; ++k) {
    const float *from = tensor + list[k] * width,
                *later =
                    tensor +
                    list[k + lookAhead < count ? k + lookAhead : k] * width;
    float *to = panels + k * stepStride;
    int64_t first = 0;
    for (; first + panelWidth <= channels;
         first += panelWidth, to += panelStride) {
      __builtin_prefetch(later + first);
      __builtin_memcpy(to, from + first, panelWidth * sizeof(float));
    }
    for (int64_t lane = 0; first < channels && lane < panelWidth; ++lane)
      to[lane] = first + lane < channels ? from[first + lane] : 0;
  }
}

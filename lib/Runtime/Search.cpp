// The scalar parts of generation: stopping rows, and ranking candidates.

#include "System.h"

/// Another thread may be shortening the row, but never to before our step.
extern "C" int32_t rnnc_current_length(const int32_t *lengths, int64_t row) {
  return __atomic_load_n(&lengths[row], __ATOMIC_RELAXED);
}

/// Makes `step` the row's last, if the flags of all its hypotheses are set.
extern "C" void rnnc_stop_row(int32_t *lengths, const float *flags, int64_t row,
                              int64_t beams, int64_t step) {
  if (step >= rnnc_current_length(lengths, row))
    return;
  for (int64_t hypothesis = 0; hypothesis < beams; ++hypothesis)
    if (flags[row * beams + hypothesis] == 0)
      return;
  __atomic_store_n(&lengths[row], static_cast<int32_t>(step + 1),
                   __ATOMIC_RELAXED);
}

/// `best` is the `k` largest of the candidates before `first`, in descending
/// order, and then their numbers. Adds `count` more. A NaN ranks highest.
extern "C" [[gnu::noinline]] void rnnc_keep_best(float *best, int64_t k,
                                                 const float *values,
                                                 int64_t count, int64_t first) {
  float *numbers = best + k;
  for (int64_t number = first; number < first + count; ++number) {
    float value = values[number - first];
    int64_t place = number < k ? number : k;
    for (; place > 0 && !(value <= best[place - 1]) &&
           !__builtin_isnan(best[place - 1]);
         --place) {
      if (place < k) {
        best[place] = best[place - 1];
        numbers[place] = numbers[place - 1];
      }
    }
    if (place < k) {
      best[place] = value;
      numbers[place] = static_cast<float>(number);
    }
  }
}

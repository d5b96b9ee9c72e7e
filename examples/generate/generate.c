// Continues a prompt, a byte at a time, with examples/models/rwkv7.rnn compiled
// for streaming. docs/language.md has the commands that build it.

#include "rwkv7.h"

#include <errno.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { BYTES = 256 };

// A linear congruential generator, so that a seed means the same with any libc.
static double drawUniform(uint64_t *state) {
  *state = (*state * 6364136223846793005U) + 1442695040888963407U;
  return ldexp((double)(*state >> 11), -53);
}

static int likeliest(const float *logits) {
  int best = 0;
  for (int byte = 1; byte < BYTES; ++byte)
    if (logits[byte] > logits[best])
      best = byte;
  return best;
}

static int sample(const float *logits, uint64_t *seed) {
  double top = logits[likeliest(logits)], total = 0, cumulative[BYTES];
  for (int byte = 0; byte < BYTES; ++byte) {
    total += exp(logits[byte] - top);
    cumulative[byte] = total;
  }
  double drawn = total * drawUniform(seed);
  int byte = 0;
  while (byte < BYTES - 1 && cumulative[byte] <= drawn)
    ++byte;
  return byte;
}

static rnnc_status feed(rwkv7_context *context, int32_t byte, float *logits) {
  putchar(byte);
  return rwkv7_run(context, /*size_T=*/1, /*size_N=*/1, &byte, logits);
}

// Without a seed, it takes the likeliest byte each time.
static rnnc_status generate(rwkv7_context *context, const char *prompt,
                            uint64_t count, uint64_t *seed) {
  float logits[BYTES] = {0};
  rnnc_status status = RNNC_OK;
  for (; *prompt && status == RNNC_OK; ++prompt)
    status = feed(context, (unsigned char)*prompt, logits);
  for (; count > 0 && status == RNNC_OK; --count)
    status =
        feed(context, seed ? sample(logits, seed) : likeliest(logits), logits);
  putchar('\n');
  return status;
}

static bool parseNumber(const char *text, uint64_t *number) {
  char *end = NULL;
  errno = 0;
  *number = strtoull(text, &end, 10);
  return *text >= '0' && *text <= '9' && *end == '\0' && errno == 0;
}

int main(int argc, char **argv) {
  uint64_t count = 0, seed = 0;
  bool isSeeded = argc == 4;
  if (argc < 3 || argc > 4 || !*argv[1] || !parseNumber(argv[2], &count) ||
      (isSeeded && !parseNumber(argv[3], &seed))) {
    fprintf(stderr, "usage: generate PROMPT BYTES [SEED]\n"
                    "The prompt must not be empty.\n");
    return 2;
  }
  rwkv7_context *context = NULL;
  rnnc_status status =
      rwkv7_create(&context, /*threads=*/1, /*max_size_T=*/1, /*max_size_N=*/1);
  if (status == RNNC_OK)
    status = generate(context, argv[1], count, isSeeded ? &seed : NULL);
  if (status != RNNC_OK)
    fprintf(stderr, "%s\n", rwkv7_message(context, status));
  rwkv7_destroy(context);
  return status == RNNC_OK ? 0 : 1;
}

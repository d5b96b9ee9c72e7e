// Prints the digits that are spoken in a WAV file (8 kHz, mono), each after its
// time. run.py trains the model, and builds this program.

#include "recogniser.h"

#include <math.h>
#include <sndfile.h>
#include <stdio.h>
#include <stdlib.h>

enum { RATE = 8000, WINDOW = 256, HOP = 128, LONGEST = 3600 * RATE };

// By their output labels.
static const char *const names[] = {"",      "zero",  "one",  "two",
                                    "three", "four",  "five", "six",
                                    "seven", "eight", "nine"};

// The model's input: overlapping frames, scaled so that the loudest sample
// is 1.
static void cutIntoFrames(const float *samples, int32_t steps, float *frames) {
  float loudest = 1e-9F;
  for (long i = 0; i < (long)(steps - 1) * HOP + WINDOW; ++i)
    loudest = fmaxf(loudest, fabsf(samples[i]));
  for (long i = 0; i < (long)steps * WINDOW; ++i)
    frames[i] = samples[i / WINDOW * HOP + i % WINDOW] / loudest;
}

static rnnc_status recognise(const float *samples, int32_t steps) {
  // No arc of this graph writes a word without reading a step.
  float *frames = malloc(sizeof(float) * WINDOW * steps), score = 0;
  int32_t *likeliest = malloc(sizeof(int32_t) * 3 * steps), count = 0;
  recogniser_context *context = NULL;
  rnnc_status status =
      frames && likeliest
          ? recogniser_create(&context, /*threads=*/0, steps, /*rows=*/1)
          : RNNC_OUT_OF_MEMORY;
  if (frames && likeliest && status == RNNC_OK) {
    int32_t *words = likeliest + steps, *wordSteps = words + steps;
    cutIntoFrames(samples, steps, frames);
    status = recogniser_run(context, steps, 1, frames, &steps, likeliest,
                            &score, words, wordSteps, &count);
    for (int i = 0; status == RNNC_OK && i < count; ++i)
      printf("%.2f %s\n", (double)wordSteps[i] * HOP / RATE, names[words[i]]);
  }
  if (status != RNNC_OK)
    fprintf(stderr, "%s\n", recogniser_message(context, status));
  recogniser_destroy(context);
  free(frames);
  free(likeliest);
  return status;
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: recognise FILE.wav\n");
    return 2;
  }
  SF_INFO format = {0};
  SNDFILE *file = sf_open(argv[1], SFM_READ, &format);
  if (!file || format.samplerate != RATE || format.channels != 1 ||
      format.frames > LONGEST) {
    fprintf(stderr, "%s: %s\n", argv[1],
            file ? "not 8 kHz, mono and at most an hour long"
                 : sf_strerror(NULL));
    return 1;
  }
  float *samples = calloc(format.frames + WINDOW, sizeof(float));
  sf_count_t length = samples ? sf_read_float(file, samples, format.frames) : 0;
  sf_close(file);
  int32_t steps = length < WINDOW ? 1 : (int32_t)((length - WINDOW) / HOP + 1);
  rnnc_status status = samples ? recognise(samples, steps) : RNNC_OUT_OF_MEMORY;
  free(samples);
  return status == RNNC_OK ? 0 : 1;
}

// Prints the stretches of speech in a WAV file (16 kHz, mono, 16-bit), with the
// Silero voice detector. docs/streaming.md has the commands that build it.

#include "silero.h"

#include <stdio.h>
#include <string.h>

enum { RATE = 16000, HOP = 512, OVERLAP = 64 };

// Leaves `file` at the samples and returns their number, or -1.
static long findSamples(FILE *file) {
  struct {
    uint16_t encoding, channels;
    uint32_t rate, bytesPerSecond;
    uint16_t frameBytes, bits;
  } format = {0};
  char id[12];
  uint32_t size = 0;
  if (fread(id, 12, 1, file) != 1 || memcmp(id, "RIFF", 4) != 0)
    return -1;
  while (fread(id, 4, 1, file) == 1 && fread(&size, 4, 1, file) == 1) {
    if (memcmp(id, "data", 4) == 0)
      return format.rate == RATE && format.channels == 1 && format.bits == 16
                 ? (long)size / 2
                 : -1;
    long rest = (long)size + size % 2;
    if (memcmp(id, "fmt ", 4) == 0)
      rest -= (long)fread(&format, 1, sizeof format, file);
    if (rest < 0 || fseek(file, rest, SEEK_CUR) != 0)
      break;
  }
  return -1;
}

static rnnc_status detect(silero_context *context, FILE *file, long remaining) {
  // Each call sees the last samples of the one before, then its own.
  float window[OVERLAP + HOP] = {0};
  int16_t samples[HOP];
  double now = 0, start = -1;
  for (; remaining >= HOP && fread(samples, sizeof samples, 1, file) == 1;
       remaining -= HOP) {
    memmove(window, window + HOP, OVERLAP * sizeof(float));
    for (int i = 0; i < HOP; ++i)
      window[OVERLAP + i] = (float)samples[i] / 32768;
    float speech = 0;
    rnnc_status status = silero_run(context, window, &speech);
    if (status != RNNC_OK)
      return status;
    if (start < 0 && speech > 0.5F) {
      start = now;
    } else if (start >= 0 && speech < 0.35F) {
      printf("%.2f %.2f\n", start, now);
      start = -1;
    }
    now += (double)HOP / RATE;
  }
  if (start >= 0)
    printf("%.2f %.2f\n", start, now);
  return RNNC_OK;
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: vad FILE.wav\n");
    return 2;
  }
  FILE *file = fopen(argv[1], "rb");
  if (!file) {
    perror(argv[1]);
    return 1;
  }
  long count = findSamples(file);
  if (count < 0) {
    fprintf(stderr, "%s: not a 16 kHz, mono, 16-bit WAV file\n", argv[1]);
    return 1;
  }
  silero_context *context = NULL;
  rnnc_status status = silero_create(&context, /*threads=*/1);
  if (status == RNNC_OK)
    status = detect(context, file, count);
  if (status != RNNC_OK)
    fprintf(stderr, "%s\n", silero_message(context, status));
  silero_destroy(context);
  fclose(file);
  return status == RNNC_OK ? 0 : 1;
}

// Calls the library compiled from examples/models/lstm.rnn. scripts/demo builds
// and runs this program.

#include "lstm.h"

#include <stdio.h>

enum { STEPS = 100, BATCH = 1, WIDTH = 256 };

static float x[STEPS][BATCH][WIDTH];
static float y[STEPS][BATCH][WIDTH];

int main(void) {
  for (int t = 0; t < STEPS; ++t)
    for (int i = 0; i < WIDTH; ++i)
      x[t][0][i] = (float)((t + i) % 17) / 8.0f - 1.0f;

  // A context owns the workspace for calls of up to these sizes.
  lstm_context *context = NULL;
  rnnc_status status = lstm_create(&context, /*threads=*/0, STEPS, BATCH);
  if (status != RNNC_OK) {
    fprintf(stderr, "lstm_create: %s\n", lstm_message(NULL, status));
    return 1;
  }

  status = lstm_run(context, STEPS, BATCH, &x[0][0][0], &y[0][0][0]);
  if (status == RNNC_OK) {
    const float *last = y[STEPS - 1][0];
    printf("y[%d] = %f %f %f ...\n", STEPS - 1, last[0], last[1], last[2]);
  } else {
    fprintf(stderr, "lstm_run: %s\n", lstm_message(context, status));
  }
  lstm_destroy(context);
  return status == RNNC_OK ? 0 : 1;
}

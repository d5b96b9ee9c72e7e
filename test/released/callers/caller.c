// Calls libcrnn.so and libstream.so through the released C API, and prints what
// they give.

#include "crnn.h"
#include "stream.h"

#include <stdio.h>
#include <stdlib.h>

enum { STEPS = 6, ROWS = 2 };
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

static void expect(rnnc_status status, rnnc_status wanted) {
  if (status != wanted) {
    fprintf(stderr, "status %d, not %d\n", status, wanted);
    exit(1);
  }
}

static void fill(float *values, int count) {
  for (int i = 0; i < count; ++i)
    values[i] = (float)(i * 7 % 11) / 5.0f - 1.0f;
}

static void show(const char *name, const float *values, int count) {
  printf("%s", name);
  for (int i = 0; i < count; ++i)
    printf(" %.6f", values[i]);
  printf("\n");
}

static void callCrnn(void) {
  float audio[ROWS * 2 * STEPS], scores[ROWS * (STEPS + 2) * 3];
  float summary[ROWS * 8];
  fill(audio, COUNT(audio));

  crnn_context *context = NULL;
  expect(crnn_create(&context, 0, ROWS, STEPS), RNNC_OK);
  expect(crnn_run(context, ROWS, STEPS, audio, scores, summary), RNNC_OK);
  show("scores", scores, COUNT(scores));
  show("summary", summary, COUNT(summary));
  expect(crnn_run(context, ROWS, STEPS + 1, audio, scores, summary),
         RNNC_TOO_LARGE);
  printf("has_message %d\n", *crnn_message(context, RNNC_TOO_LARGE) != 0);
  printf("has_workspace %d\n", crnn_workspace_bytes(ROWS, STEPS) > 0);
  crnn_destroy(context);
}

static void callStream(void) {
  float x[STEPS * ROWS * 3], h0[ROWS * 4], y[STEPS * ROWS * 2], hn[ROWS * 4];
  const int32_t lengths[ROWS] = {STEPS, 2}, tooLong[ROWS] = {STEPS + 1, 0};
  fill(x, COUNT(x));
  fill(h0, COUNT(h0));

  stream_context *context = NULL;
  expect(stream_create(&context, 2, STEPS, ROWS), RNNC_OK);
  for (int call = 0; call < 3; ++call) {
    if (call == 2)
      stream_reset(context);
    expect(stream_run(context, STEPS, ROWS, x, h0, lengths, y, hn), RNNC_OK);
    show("y", y, COUNT(y));
    show("hn", hn, COUNT(hn));
    expect(stream_run(context, STEPS, ROWS, x, h0, tooLong, y, hn),
           RNNC_INVALID_DATA);
  }
  stream_destroy(context);
}

static void describe(const rnnc_model *model) {
  printf("%s %d\n", model->name, model->max_threads);
  for (int i = 0; i < model->num_sizes; ++i)
    printf("%s %d\n", model->size_names[i], i);
  const int64_t sizes[] = {5, 7};
  for (int i = 0; i < model->num_inputs + model->num_outputs; ++i) {
    int64_t shape[3];
    model->shape(sizes, i, shape);
    printf("%s %d", model->tensors[i].name, model->tensors[i].type);
    for (int axis = 0; axis < model->tensors[i].rank; ++axis)
      printf(" %d", (int)shape[axis]);
    printf("\n");
  }
}

int main(void) {
  callCrnn();
  callStream();
  describe(crnn_descriptor());
  describe(stream_descriptor());
  return 0;
}

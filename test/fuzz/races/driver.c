// Usage: driver THREADS SIZE...
// Calls the model that it is linked with twice, on zeros and uneven lengths.

#include "rnnc/Runtime/Abi.h"

#include <stdio.h>
#include <stdlib.h>

const rnnc_model *rnnc_descriptor(void);

enum { Capacity = 16 };

static void *allocate(const rnnc_model *model, const int64_t *sizes,
                      int index) {
  const rnnc_tensor *tensor = &model->tensors[index];
  int64_t shape[Capacity], count = 1;
  model->shape(sizes, index, shape);
  for (int axis = 0; axis < tensor->rank; ++axis)
    count *= shape[axis];
  int32_t *elements = calloc(count, sizeof *elements);
  if (tensor->max_length_size >= 0) {
    int64_t longest = sizes[tensor->max_length_size];
    for (int64_t row = 0; row < count; ++row)
      elements[row] = (int32_t)(longest - 7 * row % longest);
  }
  return elements;
}

int main(int argc, char **argv) {
  const rnnc_model *model = rnnc_descriptor();
  int numTensors = model->num_inputs + model->num_outputs;
  if (argc != 2 + model->num_sizes || argc > Capacity ||
      numTensors > Capacity) {
    fprintf(stderr, "usage: driver THREADS, and %d sizes\n", model->num_sizes);
    return 2;
  }
  int64_t sizes[Capacity];
  for (int i = 0; i < model->num_sizes; ++i)
    sizes[i] = strtoll(argv[2 + i], NULL, 10);
  void *tensors[Capacity], *context = NULL;
  for (int i = 0; i < numTensors; ++i)
    tensors[i] = allocate(model, sizes, i);

  rnnc_status status =
      model->create(&context, strtol(argv[1], NULL, 10), sizes);
  for (int call = 0; call < 2 && status == RNNC_OK; ++call)
    status = model->run(context, sizes, tensors);
  if (status != RNNC_OK)
    fprintf(stderr, "%s\n", model->message(context, status));
  model->destroy(context);
  for (int i = 0; i < numTensors; ++i)
    free(tensors[i]);
  return status != RNNC_OK;
}

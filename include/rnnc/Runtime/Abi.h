#ifndef RNNC_ABI_VERSION
#define RNNC_ABI_VERSION 4

#include <stdint.h>

/* NOLINTBEGIN: these are C declarations. */

typedef int rnnc_status;
enum {
  RNNC_OK = 0,
  RNNC_INVALID_ARGUMENT = 1,
  RNNC_TOO_LARGE = 2,    /* a size is above what the context was created for */
  RNNC_INVALID_DATA = 3, /* a length or an index is out of range */
  RNNC_OUT_OF_MEMORY = 4,
  RNNC_UNSUPPORTED_CPU = 5
};

/* Element types, numbered as in ONNX. A bool is one byte, 0 or 1. */
enum {
  RNNC_FLOAT32 = 1,
  RNNC_UINT8 = 2,
  RNNC_INT8 = 3,
  RNNC_UINT16 = 4,
  RNNC_INT16 = 5,
  RNNC_INT32 = 6,
  RNNC_INT64 = 7,
  RNNC_BOOL = 9,
  RNNC_FLOAT16 = 10,
  RNNC_FLOAT64 = 11,
  RNNC_UINT32 = 12,
  RNNC_UINT64 = 13
};

/* A dense tensor in row-major order. */
typedef struct rnnc_tensor {
  const char *name;
  int32_t type;
  int32_t rank;
  const int64_t *shape; /* -1 where the extent depends on the sizes */
  const int64_t *size;  /* for each axis, the size that it equals, or -1 */
  /* If it holds rows' lengths, their bound: a number, or a size. Else -1. */
  int64_t max_length;
  int64_t max_length_size;
} rnnc_tensor;

/* Something that a thread can be doing, and its place in the model. */
typedef struct rnnc_activity {
  const char *name;
  const char *source;
} rnnc_activity;

/* The elements of one weight, dense and in row-major order. */
typedef struct rnnc_floats {
  const float *data;
  int64_t count;
} rnnc_floats;

/* Describes a library to a generic loader. Later versions only add fields. */
typedef struct rnnc_model {
  int32_t version;
  int32_t max_threads;
  int32_t num_sizes;
  int32_t num_inputs;
  int32_t num_outputs;
  const char *name;
  const char *const *size_names;
  const rnnc_tensor *tensors; /* the inputs, then the outputs */
  rnnc_status (*create)(void **context, int threads, const int64_t *max_sizes);
  /* Sets new largest sizes, and keeps the state. */
  rnnc_status (*reserve)(void *context, const int64_t *max_sizes);
  rnnc_status (*run)(void *context, const int64_t *sizes, void *const *tensors);
  void (*reset)(void *context);
  void (*destroy)(void *context);
  const char *(*message)(const void *context, rnnc_status status);
  /* -1 if the model does not accept these sizes. */
  int64_t (*workspace_bytes)(const int64_t *sizes);
  void (*shape)(const int64_t *sizes, int64_t tensor, int64_t *shape);
  /* Since version 2. */
  int64_t num_activities;
  const rnnc_activity *activities; /* 0 is idleness, and 1 is waiting */
  /* Where a thread shows its activity, for a profiler; null past the team. */
  const int32_t *(*activity)(const void *context, int thread);
  /* Lets a context work in the workspace of `owner`, a context of the same
   * library that outlives it and never runs at the same time. */
  rnnc_status (*share)(void *context, void *owner);
  /* Since version 3. So many of the last sizes depend on data. For those, `run`
   * takes the bounds that the outputs have room for. */
  int64_t num_found_sizes;
  /* The sizes of the last call. After RNNC_TOO_LARGE, those to try next. */
  const int64_t *(*sizes)(const void *context);
  /* Since version 4, in which `create` also takes null for `max_sizes`, and
   * leaves them to `reserve`. The size of one stream's state; if it is 0, the
   * next field says why, and the two functions are null. */
  int64_t state_bytes;
  const char *why_no_states;
  /* The size that counts a call's streams, or -1 if a call has just one. */
  int64_t streams_size;
  /* Restores a state, or starts a stream if `saved` is null and `bytes` 0. The
   * context takes only the message, and may be null. */
  rnnc_status (*load_state)(void *context, void *state, const void *saved,
                            int64_t bytes);
  rnnc_status (*run_streams)(void *context, const int64_t *sizes,
                             void *const *tensors, void *const *states);
  /* The weights that come after `create`. Without any, the function is null. */
  int64_t num_weights;
  const rnnc_tensor *weights;
  rnnc_status (*set_weights)(void *context, const rnnc_floats *weights);
} rnnc_model;

/* NOLINTEND */

#endif

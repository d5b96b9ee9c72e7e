/* The model stream, compiled by rnnc. */

#ifndef RNNC_MODEL_stream_H
#define RNNC_MODEL_stream_H

#ifndef RNNC_ABI_VERSION
#define RNNC_ABI_VERSION 2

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
} rnnc_model;

/* NOLINTEND */

#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Owns a workspace and the carried state. One thread at a time may use it. */
typedef struct stream_context stream_context;

/* Makes a context for calls of up to these sizes. `threads` 0 means all 2
 * that the library was compiled for. */
rnnc_status stream_create(
    stream_context **context,
    int threads,
    int64_t max_size_T,
    int64_t max_size_N);

/* Tensors are dense and row-major, and no output may overlap another tensor.
 *   in_x: 'x' [size_T, size_N, 3]
 *   in_h0: 'h0' [size_N, 4]
 *   in_len: 'len' [size_N]
 *   out_y: 'y' [size_T, size_N, 2]
 *   out_hn: 'hn' [size_N, 4]
 */
rnnc_status stream_run(
    stream_context *context,
    int64_t size_T,
    int64_t size_N,
    const float *in_x,
    const float *in_h0,
    const int32_t *in_len,
    float *out_y,
    float *out_hn);

/* Sets the carried state to zero. */
void stream_reset(stream_context *context);
void stream_destroy(stream_context *context);
/* Explains the status of the last call. `context` may be null. */
const char *stream_message(const stream_context *context, rnnc_status status);
/* -1 if the model does not accept these sizes. */
int64_t stream_workspace_bytes(
    int64_t size_T,
    int64_t size_N);
const rnnc_model *stream_descriptor(void);

#ifdef __cplusplus
}
#endif

#endif

/* The model train_forward, compiled by rnnc. */

#ifndef RNNC_MODEL_train_forward_H
#define RNNC_MODEL_train_forward_H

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
typedef struct train_forward_context train_forward_context;

/* Makes a context for calls of up to these sizes. `threads` 0 means all 1
 * that the library was compiled for. */
rnnc_status train_forward_create(
    train_forward_context **context,
    int threads,
    int64_t max_size_T,
    int64_t max_size_N);

/* Tensors are dense and row-major, and no output may overlap another tensor.
 *   in_x: 'x' [size_T, size_N, 3]
 *   in_h0: 'h0' [size_N, 4]
 *   in_len: 'len' [size_N]
 *   in_V: 'V' [2, 4]
 *   in_d: 'd' [2]
 *   in_gated_1_W: 'gated.1.W' [8, 3]
 *   in_gated_1_U: 'gated.1.U' [8, 4]
 *   in_gated_1_b: 'gated.1.b' [8]
 *   in_gated_2_W: 'gated.2.W' [8, 4]
 *   in_gated_2_U: 'gated.2.U' [8, 4]
 *   in_gated_2_b: 'gated.2.b' [8]
 *   out_y: 'y' [size_T, size_N, 2]
 *   out_hn: 'hn' [size_N, 4]
 *   out_saved_0: 'saved/0' [size_T, size_N, 2]
 *   out_saved_1: 'saved/1' [size_T, size_N, 1]
 *   out_saved_2: 'saved/2' [size_T, size_N, 4]
 *   out_saved_3: 'saved/3' [size_T, size_N, 4]
 *   out_saved_4: 'saved/4' [size_T, size_N, 4]
 *   out_saved_5: 'saved/5' [size_T, size_N, 4]
 *   out_saved_6: 'saved/6' [size_T, size_N, 4]
 *   out_saved_7: 'saved/7' [size_T, size_N, 4]
 */
rnnc_status train_forward_run(
    train_forward_context *context,
    int64_t size_T,
    int64_t size_N,
    const float *in_x,
    const float *in_h0,
    const int32_t *in_len,
    const float *in_V,
    const float *in_d,
    const float *in_gated_1_W,
    const float *in_gated_1_U,
    const float *in_gated_1_b,
    const float *in_gated_2_W,
    const float *in_gated_2_U,
    const float *in_gated_2_b,
    float *out_y,
    float *out_hn,
    float *out_saved_0,
    float *out_saved_1,
    float *out_saved_2,
    float *out_saved_3,
    float *out_saved_4,
    float *out_saved_5,
    float *out_saved_6,
    float *out_saved_7);

/* Sets the carried state to zero. */
void train_forward_reset(train_forward_context *context);
void train_forward_destroy(train_forward_context *context);
/* Explains the status of the last call. `context` may be null. */
const char *train_forward_message(const train_forward_context *context, rnnc_status status);
/* -1 if the model does not accept these sizes. */
int64_t train_forward_workspace_bytes(
    int64_t size_T,
    int64_t size_N);
const rnnc_model *train_forward_descriptor(void);

#ifdef __cplusplus
}
#endif

#endif
/* The model train_backward, compiled by rnnc. */

#ifndef RNNC_MODEL_train_backward_H
#define RNNC_MODEL_train_backward_H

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
typedef struct train_backward_context train_backward_context;

/* Makes a context for calls of up to these sizes. `threads` 0 means all 1
 * that the library was compiled for. */
rnnc_status train_backward_create(
    train_backward_context **context,
    int threads,
    int64_t max_size_T,
    int64_t max_size_N);

/* Tensors are dense and row-major, and no output may overlap another tensor.
 *   in_x: 'x' [size_T, size_N, 3]
 *   in_h0: 'h0' [size_N, 4]
 *   in_len: 'len' [size_N]
 *   in_V: 'V' [2, 4]
 *   in_d: 'd' [2]
 *   in_gated_1_W: 'gated.1.W' [8, 3]
 *   in_gated_1_U: 'gated.1.U' [8, 4]
 *   in_gated_1_b: 'gated.1.b' [8]
 *   in_gated_2_W: 'gated.2.W' [8, 4]
 *   in_gated_2_U: 'gated.2.U' [8, 4]
 *   in_gated_2_b: 'gated.2.b' [8]
 *   in_grad_y: 'grad/y' [size_T, size_N, 2]
 *   in_grad_hn: 'grad/hn' [size_N, 4]
 *   in_saved_0: 'saved/0' [size_T, size_N, 2]
 *   in_saved_1: 'saved/1' [size_T, size_N, 1]
 *   in_saved_2: 'saved/2' [size_T, size_N, 4]
 *   in_saved_3: 'saved/3' [size_T, size_N, 4]
 *   in_saved_4: 'saved/4' [size_T, size_N, 4]
 *   in_saved_5: 'saved/5' [size_T, size_N, 4]
 *   in_saved_6: 'saved/6' [size_T, size_N, 4]
 *   in_saved_7: 'saved/7' [size_T, size_N, 4]
 *   out_grad_x: 'grad/x' [size_T, size_N, 3]
 *   out_grad_h0: 'grad/h0' [size_N, 4]
 *   out_grad_V: 'grad/V' [2, 4]
 *   out_grad_gated_1_W: 'grad/gated.1.W' [8, 3]
 *   out_grad_gated_1_U: 'grad/gated.1.U' [8, 4]
 *   out_grad_gated_1_b: 'grad/gated.1.b' [8]
 *   out_grad_gated_2_W: 'grad/gated.2.W' [8, 4]
 *   out_grad_gated_2_U: 'grad/gated.2.U' [8, 4]
 *   out_grad_gated_2_b: 'grad/gated.2.b' [8]
 */
rnnc_status train_backward_run(
    train_backward_context *context,
    int64_t size_T,
    int64_t size_N,
    const float *in_x,
    const float *in_h0,
    const int32_t *in_len,
    const float *in_V,
    const float *in_d,
    const float *in_gated_1_W,
    const float *in_gated_1_U,
    const float *in_gated_1_b,
    const float *in_gated_2_W,
    const float *in_gated_2_U,
    const float *in_gated_2_b,
    const float *in_grad_y,
    const float *in_grad_hn,
    const float *in_saved_0,
    const float *in_saved_1,
    const float *in_saved_2,
    const float *in_saved_3,
    const float *in_saved_4,
    const float *in_saved_5,
    const float *in_saved_6,
    const float *in_saved_7,
    float *out_grad_x,
    float *out_grad_h0,
    float *out_grad_V,
    float *out_grad_gated_1_W,
    float *out_grad_gated_1_U,
    float *out_grad_gated_1_b,
    float *out_grad_gated_2_W,
    float *out_grad_gated_2_U,
    float *out_grad_gated_2_b);

/* Sets the carried state to zero. */
void train_backward_reset(train_backward_context *context);
void train_backward_destroy(train_backward_context *context);
/* Explains the status of the last call. `context` may be null. */
const char *train_backward_message(const train_backward_context *context, rnnc_status status);
/* -1 if the model does not accept these sizes. */
int64_t train_backward_workspace_bytes(
    int64_t size_T,
    int64_t size_N);
const rnnc_model *train_backward_descriptor(void);

#ifdef __cplusplus
}
#endif

#endif

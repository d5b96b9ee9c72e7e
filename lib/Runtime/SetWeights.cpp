// Weights that come after `create`. A context's pages hold the packed ones, the
// library's constants, and then the prepared tensors.

#include "Context.h"

using namespace rnnc;

static const rnnc_model &model = rnnc_program.model;

[[gnu::cold]] static rnnc_status checkWeights(Context *context,
                                              const rnnc_floats *weights) {
  if (!weights)
    return refuse(context, "the weights are a null pointer");
  for (int64_t i = 0; i < model.num_weights; ++i) {
    const rnnc_tensor &tensor = model.weights[i];
    int64_t count = 1;
    for (int axis = 0; axis < tensor.rank; ++axis)
      count *= tensor.shape[axis];
    if (weights[i].count != count)
      return fail(context, RNNC_INVALID_ARGUMENT,
                  "weight '%s': has %ld elements, the model expects %ld",
                  tensor.name, weights[i].count, count);
    if (!weights[i].data)
      return fail(context, RNNC_INVALID_ARGUMENT,
                  "weight '%s': is a null pointer", tensor.name);
    for (int64_t k = 0; k < count; ++k)
      if (__builtin_isnan(weights[i].data[k]))
        return fail(context, RNNC_INVALID_DATA,
                    "weight '%s': element %ld is NaN", tensor.name, k);
  }
  return RNNC_OK;
}

static int64_t inWholeLines(int64_t bytes) { return (bytes + 63) / 64 * 64; }

/// `tensors` are the caller's weights, and then the prepared ones.
[[gnu::cold]] static rnnc_status prepare(Context *context,
                                         void *const *tensors) {
  const rnnc_model &preparation = *rnnc_program.preparation();
  void *own = nullptr;
  rnnc_status status = preparation.create(&own, 1, nullptr);
  if (status == RNNC_OK)
    status = preparation.run(own, nullptr, tensors);
  if (status != RNNC_OK)
    fail(context, status, "%s", preparation.message(own, status));
  preparation.destroy(own);
  return status;
}

/// Fills `pages`, and changes the context only if all else has succeeded.
[[gnu::cold]] static rnnc_status install(Context *context, Pages &pages,
                                         void **tensors) {
  int64_t packedBytes = 0, first = firstPreparedTensor();
  for (int64_t i = 0; i < rnnc_program.numPackings; ++i)
    if (-rnnc_program.packings[i].offset > packedBytes)
      packedBytes = -rnnc_program.packings[i].offset;
  int64_t end = packedBytes + inWholeLines(rnnc_program.weightBytes);
  int64_t bytes = end;
  for (int64_t i = 0; i < rnnc_program.numPrepared; ++i)
    bytes += inWholeLines(tensorBytes(context->maxSizes, first + i));
  if (!pages.allocate(bytes))
    return RNNC_OUT_OF_MEMORY;
  pages.touch(bytes);
  char *weights = pages.data + packedBytes;
  __builtin_memcpy(weights, context->sharedWeights, rnnc_program.weightBytes);
  void **prepared = tensors + model.num_weights;
  for (int64_t i = 0; i < rnnc_program.numPrepared; ++i) {
    prepared[i] = pages.data + end;
    end += inWholeLines(tensorBytes(context->maxSizes, first + i));
  }
  if (rnnc_status status = prepare(context, tensors))
    return status;
  for (int64_t i = 0; i < rnnc_program.numPackings; ++i) {
    const WeightPacking &job = rnnc_program.packings[i];
    packPanels(reinterpret_cast<float *>(weights + job.offset),
               static_cast<float *>(prepared[job.tensor]) + job.window,
               job.packing);
  }
  if (rnnc_program.usesOneDnn) {
    OneDnn *oneDnn = nullptr;
    bool isMade = createOneDnn(&oneDnn, context, context->team.most, weights);
    destroyOneDnn(isMade ? context->oneDnn : oneDnn);
    if (!isMade)
      return RNNC_OUT_OF_MEMORY;
    context->oneDnn = oneDnn;
  }
  for (int64_t i = 0; i < rnnc_program.numPrepared; ++i)
    context->tensors[first + i] = prepared[i];
  context->weights = weights;
  Pages old = context->ownWeights;
  context->ownWeights = pages;
  pages = old;
  return RNNC_OK;
}

extern "C" [[gnu::cold]] rnnc_status
rnnc_set_weights(void *opaque, const rnnc_floats *weights) {
  auto *context = static_cast<Context *>(opaque);
  if (!context)
    return RNNC_INVALID_ARGUMENT;
  context->message[0] = 0;
  if (rnnc_status status = checkWeights(context, weights))
    return status;
  auto **tensors = static_cast<void **>(
      calloc(model.num_weights + rnnc_program.numPrepared, sizeof(void *)));
  if (!tensors)
    return RNNC_OUT_OF_MEMORY;
  for (int64_t i = 0; i < model.num_weights; ++i)
    tensors[i] = const_cast<float *>(weights[i].data);
  Pages pages = {};
  rnnc_status status = install(context, pages, tensors);
  pages.release();
  free(static_cast<void *>(tensors));
  return status;
}

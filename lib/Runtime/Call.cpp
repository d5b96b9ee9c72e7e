// One call: its sizes, its arguments, and the attempts to run it.

#include "Context.h"

using namespace rnnc;

// Generated code defines these.
extern "C" const char *rnnc_refusal(const int64_t *sizes, int64_t numKnown);
extern "C" void rnnc_main(void *context, const int64_t *sizes,
                          void *const *tensors, char *arena,
                          const char *weights, int64_t threads);

static const rnnc_model &model = rnnc_program.model;

/// For sizes of memory: one that would overflow is one that cannot be
/// allocated.
extern "C" int64_t rnnc_capped_product(int64_t a, int64_t b) {
  constexpr int64_t cap = int64_t(1) << 50;
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) || product > cap ? cap
                                                                 : product;
}

int64_t rnnc::tensorBytes(const int64_t *sizes, int64_t tensor) {
  constexpr char elementBytes[] = {0, 4, 1, 1, 2, 2, 4, 8, 0, 1, 2, 8, 4, 8};
  int64_t shape[maxRank];
  rnnc_shape(sizes, tensor, shape);
  int64_t bytes =
      static_cast<uint8_t>(elementBytes[model.tensors[tensor].type]);
  for (int axis = 0; axis < model.tensors[tensor].rank; ++axis)
    bytes = rnnc_capped_product(bytes, shape[axis] > 0 ? shape[axis] : 0);
  return bytes;
}

/// The limits keep every offset that generated code computes within 64 bits.
static const char *refuseKnownSizes(const int64_t *sizes, int64_t numKnown) {
  double product = 1;
  for (int i = 0; i < model.num_sizes; ++i) {
    if (sizes[i] < 0)
      return "a size is negative";
    if (sizes[i] > 1 << 30)
      return "a size is above the limit of 2^30";
    product *= sizes[i] > 0 ? static_cast<double>(sizes[i]) : 1;
  }
  if (product > 0x1p36)
    return "the product of the sizes is above the limit of 2^36";
  return rnnc_refusal(sizes, numKnown);
}

const char *rnnc::refuseSizes(const int64_t *sizes) {
  return refuseKnownSizes(sizes, model.num_sizes - model.num_found_sizes);
}

static rnnc_status checkFoundSize(Context *context, int64_t index) {
  const int64_t *sizes = context->sizes;
  const char *name = model.size_names[index];
  if (const char *refusal = refuseKnownSizes(sizes, index + 1))
    return fail(context, RNNC_INVALID_DATA,
                "the data makes the size '%s' %ld: %s", name, sizes[index],
                refusal);
  // An output may also grow as the size shrinks.
  bool fits =
      sizes[index] <= context->bounds[index] &&
      rnnc_arena_bytes(sizes, context->team.most) <= context->arena->bytes;
  for (int i = model.num_inputs; i < numPublicTensors(); ++i)
    fits &= tensorBytes(sizes, i) <= tensorBytes(context->bounds, i);
  return fits ? RNNC_OK
              : fail(context, RNNC_TOO_LARGE,
                     "the data makes the size '%s' %ld, and the call has room "
                     "for %ld",
                     name, sizes[index], context->bounds[index]);
}

/// For generated code, while no other thread works. Whether it can go on.
extern "C" int64_t rnnc_find_size(void *opaque, int64_t index, int64_t size) {
  auto *context = static_cast<Context *>(opaque);
  if (context->status != RNNC_OK)
    return false;
  context->hasNewSize = size != context->sizes[index];
  context->sizes[index] = size;
  context->status = checkFoundSize(context, index);
  return !context->hasNewSize && context->status == RNNC_OK;
}

extern "C" const int64_t *rnnc_sizes(const void *context) {
  return context ? static_cast<const Context *>(context)->sizes : nullptr;
}

rnnc_status rnnc::bindArguments(Context *context, const int64_t *sizes,
                                void *const *tensors) {
  context->message[0] = 0;
  if (model.num_weights > 0 && !context->weights)
    return refuse(context, "the weights are not set; call set_weights first");
  // A copy, since the caller may pass what `rnnc_sizes` gave.
  for (int i = 0; i < model.num_sizes; ++i)
    context->sizes[i] = context->bounds[i] = sizes[i];
  for (int i = 0; i < model.num_sizes; ++i)
    if (sizes[i] > context->maxSizes[i])
      return fail(context, RNNC_TOO_LARGE,
                  "size '%s' is %ld, the context was created for at most %ld",
                  model.size_names[i], sizes[i], context->maxSizes[i]);
  if (const char *refusal = refuseSizes(sizes))
    return refuse(context, refusal);
  if (rnnc_arena_bytes(sizes, context->team.most) > context->arena->bytes)
    return fail(context, RNNC_TOO_LARGE, "%s",
                "these sizes need a larger workspace than the largest ones");
  for (int i = 0; i < numPublicTensors(); ++i) {
    if (!tensors[i] && tensorBytes(sizes, i) > 0)
      return fail(context, RNNC_INVALID_ARGUMENT, "'%s' is a null pointer",
                  model.tensors[i].name);
    context->tensors[i] = tensors[i];
  }
  return RNNC_OK;
}

rnnc_status rnnc::execute(Context *context) {
  Team &team = context->team;
  team.callersFloatMode = rnnc_flush_denormals();
  // A call changes neither its inputs nor the state, so it can start again.
  for (bool isDone = false; !isDone;) {
    context->status = RNNC_OK;
    context->hasNewSize = false;
    rnnc_main(context, context->sizes, context->tensors, context->arena->data,
              context->weights,
              rnnc_program.openMpLibrary ? team.sizeForCall() : 1);
    bool wasWhole = team.goesOn();
    isDone = context->hasNewSize ? context->status != RNNC_OK : wasWhole;
  }
  rnnc_set_float_mode(team.callersFloatMode);
  rnnc_mark(context, 0, Idle);
  return context->status;
}

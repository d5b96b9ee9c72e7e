// Calls that continue the state which their context keeps.

#include "Context.h"

using namespace rnnc;

static const rnnc_model &model = rnnc_program.model;

extern "C" void rnnc_reset(void *opaque) {
  if (opaque)
    static_cast<Context *>(opaque)->hasState = false;
}

static rnnc_status bindStates(Context *context, const int64_t *sizes) {
  for (int i = 0; i < rnnc_program.numStates; ++i) {
    State &state = context->states[i];
    int64_t input = numPublicTensors() + i;
    int64_t shape[maxRank], bytes = tensorBytes(sizes, input);
    rnnc_shape(sizes, input, shape);
    for (int axis = 0; axis < model.tensors[input].rank; ++axis) {
      if (context->hasState && shape[axis] != state.shape[axis])
        return fail(context, RNNC_INVALID_ARGUMENT,
                    "state '%s': axis %d has size %ld, this call needs %ld; "
                    "reset first",
                    model.tensors[input].name, axis, state.shape[axis],
                    shape[axis]);
      state.shape[axis] = shape[axis];
    }
    if (!context->hasState)
      __builtin_memset(state.current.data, 0, bytes);
    context->tensors[input] = state.current.data;
    context->tensors[input + rnnc_program.numStates] =
        rnnc_program.carried[i].isInPlace ? state.current.data
                                          : state.next.data;
  }
  return RNNC_OK;
}

extern "C" rnnc_status rnnc_run(void *opaque, const int64_t *sizes,
                                void *const *tensors) {
  auto *context = static_cast<Context *>(opaque);
  if (!context)
    return RNNC_INVALID_ARGUMENT;
  if (rnnc_status status = bindArguments(context, sizes, tensors))
    return status;
  if (rnnc_status status = bindStates(context, sizes))
    return status;
  if (rnnc_status status = execute(context))
    return status;
  for (int i = 0; i < rnnc_program.numStates; ++i) {
    if (rnnc_program.carried[i].isInPlace)
      continue;
    State &state = context->states[i];
    Pages old = state.current;
    state.current = state.next;
    state.next = old;
  }
  context->hasState = true;
  return RNNC_OK;
}

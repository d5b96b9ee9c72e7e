// What the parts of a compiled library's C API share.

#ifndef RNNC_RUNTIME_CONTEXT_H
#define RNNC_RUNTIME_CONTEXT_H

#include "OneDnn.h"
#include "Team.h"
#include "rnnc/Runtime/Program.h"

// Generated code defines these.
extern "C" const rnnc::Program rnnc_program;
extern "C" int64_t rnnc_arena_bytes(const int64_t *sizes, int64_t threads);
extern "C" void rnnc_shape(const int64_t *sizes, int64_t tensor,
                           int64_t *shape);

namespace rnnc {

/// A call reads one copy and writes the other, so a failed call loses nothing.
/// A state that is updated in place has no `next`.
struct State {
  Pages current, next;
  /// Stands in for `current` in a call that brings its streams' own states.
  Pages gathered;
  int64_t shape[maxRank];
};

struct Context {
  Team team;
  /// Where it was allocated, before it was aligned.
  void *allocation;
  /// Those of the library, and those that calls use. They differ if weights
  /// come after `create`: the latter are then in `ownWeights`, or still null.
  const char *sharedWeights, *weights;
  Pages ownWeights;
  OneDnn *oneDnn;
  /// Its own, or those of a context that it shares with.
  Pages ownArena, *arena;
  int64_t *maxSizes;
  /// The caller's, and the same with what the call has found of them.
  int64_t *bounds, *sizes;
  bool hasNewSize;
  void **tensors;
  State *states;
  bool hasState;
  rnnc_status status;
  char message[256];
};

template <typename... Arguments>
rnnc_status fail(Context *context, rnnc_status status, const char *format,
                 Arguments... arguments) {
  snprintf(context->message, sizeof context->message, format, arguments...);
  return status;
}
/// Also if there is no context to keep the cause.
rnnc_status refuse(Context *context, const char *cause);

inline int64_t numPublicTensors() {
  return rnnc_program.model.num_inputs + rnnc_program.model.num_outputs;
}
inline int64_t firstPreparedTensor() {
  return numPublicTensors() + 2 * rnnc_program.numStates;
}
int64_t tensorBytes(const int64_t *sizes, int64_t tensor);
/// Why the model does not accept them, or null.
const char *refuseSizes(const int64_t *sizes);

/// The two halves of a call, between which its states are bound.
rnnc_status bindArguments(Context *context, const int64_t *sizes,
                          void *const *tensors);
rnnc_status execute(Context *context);

} // namespace rnnc

extern "C" void rnnc_mark(void *context, int64_t thread, int64_t activity);

#endif

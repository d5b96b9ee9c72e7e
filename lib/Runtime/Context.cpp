// Makes, resizes and destroys contexts, and keeps their messages.

#include "Context.h"

using namespace rnnc;

namespace {
/// Two cache lines, so that no two threads write to a pair.
struct Activity {
  int32_t index, padding[31];
};

const rnnc_model &model = rnnc_program.model;
/// Why a function that had no context last refused its arguments.
const char *lastRefusal;
} // namespace

[[gnu::cold]] rnnc_status rnnc::refuse(Context *context, const char *cause) {
  if (context)
    return fail(context, RNNC_INVALID_ARGUMENT, "%s", cause);
  __atomic_store_n(&lastRefusal, cause, __ATOMIC_RELAXED);
  return RNNC_INVALID_ARGUMENT;
}

extern "C" void rnnc_fail(void *opaque, int status, const char *message) {
  auto *context = static_cast<Context *>(opaque);
  rnnc_status none = RNNC_OK;
  if (__atomic_compare_exchange_n(&context->status, &none, status, false,
                                  __ATOMIC_RELAXED, __ATOMIC_RELAXED))
    fail(context, status, "%s", message);
}

OneDnn *rnnc::oneDnnOf(void *context) {
  return static_cast<Context *>(context)->oneDnn;
}

/// They follow the context, a pair of lines away.
static Activity *activitiesOf(const void *context) {
  return reinterpret_cast<Activity *>(
             static_cast<Context *>(const_cast<void *>(context)) + 1) +
         1;
}

extern "C" void rnnc_mark(void *context, int64_t thread, int64_t activity) {
  __atomic_store_n(&activitiesOf(context)[thread].index,
                   static_cast<int32_t>(activity), __ATOMIC_RELAXED);
}

extern "C" const int32_t *rnnc_activity_of(const void *context, int thread) {
  if (!context || thread < 0 ||
      thread >= static_cast<const Context *>(context)->team.most)
    return nullptr;
  return &activitiesOf(context)[thread].index;
}

[[gnu::cold]] static bool grow(Pages &pages, int64_t bytes, bool keepContents) {
  if (pages.data && bytes <= pages.bytes)
    return true;
  Pages larger = {};
  if (!larger.allocate(bytes))
    return false;
  if (rnnc_program.touchesPages)
    larger.touch(bytes);
  if (keepContents && pages.data)
    __builtin_memcpy(larger.data, pages.data, pages.bytes);
  pages.release();
  pages = larger;
  return true;
}

extern "C" [[gnu::cold]] rnnc_status rnnc_reserve(void *opaque,
                                                  const int64_t *maxSizes) {
  auto *context = static_cast<Context *>(opaque);
  if (!context)
    return RNNC_INVALID_ARGUMENT;
  if (const char *refusal = refuseSizes(maxSizes))
    return fail(context, RNNC_INVALID_ARGUMENT, "%s", refusal);
  int64_t bytes = rnnc_arena_bytes(maxSizes, context->team.most);
  bool allocated = grow(*context->arena, bytes, false);
  for (int i = 0; allocated && i < rnnc_program.numStates; ++i) {
    bytes = tensorBytes(maxSizes, numPublicTensors() + i);
    State &state = context->states[i];
    allocated =
        grow(state.current, bytes, true) &&
        (rnnc_program.carried[i].isInPlace || grow(state.next, bytes, false)) &&
        (model.state_bytes == 0 || grow(state.gathered, bytes, false));
  }
  if (!allocated)
    return fail(context, RNNC_OUT_OF_MEMORY, "cannot allocate %ld bytes",
                bytes);
  for (int i = 0; i < model.num_sizes; ++i)
    context->maxSizes[i] = maxSizes[i];
  return RNNC_OK;
}

extern "C" [[gnu::cold]] rnnc_status rnnc_share(void *opaque, void *owner) {
  auto *context = static_cast<Context *>(opaque);
  if (!context || !owner || owner == opaque)
    return RNNC_INVALID_ARGUMENT;
  context->ownArena.release();
  context->arena = static_cast<Context *>(owner)->arena;
  return rnnc_reserve(context, context->maxSizes);
}

extern "C" [[gnu::cold]] void rnnc_destroy(void *opaque) {
  auto *context = static_cast<Context *>(opaque);
  if (!context)
    return;
  for (int i = 0; i < rnnc_program.numStates; ++i) {
    context->states[i].current.release();
    context->states[i].next.release();
    context->states[i].gathered.release();
  }
  context->ownArena.release();
  context->ownWeights.release();
  if (rnnc_program.usesOneDnn)
    destroyOneDnn(context->oneDnn);
  if (context->sharedWeights)
    releaseWeights();
  free(context->allocation);
}

extern "C" [[gnu::cold]] rnnc_status rnnc_create(void **result, int threads,
                                                 const int64_t *maxSizes) {
  if (!result)
    return RNNC_INVALID_ARGUMENT;
  *result = nullptr;
  if (!cpuSupports(rnnc_program.cpuFeatures))
    return RNNC_UNSUPPORTED_CPU;
  if (threads < 0)
    return refuse(nullptr, "the thread count is negative");
  bool reserves = maxSizes || model.num_sizes == 0;
  if (const char *refusal = reserves ? refuseSizes(maxSizes) : nullptr)
    return refuse(nullptr, refusal);
  __atomic_store_n(&lastRefusal, nullptr, __ATOMIC_RELAXED);
  int64_t numStates = rnnc_program.numStates;
  auto *allocation = static_cast<char *>(calloc(
      1,
      alignof(Context) + sizeof(Context) + sizeof(Activity) +
          model.max_threads * (sizeof(Activity) + sizeof(Member)) +
          numStates * sizeof(State) + model.num_sizes * sizeof(int64_t) * 3 +
          (firstPreparedTensor() + rnnc_program.numPrepared) * sizeof(void *)));
  if (!allocation)
    return RNNC_OUT_OF_MEMORY;
  auto *context = reinterpret_cast<Context *>(
      __builtin_align_up(allocation, alignof(Context)));
  context->allocation = allocation;
  context->arena = &context->ownArena;
  Team &team = context->team;
  team.members =
      reinterpret_cast<Member *>(activitiesOf(context) + model.max_threads);
  context->states = reinterpret_cast<State *>(team.members + model.max_threads);
  context->maxSizes = reinterpret_cast<int64_t *>(context->states + numStates);
  context->bounds = context->maxSizes + model.num_sizes;
  context->sizes = context->bounds + model.num_sizes;
  context->tensors =
      reinterpret_cast<void **>(context->sizes + model.num_sizes);
  team.most = 1;
  if (rnnc_program.openMpLibrary)
    team.plan(threads, model.max_threads);
  for (int i = 0; i < model.num_sizes; ++i)
    context->maxSizes[i] = -1;
  context->sharedWeights = acquireWeights();
  if (model.num_weights == 0)
    context->weights = context->sharedWeights;
  rnnc_status status = !context->sharedWeights ? RNNC_OUT_OF_MEMORY
                       : reserves              ? rnnc_reserve(context, maxSizes)
                                               : RNNC_OK;
  if (rnnc_program.usesOneDnn && status == RNNC_OK && context->weights &&
      !createOneDnn(&context->oneDnn, context, team.most, context->weights))
    status = RNNC_OUT_OF_MEMORY;
  if (status != RNNC_OK) {
    rnnc_destroy(context);
    return status;
  }
  if (rnnc_program.touchesPages)
    touchLibrary();
  *result = context;
  return RNNC_OK;
}

extern "C" [[gnu::cold]] const char *rnnc_message(const void *opaque,
                                                  rnnc_status status) {
  const auto *context = static_cast<const Context *>(opaque);
  if (status != RNNC_OK && context && context->message[0])
    return context->message;
  switch (status) {
  case RNNC_OK:
    return "no error";
  case RNNC_INVALID_ARGUMENT:
    if (const char *refusal = __atomic_load_n(&lastRefusal, __ATOMIC_RELAXED))
      return refusal;
    return "the context is a null pointer";
  case RNNC_TOO_LARGE:
    return "a size is above what the context was created for";
  case RNNC_INVALID_DATA:
    return "a length or an index is out of range";
  case RNNC_OUT_OF_MEMORY:
    return "out of memory";
  case RNNC_UNSUPPORTED_CPU:
    return rnnc_program.cpuMessage;
  default:
    return "unknown status";
  }
}

extern "C" [[gnu::cold]] int64_t rnnc_workspace_bytes(const int64_t *sizes) {
  if (!cpuSupports(rnnc_program.cpuFeatures) || refuseSizes(sizes))
    return -1;
  return rnnc_arena_bytes(sizes, model.max_threads);
}

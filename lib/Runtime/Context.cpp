// The C API of a compiled library, behind its typed wrappers.

#include "OneDnn.h"
#include "Team.h"
#include "rnnc/Runtime/Program.h"

using namespace rnnc;

// Generated code defines these.
extern "C" const Program rnnc_program;
extern "C" const char *rnnc_refusal(const int64_t *sizes, int64_t numKnown);
extern "C" int64_t rnnc_arena_bytes(const int64_t *sizes, int64_t threads);
extern "C" void rnnc_shape(const int64_t *sizes, int64_t tensor,
                           int64_t *shape);
extern "C" void rnnc_main(void *context, const int64_t *sizes,
                          void *const *tensors, char *arena,
                          const char *weights, int64_t threads);

namespace {
/// A call reads one copy and writes the other, so a failed call loses nothing.
/// A state that is updated in place has only the first.
struct State {
  Pages current, next;
  int64_t shape[maxRank];
};

/// Two cache lines, so that no two threads write to a pair.
struct Activity {
  int32_t index, padding[31];
};

struct Context {
  Team team;
  /// Where it was allocated, before it was aligned.
  void *allocation;
  const char *weights;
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

const rnnc_model &model = rnnc_program.model;
/// Why `create`, which leaves no context to ask, last refused its arguments.
const char *createRefusal;
} // namespace

template <typename... Arguments>
static rnnc_status fail(Context *context, rnnc_status status,
                        const char *format, Arguments... arguments) {
  snprintf(context->message, sizeof context->message, format, arguments...);
  return status;
}

/// For generated code, from any thread. The first failure stands.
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

static int numPublicTensors() { return model.num_inputs + model.num_outputs; }

/// For sizes of memory: one that would overflow is one that cannot be
/// allocated.
extern "C" int64_t rnnc_capped_product(int64_t a, int64_t b) {
  constexpr int64_t cap = int64_t(1) << 50;
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) || product > cap ? cap
                                                                 : product;
}

static int64_t tensorBytes(const int64_t *sizes, int tensor) {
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
static const char *refuseSizes(const int64_t *sizes,
                               int64_t numKnown = model.num_sizes -
                                                  model.num_found_sizes) {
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

static rnnc_status checkFoundSize(Context *context, int64_t index) {
  const int64_t *sizes = context->sizes;
  const char *name = model.size_names[index];
  if (const char *refusal = refuseSizes(sizes, index + 1))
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

static bool grow(Pages &pages, int64_t bytes, bool keepContents) {
  if (pages.data && bytes <= pages.bytes)
    return true;
  Pages larger = {};
  if (!larger.allocate(bytes))
    return false;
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
    allocated = grow(context->states[i].current, bytes, true) &&
                (rnnc_program.isInPlace[i] ||
                 grow(context->states[i].next, bytes, false));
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
  }
  context->ownArena.release();
  if (rnnc_program.usesOneDnn)
    destroyOneDnn(context->oneDnn);
  if (context->weights)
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
  const char *refusal =
      threads < 0 ? "the thread count is negative" : refuseSizes(maxSizes);
  __atomic_store_n(&createRefusal, refusal, __ATOMIC_RELAXED);
  if (refusal)
    return RNNC_INVALID_ARGUMENT;
  int numStates = rnnc_program.numStates;
  auto *allocation = static_cast<char *>(calloc(
      1, alignof(Context) + sizeof(Context) + sizeof(Activity) +
             model.max_threads * (sizeof(Activity) + sizeof(Member)) +
             numStates * sizeof(State) + model.num_sizes * sizeof(int64_t) * 3 +
             (numPublicTensors() + 2 * numStates) * sizeof(void *)));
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
  context->weights = acquireWeights();
  rnnc_status status =
      context->weights ? rnnc_reserve(context, maxSizes) : RNNC_OUT_OF_MEMORY;
  if (rnnc_program.usesOneDnn && status == RNNC_OK &&
      !createOneDnn(&context->oneDnn, context, team.most, context->weights))
    status = RNNC_OUT_OF_MEMORY;
  if (status != RNNC_OK) {
    rnnc_destroy(context);
    return status;
  }
  *result = context;
  return RNNC_OK;
}

extern "C" void rnnc_reset(void *opaque) {
  if (opaque)
    static_cast<Context *>(opaque)->hasState = false;
}

static rnnc_status bindStates(Context *context, const int64_t *sizes) {
  for (int i = 0; i < rnnc_program.numStates; ++i) {
    State &state = context->states[i];
    int input = numPublicTensors() + i;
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
        rnnc_program.isInPlace[i] ? state.current.data : state.next.data;
  }
  return RNNC_OK;
}

extern "C" rnnc_status rnnc_run(void *opaque, const int64_t *sizes,
                                void *const *tensors) {
  auto *context = static_cast<Context *>(opaque);
  if (!context)
    return RNNC_INVALID_ARGUMENT;
  context->message[0] = 0;
  // A copy, since the caller may pass what `rnnc_sizes` gave.
  for (int i = 0; i < model.num_sizes; ++i)
    context->sizes[i] = context->bounds[i] = sizes[i];
  for (int i = 0; i < model.num_sizes; ++i)
    if (sizes[i] > context->maxSizes[i])
      return fail(context, RNNC_TOO_LARGE,
                  "size '%s' is %ld, the context was created for at most %ld",
                  model.size_names[i], sizes[i], context->maxSizes[i]);
  if (const char *refusal = refuseSizes(sizes))
    return fail(context, RNNC_INVALID_ARGUMENT, "%s", refusal);
  if (rnnc_arena_bytes(sizes, context->team.most) > context->arena->bytes)
    return fail(context, RNNC_TOO_LARGE, "%s",
                "these sizes need a larger workspace than the largest ones");
  for (int i = 0; i < numPublicTensors(); ++i) {
    if (!tensors[i] && tensorBytes(sizes, i) > 0)
      return fail(context, RNNC_INVALID_ARGUMENT, "'%s' is a null pointer",
                  model.tensors[i].name);
    context->tensors[i] = tensors[i];
  }
  if (rnnc_status status = bindStates(context, sizes))
    return status;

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
  if (context->status != RNNC_OK)
    return context->status;

  for (int i = 0; i < rnnc_program.numStates; ++i) {
    if (rnnc_program.isInPlace[i])
      continue;
    State &state = context->states[i];
    Pages old = state.current;
    state.current = state.next;
    state.next = old;
  }
  context->hasState = true;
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
    if (const char *refusal = __atomic_load_n(&createRefusal, __ATOMIC_RELAXED))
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

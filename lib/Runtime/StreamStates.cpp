// Calls in which each row continues a state that the caller owns. The states
// are gathered into a batch, and get their results only if the call succeeds.

#include "Context.h"

using namespace rnnc;

static const rnnc_model &model = rnnc_program.model;

/// A state need not be aligned.
static StateHeader headerOf(const void *state) {
  StateHeader header;
  __builtin_memcpy(&header, state, sizeof header);
  return header;
}

static void writeHeader(void *state, bool isSeen) {
  StateHeader header = {StateHeader::rnns, StateHeader::currentVersion, isSeen,
                        rnnc_program.fingerprint};
  __builtin_memcpy(state, &header, sizeof header);
}

static const char *refuseHeader(const StateHeader &header) {
  if (header.magic != StateHeader::rnns)
    return "it is not a stream's state";
  if (header.version != StateHeader::currentVersion)
    return "its format needs a newer rnnc";
  if (header.fingerprint != rnnc_program.fingerprint)
    return "it belongs to another model";
  return nullptr;
}

extern "C" rnnc_status rnnc_load_state(void *opaque, void *state,
                                       const void *saved, int64_t bytes) {
  auto *context = static_cast<Context *>(opaque);
  if (!state || (!saved && bytes != 0))
    return refuse(context, "the state is a null pointer");
  if (!saved) {
    __builtin_memset(state, 0, model.state_bytes);
  } else if (bytes < int64_t(sizeof(StateHeader))) {
    return refuse(context, "it is too short to be a stream's state");
  } else if (const char *refusal = refuseHeader(headerOf(saved))) {
    return refuse(context, refusal);
  } else if (bytes != model.state_bytes) {
    return refuse(context, bytes < model.state_bytes
                               ? "it is cut short"
                               : "it has bytes after its end");
  } else {
    __builtin_memmove(state, saved, bytes);
  }
  writeHeader(state, false);
  return RNNC_OK;
}

static rnnc_status checkStates(Context *context, void *const *states,
                               int64_t count) {
  if (!states && count > 0)
    return refuse(context, "the list of states is a null pointer");
  const char *refusal = nullptr;
  int64_t checked = 0;
  for (; checked < count; ++checked) {
    void *state = states[checked];
    refusal = state ? refuseHeader(headerOf(state)) : "it is a null pointer";
    if (!refusal && headerOf(state).isSeen)
      refusal = "an earlier row has the same state";
    if (refusal)
      break;
    writeHeader(state, true);
  }
  for (int64_t i = 0; i < checked; ++i)
    writeHeader(states[i], false);
  return refusal ? fail(context, RNNC_INVALID_ARGUMENT, "state %ld: %s",
                        checked, refusal)
                 : RNNC_OK;
}

/// Visits each piece of each state, with its place in the tensors from `first`.
template <typename Visit>
static void forEachPiece(Context *context, void *const *states, int64_t count,
                         int64_t first, Visit visit) {
  for (int64_t row = 0; row < count; ++row) {
    char *own = static_cast<char *>(states[row]) + sizeof(StateHeader);
    for (int64_t i = 0; i < rnnc_program.numStates; ++i) {
      auto *batch = static_cast<char *>(context->tensors[first + i]);
      int64_t bytes = rnnc_program.carried[i].pieceBytes;
      for (int64_t piece = 0; piece < rnnc_program.carried[i].pieces; ++piece) {
        visit(own, batch + (piece * count + row) * bytes, bytes);
        own += bytes;
      }
    }
  }
}

extern "C" rnnc_status rnnc_run_streams(void *opaque, const int64_t *sizes,
                                        void *const *tensors,
                                        void *const *states) {
  auto *context = static_cast<Context *>(opaque);
  if (!context)
    return RNNC_INVALID_ARGUMENT;
  if (rnnc_status status = bindArguments(context, sizes, tensors))
    return status;
  int64_t count = model.streams_size < 0 ? 1 : sizes[model.streams_size];
  if (rnnc_status status = checkStates(context, states, count))
    return status;
  int64_t inputs = numPublicTensors(),
          outputs = inputs + rnnc_program.numStates;
  for (int64_t i = 0; i < rnnc_program.numStates; ++i) {
    State &state = context->states[i];
    context->tensors[inputs + i] = state.gathered.data;
    context->tensors[outputs + i] = rnnc_program.carried[i].isInPlace
                                        ? state.gathered.data
                                        : state.next.data;
  }
  forEachPiece(context, states, count, inputs,
               [](char *own, char *batch, int64_t bytes) {
                 __builtin_memcpy(batch, own, bytes);
               });
  if (rnnc_status status = execute(context))
    return status;
  forEachPiece(context, states, count, outputs,
               [](char *own, char *batch, int64_t bytes) {
                 __builtin_memcpy(own, batch, bytes);
               });
  return RNNC_OK;
}

#include "Api.h"
#include "rnnc/Support/Names.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace rnnc;
using namespace rnnc::backend;

static constexpr StringLiteral sharedDeclarations =
#include "rnnc/Runtime/Abi.inc"
    ;

// 0: name; 1: shared declarations; 2, 3, 4: parameters; 5: tensors; 6: threads;
// 7: the functions that only some models have.
static constexpr char headerFormat[] = R"(/* The model {0}, compiled by rnnc. */

#ifndef RNNC_MODEL_{0}_H
#define RNNC_MODEL_{0}_H

{1}
#ifdef __cplusplus
extern "C" {{
#endif

/* Owns a workspace and the carried state. One thread at a time may use it. */
typedef struct {0}_context {0}_context;

/* Makes a context for calls of up to these sizes. `threads` 0 means all {6}
 * that the library was compiled for. */
rnnc_status {0}_create({2});

/* Tensors are dense and row-major, and no output may overlap another tensor.
{5} */
rnnc_status {0}_run({3});
{7}
/* Sets the carried state to zero. */
void {0}_reset({0}_context *context);
void {0}_destroy({0}_context *context);
/* Explains the status of the last call. `context` may be null. */
const char *{0}_message(const {0}_context *context, rnnc_status status);
/* -1 if the model does not accept these sizes. */
int64_t {0}_workspace_bytes({4});
const rnnc_model *{0}_descriptor(void);

#ifdef __cplusplus
}
#endif

#endif
)";

static constexpr char foundSizesFormat[] = R"(
/* These sizes depend on data: {1}.
 * `run` takes their bounds. The outputs need room for those, and are dense in
 * the shapes that the sizes turn out to give. This returns all the sizes of the
 * last call, in order; after RNNC_TOO_LARGE, the bounds to try next. */
const int64_t *{0}_sizes(const {0}_context *context);
)";

// 1: a state's bytes; 2: what says how many states; 3: parameters.
static constexpr char streamsFormat[] = R"(
/* One stream's state, which the caller owns. To save it, copy its bytes. */
typedef struct {0}_state {{
  unsigned char bytes[{1}];
} {0}_state;

/* Puts a state at the start of a stream. */
rnnc_status {0}_start_state({0}_state *state);
/* Restores a state from bytes that this model saved, and refuses any others.
 * `context` takes only the message, and may be null. */
rnnc_status {0}_load_state({0}_context *context, {0}_state *state,
                           const void *saved, int64_t bytes);
/* Like `run`, but it continues the caller's states, and not the context's.
 * {2} A call that fails changes none. */
rnnc_status {0}_run_streams({3});
)";

static constexpr char weightsFormat[] = R"(
/* One weight's elements, dense and row-major. */
typedef struct {0}_floats {{
  const float *data;
  int64_t count;
} {0}_floats;

typedef struct {0}_weights {{
{1}} {0}_weights;

/* Copies and packs the weights for this context, which cannot run before. It
 * allocates, and keeps the state. If it fails, the old weights stay. */
rnnc_status {0}_set_weights({0}_context *context, const {0}_weights *weights);
)";

/// Nothing in the result can end a comment, or start a trigraph.
static std::string quoteForComment(StringRef name) {
  std::string text = "'";
  for (char letter : name)
    text += isPrint(letter) && !StringRef("*?\\").contains(letter)
                ? std::string(1, letter)
                : "\\x" + toHex(StringRef(&letter, 1));
  return text + "'";
}

std::string backend::generateHeader(const Interface &interface) {
  // A prefix keeps a name apart from keywords and macros.
  StringSet<> taken;
  auto declare = [&](StringRef prefix, StringRef name) {
    std::string base = toIdentifier((prefix + "_" + name).str()), unique = base;
    for (int n = 2; !taken.insert(unique).second; ++n)
      unique = base + "_" + std::to_string(n);
    return unique;
  };
  const Signature &signature = interface.signature;
  std::string context = interface.name + "_context *";
  SmallVector<std::string> sizes, sizeParameters, run = {context + "context"};
  SmallVector<std::string> create = {context + "*context", "int threads"};
  for (const std::string &size : signature.sizes) {
    sizes.push_back(declare("size", size));
    sizeParameters.push_back("int64_t " + sizes.back());
    create.push_back("int64_t max_" + sizes.back());
  }
  run.append(sizeParameters);

  auto describe = [&](const Signature::Tensor &tensor) {
    auto shape = map_to_vector(tensor.shape, [&](mlir::AffineExpr extent) {
      return describeExtent(extent, sizes);
    });
    return quoteForComment(tensor.name) + " [" + join(shape, ", ") + "]";
  };
  std::string notes;
  for (unsigned index : signature.publicTensors()) {
    const Signature::Tensor &tensor = signature.tensor(index);
    bool isInput = index < signature.inputs.size();
    std::string name = declare(isInput ? "in" : "out", tensor.name);
    run.push_back(formatv("{0}{1} *{2}", isInput ? "const " : "",
                          tensor.type->cName, name));
    notes += formatv(" *   {0}: {1}\n", name, describe(tensor));
  }
  auto list = [](ArrayRef<std::string> parameters) {
    return parameters.empty() ? "void" : "\n    " + join(parameters, ",\n    ");
  };
  std::string extras;
  if (signature.numFoundSizes > 0)
    extras +=
        formatv(foundSizesFormat, interface.name,
                join(ArrayRef(sizes).take_back(signature.numFoundSizes), ", "));
  if (StreamLayout streams(signature); streams.stateBytes > 0) {
    SmallVector<std::string> parameters = run;
    parameters.push_back(interface.name + "_state *const *states");
    extras += formatv(streamsFormat, interface.name, streams.stateBytes,
                      streams.streamsSize < 0
                          ? "It takes one state."
                          : "Row i continues states[i], of " +
                                sizes[streams.streamsSize] + " in all.",
                      list(parameters));
  }
  std::string fields;
  for (const Signature::Tensor &weight : interface.weights)
    fields += formatv("  {0}_floats {1}; /* {2} */\n", interface.name,
                      declare("w", weight.name), describe(weight));
  if (!fields.empty())
    extras += formatv(weightsFormat, interface.name, fields);
  return formatv(headerFormat, interface.name, sharedDeclarations, list(create),
                 list(run), list(sizeParameters), notes, interface.maxThreads,
                 extras);
}

// Lets a lit test state what an op means.

#include "rnnc/Interpreter/Interpreter.h"
#include "rnnc/Passes.h"

#include "llvm/Support/Format.h"

using namespace mlir;
using namespace rnnc;

namespace rnnc {
#define GEN_PASS_DEF_INTERPRETPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

static std::string describeElements(const Array &array) {
  std::string text;
  llvm::raw_string_ostream out(text);
  for (int64_t i = 0; i < array.size(); ++i) {
    if (array.type->kind == ElementType::Float)
      out << llvm::format(" %g", array.getFloat(i));
    else
      out << " " << array.getInt(i);
  }
  return text;
}

namespace {
struct Interpret : rnnc::impl::InterpretPassBase<Interpret> {
  using Base::Base;

  LogicalResult show(const Signature &signature) {
    Location loc = Signature::findFunction(getOperation()).getLoc();
    if (!signature.inputs.empty() || signature.sizes.size() != sizes.size() ||
        llvm::any_of(sizes, [](int64_t size) { return size < 0; }))
      return emitError(loc, "rnn-interpret takes a model without inputs, and a "
                            "value for each of its sizes");
    auto outputs =
        interpret(getOperation(), signature, llvm::to_vector(sizes), {});
    if (!outputs)
      return emitError(loc, toString(outputs.takeError()));
    for (auto [output, array] : llvm::zip(signature.outputs, *outputs))
      emitRemark(loc) << output.name << " " << describeShape(array.shape) << ":"
                      << describeElements(array);
    return success();
  }

  void runOnOperation() override {
    FailureOr<Signature> signature = Signature::read(getOperation());
    if (failed(signature) || failed(show(*signature)))
      signalPassFailure();
  }
};
} // namespace

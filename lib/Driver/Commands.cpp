#include "Commands.h"

#include "rnnc/Interpreter/Interpreter.h"
#include "rnnc/Polyhedral/Explain.h"
#include "rnnc/Support/Units.h"

#include "llvm/Support/FileSystem.h"

#include <chrono>

using namespace llvm;
using namespace rnnc;
using namespace rnnc::driver;

static void writeWithoutLoss(const Request &request,
                             ArrayRef<OutputFile> files) {
  for (const OutputFile &file : files)
    for (const std::string &source :
         {request.path, request.compile.weights.file})
      if (sys::fs::equivalent(file.path, source))
        refuse("writing '{0}' would replace an input", file.path);
  orRefuse(writeFiles(files));
}

void driver::compileModel(const Request &request) {
  writeWithoutLoss(request, Session(request.path, request.compile)
                                .emit(request.form, request.output));
}

void driver::runLibrary(const Request &request) {
  Library library(request.path, request.threads);
  Call call(library, request.call, Filling::None);
  call.run();
  saveOutputs(library, call.outputs, request.output);
}

/// The outputs that a call returns, as the interpreter has them.
static std::vector<Array> interpretCall(mlir::ModuleOp module,
                                        const Signature &signature,
                                        const Call &call) {
  std::vector<Array> inputs;
  const Array *given = call.inputs.data();
  for (const Signature::Tensor &input : signature.inputs) {
    auto shape = map_to_vector(input.shape, [&](mlir::AffineExpr extent) {
      return evaluate(extent, {}, call.sizes);
    });
    inputs.push_back(input.carriedFrom ? Array(input.type, shape) : *given++);
  }
  std::vector<Array> all = orRefuse(
                         interpret(module, signature, call.sizes, inputs)),
                     outputs;
  SmallVector<unsigned> order = signature.callOrder();
  for (unsigned index :
       ArrayRef(order).slice(call.inputs.size(), call.outputs.size()))
    outputs.push_back(std::move(all[index - inputs.size()]));
  return outputs;
}

/// Prints the largest error, and says whether all are within the tolerance.
static bool compare(StringRef name, const Array &actual,
                    const Array &expected) {
  double tolerance = actual.type == float32 ? 1e-4 : 0, largest = 0;
  bool matches = true;
  for (int64_t i = 0; i < actual.size(); ++i) {
    double got = actual.getFloat(i), wanted = expected.getFloat(i);
    if (got == static_cast<float>(wanted) && std::isinf(got))
      continue;
    double error =
        std::isnan(got) && std::isnan(wanted) ? 0 : std::abs(got - wanted);
    matches &= error == 0 || (std::isfinite(error) &&
                              error <= tolerance * (1 + std::abs(wanted)));
    largest = std::isnan(error) ? INFINITY : std::max(largest, error);
  }
  outs() << formatv("{0}: {1}, largest error {2:e1}: {3}\n", name,
                    describeShape(actual.shape), largest,
                    matches ? "ok" : "too large");
  return matches;
}

void driver::checkModel(const Request &request) {
  Session session(request.path, request.compile);
  mlir::OwningOpRef<mlir::ModuleOp> imported = session.module().clone();
  ScratchFolder folder;
  orRefuse(writeFiles(session.emit(Form::Lib, folder / "libmodel.so")));
  Library library(folder / "libmodel.so", 0);
  Call call(library, request.call, Filling::ForChecking);
  call.run();
  std::vector<Array> expected =
      interpretCall(*imported, session.signature(), call);
  if (!request.output.empty())
    saveOutputs(library, expected, request.output);
  outs() << "sizes: " << call.describeSizes() << "\n";
  bool matches = true;
  for (auto [tensor, actual, wanted] :
       zip(library.outputs(), call.outputs, expected))
    matches &= compare(tensor.name, actual, wanted);
  if (!matches)
    refuse("the compiled code and the float64 interpreter differ by more than "
           "1e-4");
}

void driver::benchLibrary(const Request &request) {
  using Clock = std::chrono::steady_clock;
  Library library(request.path, request.threads);
  Call call(library, request.call, Filling::ForTiming);
  auto timeFor = [&](std::chrono::milliseconds duration, size_t leastCalls) {
    std::vector<double> seconds;
    for (auto start = Clock::now(), last = start;
         last - start < duration || seconds.size() < leastCalls;) {
      call.run();
      auto before = std::exchange(last, Clock::now());
      seconds.push_back(std::chrono::duration<double>(last - before).count());
    }
    llvm::sort(seconds);
    return seconds;
  };
  timeFor(std::chrono::milliseconds(100), 1);
  std::vector<double> seconds = timeFor(std::chrono::milliseconds(700), 3);
  outs() << formatv("sizes: {0}\nmedian: {1} (fastest {2}, {3} "
                    "calls)\nworkspace: {4} bytes\n",
                    call.describeSizes(),
                    describeTime(seconds[seconds.size() / 2]),
                    describeTime(seconds.front()), seconds.size(),
                    library.descriptor().workspace_bytes(call.sizes.data()));
}

void driver::explainModel(const Request &request) {
  Session session(request.path, request.compile);
  std::vector<int64_t> sizes(session.signature().sizes.size(), -1);
  chooseSizes(sizes, session.signature().sizes, request.call.sizes,
              Filling::ForTiming);
  session.run(addPlanStage);
  const PipelineOptions &options = session.pipelineOptions();
  auto explanation = explain(
      session.module(),
      {options.schedule, options.threads, 0, options.macsPerCycle}, sizes);
  if (failed(explanation))
    throw Reported();
  if (request.output != "-")
    outs() << explanation->text;
  if (!request.output.empty())
    writeWithoutLoss(request, OutputFile{request.output, explanation->svg});
}

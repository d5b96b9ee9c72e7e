#include "Commands.h"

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
  CompileOptions options = request.compile;
  NamedArrays parameters;
  if (request.form == Form::Weights)
    options.weights = {options.weights.file, options.weights.seed, true,
                       &parameters};
  Session session(request.path, options);
  if (request.form == Form::Weights)
    writeWithoutLoss(request,
                     OutputFile{request.output, encodeSafetensors(parameters)});
  else
    writeWithoutLoss(request, session.emit(request.form, request.output));
}

void driver::runLibrary(const Request &request) {
  Library library(request.path, request.threads);
  Call call(library, request.call, Filling::None);
  call.run();
  saveOutputs(library, call.outputs, request.output);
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
  auto explanation = explain(session.module(),
                             session.pipelineOptions().forScheduling(), sizes);
  if (failed(explanation))
    throw Reported();
  if (request.output != "-")
    outs() << explanation->text;
  if (!request.output.empty())
    writeWithoutLoss(request, OutputFile{request.output, explanation->svg});
}

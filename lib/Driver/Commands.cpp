#include "Commands.h"
#include "IdleFlags.h"
#include "Tune.h"

#include "rnnc/Formats/Arrays.h"
#include "rnnc/Polyhedral/Explain.h"
#include "rnnc/Support/Units.h"
#include "rnnc/Transforms/Linearity.h"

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
  CompileOptions options = request.tunes ? tune(request) : request.compile;
  NamedArrays parameters;
  if (request.form == Form::Weights)
    options.weights = {options.weights.file, options.weights.seed, true,
                       &parameters};
  Session session(request.path, options);
  warnOfIdleFlags(request, session);
  if (request.form == Form::Weights)
    writeWithoutLoss(request,
                     OutputFile{request.output, encodeSafetensors(parameters)});
  else
    writeWithoutLoss(request, session.emit(request.form, request.output));
}

void driver::runLibrary(const Request &request) {
  Library library(request.path, request.threads);
  warnOfIdleFlags(request, library);
  Call call(library, request.call, Filling::None);
  call.run();
  saveOutputs(library, call.outputs, request.output);
}

void driver::explainModel(const Request &request) {
  Session session(request.path, request.compile);
  warnOfIdleFlags(request, session);
  std::vector<int64_t> sizes(session.signature().sizes.size(), -1);
  chooseSizes(sizes, session.signature().sizes, request.call.sizes,
              Filling::ForTiming);
  session.run(addStackPasses);
  std::string linearity = describeLinearity(session.module());
  session.run(addPlanStage);
  session.run([](mlir::OpPassManager &passes, const PipelineOptions &) {
    passes.addPass(createVerifySchedulePass());
  });
  auto explanation = explain(session.module(),
                             session.pipelineOptions().forScheduling(), sizes);
  if (failed(explanation))
    throw Reported();
  if (request.output != "-")
    outs() << linearity << explanation->text;
  if (!request.output.empty())
    writeWithoutLoss(request, OutputFile{request.output, explanation->svg});
}

bool driver::wouldStart(const Request &request,
                        const InputChoices &inputs) try {
  CompileOptions options = request.compile;
  options.inputs = inputs;
  options.maySeed = options.isSilent = true;
  Session session(request.path, options);
  return true;
} catch (const Reported &) {
  return false;
} catch (const Refusal &) {
  return false;
}

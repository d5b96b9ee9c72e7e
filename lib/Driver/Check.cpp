// rnnc check: compiled code against the float64 interpreter.

#include "IdleFlags.h"

#include "rnnc/Interpreter/Interpreter.h"

using namespace llvm;
using namespace rnnc;
using namespace rnnc::driver;

static constexpr double promisedTolerance = 1e-4;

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
static bool compare(StringRef name, const Array &actual, const Array &expected,
                    double floatTolerance) {
  // Two results that agree may round to neighbouring float16 numbers.
  double tolerance = actual.type->kind != ElementType::Float ? 0
                     : actual.type == float16 ? floatTolerance + 0x1p-10
                                              : floatTolerance,
         largest = 0;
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
                    !matches                ? "too large"
                    : std::isinf(tolerance) ? "at this precision"
                                            : "ok");
  return matches;
}

static double dot(const Array &a, const Array &b) {
  double sum = 0;
  for (int64_t i = 0; i < a.size(); ++i)
    sum += a.getFloat(i) * b.getFloat(i);
  return sum;
}

/// By input, with the sparse parts added in.
static std::map<size_t, Array> denseGradients(const Library &library,
                                              const Call &backward) {
  std::map<size_t, Array> gradients;
  for (auto [index, tensor] : enumerate(library.outputs())) {
    auto [kind, name] = StringRef(tensor.name).split('/');
    if (kind == "rows")
      continue;
    size_t input =
        library.inputIndex(kind == "grad" ? name : name.split('/').second);
    Array &sum =
        gradients.try_emplace(input, float64, backward.inputs[input].shape)
            .first->second;
    const Array &part = backward.outputs[index];
    for (int64_t i = 0; i < part.size(); ++i) {
      int64_t width = part.shape.back(), row = i / width;
      if (kind == "values")
        row = backward.outputs[index - 1].getInt(row);
      if (int64_t place = row * width + i % width; row >= 0)
        sum.setFloat(place, sum.getFloat(place) + part.getFloat(i));
    }
  }
  return gradients;
}

/// Compares each gradient with a central difference along a random direction,
/// of the outputs' dot product with their own, random, gradients.
static bool checkGradients(Library &library, mlir::ModuleOp module,
                           const Signature &signature, const Call &forward) {
  CallOptions given;
  for (auto [input, array] : zip(signature.inputs, forward.inputs))
    given.arrays[input.name] = array;
  for (auto [output, array] : zip(signature.outputs, forward.outputs))
    if (StringRef(output.name).starts_with(Signature::savedPrefix))
      given.arrays[output.name] = array;
  for (auto [name, size] : zip(signature.sizes, forward.sizes))
    given.sizes[name] = size;
  Call backward(library, given, Filling::ForChecking);
  backward.run();

  std::mt19937_64 random = repeatableRandom();
  bool matches = true;
  for (const auto &[input, gradient] : denseGradients(library, backward)) {
    Array direction(float64, gradient.shape);
    for (int64_t i = 0; i < direction.size(); ++i)
      direction.setFloat(i, random() % 2 ? 1 : -1);
    auto outputsAt = [&](double distance) {
      std::vector<Array> inputs = forward.inputs;
      inputs[input] = direction;
      for (int64_t i = 0; i < direction.size(); ++i)
        inputs[input].setFloat(i, forward.inputs[input].getFloat(i) +
                                      distance * direction.getFloat(i));
      return orRefuse(interpret(module, signature, forward.sizes, inputs));
    };
    constexpr double step = 1e-7, roundingOfDifference = 1e-6;
    // Element by element, since a difference of two sums would keep their
    // rounding.
    double change = 0;
    for (auto [output, after, before] :
         zip(signature.outputs, outputsAt(step), outputsAt(-step))) {
      if (output.type != float32 ||
          StringRef(output.name).starts_with(Signature::savedPrefix))
        continue;
      for (int64_t i = 0; i < after.size(); ++i)
        after.setFloat(i, after.getFloat(i) - before.getFloat(i));
      change += dot(after,
                    backward.inputs[library.inputIndex("grad/" + output.name)]);
    }
    double error = std::abs(change / (2 * step) - dot(gradient, direction));
    double norm = std::sqrt(dot(gradient, gradient));
    bool isClose = error <= promisedTolerance * norm + roundingOfDifference;
    outs() << formatv("grad/{0}: {1}, norm {2:e1}, error {3:e1}: {4}\n",
                      library.inputs()[input].name,
                      describeShape(gradient.shape), norm, error,
                      isClose ? "ok" : "too large");
    matches &= isClose;
  }
  return matches;
}

void driver::checkModel(const Request &request) {
  CompileOptions options = request.compile;
  CallOptions given = request.call;
  options.weights.values = &given.arrays;
  options.keepsWeights = true;
  Session session(request.path, options);
  if (kern::hasKernels(session.module()))
    refuse("the interpreter cannot run the kernel level; check the model that "
           "'{0}' came from",
           request.path);
  if (session.signature().numWeights() > 0)
    refuse("'{0}' has no weights; check the model that it came from",
           request.path);
  warnOfIdleFlags(request, session);
  mlir::OwningOpRef<mlir::ModuleOp> imported = session.module().clone();
  ScratchFolder folder;
  orRefuse(writeFiles(session.emit(Form::Lib, folder / "libmodel.so")));
  Library library(folder / "libmodel.so", 0);
  Call call(library, given, Filling::ForChecking);
  call.run();
  std::vector<Array> expected =
      interpretCall(*imported, session.signature(), call);
  if (!request.output.empty())
    saveOutputs(library, expected, request.output);
  outs() << "sizes: " << call.describeSizes() << "\n";
  bool matches = true;
  for (auto [tensor, actual, wanted] :
       zip(library.outputs(), call.outputs, expected))
    if (!session.hasGradients() ||
        !StringRef(tensor.name).starts_with(Signature::savedPrefix))
      matches &= compare(tensor.name, actual, wanted,
                         options.pipeline.weightBytes == 4 ? promisedTolerance
                                                           : INFINITY);
  bool hasOwnGradients = imported
                             ->walk([](rnn::WithGradientOp) {
                               return mlir::WalkResult::interrupt();
                             })
                             .wasInterrupted();
  if (session.hasGradients() && hasOwnGradients)
    outs() << "gradients: not compared, since with 'detach' or 'with_gradient' "
              "they are not the model's slopes\n";
  else if (session.hasGradients())
    matches &= checkGradients(library.backward(), *imported,
                              session.signature(), call);
  if (!matches)
    refuse("the compiled code and the float64 interpreter differ by more than "
           "1e-4");
}

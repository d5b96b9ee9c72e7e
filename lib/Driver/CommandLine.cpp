#include "rnnc/Driver/CommandLine.h"
#include <csignal>

#include "Commands.h"
#include "Diagnostics.h"

#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Threading.h"

using namespace llvm;
using namespace rnnc;
using namespace rnnc::driver;

namespace {
struct UsageError : Refusal {
  explicit UsageError(const Twine &message) : Refusal(message.str()) {}
};

struct Flags {
  Request toRequest() const;

  cl::OptionCategory category{"Options"};
  cl::SubCommand compile{
      "compile",
      "Compile a .onnx, .rnn or .mlir model into a library and a header"};
  cl::SubCommand run{"run", "Run a compiled library on .npy files"};
  cl::SubCommand check{
      "check", "Compare a model's compiled code with the float64 interpreter"};
  cl::SubCommand bench{"bench", "Time a compiled library"};
  cl::SubCommand explain{"explain",
                         "Show a model's dependences, slices and schedule"};
  // Only for --help: the `rnnc` program does this itself.
  cl::SubCommand compose{"compose", "Compose two FSTs"};
  cl::SubCommandGroup all{&compile, &run, &check, &bench, &explain};
  cl::SubCommandGroup onModels{&compile, &check, &explain};
  cl::SubCommandGroup building{&compile, &check};
  cl::SubCommandGroup writing{&compile, &run, &check, &explain};
  cl::SubCommandGroup calling{&run, &check, &bench};
  cl::SubCommandGroup sizing{&compile, &run, &check, &bench, &explain};
  cl::cat listed{category};

  cl::opt<bool> listsOperators{
      "onnx-operators", cl::desc("List the ONNX operators that rnnc imports"),
      listed};
  cl::opt<std::string> path{cl::Positional, cl::Required,
                            cl::desc("MODEL or LIBRARY"), cl::sub(all), listed};
  cl::opt<std::string> output{"o", cl::desc("Where the results go"),
                              cl::value_desc("path"), cl::sub(writing), listed};
  cl::opt<unsigned> threads{"threads",
                            cl::desc("The most threads to use (default: all)"),
                            cl::sub(all), listed};
  cl::opt<std::string> schedule{
      "schedule", cl::init("auto"),
      cl::desc("auto, sequential, hidden, slices, "
               "wavefront, bidirectional, tasks or scan"),
      cl::sub(onModels), listed};
  cl::opt<std::string> gemm{
      "gemm", cl::init("auto"),
      cl::desc("Who runs matrix products: auto, native or onednn"),
      cl::sub(onModels), listed};
  cl::opt<std::string> precision{
      "precision", cl::init("f32"),
      cl::desc("How weights are stored: f32, f16, bf16 or int8"),
      cl::sub(onModels), listed};
  cl::opt<std::string> weights{"weights", cl::desc("A model's parameters"),
                               cl::value_desc("FILE.safetensors"), cl::sub(all),
                               listed};
  cl::opt<uint64_t> seed{"seed",
                         cl::desc("Draw a .rnn model's parameters at random"),
                         cl::sub(onModels), listed};
  cl::opt<bool> runtimeWeights{
      "runtime-weights",
      cl::desc("Leave the parameters out; they are set after create"),
      cl::sub(compile), listed};
  cl::list<std::string> shapes{
      "shape", cl::desc("Fix an input's axes; a name or ? leaves one open"),
      cl::value_desc("x=Nx576"), cl::sub(onModels), listed};
  cl::list<std::string> constants{"const", cl::desc("Fix an input's value"),
                                  cl::value_desc("sr=16000"), cl::sub(onModels),
                                  listed};
  cl::list<std::string> states{
      "state", cl::desc("Feed an output back as an input"),
      cl::value_desc("IN=OUT"), cl::sub(onModels), listed};
  cl::opt<bool> stream{
      "stream",
      cl::desc("Let each call continue the sequence of the one before"),
      cl::sub(onModels), listed};
  cl::opt<bool> train{
      "train",
      cl::desc("Add a model's gradients; its parameters become inputs"),
      cl::sub(building), listed};
  // For rnnc.torch, whose one compile also serves calls without gradients.
  cl::opt<bool> withEvaluation{"with-evaluation", cl::ReallyHidden,
                               cl::sub(compile), listed};
  cl::opt<bool> tune{
      "tune", cl::desc("Choose schedules and blockings by timing them here"),
      cl::sub(compile), listed};
  cl::list<std::string> frozen{
      "freeze", cl::desc("An input or a parameter that needs no gradient"),
      cl::value_desc("name"), cl::sub(building), listed};
  cl::opt<std::string> openMp{
      "openmp", cl::init("llvm"),
      cl::desc("Whose OpenMP runtime gives the threads: llvm or gnu"),
      cl::sub(building), listed};
  cl::opt<std::string> triple{
      "target", cl::desc("x86_64-linux-gnu or aarch64-linux-gnu"),
      cl::value_desc("triple"), cl::sub(onModels), listed};
  cl::opt<std::string> cpu{
      "cpu",
      cl::desc("CPUs as LLVM names them, between commas (default: this one)"),
      cl::value_desc("name"), cl::sub(onModels), listed};
  cl::opt<Form> form{
      "emit",
      cl::init(Form::Lib),
      cl::desc("What to write; \"-o -\" prints a text form"),
      cl::values(
          clEnumValN(Form::Rnn, "rnn", "The model as imported"),
          clEnumValN(Form::Sched, "sched",
                     "With its dependences and schedules"),
          clEnumValN(Form::Kernels, "kernels",
                     "With its buffers, packed weights and kernels"),
          clEnumValN(Form::Loops, "loops", "Loops, vectors and OpenMP"),
          clEnumValN(Form::Llvm, "llvm", "Optimised LLVM IR"),
          clEnumValN(Form::Asm, "asm", "Assembly"),
          clEnumValN(Form::Weights, "weights",
                     "The parameters, as safetensors"),
          clEnumValN(Form::Obj, "obj", "An object file and its header"),
          clEnumValN(Form::Lib, "lib", "A shared library and its header")),
      cl::sub(compile),
      listed};
  cl::list<std::string> inputs{"input", cl::desc("An input's array"),
                               cl::value_desc("x=x.npy"), cl::sub(calling),
                               listed};
  cl::opt<bool> profile{
      "profile",
      cl::desc("Show where the time goes, by statement and by source"),
      cl::sub(bench), listed};
  cl::list<std::string> sizes{"size", cl::desc("An open size's value"),
                              cl::value_desc("T=100"), cl::sub(sizing), listed};
};
} // namespace

static std::string oneOf(const cl::opt<std::string> &flag,
                         ArrayRef<StringRef> choices) {
  if (!is_contained(choices, flag))
    throw UsageError("--" + flag.ArgStr + " is one of " + join(choices, ", ") +
                     ", not '" + flag + "'");
  return flag;
}

static std::map<std::string, std::string>
splitPairs(const cl::list<std::string> &flag) {
  std::map<std::string, std::string> pairs;
  for (StringRef pair : flag) {
    auto [name, value] = pair.split('=');
    if (name.empty() || !pair.contains('='))
      throw UsageError("--" + flag.ArgStr + " takes the form " + flag.ValueStr +
                       ", not '" + pair + "'");
    if (!pairs.try_emplace(name.str(), value).second)
      throw UsageError("--" + flag.ArgStr + " names '" + name + "' twice");
  }
  return pairs;
}

static int64_t toExtent(const cl::Option &flag, StringRef text) {
  int64_t extent = 0;
  if (text.getAsInteger(10, extent) || extent < 0)
    throw UsageError("--" + flag.ArgStr + " takes the form " + flag.ValueStr +
                     "; '" + text + "' is no size");
  return extent;
}

/// Axes are separated by x, or by commas if a name has an x.
static std::vector<AxisSize> toShape(const cl::Option &flag, StringRef text) {
  std::vector<AxisSize> shape;
  char separator = text.contains(',') ? ',' : 'x';
  if (text.empty())
    return shape;
  if (separator == ',')
    text.consume_back(",");
  for (StringRef axis : split(text, separator)) {
    axis = axis.trim();
    bool isName = !axis.empty() && !isDigit(axis[0]) && axis[0] != '-' &&
                  axis[0] != '+' && all_of(axis, [](char letter) {
                    return !isASCII(letter) || isPrint(letter);
                  });
    shape.push_back(isName ? AxisSize(axis.str()) : toExtent(flag, axis));
  }
  return shape;
}

Request Flags::toRequest() const {
  constexpr unsigned mostThreads = 1024;
  if (threads.getNumOccurrences() > 0 && (threads < 1 || threads > mostThreads))
    throw UsageError("--threads is from 1 to " + Twine(mostThreads));
  if ((compile || run) && output.empty())
    throw UsageError("-o is missing");
  if (form >= Form::Weights && compile && output == "-")
    throw UsageError("\"-o -\" is for the text forms of --emit");
  if (!weights.empty() && seed.getNumOccurrences() > 0)
    throw UsageError("--weights and --seed exclude each other");

  if (train && (stream || precision != "f32"))
    throw UsageError("--train goes with neither --stream nor --precision");
  if (train && compile && (!weights.empty() || seed.getNumOccurrences() > 0))
    throw UsageError("with --train, weights are passed at run time; --emit "
                     "weights draws some");
  if (runtimeWeights && (train || precision != "f32"))
    throw UsageError(
        "--runtime-weights goes with neither --train nor --precision");
  if (StringRef(cpu).contains(',') && (tune || explain))
    throw UsageError("--tune and explain take one CPU");
  if (!train && !frozen.empty())
    throw UsageError("--freeze needs --train");
  if (compile && !tune && !sizes.empty())
    throw UsageError("--size gives --tune its sizes; --shape fixes an axis");

  Request request{path, output, form};
  request.threads = static_cast<int>(threads);
  request.profile = profile;
  request.tunes = tune && form != Form::Rnn && form != Form::Weights;
  request.isExplaining = bool(explain);
  for (const cl::Option &flag :
       std::initializer_list<std::reference_wrapper<const cl::Option>>{
           threads, weights, seed, shapes, stream, frozen, triple, cpu, tune})
    if (flag.getNumOccurrences() > 0)
      request.changedFlags.insert(flag.ArgStr);
  for (const auto *flag : {&schedule, &gemm, &precision, &openMp})
    if (*flag != flag->getDefault().getValue())
      request.changedFlags.insert(flag->ArgStr);
  CompileOptions &options = request.compile;
  options.pipeline.threads = static_cast<int>(
      threads ? threads
              : std::min(
                    mostThreads,
                    heavyweight_hardware_concurrency().compute_thread_count()));
  options.pipeline.schedule = oneOf(schedule, scheduleKinds);
  options.pipeline.oneDnn =
      oneOf(gemm, {"auto", "native", "onednn"}) == "onednn";
  options.pipeline.weightBytes =
      oneOf(precision, {"f32", "f16", "bf16", "int8"}) == "f32" ? 4
      : precision == "int8"                                     ? 1
                                                                : 2;
  options.pipeline.isBfloat = precision == "bf16";
  options.pipeline.frozen.assign(frozen.begin(), frozen.end());
  options.train = train;
  options.weights.comeAtRunTime = runtimeWeights && form != Form::Weights;
  options.weights.areInputs = train || runtimeWeights;
  options.pipeline.usesGnuOpenMp = oneOf(openMp, {"llvm", "gnu"}) == "gnu";
  options.weights.file = weights;
  if (seed.getNumOccurrences() > 0)
    options.weights.seed = seed;
  options.maySeed = !compile;
  options.stream = stream;
  options.withEvaluation = withEvaluation && form == Form::Lib;
  options.triple = triple;
  options.cpu = cpu;
  options.inputs.constants = splitPairs(constants);
  options.inputs.states = splitPairs(states);
  options.inputs.areChunks = stream;
  for (const auto &[name, text] : splitPairs(shapes))
    options.inputs.shapes[name] = toShape(shapes, text);
  request.call.inputs = splitPairs(inputs);
  if (run || bench)
    request.call.weights = weights;
  for (const auto &[name, text] : splitPairs(sizes))
    request.call.sizes[name] = toExtent(sizes, text);
  return request;
}

int rnnc::runCommandLine(int argc, char **argv) try {
  // A file-size limit then shows as a failed write.
  std::ignore = std::signal(SIGXFSZ, SIG_IGN);
  Flags flags;
  std::pair<cl::SubCommand *, void (*)(const Request &)> commands[] = {
      {&flags.compile, compileModel},
      {&flags.run, runLibrary},
      {&flags.check, checkModel},
      {&flags.bench, benchLibrary},
      {&flags.explain, explainModel}};
  cl::HideUnrelatedOptions(flags.category);
  cl::SetVersionPrinter(
      [](raw_ostream &out) { out << "rnnc " RNNC_VERSION "\n"; });
  if (!cl::ParseCommandLineOptions(
          argc, argv, "A compiler for recurrent neural networks\n", &errs()))
    return 2;
  if (flags.listsOperators) {
    for (const auto &[family, names] : listOnnxOperators())
      outs() << "- " << family << ": " << join(names, ", ") << "\n";
    return 0;
  }
  for (auto [command, execute] : commands) {
    if (!*command)
      continue;
    Request request = flags.toRequest();
    try {
      execute(request);
      return 0;
    } catch (const Reported &reported) {
      if (!reported.flags.empty() && wouldStart(request, reported.inputs))
        suggestCommand(ArrayRef(argv, argc), reported.flags);
      return 1;
    }
  }
  throw UsageError(
      "give a command: compile, run, check, bench, explain or compose");
} catch (const std::runtime_error &error) {
  outs().flush();
  errs() << "rnnc: error: " << error.what() << "\n";
  return dynamic_cast<const UsageError *>(&error) ? 2 : 1;
}

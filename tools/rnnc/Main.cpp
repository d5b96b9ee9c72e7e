// The `rnnc` command. It composes FSTs itself, since loading the compiler's
// libraries takes longer than most compositions. All else is rnnc-compiler's.

#include "rnnc/Graphs/Fst.h"
#include "rnnc/Support/Files.h"

#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Parallel.h"
#include "llvm/Support/Path.h"

#include <csignal>
#include <unistd.h>

using namespace llvm;
using namespace rnnc;

static void composeFiles(const std::string &first, const std::string &second,
                         const std::string &output) {
  for (const std::string &input : {first, second})
    if (sys::fs::equivalent(input, output))
      refuse("writing '{0}' would replace an input", output);
  if (output != "-" && output != "/dev/null" &&
      (output.empty() ||
       (sys::fs::exists(output) && !sys::fs::is_regular_file(output))))
    refuse("cannot write '{0}': not a regular file", output);
  Fst a = readFst(*orRefuse(mapFile(first)));
  Fst b = readFst(*orRefuse(mapFile(second)));
  Fst result = compose(std::move(a), std::move(b));
  // It too writes beside the place, and renames what is whole.
  orRefuse(writeToOutput(output, [&](raw_ostream &out) -> Error {
    out.SetBufferSize(1 << 18);
    writeFst(result, out);
    out.flush();
    auto *file = dynamic_cast<raw_fd_ostream *>(&out);
    if (!file || !file->has_error())
      return Error::success();
    std::error_code failure = file->error();
    file->clear_error();
    return createFileError(output, failure);
  }));
}

static int runCompose(int argc, char **argv) {
  cl::OptionCategory category("Options");
  cl::cat listed(category);
  cl::SubCommand command("compose",
                         "Compose two FSTs, and write a binary vector FST");
  cl::opt<std::string> first(cl::Positional, cl::Required, cl::desc("A.fst"),
                             cl::sub(command), listed),
      second(cl::Positional, cl::Required, cl::desc("B.fst"), cl::sub(command),
             listed),
      output("o", cl::Required,
             cl::desc("Where the result goes; - is standard output"),
             cl::value_desc("path"), cl::sub(command), listed);
  cl::opt<unsigned> threads("threads",
                            cl::desc("The most threads to use (default: all)"),
                            cl::sub(command), listed);
  cl::HideUnrelatedOptions(category, command);
  if (!cl::ParseCommandLineOptions(argc, argv, "", &errs()))
    return 2;
  constexpr unsigned mostThreads = 1024;
  if (threads.getNumOccurrences() > 0 &&
      (threads < 1 || threads > mostThreads)) {
    errs() << "rnnc: error: --threads is from 1 to " << mostThreads << "\n";
    return 2;
  }
  parallel::strategy = hardware_concurrency(threads);
  // A file-size limit then shows as a failed write.
  std::ignore = std::signal(SIGXFSZ, SIG_IGN);
  install_out_of_memory_new_handler();
  install_bad_alloc_error_handler(exitOutOfMemory);
  composeFiles(first, second, output);
  return 0;
}

int main(int argc, char **argv) try {
  if (argc > 1 && StringRef(argv[1]) == "compose")
    return runCompose(argc, argv);
  std::string compiler = sys::fs::getMainExecutable(argv[0], nullptr);
  compiler = (sys::path::parent_path(compiler) + "/rnnc-compiler").str();
  execv(compiler.c_str(), argv);
  refuse("cannot run '{0}': {1}", compiler, errnoAsErrorCode().message());
} catch (const std::exception &error) {
  errs() << "rnnc: error: " << error.what() << "\n";
  return 1;
}

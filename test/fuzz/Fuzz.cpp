// Usage: rnnc-fuzz --target=NAME [libFuzzer's flags] [FOLDER... | FILE...]

#include "Targets.h"

#include "llvm/ADT/ArrayRef.h"

static rnnc::fuzz::Target target;

/// libFuzzer leaves flags with two dashes alone, and hands them to its forks.
extern "C" int LLVMFuzzerInitialize(int *argc, char ***argv) {
  llvm::StringRef name;
  for (llvm::StringRef argument : llvm::ArrayRef(*argv, *argc))
    if (argument.consume_front("--target="))
      name = argument;
  target = rnnc::fuzz::findTarget(name);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  target({data, size});
  return 0;
}

#include "rnnc/Driver/CommandLine.h"

#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/Signals.h"

#include <cstdio>
#include <cstdlib>
#include <malloc.h>
#include <tuple>

/// LLVM cannot unwind, so the process ends here, without its temporary files.
static void reportOutOfMemory(void *, const char *, bool) {
  std::ignore = std::fputs("rnnc: error: out of memory\n", stderr);
  llvm::sys::RunInterruptHandlers();
  std::_Exit(1);
}

int main(int argc, char **argv) {
  // glibc would raise this bound, and then keep freed weights in its heap.
  constexpr int ownPagesFrom = 1 << 20;
  mallopt(M_MMAP_THRESHOLD, ownPagesFrom);
  llvm::InitLLVM init(argc, argv);
  llvm::install_bad_alloc_error_handler(reportOutOfMemory);
  return rnnc::runCommandLine(argc, argv);
}

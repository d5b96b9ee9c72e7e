#include "rnnc/Driver/CommandLine.h"

#include "rnnc/Support/Files.h"

#include "llvm/Support/InitLLVM.h"

#include <malloc.h>

int main(int argc, char **argv) {
  // glibc would raise this bound, and then keep freed weights in its heap.
  constexpr int ownPagesFrom = 1 << 20;
  mallopt(M_MMAP_THRESHOLD, ownPagesFrom);
  llvm::InitLLVM init(argc, argv);
  llvm::install_bad_alloc_error_handler(rnnc::exitOutOfMemory);
  return rnnc::runCommandLine(argc, argv);
}

// Usage: rnnc-replay TARGET FILE
// Runs a fuzz target without libFuzzer. Exits with 1 if it refuses the file.

#include "Targets.h"

#include "rnnc/Support/Files.h"

int main(int argc, char **argv) {
  if (argc != 3) {
    llvm::errs() << "usage: rnnc-replay TARGET FILE\n";
    return 2;
  }
  auto file = llvm::ExitOnError("error: ", 2)(rnnc::readFile(argv[2]));
  std::string refusal = rnnc::fuzz::findTarget(argv[1])(file->getBuffer());
  if (refusal.empty())
    return 0;
  llvm::errs() << "refused: " << refusal << "\n";
  return 1;
}

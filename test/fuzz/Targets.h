#ifndef RNNC_TEST_FUZZ_TARGETS_H
#define RNNC_TEST_FUZZ_TARGETS_H

#include "llvm/ADT/StringRef.h"

#include <string>

namespace rnnc::fuzz {

/// Reads one file's contents. Gives the refusal, or nothing if they are valid.
using Target = std::string (*)(llvm::StringRef contents);

/// Takes the name of a folder of the corpus. Exits if there is no such target.
Target findTarget(llvm::StringRef name);

} // namespace rnnc::fuzz

#endif

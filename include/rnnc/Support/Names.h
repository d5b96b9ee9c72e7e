#ifndef RNNC_SUPPORT_NAMES_H
#define RNNC_SUPPORT_NAMES_H

#include "llvm/ADT/StringExtras.h"

namespace rnnc {

/// Letters, digits and single underscores between them.
inline std::string toIdentifier(llvm::StringRef name) {
  std::string identifier;
  for (char letter : name)
    if (llvm::isAlnum(letter) ||
        (!identifier.empty() && identifier.back() != '_'))
      identifier += llvm::isAlnum(letter) ? letter : '_';
  return llvm::StringRef(identifier).rtrim('_').str();
}

} // namespace rnnc

#endif

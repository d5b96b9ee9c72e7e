#ifndef RNNC_LOADER_OPEN_H
#define RNNC_LOADER_OPEN_H

#include "rnnc/Loader/Library.h"

namespace rnnc {

/// Gives dlopen's handle for the file as it is now, or throws LibraryError.
std::shared_ptr<void> openLibrary(const std::string &path);

} // namespace rnnc

#endif

// Warnings of flags that change nothing for the input at hand.

#ifndef RNNC_DRIVER_IDLEFLAGS_H
#define RNNC_DRIVER_IDLEFLAGS_H

#include "Commands.h"

namespace rnnc::driver {

/// Takes the session before any stage has run on it.
void warnOfIdleFlags(const Request &request, const Session &session);
void warnOfIdleFlags(const Request &request, const Library &library);

} // namespace rnnc::driver

#endif

#ifndef RNNC_DRIVER_TUNE_H
#define RNNC_DRIVER_TUNE_H

#include "Commands.h"

namespace rnnc::driver {

/// The request's options, with the schedules and blockings that run fastest on
/// this machine at its sizes.
CompileOptions tune(const Request &request);

} // namespace rnnc::driver

#endif

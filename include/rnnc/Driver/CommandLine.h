#ifndef RNNC_DRIVER_COMMANDLINE_H
#define RNNC_DRIVER_COMMANDLINE_H

namespace rnnc {

/// Returns the exit status: 0, 1 for bad input, or 2 for bad usage.
int runCommandLine(int argc, char **argv);

} // namespace rnnc

#endif

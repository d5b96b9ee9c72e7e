// rnnc.State: one stream's state. Its bytes follow the object's header, so that
// a stream costs one allocation and little more than its state.

#ifndef RNNC_PYTHON_STATE_H
#define RNNC_PYTHON_STATE_H

#include "rnnc/Loader/Library.h"

#include <nanobind/nanobind.h>

namespace rnnc::python {

void defineState(nanobind::module_ &module);
/// `saved` is None, or has the buffer protocol.
nanobind::object newState(Library &library, nanobind::handle saved);
/// Their bytes, which last as long as the tuple.
std::vector<void *> bytesOfStates(const Library &library,
                                  const nanobind::tuple &states);

} // namespace rnnc::python

#endif

#ifndef RNNC_GRAPHS_TRIM_H
#define RNNC_GRAPHS_TRIM_H

#include "rnnc/Graphs/Fst.h"

namespace rnnc::graphs {

/// Removes the states from which no final one can be reached. The others keep
/// their order. The start must reach them all.
void trim(Fst &fst);

} // namespace rnnc::graphs

#endif

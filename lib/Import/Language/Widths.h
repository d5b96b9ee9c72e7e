#ifndef RNNC_IMPORT_LANGUAGE_WIDTHS_H
#define RNNC_IMPORT_LANGUAGE_WIDTHS_H

#include "Evaluator.h"

namespace rnnc::language {

/// Gives every variable its shape. Returns what later stages read of earlier
/// ones.
std::set<Result> inferWidths(Network &network, Evaluator &evaluator);

} // namespace rnnc::language

#endif

#ifndef RNNC_POLYHEDRAL_WAVES_H
#define RNNC_POLYHEDRAL_WAVES_H

#include "AstEmitter.h"
#include "Tiling.h"

namespace rnnc::polyhedral {

/// Scans all tiles of a schedule in order of time. Where each time starts with
/// [phase, wave, position], and only the wave varies, isl scans one position at
/// a time, and equal layers only once.
void scanTiles(const Tiling &tiling, AstEmitter &emitter,
               mlir::OpBuilder &builder, AstEmitter::Leaf leaf);

} // namespace rnnc::polyhedral

#endif

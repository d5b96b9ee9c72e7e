#ifndef RNNC_TARGET_CPU_TILE_H
#define RNNC_TARGET_CPU_TILE_H

#include "Frame.h"

namespace rnnc::cpu {

/// Runs one tile of a schedule; `coordinates` are those of sched.run.
void emitTile(Lowering &lowering, const Frame &frame, size_t schedule,
              sched::TileOp tile, llvm::ArrayRef<Int> coordinates, Int thread,
              mlir::Value scratch);

} // namespace rnnc::cpu

#endif

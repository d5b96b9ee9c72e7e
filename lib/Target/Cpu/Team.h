#ifndef RNNC_TARGET_CPU_TEAM_H
#define RNNC_TARGET_CPU_TEAM_H

#include "Emitter.h"

namespace rnnc::cpu {

/// cpu-bind-openmp defines these functions.
constexpr llvm::StringLiteral threadNumberName = "rnnc_thread_number",
                              teamSizeName = "rnnc_team_size";

inline Int threadNumber(Emitter &e) {
  return e.toInt(e.callExternal(threadNumberName, {}, e.getI32Type()));
}

inline Int teamSize(Emitter &e) {
  return e.toInt(e.callExternal(teamSizeName, {}, e.getI32Type()));
}

/// Skips `body` in a call that its team has abandoned, in which waits no longer
/// hold threads back.
inline void unlessAbandoned(Emitter &e, mlir::Value context,
                            Emitter::Body body) {
  e.ifThen(e.callExternal("rnnc_goes_on", context, e.getI1Type()), body);
}

/// Emits `body` as a function that up to `wanted` threads run together.
inline mlir::func::CallOp
emitForTeam(Emitter &e, llvm::StringRef name, Int wanted,
            llvm::function_ref<void(Int thread, Int team)> body) {
  if (wanted.constant() == 1)
    return e.outline(name, [&] { body(e(0), e(1)); });
  mlir::func::CallOp call =
      e.outline(name, {e(0), e(1), wanted}, [&](mlir::ValueRange given) {
        body(e.toInt(given[0]), e.toInt(given[1]));
      });
  call->setAttr(parallelAttr, e.getUnitAttr());
  return call;
}

/// Fills the region of an OpenMP op.
inline void emitRegion(Emitter &e, mlir::Operation *op, Emitter::Body body) {
  mlir::OpBuilder::InsertionGuard guard(e);
  e.createBlock(&op->getRegion(0));
  body();
  mlir::omp::TerminatorOp::create(e);
}

} // namespace rnnc::cpu

#endif

#ifndef RNNC_POLYHEDRAL_TILING_H
#define RNNC_POLYHEDRAL_TILING_H

#include "Problem.h"

namespace rnnc::polyhedral {

using Offsets = llvm::SmallVector<int64_t>;

/// Adds `offsets` to the range.
isl::map shifted(const isl::map &times, llvm::ArrayRef<int64_t> offsets);

/// A sched.tile. Its tiles do not depend on N: one without rows is empty.
struct TiledStatement {
  sched::TileOp op;
  int64_t rowParts, channelParts;
  isl::map tileOf;
  isl::set tiles;
  isl::map worker;
  /// The time is `pattern` plus `offsets`. Equal layers share the pattern.
  isl::map pattern;
  Offsets offsets;

  isl::map time() const { return shifted(pattern, offsets); }
  /// The offsets of this statement, were those of `other` zero.
  Offsets offsetsFrom(const TiledStatement &other) const;
};

/// Instances that must run in order.
struct Constraint {
  unsigned first, second;
  isl::map instances, tiles;
  /// The ring whose reuse is the cause; empty for a flow.
  std::string ring;
};

/// A sched.schedule, parsed and checked for form, but not yet for legality.
struct Tiling {
  Tiling(const Problem &problem, sched::ScheduleOp schedule);
  /// The flows, and the reuse of every ring.
  std::vector<Constraint> constraints() const;
  Constraint constrain(unsigned first, unsigned second,
                       const isl::map &instances) const;
  /// The pairs of `constraint`'s tiles that have different workers.
  isl::map acrossWorkers(const Constraint &constraint) const;

  const Problem &problem;
  sched::ScheduleOp schedule;
  std::vector<TiledStatement> statements;
};

mlir::LogicalResult forEachTiling(mlir::ModuleOp module,
                                  llvm::function_ref<void(Tiling &)> body);

} // namespace rnnc::polyhedral

#endif

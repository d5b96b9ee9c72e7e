#ifndef RNNC_POLYHEDRAL_PROBLEM_H
#define RNNC_POLYHEDRAL_PROBLEM_H

#include "Isl.h"
#include "Memo.h"
#include "sched/SchedOps.h"

#include "mlir/IR/BuiltinOps.h"

namespace rnnc::polyhedral {

struct Statement {
  sched::StatementOp op;
  std::string name;
  int64_t width, macs, work, numResults;
  isl::set domain;
  unsigned group;
  /// See rnn::Recurrence.
  std::array<int64_t, 3> shifts;
  /// See sched.statement.
  int64_t sweeps = 0, period = 1;
};

/// The values that go from one statement to another at one offset.
struct Flow {
  unsigned writer, reader;
  /// The reader at step t reads step t + `offsets`.
  std::array<int64_t, 2> offsets;
  llvm::SmallVector<std::string> variables;
  /// From the writer's instances to the reader's. Tuples have no names.
  isl::map relation;
  bool keepsChannel;
};

/// Statements that depend on each other in a cycle, or one that is in none.
struct Group {
  bool isRecurrent() const { return directions[0] != 0; }
  bool sweepsSlices() const { return sweeps && !mixesChannels; }

  llvm::SmallVector<unsigned> members;
  std::array<int, 2> directions;
  /// Indices of the flows that come from other groups, and go to them.
  llvm::SmallVector<unsigned> incoming, outgoing;
  bool mixesChannels = false;
  /// Whether one tile can hold many of its steps, recurrent as it is. If it
  /// mixes channels, that tile needs all of them.
  bool sweeps = false;
};

/// A plan's statements and their dependences, by step, row and channel.
struct Problem {
  Problem(isl::ctx ctx, sched::PlanOp plan);
  /// "t" or "t, u"
  llvm::StringRef steps() const { return numAxes == 2 ? "t, u" : "t"; }
  unsigned writerGroup(unsigned flow) const {
    return statements[flows[flow].writer].group;
  }
  unsigned readerGroup(unsigned flow) const {
    return statements[flows[flow].reader].group;
  }
  std::string describe(const Flow &flow) const;
  /// The steps that hold whole blocks of all statements.
  int64_t period() const;

  isl::ctx ctx;
  sched::PlanOp plan;
  unsigned numAxes;
  /// Steps on each axis, then rows; -1 where they are open.
  llvm::ArrayRef<int64_t> sizes;
  std::vector<Statement> statements;
  std::vector<Flow> flows;
  /// Each after those that it reads.
  std::vector<Group> groups;
  mutable Memo once;
};

/// Runs `body` on every plan until one fails.
mlir::LogicalResult forEachProblem(mlir::ModuleOp module,
                                   llvm::function_ref<void(Problem &)> body);

} // namespace rnnc::polyhedral

#endif

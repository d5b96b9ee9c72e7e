// What keeps a small, malformed model from taking all time or memory.
// docs/limits.md states the figures.

#ifndef RNNC_IMPORT_ONNX_LIMITS_H
#define RNNC_IMPORT_ONNX_LIMITS_H

#include "Extents.h"

#include "llvm/ADT/StringSet.h"

namespace rnnc::importer {

/// What one import may still spend. It belongs to the thread, since tensors and
/// extents draw on it, and know no model.
class Budget {
public:
  static Budget &current();

  /// A step is about one scalar operation of the interpreter.
  void spendSteps(int64_t count);
  /// Comes before the constant is allocated.
  void spendBytes(int64_t count);
  /// Allows for copies of what a file holds, once in each attempt.
  void allowFor(llvm::StringRef file, size_t bytes);
  void startAttempt() { files.clear(); }

private:
  int64_t stepsLeft = 1 << 28, bytesLeft = 512 << 20;
  llvm::StringSet<> files;
};

/// The steps that interpreting `ops` takes; nothing if they are better left for
/// run time, which is much quicker.
std::optional<int64_t> stepsToFold(llvm::ArrayRef<mlir::Operation *> ops);

/// Refuses too many: shared parts can make an expression double with each node.
int64_t countTerms(AffineExpr expr);
/// Refuses numbers so large that sums of extents could overflow.
void checkMagnitude(AffineExpr extent);

} // namespace rnnc::importer

#endif

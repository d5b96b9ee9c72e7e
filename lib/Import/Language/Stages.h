#ifndef RNNC_IMPORT_LANGUAGE_STAGES_H
#define RNNC_IMPORT_LANGUAGE_STAGES_H

#include "Evaluator.h"

namespace rnnc::language {

/// The model's function, as far as it is built.
struct Model {
  /// The open extents of a stage's tensors: its steps, then the rows.
  llvm::SmallVector<mlir::Value> extentsOf(const Stage &stage) const;

  const Network &network;
  Evaluator &evaluator;
  llvm::function_ref<mlir::Location(llvm::StringRef)> locate;
  /// At the function's end.
  Builder builder;
  /// Sizes and inputs by name. Steps are vectors of f32 by now.
  llvm::StringMap<mlir::Value> arguments;
  /// Each is null until its stage is built.
  std::map<Result, mlir::Value> results;
  std::map<const Stage *, llvm::SmallVector<mlir::Value>> lengths;
};

/// Builds one rnn.system, with a cell for each equation.
void buildStage(Model &model, const Stage &stage);

} // namespace rnnc::language

#endif

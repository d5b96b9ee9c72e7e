// The importers give a module with @model, or report an error and give nothing.

#ifndef RNNC_IMPORT_IMPORT_H
#define RNNC_IMPORT_IMPORT_H

#include "rnnc/Formats/Arrays.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

#include <variant>

namespace rnnc {

/// Where a model's parameters come from. An ONNX file has its own.
struct WeightSource {
  std::string file;
  std::optional<uint64_t> seed;
  /// Makes them the model's last inputs instead of constants.
  bool areInputs = false;
  /// If set, takes the values of such inputs, from the file or the seed.
  NamedArrays *values = nullptr;
  /// If set, counts the parameters.
  size_t *count = nullptr;
  /// Marks such inputs as weights that come after `create`.
  bool comeAtRunTime = false;
};

mlir::OwningOpRef<mlir::ModuleOp> importLanguage(mlir::MLIRContext *context,
                                                 llvm::MemoryBufferRef source,
                                                 const WeightSource &weights);

/// A number, or the name of an open size.
using AxisSize = std::variant<std::string, int64_t>;
/// In --shape, it leaves an axis as the model declares it.
constexpr llvm::StringLiteral asDeclared = "?";

/// What the user says about an ONNX model's inputs, by their names.
struct InputChoices {
  std::map<std::string, std::vector<AxisSize>> shapes;
  /// Numbers, separated by commas.
  std::map<std::string, std::string> constants;
  /// The output that each of these inputs takes up in the next call.
  std::map<std::string, std::string> states;
  /// Whether calls will bring the chunks of a stream.
  bool areChunks = false;

  bool operator==(const InputChoices &) const = default;
};

/// If it fails for want of shapes or values, `completion` may get choices with
/// which it would not.
mlir::OwningOpRef<mlir::ModuleOp>
importOnnx(mlir::MLIRContext *context, llvm::MemoryBuffer &file,
           const InputChoices &choices, const WeightSource &weights,
           std::optional<InputChoices> *completion = nullptr);

/// Each family's name, and its operators.
std::vector<std::pair<llvm::StringRef, std::vector<llvm::StringRef>>>
listOnnxOperators();

} // namespace rnnc

#endif

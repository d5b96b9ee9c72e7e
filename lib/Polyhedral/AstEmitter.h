#ifndef RNNC_POLYHEDRAL_ASTEMITTER_H
#define RNNC_POLYHEDRAL_ASTEMITTER_H

#include "Isl.h"

#include "mlir/IR/Builders.h"

#include <map>

namespace rnnc::polyhedral {

/// Turns isl's ASTs into scf and arith on i64.
class AstEmitter {
public:
  /// Takes the index that names a tuple, and the tuple's coordinates.
  using Leaf = llvm::function_ref<void(unsigned, mlir::ValueRange)>;

  explicit AstEmitter(mlir::OpBuilder &builder, mlir::Location loc)
      : builder(builder), loc(loc) {}

  /// Gives a parameter its value.
  void bind(const std::string &name, mlir::Value value) {
    values[name] = value;
  }

  /// Scans the domains of `times`, all together, in lexicographic order of
  /// their ranges. `context` is what is known of the parameters.
  void scan(llvm::ArrayRef<std::pair<unsigned, isl::map>> times,
            const isl::set &context, Leaf leaf);
  /// The same in two steps: this, and `emit`.
  static isl::ast_node
  build(llvm::ArrayRef<std::pair<unsigned, isl::map>> times,
        const isl::set &context);
  mlir::Value evaluate(const isl::pw_aff &function, const isl::set &context);
  mlir::Value test(const isl::set &condition, const isl::set &context);
  void emit(const isl::ast_node &node, Leaf leaf);
  mlir::Value emit(const isl::ast_expr &expr);

private:
  mlir::Value emitOperation(const isl::ast_expr_op &op);
  mlir::Value emitCondition(const isl::ast_expr &expr);
  mlir::Value constant(int64_t value);

  mlir::OpBuilder &builder;
  mlir::Location loc;
  std::map<std::string, mlir::Value> values;
};

} // namespace rnnc::polyhedral

#endif

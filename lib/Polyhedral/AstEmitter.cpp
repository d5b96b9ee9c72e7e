#include "AstEmitter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/Support/SaveAndRestore.h"

#include <isl/ast.h>
#include <isl/schedule.h>

using namespace mlir;
using namespace rnnc;
using namespace rnnc::polyhedral;

Value AstEmitter::constant(int64_t value) {
  return arith::ConstantIntOp::create(builder, loc, value, 64);
}

Value AstEmitter::emitCondition(const isl::ast_expr &expr) {
  Value value = emit(expr);
  if (value.getType().isInteger(1))
    return value;
  return builder.createOrFold<arith::CmpIOp>(loc, arith::CmpIPredicate::ne,
                                             value, constant(0));
}

Value AstEmitter::emit(const isl::ast_expr &expr) {
  if (expr.isa<isl::ast_expr_int>())
    return constant(expr.as<isl::ast_expr_int>().val().num_si());
  if (expr.isa<isl::ast_expr_id>())
    return values.at(expr.as<isl::ast_expr_id>().id().name());
  return emitOperation(expr.as<isl::ast_expr_op>());
}

Value AstEmitter::emitOperation(const isl::ast_expr_op &op) {
  auto fold = [&]<typename Op>(Op, bool onConditions = false) {
    Value result;
    for (int i = 0; i < static_cast<int>(op.n_arg()); ++i) {
      Value next = onConditions ? emitCondition(op.arg(i)) : emit(op.arg(i));
      result = i ? builder.createOrFold<Op>(loc, result, next) : next;
    }
    return result;
  };
  auto compare = [&](arith::CmpIPredicate predicate) {
    Value left = emit(op.arg(0)), right = emit(op.arg(1));
    return builder.createOrFold<arith::CmpIOp>(loc, predicate, left, right);
  };
  switch (isl_ast_expr_op_get_type(op.get())) {
  case isl_ast_expr_op_and:
  case isl_ast_expr_op_and_then:
    return fold(arith::AndIOp(), true);
  case isl_ast_expr_op_or:
  case isl_ast_expr_op_or_else:
    return fold(arith::OrIOp(), true);
  case isl_ast_expr_op_max:
    return fold(arith::MaxSIOp());
  case isl_ast_expr_op_min:
    return fold(arith::MinSIOp());
  case isl_ast_expr_op_add:
    return fold(arith::AddIOp());
  case isl_ast_expr_op_sub:
    return fold(arith::SubIOp());
  case isl_ast_expr_op_mul:
    return fold(arith::MulIOp());
  case isl_ast_expr_op_div:
  case isl_ast_expr_op_pdiv_q:
    return fold(arith::DivSIOp());
  case isl_ast_expr_op_fdiv_q:
    return fold(arith::FloorDivSIOp());
  case isl_ast_expr_op_pdiv_r:
  case isl_ast_expr_op_zdiv_r:
    return fold(arith::RemSIOp());
  case isl_ast_expr_op_minus: {
    Value zero = constant(0);
    return builder.createOrFold<arith::SubIOp>(loc, zero, emit(op.arg(0)));
  }
  case isl_ast_expr_op_cond:
  case isl_ast_expr_op_select: {
    Value condition = emitCondition(op.arg(0));
    Value then = emit(op.arg(1)), otherwise = emit(op.arg(2));
    return builder.createOrFold<arith::SelectOp>(loc, condition, then,
                                                 otherwise);
  }
  case isl_ast_expr_op_eq:
    return compare(arith::CmpIPredicate::eq);
  case isl_ast_expr_op_le:
    return compare(arith::CmpIPredicate::sle);
  case isl_ast_expr_op_lt:
    return compare(arith::CmpIPredicate::slt);
  case isl_ast_expr_op_ge:
    return compare(arith::CmpIPredicate::sge);
  case isl_ast_expr_op_gt:
    return compare(arith::CmpIPredicate::sgt);
  default:
    refuse("isl gave an unexpected expression: {0}", op.to_C_str());
  }
}

void AstEmitter::emit(const isl::ast_node &node, Leaf leaf) {
  auto emitInto = [&](Block *block, const isl::ast_node &body) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(block);
    emit(body, leaf);
  };
  if (node.isa<isl::ast_node_block>()) {
    isl::ast_node_list children = node.as<isl::ast_node_block>().children();
    for (int i = 0; i < static_cast<int>(children.size()); ++i)
      emit(children.at(i), leaf);
  } else if (node.isa<isl::ast_node_if>()) {
    auto branch = node.as<isl::ast_node_if>();
    auto op = scf::IfOp::create(builder, loc, emitCondition(branch.cond()),
                                branch.has_else_node());
    emitInto(op.thenBlock(), branch.then_node());
    if (branch.has_else_node())
      emitInto(op.elseBlock(), branch.else_node());
  } else if (node.isa<isl::ast_node_for>()) {
    auto loop = node.as<isl::ast_node_for>();
    auto bound = loop.cond().as<isl::ast_expr_op>();
    Value begin = emit(loop.init()), end = emit(bound.arg(1));
    if (bound.isa<isl::ast_expr_op_le>())
      end = builder.createOrFold<arith::AddIOp>(loc, end, constant(1));
    auto op = scf::ForOp::create(builder, loc, begin, end, emit(loop.inc()));
    // A leaf may scan a set of its own, whose iterators have the same names.
    llvm::SaveAndRestore iterator(
        values[loop.iterator().as<isl::ast_expr_id>().id().name()],
        op.getInductionVar());
    emitInto(op.getBody(), loop.body());
  } else {
    auto tuple = node.as<isl::ast_node_user>().expr().as<isl::ast_expr_op>();
    SmallVector<Value> coordinates;
    for (int i = 1; i < static_cast<int>(tuple.n_arg()); ++i)
      coordinates.push_back(emit(tuple.arg(i)));
    leaf(std::stoi(tuple.arg(0).as<isl::ast_expr_id>().id().name().substr(1)),
         coordinates);
  }
}

/// A coordinate that is constant for each statement becomes a sequence, which
/// spares isl from comparing every statement with every other.
static isl::schedule buildTree(ArrayRef<isl::map> times, unsigned depth) {
  if (depth == times[0].range_tuple_dim()) {
    isl::union_set domain = times[0].domain();
    for (const isl::map &time : times.drop_front())
      domain = domain.unite(time.domain());
    return isl::schedule::from_domain(domain);
  }
  std::map<int64_t, SmallVector<isl::map>> branches;
  for (const isl::map &time : times) {
    isl::val fixed = isl::manage(
        isl_map_plain_get_val_if_fixed(time.get(), isl_dim_out, depth));
    if (!fixed.is_int()) {
      branches.clear();
      break;
    }
    branches[fixed.num_si()].push_back(time);
  }
  if (!branches.empty()) {
    isl::schedule sequence;
    for (auto &[value, branch] : branches) {
      isl::schedule tree = buildTree(branch, depth + 1);
      sequence = sequence.is_null()
                     ? tree
                     : call(isl_schedule_sequence, sequence, tree);
    }
    return sequence;
  }
  isl::union_map band = isl::union_map::empty(times[0].ctx());
  for (const isl::map &time : times)
    band = band.unite(keepRange(time, depth, 1));
  // Atomic loops name each statement once, so code grows linearly with depth.
  return call(isl_schedule_insert_partial_schedule, buildTree(times, depth + 1),
              band.as_multi_union_pw_aff())
      .root()
      .child(0)
      .as<isl::schedule_node_band>()
      .member_set_ast_loop_atomic(0)
      .schedule();
}

isl::ast_node AstEmitter::build(ArrayRef<std::pair<unsigned, isl::map>> times,
                                const isl::set &context) {
  SmallVector<isl::map> named;
  for (const auto &[index, time] : times)
    named.push_back(time.set_domain_tuple("S" + std::to_string(index)));
  return isl::ast_build::from_context(context).node_from(buildTree(named, 0));
}

void AstEmitter::scan(ArrayRef<std::pair<unsigned, isl::map>> times,
                      const isl::set &context, Leaf leaf) {
  if (!times.empty())
    emit(build(times, context), leaf);
}

Value AstEmitter::evaluate(const isl::pw_aff &function,
                           const isl::set &context) {
  return emit(isl::ast_build::from_context(context).expr_from(function));
}

Value AstEmitter::test(const isl::set &condition, const isl::set &context) {
  return emitCondition(
      isl::ast_build::from_context(context).expr_from(condition));
}

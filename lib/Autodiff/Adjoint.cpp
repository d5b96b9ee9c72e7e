#include "Adjoint.h"

#include "rnnc/Support/Error.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <numbers>

using namespace mlir;
using namespace rnnc;
using namespace rnnc::autodiff;

Value autodiff::buildSum(rnnc::Builder &builder, Value a, Value b) {
  return a && b ? arith::AddFOp::create(builder, a, b) : a ? a : b;
}

Value autodiff::buildTransposed(rnnc::Builder &builder, rnn::MatvecOp product,
                                Value matrix, Value adjoint) {
  return rnn::MatvecOp::create(builder, product.getVector().getType(), matrix,
                               product.getColumn(), product.getRow(), adjoint,
                               !product.getTransposed());
}

Value autodiff::buildHits(rnnc::Builder &builder, Value a, Value b) {
  return arith::UIToFPOp::create(
      builder, a.getType(),
      arith::CmpFOp::create(builder, arith::CmpFPredicate::OEQ, a, b));
}

Value autodiff::buildShare(rnnc::Builder &builder, Value term, Value total) {
  Value finite = arith::MaximumFOp::create(
      builder, total,
      buildNumber(builder, total.getType(),
                  -std::numeric_limits<float>::max()));
  return math::ExpOp::create(builder,
                             arith::SubFOp::create(builder, term, finite));
}

static bool isFunction(Operation *op) {
  return isa<rnn::SigmoidOp, math::TanhOp, math::ExpOp, math::SqrtOp>(op);
}

/// Products are never formed again. A function's result stands in for all that
/// leads to it, since its derivative needs nothing else.
bool CellAdjoint::isCheapAgain(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op || op->getBlock() != cell.getBody())
    return true;
  if (isa<rnn::ViewOp>(op))
    return true;
  if (auto custom = dyn_cast<rnn::WithGradientOp>(op))
    return isCheapAgain(custom.getValue());
  if (!cheap.contains(value)) {
    bool verdict =
        (!rnn::mixesChannels(op) ||
         isa<rnn::BroadcastOp, rnn::LookupOp, tensor::ConcatOp>(op)) &&
        llvm::all_of(op->getOperands(), [&](Value operand) {
          return isCheapAgain(operand) || isFunction(operand.getDefiningOp());
        });
    cheap[value] = verdict;
  }
  return cheap[value];
}

Value CellAdjoint::primal(Value value) {
  if (value.getParentBlock() != cell.getBody())
    return outside.lookup(value);
  if (primals.contains(value))
    return primals.lookup(value);
  if (auto custom = value.getDefiningOp<rnn::WithGradientOp>())
    return primal(custom.getValue());
  Operation *op = value.getDefiningOp();
  if (op && (isCheapAgain(value) || isa<rnn::BroadcastOp>(op) ||
             !getElementTypeOrSelf(value).isF32() || isExpanded(value))) {
    for (Value operand : op->getOperands())
      primals.map(operand, primal(operand));
    return builder.clone(*op, primals)->getResult(0);
  }
  primals.map(value, recall(value));
  return primals.lookup(value);
}

void CellAdjoint::add(Value value, function_ref<Value()> build,
                      int64_t offset) {
  if (!active.contains(value))
    return;
  Value term = build();
  if (value.getParentBlock() != cell.getBody()) {
    vectorTerms.push_back({value, offset, term});
    return;
  }
  Value &sum = terms[value][{offset, rnn::widthOf(term)}];
  sum = buildSum(builder, sum, term);
}

Value CellAdjoint::adjointOf(Value value) {
  auto &pieces = terms[value];
  int64_t width = rnn::widthOf(value);
  Value total;
  // Each round lays side by side the pieces that do not overlap.
  while (!pieces.empty()) {
    SmallVector<Value> parts;
    int64_t end = 0;
    auto padTo = [&](int64_t offset) {
      if (offset > end)
        parts.push_back(buildNumber(
            builder, rnn::vectorType(builder.getContext(), offset - end), 0));
    };
    for (auto piece = pieces.begin(); piece != pieces.end();
         piece = pieces.lower_bound({end, 0})) {
      padTo(piece->first.first);
      parts.push_back(piece->second);
      end = piece->first.first + piece->first.second;
      pieces.erase(piece);
    }
    padTo(width);
    total = buildSum(builder, total, buildConcat(builder, parts));
  }
  if (total)
    pieces[{0, width}] = total;
  return total;
}

void CellAdjoint::differentiateElementwise(Operation *op, Value g) {
  auto number = [&](double value) {
    return buildNumber(builder, g.getType(), value);
  };
  auto times = [&](Value a, Value b) -> Value {
    return arith::MulFOp::create(builder, a, b);
  };
  auto over = [&](Value a, Value b) -> Value {
    return arith::DivFOp::create(builder, a, b);
  };
  auto minus = [&](Value a, Value b) -> Value {
    return arith::SubFOp::create(builder, a, b);
  };
  auto negated = [&](Value a) -> Value {
    return arith::NegFOp::create(builder, a);
  };
  auto above = [&](Value a, Value b) -> Value {
    return arith::CmpFOp::create(builder, arith::CmpFPredicate::OGT, a, b);
  };
  auto pick = [&](Value condition, Value a, Value b) -> Value {
    return arith::SelectOp::create(builder, condition, a, b);
  };
  auto x = [&](unsigned operand) { return primal(op->getOperand(operand)); };
  auto y = [&] { return primal(op->getResult(0)); };

  // Comparisons, roundings and exact integers have no slope.
  if (isa<arith::UIToFPOp, arith::SIToFPOp, arith::TruncFOp, math::FloorOp,
          math::RoundEvenOp>(op))
    return;
  for (unsigned i = isa<arith::SelectOp>(op); i < op->getNumOperands(); ++i) {
    // At a tie the second operand takes all, which makes relu's slope 0 at 0.
    auto gate = [&](Value firstWins) {
      return i == 0 ? pick(firstWins, g, number(0))
                    : pick(firstWins, number(0), g);
    };
    add(op->getOperand(i), [&] {
      Value term =
          llvm::TypeSwitch<Operation *, Value>(op)
              .Case([&](arith::AddFOp) { return g; })
              .Case([&](arith::SubFOp) { return i == 0 ? g : negated(g); })
              .Case([&](arith::NegFOp) { return negated(g); })
              .Case([&](arith::SelectOp) {
                return i == 1 ? pick(x(0), g, number(0))
                              : pick(x(0), number(0), g);
              })
              .Case([&](arith::MulFOp) { return times(g, x(1 - i)); })
              .Case([&](arith::DivFOp) {
                return i == 0 ? over(g, x(1))
                              : negated(times(over(g, x(1)), over(x(0), x(1))));
              })
              .Case([&](arith::MaximumFOp) { return gate(above(y(), x(1))); })
              .Case([&](arith::MinimumFOp) { return gate(above(x(1), y())); })
              .Case([&](rnn::SigmoidOp) {
                return times(g, times(y(), minus(number(1), y())));
              })
              .Case([&](math::TanhOp) {
                return times(g, minus(number(1), times(y(), y())));
              })
              .Case([&](math::ExpOp) { return times(g, y()); })
              .Case([&](math::LogOp) { return over(g, x(0)); })
              .Case([&](math::Log1pOp) {
                return over(g, buildSum(builder, x(0), number(1)));
              })
              .Case([&](math::ExpM1Op) {
                return times(g, math::ExpOp::create(builder, x(0)));
              })
              .Case([&](math::SinOp) {
                return times(g, math::CosOp::create(builder, x(0)));
              })
              .Case([&](math::CosOp) {
                return negated(times(g, math::SinOp::create(builder, x(0))));
              })
              .Case([&](math::ErfOp) {
                return times(
                    times(g, number(2 * std::numbers::inv_sqrtpi)),
                    math::ExpOp::create(builder, negated(times(x(0), x(0)))));
              })
              .Case([&](math::SqrtOp) {
                return over(times(g, number(0.5)), y());
              })
              .Case([&](math::AbsFOp) {
                return pick(
                    above(x(0), number(0)), g,
                    pick(above(number(0), x(0)), negated(g), number(0)));
              })
              .Default(nullptr);
      if (!term)
        refuse("'{0}' has no derivative in rnnc", op->getName().getStringRef());
      return term;
    });
  }
}

static Value sum(rnnc::Builder &builder, Value vector) {
  return rnn::ReduceOp::create(builder,
                               rnn::vectorType(builder.getContext(), 1),
                               rnn::Reduction::Sum, vector);
}

void CellAdjoint::differentiateReduction(rnn::ReduceOp op, Value g) {
  if (op.getKind() == rnn::Reduction::ArgMax ||
      op.getKind() == rnn::Reduction::Pivot)
    return;
  Value source = op.getSource();
  auto spread = [&](Value scalar) -> Value {
    return rnn::BroadcastOp::create(builder, source.getType(), scalar);
  };
  add(source, [&]() -> Value {
    if (op.getKind() == rnn::Reduction::Sum)
      return spread(g);
    if (op.getKind() == rnn::Reduction::LogSumExp)
      return arith::MulFOp::create(
          builder, spread(g),
          buildShare(builder, primal(source), spread(primal(op))));
    if (op.getKind() == rnn::Reduction::Excess) {
      Value pivot = rnn::ReduceOp::create(
          builder, g.getType(), rnn::Reduction::Pivot, primal(source));
      Value centred =
          arith::SubFOp::create(builder, primal(source), spread(pivot));
      return arith::MulFOp::create(
          builder, spread(g), buildShare(builder, centred, spread(primal(op))));
    }
    // The channels that reach the extreme share its gradient.
    Value extreme = rnn::ReduceOp::create(builder, g.getType(), op.getKind(),
                                          primal(source));
    Value hits = buildHits(builder, primal(source), spread(extreme));
    return arith::MulFOp::create(
        builder, hits,
        spread(arith::DivFOp::create(builder, g, sum(builder, hits))));
  });
}

/// What depends on the incoming gradient is built anew, and the rest is read as
/// any forward value is.
void CellAdjoint::passOnGradient(rnn::WithGradientOp op, Value g) {
  SetVector<Operation *> dependents;
  for (auto incoming : cell.getOps<rnn::GradientOp>())
    dependents.insert(incoming);
  for (size_t i = 0; i < dependents.size(); ++i)
    for (Operation *user : dependents[i]->getUsers())
      if (!isa<rnn::WithGradientOp>(user))
        dependents.insert(user);
  IRMapping built;
  auto build = [&](Value value, auto &self) -> Value {
    Operation *source = value.getDefiningOp();
    if (built.contains(value))
      return built.lookup(value);
    if (!dependents.contains(source))
      return primal(value);
    if (isa<rnn::GradientOp>(source))
      return g;
    for (Value operand : source->getOperands())
      built.map(operand, self(operand, self));
    return builder.clone(*source, built)->getResult(0);
  };
  for (auto [target, given] : llvm::zip(op.getTargets(), op.getGradients()))
    add(target, [&] { return build(given, build); });
}

void CellAdjoint::differentiate(Operation *op, Value g) {
  if (op->getNumOperands() == 0)
    return;
  Value first = op->getOperand(0);
  if (auto product = dyn_cast<rnn::MatvecOp>(op)) {
    if (!isDeferred(product))
      add(product.getVector(),
          [&] { return buildTransposed(builder, product, primal(first), g); });
  } else if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op)) {
    add(first, [&] { return g; }, slice.getStaticOffset(0));
  } else if (isa<tensor::ConcatOp>(op)) {
    int64_t offset = 0;
    for (Value part : op->getOperands()) {
      add(part,
          [&] { return buildSlice(builder, g, offset, rnn::widthOf(part)); });
      offset += rnn::widthOf(part);
    }
  } else if (isa<rnn::BroadcastOp>(op)) {
    add(first, [&] { return sum(builder, g); });
  } else if (auto reduce = dyn_cast<rnn::ReduceOp>(op)) {
    differentiateReduction(reduce, g);
  } else if (auto custom = dyn_cast<rnn::WithGradientOp>(op)) {
    passOnGradient(custom, g);
  } else if (isa<rnn::ViewOp, rnn::FoldOp>(op)) {
    differentiateLoops(op, g);
  } else if (rnn::mixesChannels(op)) {
    differentiateIndexed(op, g);
  } else {
    differentiateElementwise(op, g);
  }
}

void CellAdjoint::run(ValueRange resultAdjoints) {
  for (auto [yielded, given] : llvm::zip(cell.getYielded(), resultAdjoints))
    if (Value adjoint = given)
      add(yielded, [&] { return adjoint; });
  for (Operation &op : llvm::reverse(cell.getBody()->without_terminator()))
    if (Value adjoint = adjointOf(op.getResult(0)))
      differentiate(&op, adjoint);
}

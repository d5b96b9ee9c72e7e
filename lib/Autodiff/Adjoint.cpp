#include "Adjoint.h"
#include "Slopes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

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
  // A cell's other float types are exact integers.
  if (!hasSlope(op) || isa<arith::TruncFOp>(op))
    return;
  for (unsigned i = isa<arith::SelectOp>(op); i < op->getNumOperands(); ++i)
    add(op->getOperand(i), [&] {
      return buildSlope(builder, op, i, g,
                        [&](Value value) { return primal(value); });
    });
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

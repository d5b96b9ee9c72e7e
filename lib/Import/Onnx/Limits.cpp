#include "Limits.h"

#include "rnn/RnnOps.h"
#include "rnnc/Support/Array.h"
#include "rnnc/Support/Error.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

Budget &Budget::current() {
  static thread_local Budget budget;
  return budget;
}

void Budget::spendSteps(int64_t count) {
  stepsLeft -= count;
  if (stepsLeft < 0)
    refuse("folding constants and shapes goes above the limit of 2^28 steps");
}

void Budget::spendBytes(int64_t count) {
  if (count > bytesLeft)
    refuse("{0} more bytes of constants go above the limit of 512 MiB plus 16 "
           "times the model's files",
           count);
  bytesLeft -= count;
  constexpr int64_t bytesCopiedInAStep = 128;
  spendSteps(count / bytesCopiedInAStep);
}

void Budget::allowFor(StringRef file, size_t bytes) {
  if (files.insert(file).second)
    bytesLeft += 16 * static_cast<int64_t>(bytes);
}

// Costs are doubles, which do not overflow.
static double productOf(ArrayRef<int64_t> extents) {
  double product = 1;
  for (int64_t extent : extents)
    product *= static_cast<double>(ShapedType::isDynamic(extent) ? maxElements
                                                                 : extent);
  return product;
}

static double elementsOf(Type type) {
  if (auto sequence = dyn_cast<rnn::SequenceType>(type))
    return static_cast<double>(sequence.getWidth());
  auto shaped = dyn_cast<ShapedType>(type);
  return shaped ? productOf(shaped.getShape()) : 1;
}

static double repeatsOf(Operation *op) {
  auto known = [](Value count) {
    return getConstantIntValue(count).value_or(ShapedType::kDynamic);
  };
  if (auto generic = dyn_cast<linalg::GenericOp>(op))
    return productOf(generic.getStaticLoopRanges());
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return productOf(known(loop.getUpperBound()));
  double repeats = 1;
  if (isa<rnn::SystemOp>(op))
    for (Value operand : op->getOperands())
      if (operand.getType().isIndex())
        repeats *= productOf(known(operand));
  return repeats;
}

static double stepsOf(AffineMap map) {
  constexpr double termsInAStep = 8;
  double terms = 0;
  for (AffineExpr index : map.getResults())
    terms += static_cast<double>(countTerms(index));
  return terms / termsInAStep;
}

static double stepsOf(Operation *op) {
  if (auto apply = dyn_cast<affine::AffineApplyOp>(op))
    return 1 + stepsOf(apply.getMap());
  if (auto product = dyn_cast<rnn::MatvecOp>(op))
    return elementsOf(product.getType()) *
           elementsOf(product.getVector().getType());
  double body = 0;
  if (auto generic = dyn_cast<linalg::GenericOp>(op))
    for (AffineMap map : generic.getIndexingMapsArray())
      body += stepsOf(map);
  for (Region &region : op->getRegions())
    for (Block &block : region) {
      body += block.getNumArguments();
      for (Operation &inner : block)
        body += stepsOf(&inner);
    }
  double own = 1;
  for (Type type : op->getResultTypes())
    own += isa<TensorType>(type) ? 0 : elementsOf(type) - 1;
  return own + repeatsOf(op) * body;
}

std::optional<int64_t> importer::stepsToFold(ArrayRef<Operation *> ops) {
  // The interpreter recurses along the ops, and keeps all their results.
  constexpr size_t mostOps = 8192;
  constexpr double mostElements = 1 << 27, mostSteps = 1 << 27;
  constexpr double elementsCopiedInAStep = 8;
  double elements = 0, steps = 0;
  for (Operation *op : ops) {
    steps += stepsOf(op);
    for (Type type : op->getResultTypes())
      elements += elementsOf(type);
  }
  steps += elements / elementsCopiedInAStep;
  if (ops.size() <= mostOps && elements <= mostElements && steps <= mostSteps)
    return static_cast<int64_t>(steps);
  return std::nullopt;
}

int64_t importer::countTerms(AffineExpr expr) {
  constexpr int64_t mostTerms = 4096;
  int64_t terms = 0;
  expr.walk([&](AffineExpr) {
    return ++terms > mostTerms ? WalkResult::interrupt()
                               : WalkResult::advance();
  });
  if (terms > mostTerms)
    refuse("the formula of a size or an index is above the limit of {0} terms",
           mostTerms);
  Budget::current().spendSteps(terms);
  return terms;
}

/// A bound on the absolute value, where each open size is 1.
static double magnitudeOf(AffineExpr expr) {
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (!binary)
    return std::abs(static_cast<double>(constantOf(expr).value_or(1)));
  double left = magnitudeOf(binary.getLHS()),
         right = magnitudeOf(binary.getRHS());
  switch (expr.getKind()) {
  case AffineExprKind::Add:
    return left + right;
  case AffineExprKind::Mul:
    return left * right;
  case AffineExprKind::Mod:
    return right;
  default:
    return std::ceil(left / std::max(right, 1.0));
  }
}

void importer::checkMagnitude(AffineExpr extent) {
  countTerms(extent);
  if (magnitudeOf(extent) > static_cast<double>(maxElements))
    refuse("a size or an index is above the limit of 2^31");
}

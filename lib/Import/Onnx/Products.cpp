#include "Products.h"
#include "Limits.h"
#include "LoopCell.h"
#include "Quantized.h"
#include "Reductions.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

/// Whether `weights` are worth packing for a product with `x`. Those that come
/// at run time are packed in every call, which pays only over several rows.
static bool suitsKernels(Net &net, const Tensor &x, const Tensor &weights) {
  if (x.type != float32 || weights.rank() != 2 || !staticShape(weights.shape) ||
      weights.size() == 0)
    return false;
  int64_t rows =
      constantOf(product(ArrayRef(x.shape).drop_back(), net.context()))
          .value_or(maxElements);
  if (net.cell && net.cell->varies(weights))
    return false;
  // Scaling each row to integers would cost more than so few outputs do.
  constexpr int64_t fewestOutputs = 4;
  if (!net.cell && x.whole && constantOf(weights.shape[0]) < fewestOutputs)
    return false;
  return (net.cell && net.cell->varies(x)) ||
         (!x.isConstant() && (weights.isConstant() || rows >= 8));
}

/// If both factors run along the sum in memory, as queries and keys do, each
/// result would end in a sum across lanes. One is transposed first instead.
static Tensor contractFactors(Net &net, Tensors factors,
                              ArrayRef<int64_t> summed) {
  if (net.cell || factors.size() != 2)
    return contract(net, factors, summed);
  constexpr int64_t fewestReuses = 16;
  int64_t rank = std::max(factors[0].rank(), factors[1].rank());
  std::array<int64_t, 2> ownAxes = {-1, -1};
  for (Tensor &factor : factors)
    while (factor.rank() < rank)
      factor = factor.insertAxis(0);
  for (auto [side, factor] : llvm::enumerate(factors))
    for (int64_t axis = 0; axis < rank && !factor.isConstant(); ++axis)
      if (factors[1 - side].shape[axis] == 1 &&
          llvm::is_contained(summed, factor.memoryOrder().back()) &&
          constantOf(factor.shape[axis]).value_or(INT_MAX) >= fewestReuses)
        ownAxes[side] = axis;
  if (ownAxes[0] >= 0 && ownAxes[1] >= 0) {
    int64_t axis = std::max(ownAxes[0], ownAxes[1]);
    Tensor &factor = factors[axis == ownAxes[1]];
    factor =
        compact(net, factor.moveAxis(axis, rank - 1)).moveAxis(rank - 1, axis);
  }
  return contract(net, factors, summed);
}

/// `bias` is optional, and broadcasts against the result.
static Tensor multiply(Net &net, const Tensor &a, const Tensor &b,
                       const Tensor &bias) {
  int64_t rankA = a.rank(), rankB = b.rank();
  net.requireEqual(b.shape[rankB - 2], a.shape.back(),
                   "for " + net.describe(a.shape) + " times " +
                       net.describe(b.shape) + ", the second's inner extent");
  Tensor result;
  if (Tensor weights = b.moveAxis(rankB - 1, rankB - 2);
      suitsKernels(net, a, weights)) {
    Linear linear{a, weights};
    linear.scaleOfX = takeScale(net, linear.x, weights);
    if (bias && bias.size() == weights.shape[0] && bias.rank() > 0 &&
        bias.shape.back() == bias.size())
      linear.bias = bias.reshape({bias.size()});
    result = applyLinear(net, linear);
    if (linear.bias)
      return result;
  } else if (suitsKernels(net, weights, a)) {
    Linear linear{weights, a};
    linear.scaleOfX = takeScale(net, linear.x, a);
    result = applyLinear(net, linear).moveAxis(rankB - 1, rankB - 2);
  } else {
    int64_t inner = std::max(rankA, rankB) - 1;
    result = dropAxes(
        contractFactors(net, {b.insertAxis(rankB - 2), a.insertAxis(rankA)},
                        inner),
        {inner});
  }
  return bias ? map(net, a.type, {result, bias},
                    [](Point &p) { return p[0] + p[1]; })
              : result;
}

Tensor importer::multiplyInputs(Node &node) {
  const Tensor &a = node[0], &b = node[1];
  requireRank(a, 1, INT64_MAX, "A");
  requireRank(b, 1, INT64_MAX, "B");
  Tensor result = multiply(node.net, a.rank() == 1 ? a.insertAxis(0) : a,
                           b.rank() == 1 ? b.insertAxis(1) : b, {});
  Integers added;
  if (a.rank() == 1)
    added.push_back(result.rank() - 2);
  if (b.rank() == 1)
    added.push_back(result.rank() - 1);
  return dropAxes(result, added);
}

static Tensors importMatMul(Node &node) {
  node.typed(1, node.numeric(0).type);
  return {multiplyInputs(node)};
}

static Tensors importGemm(Node &node) {
  Net &net = node.net;
  Tensor a = node.typed(0, float32, "A"), b = node.typed(1, float32, "B");
  requireRank(a, node.opset < 29 ? 2 : 1, node.opset < 29 ? 2 : INT64_MAX, "A");
  requireRank(b, 2, 2, "B");
  if (node.getInt("transA", 0) && a.rank() > 1)
    a = a.moveAxis(a.rank() - 1, a.rank() - 2);
  if (node.getInt("transB", 0))
    b = b.moveAxis(0, 1);
  auto scaled = [&](const Tensor &x, float factor) {
    return factor == 1
               ? x
               : map(net, float32, x, [&](Point &p) { return factor * p[0]; });
  };
  float beta = node.getFloat("beta", 1);
  Tensor c = node.has(2) && beta != 0
                 ? scaled(node.typed(2, float32, "C"), beta)
                 : Tensor();
  Tensor result = multiply(net, a.rank() == 1 ? a.insertAxis(0) : a,
                           scaled(b, node.getFloat("alpha", 1)), c);
  if (a.rank() == 1 && result.shape[0] == 1)
    result = dropAxes(result, {0});
  Shape shape = a.shape;
  shape.back() = b.shape[1];
  net.requireShape(result, shape, "with C broadcast, the result");
  return {result};
}

/// Spells out "...", with digits, aligned at their ends.
static std::string expandEllipsis(StringRef term, int64_t rank) {
  auto [before, after] = term.split("...");
  int64_t count = rank - std::ssize(before) - std::ssize(after);
  if (count < 0 || count > 10 || (count > 0 && !term.contains("...")) ||
      !llvm::all_of(before.str() + after.str(), llvm::isAlpha))
    refuse("the term '{0}' does not fit {1} axes", term, rank);
  return (before + StringRef("0123456789").take_back(count) + after).str();
}

/// Two at a time, and first the two whose loops are shortest. An operand has
/// one element along each axis that it does not use.
static Tensor contractInPairs(Net &net, Tensors operands,
                              ArrayRef<int64_t> summed) {
  constexpr double openExtent = 256;
  auto costOf = [&](const Tensor &a, const Tensor &b) {
    double cost = 1;
    bool shareASum = false;
    for (auto [axis, one, other] : llvm::enumerate(a.shape, b.shape)) {
      std::optional<int64_t> extent = constantOf(one == 1 ? other : one);
      cost *= extent ? double(*extent) : openExtent;
      shareASum |= one != 1 && other != 1 && llvm::is_contained(summed, axis);
    }
    return std::pair(!shareASum, cost);
  };
  while (operands.size() > 2) {
    Budget::current().spendSteps(std::ssize(operands) * std::ssize(operands) *
                                 operands[0].rank());
    size_t first = 0, second = 1;
    for (size_t j = 2; j < operands.size(); ++j)
      for (size_t i = 0; i < j; ++i)
        if (costOf(operands[i], operands[j]) <
            costOf(operands[first], operands[second]))
          std::tie(first, second) = std::pair(i, j);
    Tensors pair = {operands[first], operands[second]};
    operands.erase(operands.begin() + second);
    operands.erase(operands.begin() + first);
    Integers finished = llvm::filter_to_vector(summed, [&](int64_t axis) {
      return llvm::all_of(
          operands, [&](const Tensor &rest) { return rest.shape[axis] == 1; });
    });
    operands.push_back(contractFactors(net, pair, finished));
  }
  return contractFactors(net, operands, summed);
}

static Tensors importEinsum(Node &node) {
  Net &net = node.net;
  std::string equation = node.getString("equation");
  llvm::erase(equation, ' ');
  auto [left, right] = StringRef(equation).split("->");
  auto given = llvm::to_vector(llvm::split(left, ','));
  if (given.size() != node.inputs.size())
    refuse("the equation has {0} terms for {1} inputs", given.size(),
           node.inputs.size());
  SmallVector<std::string> terms;
  std::map<char, int> counts;
  std::map<char, AffineExpr> extents;
  std::map<char, const Tensor *> owners;
  for (auto [input, term] : llvm::enumerate(given)) {
    const Tensor &x = node.typed(input, node.numeric(0).type);
    for (auto [label, extent] : llvm::zip(
             terms.emplace_back(expandEllipsis(term, x.rank())), x.shape)) {
      if (counts[label]++ == 0)
        std::tie(extents[label], owners[label]) = std::pair(extent, &x);
      try {
        extents[label] =
            net.broadcastShapes({Shape{extents[label]}, Shape{extent}})[0];
      } catch (const Refusal &) {
        refuse("the shapes {0} and {1} differ in '{2}'",
               net.describe(owners[label]->shape), net.describe(x.shape),
               label);
      }
    }
  }
  std::string labels,
      kept = StringRef(equation).contains("->") ? right.str() : "...";
  int64_t numDigits = llvm::count_if(
      counts, [](auto entry) { return llvm::isDigit(entry.first); });
  for (auto [label, count] : counts)
    if (!StringRef(equation).contains("->") && count == 1 &&
        llvm::isAlpha(label))
      kept += label;
  labels = kept = expandEllipsis(
      kept,
      std::ssize(kept) + (StringRef(kept).contains("...") ? numDigits - 3 : 0));
  for (char label : llvm::make_first_range(counts))
    if (!llvm::is_contained(kept, label))
      labels += label;
  if (labels.size() != counts.size())
    refuse("the output '{0}' repeats a label, or has one that no input has",
           right);

  Shape shape =
      llvm::map_to_vector(labels, [&](char label) { return extents[label]; });
  Tensors operands;
  for (auto [x, term] : llvm::zip(node.inputs, terms)) {
    Shape from, own(shape.size(), net.number(1));
    for (auto [label, extent] : llvm::zip(term, x.shape)) {
      size_t axis = labels.find(label);
      from.push_back(extent == 1 ? net.number(0) : x.dim(axis));
      if (extent != 1)
        own[axis] = shape[axis];
    }
    operands.push_back(x.view(net.cell ? shape : own, from));
  }
  Integers summed =
      llvm::to_vector(llvm::seq(std::ssize(kept), std::ssize(labels)));
  return {dropAxes(net.cell ? contract(net, operands, summed)
                            : contractInPairs(net, operands, summed),
                   summed)};
}

Family importer::productFamily() {
  static constexpr Operator operators[] = {
      {"Einsum", Operator::any, importEinsum},
      {"Gemm", 3, importGemm},
      {"MatMul", 2, importMatMul}};
  return {"Products", operators};
}

// A small cell's step is one chain of dependent instructions, so its products
// are arranged for latency, and their sums never pass through memory.

#include "InlineProduct.h"
#include "Panels.h"
#include "Vectors.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

namespace {
/// One gate's weights for the outputs of one panel.
struct Column {
  Value weights;
  int64_t lanes;
};
} // namespace

/// Adds one operand's terms. `sums` has each column's, several times over.
static Emitter::Values addTerms(Emitter &e, ArrayRef<Column> columns,
                                Value operand, int64_t depth,
                                Emitter::Values sums) {
  int64_t ways = std::ssize(sums) / std::ssize(columns);
  auto addFrom = [&](Int first, int64_t count, Emitter::Values next) {
    for (int64_t way = 0; way < count; ++way) {
      Value factor = e.load(e.getF32Type(), e.floatsAfter(operand, first), way);
      for (auto [index, column] : llvm::enumerate(columns)) {
        VectorType type = floatVector(e, column.lanes);
        Value &sum = next[way * columns.size() + index];
        sum = vector::FMAOp::create(
            e, splat(e, type, factor),
            e.load(type, e.floatsAfter(column.weights, first * column.lanes),
                   way * column.lanes),
            sum);
      }
    }
    return next;
  };
  int64_t whole = depth / ways * ways;
  constexpr int64_t mostUnrolled = 8;
  if (whole > 0)
    sums = e.forLoop(
        0, whole, ways, sums,
        [&](Int k, ValueRange known) { return addFrom(k, ways, known); },
        whole / ways <= mostUnrolled ? int(whole / ways) : 4);
  return addFrom(e(whole), depth - whole, sums);
}

/// One output's weights lie side by side.
static Emitter::Values emitDots(const TableLine &row, kern::ContractOp product,
                                Value weights) {
  Emitter &e = row.e;
  Emitter::Values sums(product.getNumResults());
  for (Value &sum : sums) {
    for (Value operand : product.getInputs()) {
      Value dot = emitDot(e, weights, row[operand], rnn::widthOf(operand));
      sum = sum ? arith::AddFOp::create(e, sum, dot) : dot;
      weights = e.floatsAfter(weights, rnn::widthOf(operand));
    }
    sum = splat(e, floatVector(e, 1), sum);
  }
  return sums;
}

Emitter::Values cpu::emitInlineProduct(const target::Description &cpu,
                                       const TableLine &row,
                                       kern::ContractOp product, Int channel,
                                       int64_t count) {
  Emitter &e = row.e;
  kern::WeightsType type = product.getWeights().getType();
  int64_t gates = type.getGates(), depth = type.getDepth();
  Value weights = e.floatsAfter(row.call.shared.at(product.getWeights()).data,
                                channel * (gates * depth));
  if (count == 1)
    return emitDots(row, product, weights);

  SmallVector<Column> columns;
  int64_t registers = 0;
  for (int64_t first = 0; first < count; first += panelWidth) {
    int64_t lanes =
        first + panelWidth <= count ? panelWidth : lanesOfLastPanel(type);
    for (int64_t gate = 0; gate < gates; ++gate)
      columns.push_back(
          {e.floatsAfter(weights, (first * gates + gate * lanes) * depth),
           lanes});
    registers += gates * llvm::divideCeilSigned(lanes, cpu.lanes());
  }
  // So many independent sums hide the latency of a multiply-add.
  constexpr int64_t chains = 8;
  int64_t ways = int64_t(llvm::bit_floor<uint64_t>(
      std::max<int64_t>(std::min(chains / registers, depth / 2), 1)));
  Emitter::Values sums;
  for (int64_t way = 0; way < ways; ++way)
    for (const Column &column : columns)
      sums.push_back(number(e, floatVector(e, column.lanes), 0));

  // The narrowest operands come first: the state, which is waited for, is wide.
  SmallVector<std::pair<Value, int64_t>> operands;
  int64_t before = 0;
  for (Value operand : product.getInputs())
    operands.emplace_back(
        operand, std::exchange(before, before + rnn::widthOf(operand)));
  llvm::stable_sort(operands, [](auto a, auto b) {
    return rnn::widthOf(a.first) < rnn::widthOf(b.first);
  });
  for (auto [operand, start] : operands) {
    SmallVector<Column> own = columns;
    for (Column &column : own)
      column.weights = e.floatsAfter(column.weights, start * column.lanes);
    sums = addTerms(e, own, row[operand], rnn::widthOf(operand), sums);
  }
  for (size_t half = sums.size() / 2; half >= columns.size(); half /= 2)
    for (size_t i = 0; i < half; ++i)
      sums[i] = arith::AddFOp::create(e, sums[i], sums[i + half]);

  Emitter::Values results(gates, number(e, floatVector(e, count), 0));
  for (int64_t index = 0; index < std::ssize(columns); ++index) {
    int64_t first = index / gates * panelWidth;
    Value part = vector::ShuffleOp::create(
        e, sums[index], sums[index],
        llvm::to_vector(llvm::seq(std::min(panelWidth, count - first))));
    Value &result = results[index % gates];
    result = vector::InsertStridedSliceOp::create(e, part, result, first, 1);
  }
  return results;
}

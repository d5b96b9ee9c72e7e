#include "Semiring.h"
#include "Vectors.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

namespace {
/// One entry of each of a panel's rows. A row with fewer entries than its
/// neighbours has impossible ones.
struct Line {
  int32_t columns[panelWidth];
  float weights[panelWidth];
};
} // namespace

/// The lines follow a list of each panel's first line, and of their end.
static int64_t bytesBeforeLines(rnn::SparseProductOp op) {
  return llvm::alignTo(4 * (llvm::divideCeil(rnn::widthOf(op), panelWidth) + 1),
                       cacheLine);
}

static std::vector<char> packEntries(rnn::SparseProductOp op) {
  std::vector<SmallVector<std::pair<int32_t, float>>> rows(
      llvm::alignTo(rnn::widthOf(op), panelWidth));
  for (auto [row, column, weight] :
       llvm::zip(op.getRows(), op.getColumns(), op.getWeights()))
    rows[row].emplace_back(column, weight);
  std::vector<int32_t> starts = {0};
  std::vector<Line> lines;
  for (size_t first = 0; first < rows.size(); first += panelWidth) {
    auto panel = ArrayRef(rows).slice(first, panelWidth);
    size_t depth = 0;
    for (const auto &row : panel)
      depth = std::max(depth, row.size());
    for (size_t k = 0; k < depth; ++k) {
      Line &line = lines.emplace_back();
      for (auto [lane, row] : llvm::enumerate(panel))
        std::tie(line.columns[lane], line.weights[lane]) =
            k < row.size() ? row[k] : std::pair(0, -INFINITY);
    }
    starts.push_back(static_cast<int32_t>(lines.size()));
  }
  std::vector<char> bytes(bytesBeforeLines(op) + lines.size() * sizeof(Line));
  llvm::copy(starts, reinterpret_cast<int32_t *>(bytes.data()));
  llvm::copy(lines,
             reinterpret_cast<Line *>(bytes.data() + bytesBeforeLines(op)));
  return bytes;
}

int64_t SparseTables::offsetOf(rnn::SparseProductOp op) {
  auto [entry, isNew] = offsets.try_emplace(op);
  if (isNew)
    entry->second = pool.add(packEntries(op));
  return entry->second;
}

/// Combines the terms from `begin` to `end`, `group` at a time, and `rest`
/// more.
static Value combine(Emitter &e, rnn::Semiring semiring, VectorType type,
                     Int begin, Int end, int64_t group, int64_t rest,
                     function_ref<Value(Int)> termAt) {
  bool isMax = semiring == rnn::Semiring::Max;
  auto add = [&](Int first, int64_t count,
                 ValueRange carried) -> Emitter::Values {
    Emitter::Values terms;
    for (int64_t i = 0; i < count; ++i)
      terms.push_back(termAt(first + i));
    if (!isMax) {
      LogSum sums(carried);
      sums.add(e, terms);
      return sums.carried();
    }
    // The carried value comes last, so that only one step waits for it.
    terms.push_back(carried[0]);
    Value largest = terms[0];
    for (Value term : llvm::drop_begin(terms))
      largest = arith::MaximumFOp::create(e, largest, term,
                                          arith::FastMathFlags::nsz);
    return {largest};
  };
  Emitter::Values carried = isMax ? Emitter::Values{number(e, type, -INFINITY)}
                                  : LogSum(e, type).carried();
  carried =
      e.forLoop(begin, end, group, carried, [&](Int first, ValueRange known) {
        return add(first, group, known);
      });
  if (rest > 0)
    carried = add(end, rest, carried);
  return isMax ? carried[0] : LogSum(carried).total(e);
}

Value cpu::emitProduct(Emitter &e, kern::ContractOp op, Value matrix,
                       Value vector, Int channel, VectorType type) {
  constexpr int64_t group = 8;
  int64_t depth = rnn::widthOf(op.getInputs()[0]);
  Value panel = e.bytesAfter(
      matrix,
      channel * (op.getWeights().getType().getPanelBytes() / panelWidth));
  return combine(e, *op.getSemiring(), type, e(0), e(depth - depth % group),
                 group, depth % group, [&](Int k) -> Value {
                   return arith::AddFOp::create(
                       e, e.load(type, panel, k * panelWidth),
                       splat(e, type, e.load(e.getF32Type(), vector, k)));
                 });
}

Value cpu::emitProduct(Emitter &e, rnn::SparseProductOp op, Value matrix,
                       Value vector, Int channel, VectorType type) {
  auto startOf = [&](Int panel) {
    return e.toInt(e.load(e.getI32Type(), matrix, panel));
  };
  auto termAt = [&](Int index) -> Value {
    Value line = e.bytesAfter(matrix, bytesBeforeLines(op) +
                                          index * int64_t(sizeof(Line)));
    Value columns = e.load(type.clone(e.getI32Type()), line);
    Value weights = e.load(type, line, panelWidth);
    // An impossible entry stays so, even beside an infinity or a NaN.
    Value isAbsent = arith::CmpFOp::create(e, arith::CmpFPredicate::OEQ,
                                           weights, number(e, type, -INFINITY));
    return e.select(
        isAbsent, weights,
        arith::AddFOp::create(e, weights, emitGather(e, vector, columns)));
  };
  Int panel = channel / panelWidth;
  return combine(e, op.getSemiring(), type, startOf(panel), startOf(panel + 1),
                 1, 0, termAt);
}

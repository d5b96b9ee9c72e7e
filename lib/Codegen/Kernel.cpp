#include "Kernel.h"
#include "Int8.h"
#include "Lanes.h"
#include "Staged.h"
#include "Vectors.h"

#include "rnnc/Runtime/Program.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::codegen;

static int64_t widthOf(const Kernel &kernel) {
  return rnn::widthOf(kernel.cell->getResult(0));
}

/// The channels whose products are formed before their arithmetic runs.
static int64_t blockWidth(const Kernel &kernel, bool manyRows) {
  int64_t whole = llvm::alignTo(widthOf(kernel), panelWidth);
  if (kernel.groups.empty() || kernel.target.oneDnn)
    return whole;
  // Enough panels to fill the registers. With few rows, as many more as keep
  // the block small beside the cache: their activations then overlap.
  constexpr int64_t blockBytes = 64 << 10, mostPanels = 16;
  int64_t panels = 1, bytes = 0;
  for (const GateGroup &group : kernel.groups) {
    int64_t gates = std::ssize(group.gates);
    panels = std::max<int64_t>(panels, gates == 1 ? 4 : gates == 2 ? 2 : 1);
    bytes += gates * group.panelBytes();
  }
  if (!manyRows)
    panels *=
        std::max<int64_t>(1, std::min(blockBytes / bytes, mostPanels) / panels);
  return std::min(whole, panels * panelWidth);
}

/// The floats that one row's quantised operands take, before its sums.
static int64_t quantizedPerRow(const Kernel &kernel) {
  int64_t floats = 0;
  for (const GateGroup &group : kernel.groups)
    for (const Window &operand : group.operands)
      floats += group.weightBytes == 1 ? quantizedFloats(operand.width) : 0;
  return floats;
}

int64_t Kernel::sumsPerRow() const {
  int64_t floats = stagedPerRow(*this) + quantizedPerRow(*this), staging = 0;
  for (const GateGroup &group : groups) {
    floats += std::ssize(group.gates) * blockWidth(*this, false);
    staging = std::max(staging, target.oneDnn ? group.depth() : 0);
  }
  return floats + staging;
}

int64_t Kernel::tableStride() const {
  return cell->getNumOperands() + std::ssize(destinations) + needsRow();
}

bool Kernel::needsRow() const {
  return llvm::any_of(cell->getRegion(0).getOps(),
                      llvm::IsaPred<rnn::AttendOp, rnn::QueryGradientOp>);
}

int64_t Kernel::beams() const {
  return int64_t(cast<rnn::SystemOp>(cell->getParentOp()).getBeams());
}

Row::Row(Emitter &e, const Kernel &kernel, const Kernel::Call &call, Int line)
    : e(e), kernel(kernel), call(call), line(line) {
  for (int64_t slot = 0; slot < kernel.tableStride() - kernel.needsRow();
       ++slot)
    pointers.push_back(e.load(e.pointerType(), call.table,
                              line * kernel.tableStride() + slot));
}

Value Row::operator[](Value read) const {
  Window window(read);
  return e.floatsAfter(
      pointers[cast<BlockArgument>(window.base).getArgNumber()], window.offset);
}

Value Row::destination(size_t index) const {
  return pointers[kernel.cell->getNumOperands() + index];
}

Int Row::number() const {
  return e.toInt(e.load(e.getI64Type(), call.table,
                        (line + 1) * kernel.tableStride() - 1));
}

Int Row::indexIn(Value read, int64_t count, Operation *user) const {
  return e.toInt(emitCheckedIndex(e, e.load(e.getF32Type(), (*this)[read]),
                                  count, call.context, user->getLoc()));
}

static void emitConcat(Emitter &e, const Kernel &kernel,
                       const Kernel::Call &call, tensor::ConcatOp concat) {
  e.forLoop(0, call.rows, 1, [&](Int line) {
    Row row(e, kernel, call, line);
    int64_t start = 0;
    for (Value part : concat.getInputs()) {
      Int begin = max(call.firstChannel, start);
      Int end = min(call.endChannel, start + rnn::widthOf(part));
      e.ifThen(less(begin, end), [&] {
        for (size_t i = 0; i < kernel.destinations.size(); ++i)
          e.copyFloats(e.floatsAfter(row.destination(i), begin),
                       e.floatsAfter(row[part], begin - start), end - begin);
      });
      start += rnn::widthOf(part);
    }
  });
}

static void quantizeOperands(Emitter &e, const Kernel &kernel,
                             const Kernel::Call &call) {
  if (quantizedPerRow(kernel) == 0)
    return;
  e.forLoop(0, call.rows, 1, [&](Int row) {
    Emitter::Values pointers = Row(e, kernel, call, row).pointers;
    Value next = e.floatsAfter(call.sums, row * quantizedPerRow(kernel));
    for (const GateGroup &group : kernel.groups) {
      if (group.weightBytes != 1)
        continue;
      for (const Window &operand : group.operands) {
        Value read = pointers[cast<BlockArgument>(operand.base).getArgNumber()];
        emitQuantize(e, e.floatsAfter(read, operand.offset), operand.width,
                     next);
        next = e.floatsAfter(next, quantizedFloats(operand.width));
      }
    }
  });
}

/// Returns where each group's sums start.
static Emitter::Values emitProducts(Emitter &e, const Kernel &kernel,
                                    const Kernel::Call &call, Int begin,
                                    Int panels) {
  Emitter::Values starts;
  Value quantized = call.sums;
  Value next = e.floatsAfter(call.sums, call.rows * quantizedPerRow(kernel));
  for (auto [group, weights] : llvm::zip(kernel.groups, call.weights)) {
    int64_t gates = std::ssize(group.gates);
    bool isInteger = group.weightBytes == 1;
    Product product{
        {},
        e(isInteger ? quantizedPerRow(kernel) : kernel.tableStride()),
        call.rows,
        panels * gates,
        kernel.maxRows,
        e.bytesAfter(weights,
                     begin * (gates * group.panelBytes() / panelWidth)),
        next,
        group.weightBytes};
    for (const Window &operand : group.operands) {
      if (isInteger) {
        product.segments.push_back({quantized, 0, operand.width});
        quantized = e.floatsAfter(quantized, quantizedFloats(operand.width));
      } else {
        product.segments.push_back(
            {e.advance(call.table, e.pointerType(),
                       cast<BlockArgument>(operand.base).getArgNumber()),
             operand.offset, operand.width});
      }
    }
    starts.push_back(next);
    next = e.floatsAfter(next, call.rows * product.panels * panelWidth);
    if (kernel.target.oneDnn)
      emitOneDnnProduct(e, product, call.context, next);
    else
      emitNativeProduct(e, kernel.target, product);
  }
  return starts;
}

static void emitBlock(Emitter &e, const Kernel &kernel,
                      const Kernel::Call &call, Int begin, Int end) {
  Int panels = divideUp(end - begin, panelWidth);
  Emitter::Values starts = emitProducts(e, kernel, call, begin, panels);
  e.forLoop(0, call.rows, 1, [&](Int row) {
    Row operands(e, kernel, call, row);
    auto emitLanes = [&](Int channel, int64_t count) {
      Lanes lanes(operands, channel, count);
      for (auto [group, start] : llvm::zip(kernel.groups, starts)) {
        Value sums =
            e.floatsAfter(start, (row * panels * panelWidth + channel - begin) *
                                     std::ssize(group.gates));
        for (auto [index, gate] : llvm::enumerate(group.gates))
          lanes.bind(gate, e.floatsAfter(sums, int64_t(index) * panelWidth));
      }
      auto results = llvm::map_to_vector(
          rnn::CellOp(kernel.cell).getYielded(),
          [&](Value value) { return lanes.compute(value); });
      for (auto [index, result] : llvm::enumerate(kernel.destinations))
        e.store(results[result], operands.destination(index), channel);
    };
    // The last few channels get narrower vectors, so no buffer needs padding.
    int64_t rest = widthOf(kernel) % panelWidth, whole = widthOf(kernel) - rest;
    if (whole > 0)
      e.forLoop(begin, min(end, whole), panelWidth,
                [&](Int channel) { emitLanes(channel, panelWidth); });
    if (rest > 0)
      e.ifThen(less(whole, end), [&] { emitLanes(e(whole), rest); });
  });
}

void Kernel::emit(Emitter &e, const Call &given) const {
  e.outline("kernel", [&] {
    Call call = given;
    Value first = rnn::CellOp(cell).getYielded()[0];
    if (auto concat = first.getDefiningOp<tensor::ConcatOp>())
      return emitConcat(e, *this, call, concat);
    call.staged = given.sums;
    call.sums = e.floatsAfter(given.sums, call.rows * stagedPerRow(*this));
    emitStagedOps(e, *this, call);
    quantizeOperands(e, *this, call);
    int64_t few = blockWidth(*this, false), many = blockWidth(*this, true);
    Value manyRows = less(registerRows(target), call.rows);
    if (many >= widthOf(*this))
      return emitBlock(e, *this, call, call.firstChannel, call.endChannel);
    Int block = e.choose(manyRows, many, few),
        span = call.endChannel - call.firstChannel;
    Int last =
        e.choose(manyRows, (span - 1) / many * many, (span - 1) / few * few);
    e.forLoop(0, span, block, [&](Int offset) {
      Int begin =
          call.firstChannel + e.choose(call.backwards, last - offset, offset);
      emitBlock(e, *this, call, begin, min(begin + block, call.endChannel));
    });
  });
}

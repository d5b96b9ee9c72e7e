#include "Kernel.h"
#include "Int8.h"

#include "rnnc/Runtime/Program.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::codegen;

namespace {
/// A cell's arithmetic on a few channels of one row, in vector registers.
class Lanes {
public:
  Lanes(Emitter &e, ArrayRef<Value> pointers, Int channel, int64_t count)
      : e(e), pointers(pointers), channel(channel),
        type(VectorType::get(count, e.getF32Type())) {}

  void bind(const Gate &gate, Value sums) { gates[gate.sum] = {&gate, sums}; }
  Value compute(Value value);

private:
  Value pointerTo(Value read) {
    Window window(read);
    return e.floatsAfter(
        pointers[cast<BlockArgument>(window.base).getArgNumber()],
        window.offset);
  }
  Value reduce(rnn::ReduceOp op);
  Value computeAnew(Value value);

  Emitter &e;
  ArrayRef<Value> pointers;
  Int channel;
  VectorType type;
  DenseMap<Value, std::pair<const Gate *, Value>> gates;
  DenseMap<Value, Value> computed;
};
} // namespace

Value Lanes::reduce(rnn::ReduceOp op) {
  auto kind = op.getKind() == rnn::Reduction::Sum ? vector::CombiningKind::ADD
              : op.getKind() == rnn::Reduction::Max
                  ? vector::CombiningKind::MAXIMUMF
                  : vector::CombiningKind::MINIMUMF;
  Value source = pointerTo(op.getSource()), result;
  auto finish = [&](Value partial) {
    Value scalar = vector::ReductionOp::create(e, kind, partial,
                                               arith::FastMathFlags::reassoc);
    result =
        result ? vector::makeArithReduction(e, e.getLoc(), kind, result, scalar)
               : scalar;
  };
  // Several registers at once, to hide the latency of the additions.
  constexpr int64_t stride = 2 * panelWidth;
  int64_t width = rnn::widthOf(op.getSource()), whole = width / stride * stride;
  if (whole > 0) {
    auto wide = VectorType::get(stride, e.getF32Type());
    finish(e.forLoop(stride, whole, stride, e.load(wide, source),
                     [&](Int next, ValueRange partial) -> Emitter::Values {
                       return {vector::makeArithReduction(
                           e, e.getLoc(), kind, partial[0],
                           e.load(wide, source, next))};
                     })[0]);
  }
  if (whole < width)
    finish(
        e.load(VectorType::get(width - whole, e.getF32Type()), source, whole));
  return vector::BroadcastOp::create(e, type, result);
}

Value Lanes::computeAnew(Value value) {
  if (auto [gate, sums] = gates.lookup(value); gate) {
    Value sum = e.load(type, sums);
    for (Value term : gate->otherTerms)
      sum = arith::AddFOp::create(e, sum, compute(term));
    return sum;
  }
  Operation *op = value.getDefiningOp();
  if (!op || isa<tensor::ExtractSliceOp>(op))
    return e.load(type, pointerTo(value), channel);
  if (auto broadcast = dyn_cast<rnn::BroadcastOp>(op))
    return vector::BroadcastOp::create(
        e, type, e.load(e.getF32Type(), pointerTo(broadcast.getSource())));
  if (auto reduction = dyn_cast<rnn::ReduceOp>(op))
    return reduce(reduction);
  VectorType resultType = type.clone(getElementTypeOrSelf(value));
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return arith::ConstantOp::create(
        e,
        cast<SplatElementsAttr>(constant.getValue()).resizeSplat(resultType));
  IRMapping operands;
  for (Value operand : op->getOperands())
    operands.map(operand, compute(operand));
  Value result = e.clone(*op, operands)->getResult(0);
  result.setType(resultType);
  return result;
}

Value Lanes::compute(Value value) {
  if (!computed.contains(value)) {
    Value result = computeAnew(value);
    computed[value] = result;
  }
  return computed[value];
}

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
  int64_t floats = quantizedPerRow(*this), staging = 0;
  for (const GateGroup &group : groups) {
    floats += std::ssize(group.gates) * blockWidth(*this, false);
    staging = std::max(staging, target.oneDnn ? group.depth() : 0);
  }
  return floats + staging;
}

int64_t Kernel::tableStride() const {
  return cell->getNumOperands() + std::ssize(destinations);
}

static Emitter::Values loadPointers(Emitter &e, const Kernel &kernel,
                                    const Kernel::Call &call, Int row) {
  Emitter::Values pointers;
  Value line =
      e.advance(call.table, e.pointerType(), row * kernel.tableStride());
  for (int64_t slot = 0; slot < kernel.tableStride(); ++slot)
    pointers.push_back(e.load(e.pointerType(), line, slot));
  return pointers;
}

static void emitConcat(Emitter &e, const Kernel &kernel,
                       const Kernel::Call &call, tensor::ConcatOp concat) {
  e.forLoop(0, call.rows, 1, [&](Int row) {
    Emitter::Values pointers = loadPointers(e, kernel, call, row);
    int64_t start = 0;
    for (Window part : llvm::map_range(concat.getInputs(),
                                       [](Value v) { return Window(v); })) {
      Int begin = max(call.firstChannel, start);
      Int end = min(call.endChannel, start + part.width);
      Value from = pointers[cast<BlockArgument>(part.base).getArgNumber()];
      e.ifThen(less(begin, end), [&] {
        for (Value to :
             ArrayRef(pointers).take_back(kernel.destinations.size()))
          e.copyFloats(e.floatsAfter(to, begin),
                       e.floatsAfter(from, begin + (part.offset - start)),
                       end - begin);
      });
      start += part.width;
    }
  });
}

static void quantizeOperands(Emitter &e, const Kernel &kernel,
                             const Kernel::Call &call) {
  if (quantizedPerRow(kernel) == 0)
    return;
  e.forLoop(0, call.rows, 1, [&](Int row) {
    Emitter::Values pointers = loadPointers(e, kernel, call, row);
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
    Emitter::Values pointers = loadPointers(e, kernel, call, row);
    auto emitLanes = [&](Int channel, int64_t count) {
      Lanes lanes(e, pointers, channel, count);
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
      for (auto [result, pointer] :
           llvm::zip(kernel.destinations,
                     ArrayRef(pointers).take_back(kernel.destinations.size())))
        e.store(results[result], pointer, channel);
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

void Kernel::emit(Emitter &e, const Call &call) const {
  e.outline("kernel", [&] {
    Value first = rnn::CellOp(cell).getYielded()[0];
    if (auto concat = first.getDefiningOp<tensor::ConcatOp>())
      return emitConcat(e, *this, call, concat);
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

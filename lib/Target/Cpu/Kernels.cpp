#include "Kernels.h"
#include "Bfloat.h"
#include "Int8.h"
#include "Lanes.h"
#include "Nests.h"
#include "Product.h"
#include "Staged.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

namespace {
class KernelEmitter {
public:
  KernelEmitter(Emitter &e, const target::Description &cpu,
                SparseTables &tables, const KernelLayout &kernel,
                const KernelCall &call)
      : e(e), cpu(cpu), tables(tables), kernel(kernel), op(kernel.op),
        call(call) {}
  void emit();

private:
  void emitConcat(tensor::ConcatOp concat);
  void quantizeOperands();
  std::set<int64_t> panelsOfBlocks(int64_t block, int64_t gates);
  Emitter::Values emitProducts(Int begin, Int panels);
  void emitBlock(Int begin, Int end);

  Emitter &e;
  const target::Description &cpu;
  SparseTables &tables;
  const KernelLayout &kernel;
  kern::KernelOp op;
  const KernelCall &call;
  /// The parts of `call.sums` that follow the staged results.
  Value quantized, sums;
};
} // namespace

void KernelEmitter::emitConcat(tensor::ConcatOp concat) {
  e.forLoop(0, call.rows, 1, [&](Int line) {
    TableLine row(e, kernel, call, line);
    int64_t start = 0;
    for (Value part : concat.getInputs()) {
      Int begin = max(call.firstChannel, start);
      Int end = min(call.endChannel, start + rnn::widthOf(part));
      e.ifThen(less(begin, end), [&] {
        for (size_t i = 0; i < kernel.from.size(); ++i)
          e.copyFloats(e.floatsAfter(row.destination(i), begin),
                       e.floatsAfter(row[part], begin - start), end - begin);
      });
      start += rnn::widthOf(part);
    }
  });
}

void KernelEmitter::quantizeOperands() {
  if (kernel.quantizedFloats == 0)
    return;
  e.forLoop(0, call.rows, 1, [&](Int line) {
    TableLine row(e, kernel, call, line);
    Value next = e.floatsAfter(quantized, line * kernel.quantizedFloats);
    for (kern::ContractOp product : kernel.products) {
      kern::WeightsType type = product.getWeights().getType();
      if (!type.roundsOperands())
        continue;
      for (Value operand : product.getInputs()) {
        if (type.isInteger())
          emitQuantize(e, row[operand], rnn::widthOf(operand), type.isWhole(),
                       next);
        else
          emitRoundToBfloats(e, row[operand], rnn::widthOf(operand), next);
        next = e.floatsAfter(next, floatsToQuantize(rnn::widthOf(operand)));
      }
    }
  });
}

/// All numbers of panels that a product can meet, in blocks of so many
/// channels.
std::set<int64_t> KernelEmitter::panelsOfBlocks(int64_t block, int64_t gates) {
  std::set<int64_t> counts;
  int64_t grain = int64_t(*op.getGrain());
  for (int64_t span = grain; span < kernel.width + panelWidth; span += grain)
    for (int64_t channels : {std::min(span, block), span % block})
      counts.insert(channels / panelWidth * gates);
  return counts;
}

/// Returns where each product's sums start.
Emitter::Values KernelEmitter::emitProducts(Int begin, Int panels) {
  Emitter::Values starts;
  Value operands = quantized, next = sums;
  for (kern::ContractOp contract : kernel.products) {
    kern::WeightsType type = contract.getWeights().getType();
    int64_t gates = type.getGates();
    Product product{
        .type = type,
        .tableStride = e(type.roundsOperands() ? kernel.quantizedFloats
                                               : kernel.tableStride()),
        .rows = call.rows,
        .panels = panels * gates,
        .weights =
            e.bytesAfter(call.shared.at(contract.getWeights()).data,
                         begin * (gates * type.getPanelBytes() / panelWidth)),
        .result = next};
    for (rnn::Window operand : contract.getInputs()) {
      if (type.roundsOperands()) {
        product.segments.push_back({operands, 0, operand.width});
        operands = e.floatsAfter(operands, floatsToQuantize(operand.width));
      } else {
        product.segments.push_back(
            {e.advance(call.table, e.pointerType(),
                       cast<BlockArgument>(operand.base).getArgNumber()),
             operand.offset, operand.width});
      }
    }
    starts.push_back(next);
    // oneDNN may round the rows up.
    next = e.floatsAfter(next,
                         (type.isForOneDnn() ? e(kernel.maxRows) : call.rows) *
                             product.panels * panelWidth);
    if (type.isForOneDnn()) {
      product.weights = call.shared.at(contract.getWeights()).data;
      emitOneDnnProduct(e, product, begin * gates, call.thread, next);
      continue;
    }
    product.prefetches = contract.getPrefetch();
    RegisterTiling tiling{*contract.getRegisters(), kernel.maxRows,
                          panelsOfBlocks(int64_t(*op.getFewRows()), gates),
                          panelsOfBlocks(int64_t(*op.getManyRows()), gates)};
    emitNativeProduct(e, cpu, product, tiling);
  }
  return starts;
}

static void storeResults(Lanes &lanes, const TableLine &row, Int channel) {
  auto results =
      llvm::map_to_vector(kern::KernelOp(row.kernel.op).getYielded(),
                          [&](Value value) { return lanes.compute(value); });
  for (auto [index, result] : llvm::enumerate(row.kernel.from))
    row.e.store(results[result], row.destination(index), channel);
}

void KernelEmitter::emitBlock(Int begin, Int end) {
  Int panels = divideUp(end - begin, panelWidth);
  Emitter::Values starts = emitProducts(begin, panels);
  e.forLoop(0, call.rows, 1, [&](Int line) {
    TableLine row(e, kernel, call, line);
    auto emitLanes = [&](Int channel, int64_t count) {
      Lanes lanes(cpu, row, tables, channel, count);
      for (auto [product, start] : llvm::zip(kernel.products, starts)) {
        Value gates = e.floatsAfter(
            start, (line * panels * panelWidth + channel - begin) *
                       product->getNumResults());
        for (OpResult sum : product->getResults())
          lanes.bind(sum,
                     e.floatsAfter(gates, sum.getResultNumber() * panelWidth));
      }
      storeResults(lanes, row, channel);
    };
    // The last few channels get narrower vectors, so no buffer needs padding.
    int64_t rest = kernel.width % panelWidth, whole = kernel.width - rest;
    if (whole > 0)
      e.forLoop(begin, min(end, whole), panelWidth,
                [&](Int channel) { emitLanes(channel, panelWidth); });
    if (rest > 0)
      e.ifThen(less(whole, end), [&] { emitLanes(e(whole), rest); });
  });
}

void KernelEmitter::emit() {
  if (kernel.nest)
    return emitNestKernel(e, cpu, kernel, call);
  if (auto concat = op.getYielded()[0].getDefiningOp<tensor::ConcatOp>())
    return emitConcat(concat);
  quantized = e.floatsAfter(call.sums, call.rows * kernel.stagedFloats);
  sums = e.floatsAfter(quantized, call.rows * kernel.quantizedFloats);
  emitStagedOps(e, kernel, call);
  quantizeOperands();
  int64_t few = int64_t(*op.getFewRows()), many = int64_t(*op.getManyRows());
  if (std::min(few, many) >= kernel.width)
    return emitBlock(call.firstChannel, call.endChannel);
  // oneDNN's primitives are made for one width.
  if (llvm::any_of(kernel.products, [](kern::ContractOp product) {
        return product.getWeights().getType().isForOneDnn();
      }))
    few = many;
  Value manyRows = less(kernel.tileRows, call.rows);
  Int block = e.choose(manyRows, many, few),
      span = call.endChannel - call.firstChannel;
  Int last =
      e.choose(manyRows, (span - 1) / many * many, (span - 1) / few * few);
  e.forLoop(0, span, block, [&](Int offset) {
    Int begin =
        call.firstChannel + e.choose(call.backwards, last - offset, offset);
    emitBlock(begin, min(begin + block, call.endChannel));
  });
}

/// The parts of `call` that its function takes, in order.
static SmallVector<Value *> argumentsOf(kern::KernelOp op, KernelCall &call) {
  SmallVector<Value *> values = {&call.rows.value,
                                 &call.firstChannel.value,
                                 &call.endChannel.value,
                                 &call.thread.value,
                                 &call.backwards,
                                 &call.table,
                                 &call.sums,
                                 &call.context,
                                 &call.pool};
  for (Value argument : op.getSharedArguments()) {
    BoundTensor &tensor = call.shared.find(argument)->second;
    values.push_back(&tensor.data);
    for (Int &extent : tensor.shape)
      values.push_back(&extent.value);
  }
  return values;
}

void KernelFunctions::call(Emitter &e, const KernelLayout &kernel,
                           const KernelCall &call) {
  kern::KernelOp op = kernel.op;
  KernelCall inner = call;
  SmallVector<Value *> parameters = argumentsOf(op, inner);
  Emitter::Values arguments(llvm::make_pointee_range(parameters));
  std::vector<int64_t> writes(kernel.from.begin(), kernel.from.end());
  if (kernel.nest)
    for (Value result : op.getYielded())
      writes.push_back(
          int64_t(kernel.nest->homeWrites.lookup_or(result, writes.size())));
  func::FuncOp &function = functions[{op, writes}];
  if (!function)
    function = e.definePrivate(
        "kernel", ValueRange(arguments).getTypes(), [&](ValueRange given) {
          for (auto [parameter, value] : llvm::zip(parameters, given))
            *parameter = value;
          if (kernel.maxRows == 1)
            inner.rows = e(1);
          if (int64_t(*op.getGrain()) >= kernel.width)
            std::tie(inner.firstChannel, inner.endChannel) =
                std::pair(e(0), e(kernel.width));
          KernelEmitter(e, cpu, tables, kernel, inner).emit();
        });
  func::CallOp::create(e, function, arguments);
}

void KernelFunctions::emitInline(const TableLine &row) {
  Emitter &e = row.e;
  kern::KernelOp op = row.kernel.op;
  int64_t width = row.kernel.width, block = int64_t(*op.getManyRows()),
          rest = width % block;
  // A short rest joins the block before it, whose instructions hide its own.
  if (int64_t(*op.getGrain()) >= width && rest > 0 && rest <= panelWidth / 2 &&
      rest < width)
    rest += block;
  auto emitLanes = [&](Int channel, int64_t count) {
    Lanes lanes(cpu, row, tables, channel, count);
    storeResults(lanes, row, channel);
  };
  int64_t whole = width - rest;
  if (whole > 0)
    e.forLoop(row.call.firstChannel, min(row.call.endChannel, whole), block,
              [&](Int channel) { emitLanes(channel, block); });
  if (rest > 0)
    e.ifThen(less(whole, row.call.endChannel),
             [&] { emitLanes(e(whole), rest); });
}

#include "Product.h"
#include "Bfloat.h"
#include "Int8.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

static Value rowOf(Emitter &e, const Product &product, const Segment &segment,
                   Int row) {
  if (product.type.roundsOperands())
    return e.floatsAfter(segment.pointers, row * product.tableStride);
  return e.floatsAfter(
      e.load(e.pointerType(), segment.pointers, row * product.tableStride),
      segment.offset);
}

namespace {
/// Some rows times some panels, with all their sums in registers.
class RegisterTile {
public:
  RegisterTile(Emitter &e, const target::Description &cpu,
               const Product &product, int64_t rows, int64_t panels)
      : e(e), cpu(cpu), product(product), isInteger(product.type.isInteger()),
        rows(rows), lanes(isInteger ? cpu.pairLanes()
                          : product.type.getElementType().isF16() && rows <= 2
                              ? cpu.widenedLanes()
                              : cpu.lanes()),
        columns(panels * panelWidth / lanes),
        type(VectorType::get(lanes, e.getF32Type())) {}
  void emit(Int firstRow, Int firstPanel);

private:
  Value columnAt(Value line, int64_t column, int64_t laneBytes);
  Value loadWeights(Value line, int64_t column, bool isSecond);
  Value rescale(Value sum, Value operand, int64_t depth, Value trailer);
  Value loadOperand(const Segment &segment, Value row, Int k);
  void prefetchAfter(Value line);
  Value multiplyAdd(Value left, Value right, Value sum);
  Emitter::Values addLine(const Segment &segment, ValueRange operands,
                          Value line, Int k, bool isSecond, ValueRange sums);
  Emitter::Values accumulate(const Segment &segment, ValueRange operands,
                             Value weights, ValueRange sums);

  Emitter &e;
  const target::Description &cpu;
  const Product &product;
  bool isInteger;
  int64_t rows, lanes, columns;
  VectorType type;
};
} // namespace

Value RegisterTile::columnAt(Value line, int64_t column, int64_t laneBytes) {
  int64_t lane = column * lanes;
  return e.bytesAfter(line, lane / panelWidth * product.type.getPanelBytes() +
                                lane % panelWidth * laneBytes);
}

Value RegisterTile::loadWeights(Value line, int64_t column, bool isSecond) {
  Type element = product.type.getElementType();
  if (isInteger)
    return loadWeightPairs(e, lanes, columnAt(line, column, 2),
                           product.type.isWhole());
  if (element.isF16())
    return arith::ExtFOp::create(
        e, type, e.load(type.clone(element), columnAt(line, column, 2)));
  if (element.isBF16() && !product.type.roundsOperands())
    return loadWidenedBfloats(e, lanes, columnAt(line, column, 4), isSecond);
  return e.load(type, columnAt(line, column, 4));
}

Value RegisterTile::loadOperand(const Segment &segment, Value row, Int k) {
  if (product.type.roundsOperands())
    return loadOperandPair(e, lanes, row, k);
  return vector::BroadcastOp::create(
      e, type, e.load(e.getF32Type(), row, k * segment.stride));
}

Value RegisterTile::multiplyAdd(Value left, Value right, Value sum) {
  if (isInteger)
    return addPairProducts(e, cpu, left, right, sum);
  if (product.type.roundsOperands())
    return addBfloatProducts(e, cpu, left, right, sum);
  return vector::FMAOp::create(e, left, right, sum);
}

Emitter::Values RegisterTile::addLine(const Segment &segment,
                                      ValueRange operands, Value line, Int k,
                                      bool isSecond, ValueRange sums) {
  Emitter::Values next(sums), left(rows), right(columns);
  // The shorter side stays in registers while the longer streams past.
  for (int64_t i = 0; i < rows * columns; ++i) {
    int64_t row = rows > columns ? i / columns : i % rows;
    int64_t column = rows > columns ? i % columns : i / rows;
    if (!right[column])
      right[column] = loadWeights(line, column, isSecond);
    if (!left[row])
      left[row] = loadOperand(segment, operands[row], k);
    Value &sum = next[row * columns + column];
    sum = multiplyAdd(left[row], right[column], sum);
  }
  return next;
}

/// A tall tile has so many instructions to a line that the processor does not
/// reach the next loads in time.
void RegisterTile::prefetchAfter(Value line) {
  constexpr int64_t linesAhead = 8;
  for (int64_t panel = 0; panel < columns * lanes / panelWidth; ++panel)
    e.prefetchFloats(e.bytesAfter(line, panel * product.type.getPanelBytes() +
                                            linesAhead * cacheLine),
                     1, /*forWriting=*/false);
}

Emitter::Values RegisterTile::accumulate(const Segment &segment,
                                         ValueRange operands, Value weights,
                                         ValueRange sums) {
  kern::WeightsType stored = product.type;
  constexpr int64_t fewestRows = 5;
  bool prefetches = product.prefetches && rows >= fewestRows;
  // One instruction takes a pair, or else each half is widened by itself.
  bool widensPairs = stored.hasPairs() && !stored.roundsOperands();
  auto lineAt = [&](Int k) {
    return e.bytesAfter(weights, k * (panelWidth * stored.getElementBytes() *
                                      (stored.hasPairs() ? 2 : 1)));
  };
  auto add = [&](Int k, ValueRange carried) {
    Value line = lineAt(k);
    if (prefetches)
      prefetchAfter(line);
    if (!widensPairs)
      return addLine(segment, operands, line, k, false, carried);
    return addLine(segment, operands, line, 2 * k + 1, true,
                   addLine(segment, operands, line, 2 * k, false, carried));
  };
  Int depth = product.usedDepth ? e.toInt(product.usedDepth) : e(segment.depth);
  Int lines = widensPairs         ? depth / 2
              : stored.hasPairs() ? divideUp(depth, 2)
                                  : depth;
  Emitter::Values totals =
      e.forLoop(0, lines, 1, sums, add, /*unroll=*/widensPairs ? 1 : 2);
  if (widensPairs && segment.depth % 2 != 0)
    return addLine(segment, operands, lineAt(lines), depth - 1, false, totals);
  return totals;
}

/// `trailer` is what follows the weights of the sum's lanes.
Value RegisterTile::rescale(Value sum, Value operand, int64_t depth,
                            Value trailer) {
  Value scale =
      vector::BroadcastOp::create(e, type, loadOperandScale(e, operand, depth));
  if (product.type.isWhole()) {
    Value operandSum = vector::BroadcastOp::create(
        e, sum.getType(), loadOperandSum(e, operand, depth));
    sum = arith::AddIOp::create(
        e, sum,
        arith::MulIOp::create(e, e.load(sum.getType(), trailer), operandSum));
  } else {
    scale = arith::MulFOp::create(e, e.load(type, trailer), scale);
  }
  return arith::MulFOp::create(e, arith::SIToFPOp::create(e, type, sum), scale);
}

void RegisterTile::emit(Int firstRow, Int firstPanel) {
  auto store = [&](int64_t i, Value sum, bool adds) {
    Value place = e.floatsAfter(
        product.result,
        ((firstRow + i / columns) * product.panels + firstPanel) * panelWidth +
            i % columns * lanes);
    e.store(adds ? arith::AddFOp::create(e, sum, e.load(type, place)) : sum,
            place);
  };
  Value weights =
      e.bytesAfter(product.weights, firstPanel * product.type.getPanelBytes());
  Value zero = arith::ConstantOp::create(
      e, e.getZeroAttr(isInteger ? type.clone(e.getI32Type()) : type));
  Emitter::Values sums(rows * columns, zero);
  for (auto [index, segment] : llvm::enumerate(product.segments)) {
    Emitter::Values operands;
    for (int64_t row = 0; row < rows; ++row)
      operands.push_back(rowOf(e, product, segment, firstRow + row));
    sums = accumulate(segment, operands, weights, sums);
    weights =
        e.bytesAfter(weights, product.type.getSegmentBytes(segment.depth));
    // Integer sums have scales of their own in each segment.
    for (int64_t i = 0; isInteger && i < rows * columns; ++i)
      store(i,
            rescale(
                std::exchange(sums[i], zero), operands[i / columns],
                segment.depth,
                columnAt(e.floatsAfter(weights, -panelWidth), i % columns, 4)),
            index > 0);
  }
  for (int64_t i = 0; !isInteger && i < rows * columns; ++i)
    store(i, sums[i], bool(product.usedDepth));
}

/// The widths of the tiles of so many rows that some product needs. The widest
/// that fit cover the panels first, and narrower ones the rest.
static SmallVector<int64_t> widthsInUse(const RegisterTiling &tiling,
                                        int64_t rows) {
  std::set<int64_t> strips = tiling.panelsForFewRows;
  int64_t tallest = std::ssize(tiling.registers),
          group = tiling.registers.back();
  if (tiling.maxRows > tallest && 2 * rows >= tallest)
    for (int64_t panels : tiling.panelsForManyRows)
      strips.insert({std::min(panels, group), panels % group});
  SmallVector<int64_t> widths;
  for (int64_t width = tiling.registers[rows - 1]; width > 0;
       width = rows == 1 ? width - 1 : width / 2) {
    if (*strips.rbegin() < width)
      continue;
    widths.push_back(width);
    std::set<int64_t> rests;
    for (int64_t panels : strips)
      rests.insert(panels % width);
    strips = rests;
  }
  return widths;
}

static void emitStrip(Emitter &e, const target::Description &cpu,
                      const Product &product, const RegisterTiling &tiling,
                      Int firstRow, int64_t rows, Int begin, Int end) {
  for (int64_t width : widthsInUse(tiling, rows)) {
    Int stop = end - (end - begin) % width;
    e.forLoop(begin, stop, width, [&](Int panel) {
      RegisterTile(e, cpu, product, rows, width).emit(firstRow, panel);
    });
    begin = stop;
  }
}

static void emitProductBody(Emitter &e, const target::Description &cpu,
                            const Product &product,
                            const RegisterTiling &tiling) {
  int64_t tallest = std::min(std::ssize(tiling.registers), tiling.maxRows);
  Int numTiles =
      tiling.maxRows > tallest ? divideUp(product.rows, tallest) : e(1);
  // With many rows, a few panels stay in the cache while all rows pass them.
  Int group = e.choose(less(1, numTiles), tiling.registers[tallest - 1],
                       product.panels);
  // Tiles of even height: eight rows are 4 + 4, since 6 + 2 would stall.
  auto narrow = [&](Int value) -> Value {
    return arith::TruncIOp::create(e, e.getI32Type(), value);
  };
  Int shortest = e.toInt(
      e.createOrFold<arith::DivUIOp>(narrow(product.rows), narrow(numTiles)));
  Int numTaller = product.rows - shortest * numTiles;
  e.forLoop(0, product.panels, group, [&](Int begin) {
    Int end = min(begin + group, product.panels);
    e.forLoop(0, numTiles, 1, [&](Int tile) {
      Int firstRow = tile * shortest + min(tile, numTaller);
      Int height = shortest + e.choose(less(tile, numTaller), 1, 0);
      auto dispatch = [&](int64_t rows, auto &self) -> void {
        auto strip = [&] {
          emitStrip(e, cpu, product, tiling, firstRow, rows, begin, end);
        };
        if (rows == tallest)
          strip();
        else
          e.ifThen(equal(height, rows), strip, [&] { self(rows + 1, self); });
      };
      dispatch(1, dispatch);
    });
  });
}

void cpu::emitNativeProduct(Emitter &e, const target::Description &cpu,
                            const Product &product,
                            const RegisterTiling &tiling) {
  // All that differs between products of one depth is an argument.
  Emitter::Values arguments = {product.tableStride, product.rows,
                               product.panels, product.weights, product.result};
  size_t firstSegment = arguments.size();
  for (const Segment &segment : product.segments)
    arguments.push_back(segment.pointers);
  e.outline("product", arguments, [&](ValueRange given) {
    Product inner{product.type,      product.segments,  e.toInt(given[0]),
                  e.toInt(given[1]), e.toInt(given[2]), given[3],
                  given[4],          product.usedDepth, product.prefetches};
    for (auto [segment, pointers] :
         llvm::zip(inner.segments, given.drop_front(firstSegment)))
      segment.pointers = pointers;
    emitProductBody(e, cpu, inner, tiling);
  });
}

void cpu::emitOneDnnProduct(Emitter &e, const Product &product, Int firstColumn,
                            Int thread, Value staging) {
  e.forLoop(0, product.rows, 1, [&](Int row) {
    Int column = row * product.type.getDepth();
    for (const Segment &segment : product.segments) {
      e.copyFloats(e.floatsAfter(staging, column),
                   rowOf(e, product, segment, row), segment.depth);
      column = column + segment.depth;
    }
  });
  e.callExternal("rnnc_onednn_product", {product.weights, thread, product.rows,
                                         firstColumn, staging, product.result});
}

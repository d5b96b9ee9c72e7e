#include "Product.h"
#include "Int8.h"

#include "Gates.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::codegen;

int64_t Product::depth() const {
  int64_t sum = 0;
  for (const Segment &segment : segments)
    sum += segment.depth;
  return sum;
}

int64_t Product::panelBytes() const {
  int64_t sum = 0;
  for (const Segment &segment : segments)
    sum += segmentBytes(segment.depth, weightBytes);
  return sum;
}

/// Three quarters of the registers accumulate; the rest hold operands.
static int64_t panelsInRegisters(const LowerSystemsPassOptions &target) {
  return std::max<int64_t>(1, target.vectorRegisters * 3 / 4 *
                                  target.vectorLanes / panelWidth);
}

int64_t codegen::registerRows(const LowerSystemsPassOptions &target) {
  return std::min<int64_t>(6, panelsInRegisters(target));
}

static int64_t widestTile(const LowerSystemsPassOptions &target, int64_t rows) {
  return llvm::bit_floor<uint64_t>(
      std::min<int64_t>(4, panelsInRegisters(target) / rows));
}

static Value rowOf(Emitter &e, const Product &product, const Segment &segment,
                   Int row) {
  if (product.weightBytes == 1)
    return e.floatsAfter(segment.pointers, row * product.tableStride);
  return e.floatsAfter(
      e.load(e.pointerType(), segment.pointers, row * product.tableStride),
      segment.offset);
}

namespace {
/// Some rows times some panels, with all their sums in registers.
class RegisterTile {
public:
  RegisterTile(Emitter &e, const LowerSystemsPassOptions &target,
               const Product &product, int64_t rows, int64_t panels)
      : e(e), product(product), isInteger(product.weightBytes == 1), rows(rows),
        lanes(product.weightBytes == 2 && rows <= 2 ? target.widenedLanes
                                                    : target.vectorLanes),
        columns(panels * panelWidth / lanes),
        type(VectorType::get(lanes, e.getF32Type())) {}
  void emit(Int firstRow, Int firstPanel);

private:
  Value columnAt(Value line, int64_t column, int64_t laneBytes);
  Value loadWeights(Value line, int64_t column);
  Value loadOperand(const Segment &segment, Value row, Int k);
  Emitter::Values accumulate(const Segment &segment, ValueRange operands,
                             Value weights, ValueRange sums);

  Emitter &e;
  const Product &product;
  bool isInteger;
  int64_t rows, lanes, columns;
  VectorType type;
};
} // namespace

Value RegisterTile::columnAt(Value line, int64_t column, int64_t laneBytes) {
  int64_t lane = column * lanes;
  return e.bytesAfter(line, lane / panelWidth * product.panelBytes() +
                                lane % panelWidth * laneBytes);
}

Value RegisterTile::loadWeights(Value line, int64_t column) {
  if (product.weightBytes == 4)
    return e.load(type, columnAt(line, column, 4));
  if (isInteger)
    return loadWeightPairs(e, lanes, columnAt(line, column, 2));
  return arith::ExtFOp::create(
      e, type, e.load(type.clone(e.getF16Type()), columnAt(line, column, 2)));
}

Value RegisterTile::loadOperand(const Segment &segment, Value row, Int k) {
  if (isInteger)
    return loadOperandPair(e, lanes, row, k);
  return vector::BroadcastOp::create(
      e, type, e.load(e.getF32Type(), row, k * segment.stride));
}

Emitter::Values RegisterTile::accumulate(const Segment &segment,
                                         ValueRange operands, Value weights,
                                         ValueRange sums) {
  auto addLine = [&](Int k, ValueRange carried) {
    Emitter::Values next(carried), left(rows), right(columns);
    Value line = e.bytesAfter(
        weights, k * (panelWidth * std::max(product.weightBytes, 2)));
    // The shorter side stays in registers while the longer streams past.
    for (int64_t i = 0; i < rows * columns; ++i) {
      int64_t row = rows > columns ? i / columns : i % rows;
      int64_t column = rows > columns ? i % columns : i / rows;
      if (!right[column])
        right[column] = loadWeights(line, column);
      if (!left[row])
        left[row] = loadOperand(segment, operands[row], k);
      Value &sum = next[row * columns + column];
      sum = isInteger ? addPairProducts(e, left[row], right[column], sum)
                      : vector::FMAOp::create(e, left[row], right[column], sum);
    }
    return next;
  };
  Int lines = product.usedDepth ? e.toInt(product.usedDepth) : e(segment.depth);
  return e.forLoop(0, isInteger ? divideUp(lines, 2) : lines, 1, sums, addLine,
                   /*unroll=*/2);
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
      e.bytesAfter(product.weights, firstPanel * product.panelBytes());
  Value zero = arith::ConstantOp::create(
      e, e.getZeroAttr(isInteger ? type.clone(e.getI32Type()) : type));
  Emitter::Values sums(rows * columns, zero);
  for (auto [index, segment] : llvm::enumerate(product.segments)) {
    Emitter::Values operands;
    for (int64_t row = 0; row < rows; ++row)
      operands.push_back(rowOf(e, product, segment, firstRow + row));
    sums = accumulate(segment, operands, weights, sums);
    weights =
        e.bytesAfter(weights, segmentBytes(segment.depth, product.weightBytes));
    // Integer sums have scales of their own in each segment.
    for (int64_t i = 0; isInteger && i < rows * columns; ++i) {
      Value scale = arith::MulFOp::create(
          e,
          e.load(type,
                 columnAt(e.floatsAfter(weights, -panelWidth), i % columns, 4)),
          vector::BroadcastOp::create(
              e, type,
              loadOperandScale(e, operands[i / columns], segment.depth)));
      Value sum =
          arith::SIToFPOp::create(e, type, std::exchange(sums[i], zero));
      store(i, arith::MulFOp::create(e, sum, scale), index > 0);
    }
  }
  for (int64_t i = 0; !isInteger && i < rows * columns; ++i)
    store(i, sums[i], bool(product.usedDepth));
}

/// Covers some panels with the widest tiles that fit, then with narrower ones.
static void emitStrip(Emitter &e, const LowerSystemsPassOptions &target,
                      const Product &product, Int firstRow, int64_t rows,
                      Int begin, Int end) {
  for (int64_t width = widestTile(target, rows); width > 0;
       width = rows == 1 ? width - 1 : width / 2) {
    Int stop = end - (end - begin) % width;
    e.forLoop(begin, stop, width, [&](Int panel) {
      RegisterTile(e, target, product, rows, width).emit(firstRow, panel);
    });
    begin = stop;
  }
}

static void emitProductBody(Emitter &e, const LowerSystemsPassOptions &target,
                            const Product &product) {
  int64_t tallest = std::min(registerRows(target), product.maxRows);
  Int numTiles =
      product.maxRows > tallest ? divideUp(product.rows, tallest) : e(1);
  // With many rows, a few panels stay in the cache while all rows pass them.
  Int group =
      e.choose(less(1, numTiles), widestTile(target, tallest), product.panels);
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
          emitStrip(e, target, product, firstRow, rows, begin, end);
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

void codegen::emitNativeProduct(Emitter &e,
                                const LowerSystemsPassOptions &target,
                                const Product &product) {
  // All that differs between products of one depth is an argument.
  Emitter::Values arguments = {product.tableStride, product.rows,
                               product.panels, product.weights, product.result};
  size_t firstSegment = arguments.size();
  for (const Segment &segment : product.segments)
    arguments.push_back(segment.pointers);
  e.outline("product", arguments, [&](ValueRange given) {
    Product inner{product.segments,  e.toInt(given[0]),   e.toInt(given[1]),
                  e.toInt(given[2]), product.maxRows,     given[3],
                  given[4],          product.weightBytes, product.usedDepth};
    for (auto [segment, pointers] :
         llvm::zip(inner.segments, given.drop_front(firstSegment)))
      segment.pointers = pointers;
    emitProductBody(e, target, inner);
  });
}

void codegen::emitOneDnnProduct(Emitter &e, const Product &product,
                                Value context, Value staging) {
  e.forLoop(0, product.rows, 1, [&](Int row) {
    Int column = row * product.depth();
    for (const Segment &segment : product.segments) {
      e.copyFloats(e.floatsAfter(staging, column),
                   rowOf(e, product, segment, row), segment.depth);
      column = column + segment.depth;
    }
  });
  e.callExternal("rnnc_onednn_product",
                 {context, product.rows, product.panels * panelWidth,
                  e(product.depth()), staging, product.weights,
                  product.result});
}

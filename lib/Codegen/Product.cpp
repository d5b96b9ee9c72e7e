#include "Product.h"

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
  return e.floatsAfter(
      e.load(e.pointerType(), segment.pointers, row * product.tableStride),
      segment.offset);
}

static Value loadWeights(Emitter &e, VectorType type, int weightBytes,
                         Value pointer) {
  if (weightBytes == 4)
    return e.load(type, pointer);
  if (weightBytes == 2)
    return arith::ExtFOp::create(e, type,
                                 e.load(type.clone(e.getF16Type()), pointer));
  return arith::SIToFPOp::create(e, type,
                                 e.load(type.clone(e.getI8Type()), pointer));
}

static void emitRegisterTile(Emitter &e, const LowerSystemsPassOptions &target,
                             const Product &product, Int firstRow, int64_t rows,
                             Int firstPanel, int64_t panels) {
  int64_t lanes = target.vectorLanes, perPanel = panelWidth / lanes,
          columns = panels * perPanel;
  int64_t panelSize = panelBytes(product.depth(), product.weightBytes),
          lineSize = panelWidth * product.weightBytes;
  auto type = VectorType::get(lanes, e.getF32Type());
  auto columnAt = [&](Value line, int64_t column, int64_t elementBytes) {
    return e.bytesAfter(line, column / perPanel * panelSize +
                                  column % perPanel * lanes * elementBytes);
  };
  auto resultAt = [&](int64_t i) {
    return e.floatsAfter(
        product.result,
        ((firstRow + i / columns) * product.panels + firstPanel) * panelWidth +
            i % columns * lanes);
  };
  Value weights = e.bytesAfter(product.weights, firstPanel * panelSize);
  Emitter::Values sums(rows * columns,
                       arith::ConstantOp::create(e, e.getZeroAttr(type)));
  for (const Segment &segment : product.segments) {
    Emitter::Values pointers;
    for (int64_t row = 0; row < rows; ++row)
      pointers.push_back(rowOf(e, product, segment, firstRow + row));
    auto accumulate = [&](Int k, ValueRange carried) {
      Emitter::Values next(carried), left(rows), right(columns);
      Value line = e.bytesAfter(weights, k * lineSize);
      // The shorter side stays in registers while the longer streams past.
      for (int64_t i = 0; i < rows * columns; ++i) {
        int64_t row = rows > columns ? i / columns : i % rows;
        int64_t column = rows > columns ? i % columns : i / rows;
        if (!right[column])
          right[column] =
              loadWeights(e, type, product.weightBytes,
                          columnAt(line, column, product.weightBytes));
        if (!left[row])
          left[row] = vector::BroadcastOp::create(
              e, type,
              e.load(e.getF32Type(), pointers[row], k * segment.stride));
        Value &sum = next[row * columns + column];
        sum = vector::FMAOp::create(e, left[row], right[column], sum);
      }
      return next;
    };
    sums = e.forLoop(
        0, product.usedDepth ? e.toInt(product.usedDepth) : e(segment.depth), 1,
        sums, accumulate, /*unroll=*/2);
    weights = e.bytesAfter(weights, segment.depth * lineSize);
  }
  for (int64_t i = 0; i < rows * columns; ++i) {
    if (product.weightBytes == 1)
      sums[i] = arith::MulFOp::create(
          e, sums[i], e.load(type, columnAt(weights, i % columns, 4)));
    if (product.usedDepth)
      sums[i] = arith::AddFOp::create(e, sums[i], e.load(type, resultAt(i)));
    e.store(sums[i], resultAt(i));
  }
}

/// Covers some panels with the widest tiles that fit, then with narrower ones.
static void emitStrip(Emitter &e, const LowerSystemsPassOptions &target,
                      const Product &product, Int firstRow, int64_t rows,
                      Int begin, Int end) {
  for (int64_t width = widestTile(target, rows); width > 0;
       width = rows == 1 ? width - 1 : width / 2) {
    Int stop = end - (end - begin) % width;
    e.forLoop(begin, stop, width, [&](Int panel) {
      emitRegisterTile(e, target, product, firstRow, rows, panel, width);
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

#include "LinalgBody.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

static Type withLanes(Type type, int64_t lanes) {
  return lanes == 1 ? type : VectorType::get(lanes, type);
}

LinalgBody::Key LinalgBody::keyOf(Value value, const Cell &cell) const {
  SmallVector<int64_t> offsets = cell.offsets;
  LinalgNest::Loops loops = nest.loopsOf(value);
  for (auto [loop, offset] : llvm::enumerate(offsets))
    offset *= loops[loop];
  return {value.getAsOpaquePointer(), offsets, cell.lanes};
}

LinalgBody::Cell LinalgBody::laneOf(const Cell &cell, int64_t lane) const {
  Cell one{cell.offsets};
  if (lane > 0)
    one.offsets[*plan.vectorLoop] += lane;
  return one;
}

void LinalgBody::set(Value value, const Cell &cell, Value known) {
  values[keyOf(value, cell)] = known;
}

Value LinalgBody::get(Value value, const Cell &cell) {
  Value &known = values[keyOf(value, cell)];
  if (!known)
    known = compute(value, cell);
  return known;
}

Value LinalgBody::addressAt(Value element, ArrayRef<Int> indices) {
  const LinalgNest::Buffer &buffer = nest.buffers.at(nest.memrefOf(element));
  Int place = e(0);
  for (auto [index, stride] : llvm::zip(indices, buffer.strides))
    place = place + index * stride;
  return e.advance(buffer.first, buffer.stored, place);
}

/// Cells that lie a fixed distance apart share the rest of their address.
Value LinalgBody::addressOf(Value element, Cell cell) {
  int64_t distance = 0;
  for (auto [loop, offset] : llvm::enumerate(cell.offsets))
    if (std::optional<int64_t> stride =
            offset ? nest.strideOf(element, loop) : std::nullopt)
      distance += *stride * std::exchange(offset, 0);
  cell.lanes = 1;
  const LinalgNest::Buffer &buffer = nest.buffers.at(nest.memrefOf(element));
  Value &base = addresses[keyOf(element, cell)];
  if (!base) {
    SmallVector<Int> indices;
    if (auto load = element.getDefiningOp<memref::LoadOp>()) {
      for (Value index : load.getIndices())
        indices.push_back(e.toInt(get(index, cell)));
    } else {
      SmallVector<Int> loops;
      for (auto [first, offset] : llvm::zip(origin, cell.offsets))
        loops.push_back(first + offset);
      unsigned operand = cast<BlockArgument>(element).getArgNumber();
      for (AffineExpr index :
           nest.op.getMatchingIndexingMap(&nest.op->getOpOperand(operand))
               .getResults())
        indices.push_back(e.evaluate(index, loops, {}));
    }
    base = addressAt(element, indices);
  }
  return e.advance(base, buffer.stored, distance);
}

/// Loads the cell with its neighbours along the turned loop, and transposes
/// them. Null unless the tile has whole squares here.
Value LinalgBody::loadSquares(Value element, Cell cell) {
  constexpr int64_t side = LinalgPlan::squareSide;
  if (!plan.turnedLoop || !element.getType().isF32() ||
      cell.lanes % side != 0 || nest.strideOf(element, *plan.turnedLoop) != 1 ||
      nest.strideOf(element, *plan.vectorLoop) == 1)
    return nullptr;
  int64_t &offset = cell.offsets[*plan.turnedLoop], own = offset % side;
  offset -= own;
  if (offset + side > sizes[*plan.turnedLoop])
    return nullptr;
  SmallVector<Value> rows;
  for (int64_t row = 0; row < side; ++row) {
    Value whole = arith::ConstantOp::create(
        e, e.getZeroAttr(withLanes(element.getType(), cell.lanes)));
    for (int64_t first = 0; first < cell.lanes; first += side)
      whole = vector::InsertStridedSliceOp::create(
          e,
          e.load(withLanes(element.getType(), side),
                 addressOf(element, laneOf(cell, first + row))),
          whole, first, 1);
    rows.push_back(whole);
  }
  auto interleave = [&](Value a, Value b, int64_t half) -> Value {
    auto mask = llvm::map_to_vector(llvm::seq(cell.lanes), [&](int64_t lane) {
      return lane / side * side + half * side / 2 + lane % side / 2 +
             lane % 2 * cell.lanes;
    });
    return vector::ShuffleOp::create(e, a, b, mask);
  };
  for (int round = 0; round < 2; ++round)
    rows = {interleave(rows[0], rows[2], 0), interleave(rows[0], rows[2], 1),
            interleave(rows[1], rows[3], 0), interleave(rows[1], rows[3], 1)};
  for (Value row : rows) {
    set(element, cell, row);
    ++offset;
  }
  return rows[own];
}

Value LinalgBody::load(Value element, const Cell &cell) {
  if (Value turned = loadSquares(element, cell))
    return turned;
  Type type = withLanes(element.getType(), cell.lanes);
  if (cell.lanes > 1 && nest.strideOf(element, *plan.vectorLoop) != 1)
    return vector::FromElementsOp::create(
        e, type, llvm::map_to_vector(llvm::seq(cell.lanes), [&](int64_t lane) {
          return load(element, laneOf(cell, lane));
        }));
  Type stored =
      withLanes(nest.buffers.at(nest.memrefOf(element)).stored, cell.lanes);
  Value loaded = e.load(stored, addressOf(element, cell));
  if (stored == type)
    return loaded;
  return arith::CmpIOp::create(
      e, arith::CmpIPredicate::ne, loaded,
      arith::ConstantOp::create(e, e.getZeroAttr(stored)));
}

static bool implies(Value test, Value other) {
  auto both = test.getDefiningOp<arith::AndIOp>();
  return test == other || (both && (implies(both.getLhs(), other) ||
                                    implies(both.getRhs(), other)));
}

/// Choosing between two addresses costs less than a mask for each vector.
Value LinalgBody::loadOrFill(arith::SelectOp choice, memref::LoadOp read,
                             const Cell &cell) {
  Cell first{cell.offsets};
  int64_t offset = std::exchange(first.offsets[*plan.vectorLoop], 0);
  Value &base = addresses[keyOf(choice, first)];
  if (!base) {
    SmallVector<Int> indices;
    for (Value index : read.getIndices()) {
      // An address that is not chosen may lie outside the buffer.
      if (auto clamp = index.getDefiningOp<arith::SelectOp>();
          clamp && implies(choice.getCondition(), clamp.getCondition()))
        index = clamp.getTrueValue();
      indices.push_back(e.toInt(get(index, first)));
    }
    TypedAttr filler;
    matchPattern(choice.getFalseValue(), m_Constant(&filler));
    base = e.select(get(choice.getCondition(), first), addressAt(read, indices),
                    e.repeated(filler, plan.steps[*plan.vectorLoop]));
  }
  return e.load(withLanes(read.getType(), cell.lanes), base, offset);
}

void LinalgBody::store(Value element, const Cell &cell, Value value) {
  if (cell.lanes > 1 && nest.strideOf(element, *plan.vectorLoop) != 1) {
    for (int64_t lane = 0; lane < cell.lanes; ++lane)
      store(element, laneOf(cell, lane),
            vector::ExtractOp::create(e, value, lane));
    return;
  }
  Type stored =
      withLanes(nest.buffers.at(nest.memrefOf(element)).stored, cell.lanes);
  if (stored != value.getType())
    value = arith::ExtUIOp::create(e, stored, value);
  e.store(value, addressOf(element, cell));
}

Value LinalgBody::laneByLane(Value value, const Cell &cell) {
  auto type = VectorType::get(cell.lanes, value.getType());
  if (std::optional<int64_t> slope = nest.slopeOf(value, *plan.vectorLoop)) {
    auto rises = llvm::map_to_vector(llvm::seq(cell.lanes), [&](int64_t lane) {
      return APInt(64, *slope * lane, /*isSigned=*/true);
    });
    return arith::AddIOp::create(
        e, vector::BroadcastOp::create(e, type, get(value, laneOf(cell, 0))),
        arith::ConstantOp::create(e, DenseElementsAttr::get(type, rises)));
  }
  return vector::FromElementsOp::create(
      e, type, llvm::map_to_vector(llvm::seq(cell.lanes), [&](int64_t lane) {
        return get(value, laneOf(cell, lane));
      }));
}

Value LinalgBody::compute(Value value, const Cell &cell) {
  Type type = withLanes(value.getType(), cell.lanes);
  if (cell.lanes > 1 && !nest.loopsOf(value)[*plan.vectorLoop])
    return e.createOrFold<vector::BroadcastOp>(type,
                                               get(value, laneOf(cell, 0)));
  if (value.getParentBlock() != nest.op.getBlock())
    return value;
  if (nest.memrefOf(value))
    return load(value, cell);
  Operation *op = value.getDefiningOp();
  if (!op)
    return nest.op->getOperand(cast<BlockArgument>(value).getArgNumber());
  if (auto read =
          cell.lanes > 1 ? nest.guardedRead(value, *plan.vectorLoop) : nullptr)
    return loadOrFill(cast<arith::SelectOp>(op), read, cell);
  if (cell.lanes > 1 && !op->hasTrait<OpTrait::Vectorizable>())
    return laneByLane(value, cell);
  if (auto index = dyn_cast<linalg::IndexOp>(op))
    return e.toIndex(origin[index.getDim()] + cell.offsets[index.getDim()]);
  IRMapping operands;
  for (Value operand : op->getOperands())
    operands.map(operand, get(operand, cell));
  Value result = e.clone(*op, operands)->getResult(0);
  result.setType(type);
  return result;
}

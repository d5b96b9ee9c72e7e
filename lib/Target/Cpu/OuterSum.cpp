// Weight gradients. The steps that exist are gathered in blocks and summed in
// one fixed order, so that neither padding nor the team changes a bit.

#include "OuterSum.h"
#include "Activities.h"
#include "Product.h"
#include "Team.h"

#include "rnnc/Runtime/Program.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

namespace {
/// One of the tensors that stand side by side in an operand.
struct Side {
  Value data;
  /// Its channels, the first of them in the result, and how they fall into
  /// pieces.
  int64_t width, first, numPieces, piece;
  bool isByToken = false;
};

class OuterSum {
public:
  OuterSum(Lowering &lowering, kern::OuterSumOp op);
  void emit(Int threads);

  Value buffer;

private:
  void emitPiece(const Side &left, const Side &right, Int piece, Value scratch);

  Emitter &e;
  Lowering &lowering;
  kern::OuterSumOp op;
  int64_t blockSteps;
  bool isOneDnn;
  /// The floats from one panel of a gathered block to the next.
  int64_t panelFloats;
  ArrayRef<int64_t> shape;
  SmallVector<Side> lefts, rights;
  Value context, result;
  /// The steps on two axes, the rows, and the lengths on two axes or null.
  Emitter::Values layout;
  /// Offsets in a thread's scratch memory, in bytes.
  int64_t tokens, table, leftBlock, rightBlock, sums, scratchBytes;
};
} // namespace

static SmallVector<Side> cutSides(Emitter &e, ValueRange tensors,
                                  int64_t largestPiece, bool splitsEvenly) {
  SmallVector<Side> sides;
  int64_t first = 0;
  for (Value tensor : tensors) {
    int64_t width = rnn::shapeOf(tensor).back();
    int64_t numPieces = llvm::divideCeilSigned(width, largestPiece);
    if (splitsEvenly && width >= largestPiece / 2)
      numPieces += numPieces % 2;
    int64_t piece =
        llvm::alignTo(llvm::divideCeil(width, numPieces), panelWidth);
    sides.push_back({e.pointerTo(bufferOf(e, tensor)), width, first,
                     llvm::divideCeilSigned(width, piece), piece});
    first += width;
  }
  return sides;
}

static int64_t countPieces(ArrayRef<Side> sides) {
  return llvm::sum_of(llvm::map_range(sides, std::mem_fn(&Side::numPieces)));
}

static int64_t widestPiece(ArrayRef<Side> sides) {
  return *llvm::max_element(
      llvm::map_to_vector(sides, [](const Side &side) { return side.piece; }));
}

/// The right side's block takes the place of weights.
static kern::WeightsType blockType(Emitter &e, int64_t width, int64_t steps) {
  return e.getType<kern::WeightsType>(1, width, steps, e.getF32Type(),
                                      kern::Provider::Native);
}

OuterSum::OuterSum(Lowering &lowering, kern::OuterSumOp op)
    : buffer(bufferFor(lowering.e, op.getResult(), lowering.e(0))),
      e(lowering.e), lowering(lowering), op(op),
      blockSteps(int64_t(*op.getSteps())),
      isOneDnn(op.getProvider() == kern::Provider::OneDnn),
      panelFloats(blockType(e, panelWidth, blockSteps).getPanelBytes() / 4),
      shape(op.getType().getShape()),
      lefts(cutSides(e, op.getLeft(), int64_t(*op.getPiece()), true)),
      rights(cutSides(e, op.getRight(), int64_t(*op.getPiece()),
                      countPieces(lefts) == 1)),
      context(op->getParentOfType<func::FuncOp>().getArgument(ContextArg)),
      result(e.pointerTo(buffer)) {
  Value operand = bufferOf(e, op.getLeft()[0]);
  for (size_t axis = 0; axis + 1 < rnn::shapeOf(op.getLeft()[0]).size(); ++axis)
    layout.push_back(e.toInt(e.createOrFold<memref::DimOp>(operand, axis)));
  if (layout.size() == 2)
    layout.insert(layout.begin() + 1, e(1));
  for (Value given : op.getLengths())
    layout.push_back(e.pointerTo(bufferOf(e, given)));
  layout.resize(5, e.null());
  for (auto [number, side] : llvm::enumerate(llvm::concat<Side>(lefts, rights)))
    side.isByToken = llvm::is_contained(
        op.getByToken().value_or(ArrayRef<int64_t>()), int64_t(number));

  int64_t left = widestPiece(lefts), right = widestPiece(rights);
  tokens = 8 * (blockSteps + panelWidth);
  table = tokens + 8 * blockSteps;
  leftBlock = table + 8 * left;
  rightBlock = leftBlock + 4 * panelFloats * left / panelWidth;
  sums = rightBlock + 4 * panelFloats * right / panelWidth;
  scratchBytes = sums + 4 * left * right;
}

void OuterSum::emitPiece(const Side &left, const Side &right, Int piece,
                         Value scratch) {
  Int firstRow = piece / right.numPieces * left.piece,
      firstColumn = piece % right.numPieces * right.piece;
  Int rows = min(left.width - firstRow, left.piece),
      columns = min(right.width - firstColumn, right.piece);
  Int panels = divideUp(columns, panelWidth);
  auto at = [&](int64_t offset) { return e.bytesAfter(scratch, offset); };
  e.zeroBytes(at(sums), rows * panels * (4 * panelWidth));
  e.forLoop(0, rows, 1, [&](Int row) {
    e.store(e.floatsAfter(at(leftBlock),
                          row / panelWidth * panelFloats + row % panelWidth),
            at(table), row);
  });

  // The list's last word is where the next block starts.
  e.store(e(0), scratch, blockSteps);
  auto listSteps = [&] {
    Emitter::Values arguments = {scratch, e(blockSteps)};
    arguments.append(layout);
    return e.callExternal("rnnc_list_steps", arguments, e.getI64Type());
  };
  e.whileLoop(
      listSteps(), [&](ValueRange count) { return less(0, e.toInt(count[0])); },
      [&](ValueRange count) -> Emitter::Values {
        auto gather = [&](const Side &side, int64_t block, Int first,
                          Int channels) {
          e.callExternal("rnnc_gather_steps",
                         {at(block), e.floatsAfter(side.data, first),
                          e(side.width), channels,
                          side.isByToken ? at(tokens) : scratch, count[0],
                          e(isOneDnn ? panelWidth : panelFloats),
                          e(isOneDnn ? side.piece : panelWidth)});
        };
        if (left.isByToken || right.isByToken)
          e.callExternal("rnnc_list_tokens", {at(tokens), scratch, count[0],
                                              layout[0], layout[2], layout[3]});
        gather(left, leftBlock, firstRow, rows);
        gather(right, rightBlock, firstColumn, columns);
        if (isOneDnn) {
          e.callExternal("rnnc_onednn_outer_sum",
                         {context, rows, panels * panelWidth, count[0],
                          at(leftBlock), e(left.piece), at(rightBlock),
                          e(right.piece), at(sums)});
        } else {
          Product product{blockType(e, right.piece, blockSteps),
                          {{at(table), 0, blockSteps, panelWidth}},
                          e(1),
                          rows,
                          panels,
                          at(rightBlock),
                          at(sums),
                          count[0],
                          /*prefetches=*/true};
          std::set<int64_t> counts = {
              right.piece / panelWidth,
              llvm::divideCeilSigned(right.width % right.piece, panelWidth)};
          emitNativeProduct(e, lowering.cpu, product,
                            {*op.getRegisters(),
                             std::min(left.width, left.piece), counts, counts});
        }
        return {listSteps()};
      });
  e.forLoop(0, rows, 1, [&](Int row) {
    e.copyFloats(
        e.floatsAfter(result, (firstRow + row + left.first) * shape[1] +
                                  firstColumn + right.first),
        e.floatsAfter(at(sums), row * panels * panelWidth), columns);
  });
}

void OuterSum::emit(Int threads) {
  Value scratch = e.pointerTo(memref::AllocOp::create(
      e, MemRefType::get({ShapedType::kDynamic}, e.getI8Type()),
      e.toIndex(threads * scratchBytes)));
  int64_t numPieces = countPieces(lefts) * countPieces(rights);
  Int steps = e.toInt(layout[0]) * e.toInt(layout[1]) * e.toInt(layout[2]);
  Int wanted = e.choose(
      less(lowering.cpu.blocking.sharedMacs / (shape[0] * shape[1]), steps),
      min(threads, numPieces), 1);
  auto emitShare = [&](Int thread, Int team) {
    markActivity(e, context, thread, "outer_sum", e.getLoc());
    Value own = e.bytesAfter(scratch, thread * scratchBytes);
    int64_t dealt = 0;
    for (const Side &left : lefts) {
      for (const Side &right : rights) {
        int64_t count = left.numPieces * right.numPieces;
        e.forLoop((thread + team - dealt % team) % team, count, team,
                  [&](Int piece) { emitPiece(left, right, piece, own); });
        dealt += count;
      }
    }
  };
  emitForTeam(e, "outer_sum", lowering.threads > 1 ? wanted : e(1), emitShare);
}

void cpu::lowerOuterSum(Lowering &lowering, kern::OuterSumOp op) {
  Emitter &e = lowering.e;
  OuterSum sum(lowering, op);
  sum.emit(
      e.toInt(op->getParentOfType<func::FuncOp>().getArgument(ThreadsArg)));
  op.replaceAllUsesWith(tensorOf(e, sum.buffer));
}

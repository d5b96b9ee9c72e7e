// Weight gradients. The steps that exist are gathered in blocks and summed in
// one fixed order, so that neither padding nor the team changes a bit.

#include "Frame.h"
#include "Team.h"

#include "rnnc/Runtime/Program.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::codegen;

// A piece of the result is a thread's unit of work. It and a block of its
// operands stay in the core's own cache.
static constexpr int64_t blockSteps = 256, largestPiece = 256;

namespace {
struct Side {
  Side(Emitter &e, TypedValue<RankedTensorType> tensor, bool splitsEvenly);

  Value data;
  /// Its channels, and how they fall into pieces.
  int64_t width, numPieces, piece;
};

class OuterSum {
public:
  OuterSum(Emitter &e, rnn::OuterSumOp op,
           const LowerSystemsPassOptions &target);
  void emit(Int threads);

  Value buffer;

private:
  void emitPiece(Int piece, Value scratch);

  Emitter &e;
  const LowerSystemsPassOptions &target;
  Side left, right;
  Value context, result;
  /// The steps on two axes, the rows, and the lengths on two axes or null.
  Emitter::Values layout;
  /// Offsets in a thread's scratch memory, in bytes.
  int64_t table, leftBlock, rightBlock, sums, scratchBytes;
};
} // namespace

Side::Side(Emitter &e, TypedValue<RankedTensorType> tensor, bool splitsEvenly)
    : data(e.pointerTo(bufferOf(e, tensor))),
      width(tensor.getType().getShape().back()) {
  numPieces = llvm::divideCeilSigned(width, largestPiece);
  if (splitsEvenly && width >= largestPiece / 2)
    numPieces += numPieces % 2;
  piece = llvm::alignTo(llvm::divideCeil(width, numPieces), panelWidth);
  numPieces = llvm::divideCeilSigned(width, piece);
}

OuterSum::OuterSum(Emitter &e, rnn::OuterSumOp op,
                   const LowerSystemsPassOptions &target)
    : buffer(bufferFor(e, op.getResult(), e(0))), e(e), target(target),
      left(e, op.getLeft(), true), right(e, op.getRight(), left.numPieces == 1),
      context(op->getParentOfType<func::FuncOp>().getArgument(ContextArg)),
      result(e.pointerTo(buffer)) {
  Value operand = bufferOf(e, op.getLeft());
  for (int64_t axis = 0; axis < op.getLeft().getType().getRank() - 1; ++axis)
    layout.push_back(e.toInt(e.createOrFold<memref::DimOp>(operand, axis)));
  if (layout.size() == 2)
    layout.insert(layout.begin() + 1, e(1));
  for (Value given : op.getLengths())
    layout.push_back(e.pointerTo(bufferOf(e, given)));
  layout.resize(5, e.null());

  table = 8 * (blockSteps + panelWidth);
  leftBlock = table + 8 * left.piece;
  rightBlock = leftBlock + 4 * blockSteps * left.piece;
  sums = rightBlock + 4 * blockSteps * right.piece;
  scratchBytes = sums + 4 * left.piece * right.piece;
}

void OuterSum::emitPiece(Int piece, Value scratch) {
  Int firstRow = piece / right.numPieces * left.piece,
      firstColumn = piece % right.numPieces * right.piece;
  Int rows = min(left.width - firstRow, left.piece),
      columns = min(right.width - firstColumn, right.piece);
  Int panels = divideUp(columns, panelWidth);
  auto at = [&](int64_t offset) { return e.bytesAfter(scratch, offset); };
  e.zeroBytes(at(sums), rows * panels * (4 * panelWidth));
  e.forLoop(0, rows, 1, [&](Int row) {
    e.store(e.floatsAfter(at(leftBlock),
                          row / panelWidth * (blockSteps * panelWidth) +
                              row % panelWidth),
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
          e.callExternal(
              "rnnc_gather_steps",
              {at(block), e.floatsAfter(side.data, first), e(side.width),
               channels, scratch, count[0],
               e(target.oneDnn ? panelWidth : blockSteps * panelWidth),
               e(target.oneDnn ? side.piece : panelWidth)});
        };
        gather(left, leftBlock, firstRow, rows);
        gather(right, rightBlock, firstColumn, columns);
        if (target.oneDnn) {
          e.callExternal("rnnc_onednn_outer_sum",
                         {context, rows, panels * panelWidth, count[0],
                          at(leftBlock), e(left.piece), at(rightBlock),
                          e(right.piece), at(sums)});
        } else {
          Product product{{{at(table), 0, blockSteps, panelWidth}},
                          e(1),
                          rows,
                          panels,
                          std::min(left.width, left.piece),
                          at(rightBlock),
                          at(sums)};
          product.usedDepth = count[0];
          emitNativeProduct(e, target, product);
        }
        return {listSteps()};
      });
  e.forLoop(0, rows, 1, [&](Int row) {
    e.copyFloats(
        e.floatsAfter(result, (firstRow + row) * right.width + firstColumn),
        e.floatsAfter(at(sums), row * panels * panelWidth), columns);
  });
}

void OuterSum::emit(Int threads) {
  Value scratch = e.pointerTo(memref::AllocOp::create(
      e, MemRefType::get({ShapedType::kDynamic}, e.getI8Type()),
      e.toIndex(threads * scratchBytes)));
  // About what a fork costs.
  constexpr int64_t leastSharedMacs = 1 << 18;
  int64_t numPieces = left.numPieces * right.numPieces;
  Int steps = e.toInt(layout[0]) * e.toInt(layout[1]) * e.toInt(layout[2]);
  Int wanted =
      e.choose(less(leastSharedMacs / (left.width * right.width), steps),
               min(threads, numPieces), 1);
  emitForTeam(e, "outer_sum", target.threads > 1 ? wanted : e(1),
              [&](Int thread, Int team) {
                e.forLoop(thread, numPieces, team, [&](Int piece) {
                  emitPiece(piece,
                            e.bytesAfter(scratch, thread * scratchBytes));
                });
              });
}

void codegen::lowerOuterSum(Emitter &e, rnn::OuterSumOp op,
                            const LowerSystemsPassOptions &target) {
  OuterSum lowering(e, op, target);
  lowering.emit(
      e.toInt(op->getParentOfType<func::FuncOp>().getArgument(ThreadsArg)));
  op.replaceAllUsesWith(tensorOf(e, lowering.buffer));
}

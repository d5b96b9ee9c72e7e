#ifndef RNNC_DIALECTS_RNN_RNNOPS_H
#define RNNC_DIALECTS_RNN_RNNOPS_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/RegionKindInterface.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace rnnc::rnn {

/// An op whose body computes one step of one row: a cell or a kernel.
template <typename Op>
class CellLike : public mlir::OpTrait::TraitBase<Op, CellLike> {};

/// An op that stands in such a body, and takes its operands whole.
template <typename Op>
class CellMember : public mlir::OpTrait::TraitBase<Op, CellMember> {
public:
  static mlir::LogicalResult verifyTrait(mlir::Operation *op) {
    mlir::Operation *parent = op->getParentOp();
    if (!parent || !parent->hasTrait<CellLike>())
      return op->emitOpError("expects parent op 'rnn.cell' or 'kern.kernel'");
    return mlir::success();
  }
};

} // namespace rnnc::rnn

#include "rnn/RnnDialect.h.inc"
#include "rnn/RnnEnums.h.inc"
#define GET_TYPEDEF_CLASSES
#include "rnn/RnnTypes.h.inc"
#define GET_OP_CLASSES
#include "rnn/RnnOps.h.inc"

namespace rnnc::rnn {

constexpr int64_t maxWidth = 1 << 22;
constexpr int64_t maxOffset = 1 << 20;
constexpr int64_t maxBeams = 256;

/// The number of channels of a sequence or a vector.
int64_t widthOf(mlir::Value value);
/// Whether a cell's operand is a vector, rather than a matrix or lengths.
bool isVector(mlir::Value operand);
llvm::ArrayRef<int64_t> shapeOf(mlir::Value tensor);
mlir::RankedTensorType vectorType(mlir::MLIRContext *context, int64_t width);

/// Whether `op` is one of those that a cell's body may hold.
bool belongsInCell(mlir::Operation *op);
/// Whether `op` takes its operands whole rather than channel by channel.
bool mixesChannels(mlir::Operation *op);

mlir::LogicalResult verifyOuterSum(mlir::Operation *op, mlir::ValueRange left,
                                   mlir::ValueRange right,
                                   mlir::ValueRange lengths);

/// A vector as a window of another, through any `tensor.extract_slice`.
struct Window {
  Window(mlir::Value vector);

  mlir::Value base;
  int64_t offset = 0, width;
};

/// An operand with its shift, if any, taken apart.
template <typename Shift, typename Restart> struct Shifted {
  Shifted(mlir::Value operand) : source(operand) {
    if (auto shift = operand.getDefiningOp<Shift>()) {
      source = shift.getSource();
      llvm::copy(shift.getOffsets(), offsets.begin());
      init = shift.getInit();
    }
    if (auto blocks = init ? init.template getDefiningOp<Restart>() : nullptr) {
      period = int64_t(blocks.getEvery());
      restart = blocks.getFrom();
      init = blocks.getInit();
    }
  }
  bool isShifted() const { return offsets[0] != 0 || offsets[1] != 0; }

  mlir::Value source;
  std::array<int64_t, 2> offsets = {0, 0};
  mlir::Value init, restart;
  /// The steps of a block, if it has a `restart`.
  int64_t period = 1;
};
using Read = Shifted<ShiftOp, RestartOp>;

/// The arguments through which a cell reads its own results.
llvm::SmallVector<mlir::Value> carriedArgumentsOf(CellOp cell);

} // namespace rnnc::rnn

#endif

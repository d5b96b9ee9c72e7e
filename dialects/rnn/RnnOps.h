#ifndef RNNC_DIALECTS_RNN_RNNOPS_H
#define RNNC_DIALECTS_RNN_RNNOPS_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/RegionKindInterface.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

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

/// A cell's operand with its `rnn.shift`, if any, taken apart.
struct Read {
  Read(mlir::Value operand);
  bool isShifted() const { return offsets[0] != 0 || offsets[1] != 0; }

  mlir::Value source;
  std::array<int64_t, 2> offsets = {0, 0};
  mlir::Value init;
};

} // namespace rnnc::rnn

#endif

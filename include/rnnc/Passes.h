#ifndef RNNC_PASSES_H
#define RNNC_PASSES_H

#include "kern/KernOps.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/OpenMP/OpenMPDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace rnnc {

constexpr llvm::StringRef scheduleKinds[] = {
    "auto",      "sequential",    "hidden", "slices",
    "wavefront", "bidirectional", "tasks",  "scan"};

/// On a lowered module: a [name, source] for each activity past the standard
/// ones.
constexpr llvm::StringLiteral activitiesAttr = "rnn.activities";

/// On a linalg.generic: nothing but its own epilogue reads its sums.
constexpr llvm::StringLiteral scratchSumsAttr = "rnn.scratch_sums";
/// On an rnn.cell: it only follows up what another cell has computed.
constexpr llvm::StringLiteral epilogueAttr = "rnn.epilogue";

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "rnnc/Passes.h.inc"

} // namespace rnnc

#endif

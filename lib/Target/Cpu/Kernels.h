#ifndef RNNC_TARGET_CPU_KERNELS_H
#define RNNC_TARGET_CPU_KERNELS_H

#include "KernelCall.h"
#include "Semiring.h"

namespace rnnc::cpu {

/// Emits each kernel once for each way in which its results are written.
class KernelFunctions {
public:
  KernelFunctions(const target::Description &cpu, WeightPool &pool)
      : cpu(cpu), tables(pool) {}
  void call(Emitter &e, const KernelLayout &kernel, const KernelCall &call);
  /// One row of a kernel with inline products, here and not in a function.
  void emitInline(const TableLine &row);

private:
  const target::Description &cpu;
  SparseTables tables;
  std::map<std::pair<mlir::Operation *, std::vector<int64_t>>,
           mlir::func::FuncOp>
      functions;
};

} // namespace rnnc::cpu

#endif

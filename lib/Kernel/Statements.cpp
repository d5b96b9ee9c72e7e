#include "Statements.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::kernel;

SmallVector<Value> AppliedKernel::operandsFor(Value argument) const {
  return llvm::map_to_vector(statements, [&](kern::StatementOp statement) {
    return statement->getOperand(cast<BlockArgument>(argument).getArgNumber());
  });
}

void AppliedKernel::retype(kern::ContractOp contract,
                           kern::WeightsType type) const {
  for (Value pack : operandsFor(contract.getWeights()))
    pack.setType(type);
  contract.getWeights().setType(type);
}

std::vector<AppliedKernel> kernel::findKernels(ModuleOp module) {
  DenseMap<StringAttr, SmallVector<kern::StatementOp>> statements;
  for (auto function : module.getOps<func::FuncOp>())
    function.walk([&](kern::StatementOp statement) {
      statements[statement.getKernelAttr().getAttr()].push_back(statement);
    });
  std::vector<AppliedKernel> kernels;
  for (auto kernel : module.getOps<kern::KernelOp>())
    kernels.push_back({kernel, statements.lookup(kernel.getSymNameAttr())});
  return kernels;
}

SmallVector<kern::ContractOp> kernel::productsOf(kern::KernelOp kernel) {
  return llvm::filter_to_vector(
      kernel.getOps<kern::ContractOp>(),
      [](kern::ContractOp contract) { return !contract.getSemiring(); });
}

Tiles kernel::findTiles(SymbolTable &symbols, kern::SystemOp system) {
  Tiles tiles;
  for (auto schedule : symbols.lookup<sched::PlanOp>(system.getPlan())
                           .getOps<sched::ScheduleOp>()) {
    tiles.emplace_back();
    for (auto tile : schedule.getOps<sched::TileOp>())
      tiles.back()[tile.getStatement()] = tile;
  }
  return tiles;
}

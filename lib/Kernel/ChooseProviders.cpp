#include "Statements.h"
#include "rnnc/Target/Description.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::kernel;

namespace rnnc {
#define GEN_PASS_DEF_CHOOSEPROVIDERSPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

/// Whether some schedule brings it a single row and step at a time.
static bool meetsSingleRows(SymbolTable &symbols, kern::StatementOp statement) {
  kern::SystemOp system = statement.getParentOp();
  constexpr int64_t fewRows = 2;
  if (getConstantIntValue(system.getRows()) > fewRows)
    return false;
  for (auto planned : symbols.lookup<sched::PlanOp>(system.getPlan())
                          .getOps<sched::StatementOp>())
    if (planned.getName() == statement.getName() && planned.getSweeps() != 0)
      return true;
  return llvm::any_of(findTiles(symbols, system), [&](const auto &tiles) {
    sched::TileOp tile = tiles.lookup(statement.getName());
    return llvm::all_of(tile.getSteps(),
                        [](int64_t size) { return size == 1; });
  });
}

/// Weights in the first cache feed one row as fast as a register tile would.
/// One output wastes a tile's lanes, however many rows there are.
static bool suitsInline(const target::Description &cpu, SymbolTable &symbols,
                        const AppliedKernel &kernel) {
  kern::KernelOp op = kernel.op;
  int64_t bytes = 0;
  for (Operation &inner : *op.getBody()) {
    if (kern::canStandBesideInline(inner))
      continue;
    auto product = dyn_cast<kern::ContractOp>(inner);
    if (!product || product.getSemiring())
      return false;
    kern::WeightsType type = product.getWeights().getType();
    if (!type.getElementType().isF32() ||
        type.getProvider() != kern::Provider::Native ||
        type.getGates() > accumulatingPanels(cpu))
      return false;
    bytes += 4 * type.getGates() * type.getWidth() * type.getDepth();
  }
  return !op.getRows() && bytes <= cpu.blocking.inlineBytes &&
         (op.getWidth() == 1 ||
          llvm::all_of(kernel.statements, [&](kern::StatementOp statement) {
            return meetsSingleRows(symbols, statement);
          }));
}

static LogicalResult provide(const AppliedKernel &kernel,
                             kern::Provider provider) {
  for (kern::ContractOp product : productsOf(kernel.op)) {
    kern::WeightsType type = product.getWeights().getType();
    if (type.isWhole() || type.getProvider() == provider)
      continue;
    // A blocked kernel keeps what it has.
    if (kern::KernelOp(kernel.op).getRows())
      return emitError(product.getLoc(),
                       "this product has its provider and its blocks already");
    type = kern::WeightsType::getChecked(
        [&] { return emitError(product.getLoc()); }, type.getContext(),
        type.getGates(), type.getWidth(), type.getDepths(),
        type.getElementType(), provider);
    if (!type)
      return failure();
    kernel.retype(product, type);
  }
  return success();
}

namespace {
struct ChooseProviders : rnnc::impl::ChooseProvidersPassBase<ChooseProviders> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    const auto *described = target::Description::find(cpu, module.getLoc());
    if (!described)
      return signalPassFailure();
    SymbolTable symbols(module);
    // oneDNN would be one more library to ship, so only the option brings it
    // in.
    for (const AppliedKernel &kernel : findKernels(module))
      if ((oneDnn || suitsInline(*described, symbols, kernel)) &&
          failed(provide(kernel, oneDnn ? kern::Provider::OneDnn
                                        : kern::Provider::Inline)))
        return signalPassFailure();
    if (oneDnn)
      module.walk([](kern::OuterSumOp sum) {
        sum.setProvider(kern::Provider::OneDnn);
      });
  }
};
} // namespace

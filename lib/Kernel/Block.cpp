#include "Statements.h"
#include "rnnc/Runtime/Program.h"
#include "rnnc/Target/Description.h"

#include <numeric>

using namespace mlir;
using namespace rnnc;
using namespace rnnc::kernel;

namespace rnnc {
#define GEN_PASS_DEF_BLOCKPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

/// The panels of a register tile, for each number of rows.
static SmallVector<int64_t> registerTiles(const target::Description &cpu) {
  // Three quarters of the registers accumulate; the rest hold operands.
  int64_t panels = cpu.registers() * 3 / 4 * cpu.lanes() / panelWidth;
  SmallVector<int64_t> tiles;
  for (int64_t rows = 1; rows <= std::min(cpu.blocking.tileRows, panels);
       ++rows)
    tiles.push_back(int64_t(llvm::bit_floor<uint64_t>(
        std::min(cpu.blocking.tilePanels, panels / rows))));
  return tiles;
}

/// The channels whose products are formed before their arithmetic runs.
static int64_t blockWidth(const target::Blocking &blocking,
                          kern::KernelOp kernel, bool hasManyRows) {
  int64_t whole = llvm::alignTo(kernel.getWidth(), panelWidth);
  // Enough panels to fill the registers. With few rows, as many more as keep
  // the block small beside the cache: their activations then overlap.
  int64_t panels = 0, bytes = 0;
  for (kern::ContractOp product : productsOf(kernel)) {
    kern::WeightsType type = product.getWeights().getType();
    if (type.isForOneDnn())
      return whole;
    panels =
        std::max<int64_t>({panels, 1, blocking.tilePanels / type.getGates()});
    bytes += type.getGates() * type.getPanelBytes();
  }
  if (panels == 0)
    return whole;
  if (!hasManyRows)
    panels *= std::max<int64_t>(
        1,
        std::min(blocking.weightBytes / bytes, blocking.mostPanels) / panels);
  return std::min(whole, panels * panelWidth);
}

/// The steps and rows of a tile, up to `limit`.
static int64_t rowsOf(sched::TileOp tile, kern::SystemOp system,
                      int64_t limit) {
  int64_t rows =
      std::min(getConstantIntValue(system.getRows()).value_or(limit), limit);
  for (auto [size, extent] : llvm::zip(tile.getSteps(), system.getSteps()))
    rows = std::min(
        limit,
        rows * std::min(size, getConstantIntValue(extent).value_or(size)));
  return rows;
}

static void block(const target::Description &cpu, AppliedKernel kernel,
                  const DenseMap<Operation *, Tiles> &tilesOfSystems) {
  const target::Blocking &blocking = cpu.blocking;
  int64_t depth = 1;
  for (kern::ContractOp product : productsOf(kernel.op)) {
    kern::WeightsType type = product.getWeights().getType();
    depth = std::max(depth, type.getDepth());
    if (!type.isForOneDnn() && !product.getRegisters())
      product.setRegisters(registerTiles(cpu));
  }
  if (kernel.op.getRows())
    return;
  int64_t limit = std::clamp(blocking.operandBytes / (4 * depth),
                             blocking.leastRows, blocking.mostRows);
  int64_t rows = 1, grain = llvm::alignTo(kernel.op.getWidth(), panelWidth);
  for (kern::StatementOp statement : kernel.statements) {
    for (const auto &tiles : tilesOfSystems.at(statement->getParentOp())) {
      sched::TileOp tile = tiles.lookup(statement.getName());
      rows = std::max(rows, rowsOf(tile, statement.getParentOp(), limit));
      if (int64_t(tile.getChannels()) < kernel.op.getWidth())
        grain = std::gcd(grain, int64_t(tile.getChannels()));
    }
  }
  // A row's hypotheses stay together.
  int64_t beams = int64_t(kernel.op.getBeams());
  kernel.op.setRows(std::clamp<int64_t>(limit / beams, 1, rows) * beams);
  kernel.op.setGrain(grain);
  kernel.op.setFewRows(blockWidth(blocking, kernel.op, false));
  kernel.op.setManyRows(blockWidth(blocking, kernel.op, true));
}

namespace {
struct BlockKernels : rnnc::impl::BlockPassBase<BlockKernels> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    const auto *described = target::Description::find(cpu, module.getLoc());
    if (!described)
      return signalPassFailure();
    SymbolTable symbols(module);
    DenseMap<Operation *, Tiles> tiles;
    module.walk([&](kern::SystemOp system) {
      tiles[system] = findTiles(symbols, system);
    });
    for (const AppliedKernel &kernel : findKernels(module))
      block(*described, kernel, tiles);
    module.walk([&](kern::OuterSumOp sum) {
      if (sum.getPiece())
        return;
      sum.setPiece(described->blocking.outerSumPiece);
      sum.setSteps(described->blocking.outerSumSteps);
      sum.setRegisters(registerTiles(*described));
    });
  }
};
} // namespace

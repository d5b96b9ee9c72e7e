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

/// The panels of a register tile, for each number of rows. Three gates take
/// three panels, and leave registers for more rows than four do.
static SmallVector<int64_t> registerTiles(const target::Description &cpu,
                                          int64_t mostRows,
                                          bool hasThreeGates) {
  int64_t panels = accumulatingPanels(cpu), widest = cpu.blocking.tilePanels;
  if (mostRows == 0)
    mostRows =
        hasThreeGates ? cpu.blocking.tileRowsOfThree : cpu.blocking.tileRows;
  SmallVector<int64_t> tiles;
  for (int64_t rows = 1; rows <= std::min(mostRows, panels); ++rows) {
    int64_t fitting = std::min(widest, panels / rows);
    tiles.push_back(hasThreeGates && rows > 1 && fitting >= 3
                        ? 3
                        : int64_t(llvm::bit_floor<uint64_t>(fitting)));
  }
  return tiles;
}

/// The channels whose products are formed before their arithmetic runs.
static int64_t blockWidth(const target::Description &cpu, kern::KernelOp kernel,
                          bool hasManyRows) {
  const target::Blocking &blocking = cpu.blocking;
  int64_t whole = llvm::alignTo(kernel.getWidth(), panelWidth);
  // Enough panels to fill the registers, and as many more as keep the block
  // small beside the cache: their activations then overlap.
  int64_t panels = 0, bytes = 0, gates = 0;
  for (kern::ContractOp product : productsOf(kernel)) {
    kern::WeightsType type = product.getWeights().getType();
    panels =
        std::max<int64_t>({panels, 1, blocking.tilePanels / type.getGates()});
    bytes += type.getGates() * type.getSegmentBytes(type.getDepth());
    gates += type.getGates();
  }
  if (panels == 0)
    return whole;
  // Many rows have many sums, which wait in the cache too.
  int64_t most =
      std::min(std::min(blocking.weightBytes, cpu.coreCacheBytes / 4) / bytes,
               blocking.mostPanels / (hasManyRows ? gates : 1));
  return std::min(whole,
                  std::max<int64_t>(1, most / panels) * panels * panelWidth);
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

/// The channels that inline products, or a primitive of oneDNN, take at once.
/// `split` divides the channels of all tiles that have only some.
static int64_t wholeBlockWidth(const target::Description &cpu,
                               kern::KernelOp kernel, int64_t split) {
  int64_t panels = llvm::divideCeilSigned(split, panelWidth), most = panels;
  for (kern::ContractOp product : productsOf(kernel)) {
    kern::WeightsType type = product.getWeights().getType();
    most = std::min(most, (type.isInline() ? std::min(accumulatingPanels(cpu),
                                                      cpu.registers() / 2)
                                           : 4 * cpu.blocking.mostPanels) /
                              type.getGates());
  }
  most = std::max<int64_t>(most, 1);
  while (split < kernel.getWidth() && panels % most != 0)
    --most;
  return most * panelWidth;
}

static void block(const target::Description &cpu,
                  const BlockPassOptions &options, AppliedKernel kernel,
                  const DenseMap<Operation *, Tiles> &tilesOfSystems) {
  const target::Blocking &blocking = cpu.blocking;
  auto products = productsOf(kernel.op);
  bool hasThreeGates = llvm::all_of(products, [](kern::ContractOp product) {
    return product.getNumResults() % 3 == 0;
  });
  int64_t depth = 1;
  bool takesWholeBlocks = false;
  for (kern::ContractOp product : products) {
    kern::WeightsType type = product.getWeights().getType();
    depth = std::max(depth, type.getDepth());
    if (type.isForOneDnn() || type.isInline()) {
      takesWholeBlocks = true;
    } else if (!product.getRegisters()) {
      product.setRegisters(registerTiles(cpu, options.tileRows, hasThreeGates));
      product.setPrefetch(options.prefetches &&
                          type.getGates() * type.getWidth() * type.getDepth() *
                                  type.getElementBytes() >
                              blocking.inlineBytes);
    }
  }
  if (kernel.op.getRows())
    return;
  int64_t limit = options.rows > 0
                      ? options.rows
                      : std::clamp(int64_t(blocking.coreCacheForOperands *
                                           double(cpu.coreCacheBytes)) /
                                       (4 * depth),
                                   blocking.leastRows, blocking.mostRows);
  int64_t rows = 1, split = 0;
  for (kern::StatementOp statement : kernel.statements) {
    for (const auto &tiles : tilesOfSystems.at(statement->getParentOp())) {
      sched::TileOp tile = tiles.lookup(statement.getName());
      rows = std::max(rows, rowsOf(tile, statement.getParentOp(), limit));
      if (int64_t(tile.getChannels()) < kernel.op.getWidth())
        split = std::gcd(split, int64_t(tile.getChannels()));
    }
  }
  // A row's hypotheses stay together.
  int64_t beams = int64_t(kernel.op.getBeams()),
          whole = llvm::alignTo(kernel.op.getWidth(), panelWidth);
  kernel.op.setRows(std::clamp<int64_t>(limit / beams, 1, rows) * beams);
  kernel.op.setGrain(std::gcd(split, whole));
  auto widthFor = [&](bool hasManyRows) {
    return takesWholeBlocks
               ? wholeBlockWidth(cpu, kernel.op, split ? split : whole)
               : blockWidth(cpu, kernel.op, hasManyRows);
  };
  kernel.op.setFewRows(widthFor(false));
  kernel.op.setManyRows(widthFor(true));
}

namespace {
struct BlockKernels : rnnc::impl::BlockPassBase<BlockKernels> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    const auto *described = target::Description::find(cpu, module.getLoc());
    if (!described)
      return signalPassFailure();
    constexpr int mostRows = 4096, mostTileRows = 32;
    if (rows < 0 || rows > mostRows || tileRows < 0 ||
        tileRows > mostTileRows) {
      emitError(module.getLoc(), "kern-block has an invalid option");
      return signalPassFailure();
    }
    BlockPassOptions options{cpu, rows, tileRows, prefetches};
    SymbolTable symbols(module);
    DenseMap<Operation *, Tiles> tiles;
    module.walk([&](kern::SystemOp system) {
      tiles[system] = findTiles(symbols, system);
    });
    for (const AppliedKernel &kernel : findKernels(module))
      block(*described, options, kernel, tiles);
    module.walk([&](kern::OuterSumOp sum) {
      if (sum.getPiece())
        return;
      sum.setPiece(described->blocking.outerSumPiece);
      sum.setSteps(described->blocking.outerSumSteps);
      sum.setRegisters(
          registerTiles(*described, tileRows, /*hasThreeGates=*/false));
    });
  }
};
} // namespace

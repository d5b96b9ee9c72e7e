// A kernel would meet another core's cache lines one by one, and wait for each.

#include "Statements.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::kernel;

namespace rnnc {
#define GEN_PASS_DEF_PLANPREFETCHESPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

static bool readsOtherChannels(SymbolTable &symbols, kern::StatementOp reader,
                               unsigned read) {
  Block *body = symbols.lookup<kern::KernelOp>(reader.getKernel()).getBody();
  return llvm::any_of(body->getArgument(read).getUsers(), [](Operation *user) {
    return rnn::mixesChannels(user) || isa<tensor::ExtractSliceOp>(user);
  });
}

/// The buffers that one worker writes and another reads.
static DenseSet<Value>
findTravellers(SymbolTable &symbols, kern::SystemOp system,
               const llvm::StringMap<sched::TileOp> &tiles) {
  DenseMap<Value, sched::TileOp> writers;
  for (auto statement : system.getOps<kern::StatementOp>())
    for (Value write : statement.getWrites())
      writers[write] = tiles.lookup(statement.getName());
  DenseSet<Value> travellers;
  for (auto reader : system.getOps<kern::StatementOp>()) {
    for (auto [index, read] : llvm::enumerate(reader.getReads())) {
      Value source = kern::ShiftedBuffer(read).source;
      sched::TileOp writer = writers.lookup(source);
      if (writer &&
          ((read != source && writer.getResidues() > 1) ||
           tiles.lookup(reader.getName()).getWorker() != writer.getWorker() ||
           (int64_t(writer.getChannels()) < kern::elementsOf(source) &&
            readsOtherChannels(symbols, reader, index))))
        travellers.insert(source);
    }
  }
  return travellers;
}

static SmallVector<int64_t> choose(kern::StatementOp statement,
                                   sched::TileOp tile,
                                   const DenseSet<Value> &travellers) {
  // One step of a result is too short for the CPU to see what comes next.
  bool goesByStep = tile.getSteps()[0] == 1 &&
                    !isOneInteger(statement.getParentOp().getSteps()[0]);
  SmallVector<Value> operands(statement.getReads());
  llvm::append_range(operands, statement.getWrites());
  SmallVector<int64_t> chosen;
  for (auto [index, operand] : llvm::enumerate(operands))
    if (travellers.contains(kern::ShiftedBuffer(operand).source) ||
        (goesByStep && operand.getDefiningOp<kern::CollectOp>()))
      chosen.push_back(int64_t(index));
  return chosen;
}

namespace {
struct PlanPrefetches : rnnc::impl::PlanPrefetchesPassBase<PlanPrefetches> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    mlir::Builder builder(&getContext());
    getOperation().walk([&](kern::SystemOp system) {
      Tiles schedules = findTiles(symbols, system);
      auto travellers = llvm::map_to_vector(schedules, [&](const auto &tiles) {
        return findTravellers(symbols, system, tiles);
      });
      for (auto statement : system.getOps<kern::StatementOp>()) {
        // A nest takes one slice of each operand at a time.
        if (symbols.lookup<kern::KernelOp>(statement.getKernel()).getSlices())
          continue;
        SmallVector<Attribute> lists;
        for (auto [tiles, travelling] : llvm::zip(schedules, travellers))
          lists.push_back(builder.getI64ArrayAttr(choose(
              statement, tiles.lookup(statement.getName()), travelling)));
        if (!statement.getPrefetch())
          statement.setPrefetchAttr(builder.getArrayAttr(lists));
      }
    });
  }
};
} // namespace

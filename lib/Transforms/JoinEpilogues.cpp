// An epilogue becomes the end of the cell that it follows up, so that a
// product's sums go through their activation while they are in registers.

#include "rnn/Recurrence.h"
#include "rnnc/Passes.h"
#include "rnnc/Support/Cells.h"

namespace rnnc {
#define GEN_PASS_DEF_JOINEPILOGUESPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

using namespace mlir;
using namespace rnnc;

/// The last to run of the cells that it reads, unless that would put the
/// epilogue on a recurrence's critical path.
static rnn::CellOp findHost(rnn::CellOp epilogue, const rnn::CellGraph &graph) {
  rnn::CellOp host;
  for (Value read : epilogue.getReads()) {
    if (read.getDefiningOp<rnn::InputOp>())
      continue;
    auto writer = read.getDefiningOp<rnn::CellOp>();
    if (!writer)
      return nullptr;
    if (!host || graph.recurrenceIndex.lookup(host) <
                     graph.recurrenceIndex.lookup(writer))
      host = writer;
  }
  return host && graph.recurrenceOf(host).directions == std::array{0, 0} &&
                 !host.getSlices()
             ? host
             : nullptr;
}

static rnn::CellOp join(rnn::CellOp host, rnn::CellOp epilogue) {
  SetVector<Value> reads(llvm::from_range, host.getReads());
  for (Value read : epilogue.getReads())
    if (read.getDefiningOp() != host)
      reads.insert(read);
  SmallVector<Value> kept = llvm::filter_to_vector(
      SmallVector<Value>(host.getResults()), [&](Value result) {
        return llvm::any_of(result.getUsers(),
                            [&](Operation *user) { return user != epilogue; });
      });
  llvm::append_range(kept, epilogue.getResults());
  rnnc::Builder builder(host.getLoc(), epilogue);
  auto compute = [&](ValueRange arguments) {
    IRMapping vectors;
    vectors.map(reads, arguments);
    for (rnn::CellOp cell : {host, epilogue}) {
      for (auto [argument, read] :
           llvm::zip(cell.getBody()->getArguments(), cell.getReads()))
        vectors.map(Value(argument), vectors.lookup(read));
      for (Operation &op : cell.getBody()->without_terminator())
        builder.clone(op, vectors);
      for (auto [result, vector] :
           llvm::zip(cell.getResults(), cell.getYielded()))
        vectors.map(Value(result), vectors.lookupOrDefault(vector));
    }
    return llvm::map_to_vector(
        kept, [&](Value result) { return vectors.lookup(result); });
  };
  rnn::CellOp joined =
      buildCell(builder, host.getName(), reads.getArrayRef(), compute);
  for (auto [before, after] : llvm::zip(kept, joined.getResults()))
    before.replaceAllUsesWith(after);
  epilogue.erase();
  host.erase();
  return joined;
}

static void joinEpilogues(rnn::SystemOp system) {
  SmallVector<rnn::CellOp> epilogues;
  for (auto cell : system.getOps<rnn::CellOp>())
    if (cell->removeAttr(epilogueAttr))
      epilogues.push_back(cell);
  if (epilogues.empty())
    return;
  rnn::CellGraph graph(system);
  for (rnn::CellOp epilogue : epilogues) {
    if (rnn::CellOp host = findHost(epilogue, graph)) {
      unsigned place = graph.recurrenceIndex.lookup(host);
      graph.recurrenceIndex[join(host, epilogue)] = place;
    }
  }
}

namespace {
struct JoinEpilogues : rnnc::impl::JoinEpiloguesPassBase<JoinEpilogues> {
  void runOnOperation() override { getOperation().walk(joinEpilogues); }
};
} // namespace

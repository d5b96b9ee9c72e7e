#include "Sweeps.h"
#include "mlir/IR/Matchers.h"
#include "rnn/Loops.h"

using namespace mlir;
using namespace rnnc;

namespace {
class SweepFinder {
public:
  explicit SweepFinder(OpGraph &graph);
  std::vector<Sweep> find();

private:
  bool repeats(const Sweep &sweep, OpOperand &use, Operation *source) const;
  std::optional<Sweep> describe(const BitVector &members) const;
  bool isWorthwhile(const Sweep &sweep) const;
  BitVector statesFor(const Sweep &sweep) const;
  bool scalesSum(const Sweep &sweep, Operation *op) const;
  void takeReaders(Sweep &sweep);
  void grow(Sweep &sweep);
  bool joinLast(Sweep &sweep);

  OpGraph &graph;
  /// The views, and the elementwise work on them outside any recurrence.
  BitVector fromViews;
  BitVector taken;
  /// The elementwise work of the sweeps with blocks, apart from their states.
  BitVector passing;
  std::vector<Sweep> sweeps;
};
} // namespace

static int64_t widthOf(Operation *op) { return rnn::widthOf(op->getResult(0)); }

SweepFinder::SweepFinder(OpGraph &graph)
    : graph(graph), fromViews(graph.ops.size()), taken(graph.ops.size()),
      passing(graph.ops.size()) {
  for (const rnn::Recurrence &recurrence : graph.recurrences) {
    Operation *op = graph.ops[recurrence.members[0]];
    fromViews[recurrence.members[0]] =
        recurrence.directions[0] == 0 &&
        (isa<rnn::ViewOp, rnn::BroadcastOp>(op) ||
         (op->hasTrait<OpTrait::Elementwise>() &&
          llvm::any_of(op->getOperands(), [&](Value operand) {
            auto [source, sequence] = OpGraph::originOf(operand);
            return source && !sequence && fromViews[graph.numbers.at(source)];
          })));
  }
}

/// What is as wide as the state is better computed again than stored.
bool SweepFinder::repeats(const Sweep &sweep, OpOperand &use,
                          Operation *source) const {
  if (isa<rnn::ViewOp, rnn::BroadcastOp>(source))
    return rnn::takesInOrder(use);
  unsigned number = graph.numbers.at(source);
  return isFree(source) ||
         ((passing[number] || (fromViews[number] && !taken[number])) &&
          rnn::takesInOrder(use) && widthOf(source) >= sweep.width);
}

std::optional<Sweep> SweepFinder::describe(const BitVector &members) const {
  Sweep sweep{members, members};
  SmallVector<Operation *> ops = graph.opsOf(members);
  if (!llvm::all_of(ops, rnn::fitsNest))
    return std::nullopt;
  std::set<std::pair<int64_t, int64_t>> ways;
  for (Operation *op : ops) {
    for (auto [source, sequence] :
         llvm::map_range(op->getOperands(), OpGraph::originOf)) {
      if (!source || !sequence || !members[graph.numbers.at(source)])
        continue;
      rnn::Read read(sequence);
      ways.emplace(read.offsets[0], read.period);
      sweep.width = std::max(sweep.width, widthOf(source));
    }
  }
  if (ways.size() != 1 || std::abs(ways.begin()->first) != 1)
    return std::nullopt;
  std::tie(sweep.offset, sweep.period) = *ways.begin();
  for (size_t next = 0; next < ops.size(); ++next) {
    for (OpOperand &use : ops[next]->getOpOperands()) {
      auto [source, sequence] = OpGraph::originOf(use.get());
      if (!source || sequence || sweep.computed[graph.numbers.at(source)] ||
          !repeats(sweep, use, source))
        continue;
      sweep.computed.set(graph.numbers.at(source));
      ops.push_back(source);
    }
  }
  // A slice of a read is a read.
  auto isOwn = [&](Value operand, auto &self) -> bool {
    auto [source, sequence] = OpGraph::originOf(operand);
    if (!source ||
        !(sequence ? members : sweep.computed)[graph.numbers.at(source)])
      return false;
    return sequence || !isa<tensor::ExtractSliceOp>(source) ||
           self(source->getOperand(0), self);
  };
  sweep.mostSlices = rnn::mostSlices(
      ops, [&](Value operand) { return isOwn(operand, isOwn); });
  return sweep;
}

/// A recurrence of plain vectors is left to the ordinary kernels. So is one
/// whose large products would have to stay on one thread.
bool SweepFinder::isWorthwhile(const Sweep &sweep) const {
  constexpr int64_t largeProduct = 1 << 16, leastReuse = 8;
  SmallVector<Operation *> ops = graph.opsOf(sweep.computed);
  if (sweep.mostSlices == 1 && llvm::any_of(ops, [&](Operation *op) {
        return isa<rnn::FoldOp>(op) &&
               rnn::Loops::of(op)->size() >=
                   std::max(largeProduct, leastReuse * sweep.width);
      }))
    return false;
  return sweep.period > 1 ||
         llvm::any_of(ops, llvm::IsaPred<rnn::ViewOp, rnn::FoldOp>);
}

/// Its own members, and those of the sweeps that compute a state again for it.
BitVector SweepFinder::statesFor(const Sweep &sweep) const {
  BitVector states = sweep.members;
  if (sweep.period == 1)
    for (Operation *op : graph.opsOf(sweep.computed))
      for (auto [source, sequence] :
           llvm::map_range(op->getOperands(), OpGraph::originOf))
        for (const Sweep &other : sweeps)
          if (source && other.period > 1 &&
              other.members[graph.numbers.at(source)])
            states |= other.members;
  return states;
}

/// Whether `op` only applies a number to a fold that nothing else needs.
bool SweepFinder::scalesSum(const Sweep &sweep, Operation *op) const {
  Operation *sum =
      op->getNumOperands() == 2 ? op->getOperand(0).getDefiningOp() : nullptr;
  SplatElementsAttr number;
  return isa<arith::MulFOp>(op) && isa_and_present<rnn::FoldOp>(sum) &&
         sum->hasOneUse() && sweep.members[graph.numbers.at(sum)] &&
         matchPattern(op->getOperand(1), m_Constant(&number));
}

/// Takes in what reads a state, so that no other statement has to.
void SweepFinder::takeReaders(Sweep &sweep) {
  constexpr int64_t enoughSlices = 8;
  BitVector states = statesFor(sweep);
  for (const rnn::Recurrence &recurrence : graph.recurrences) {
    auto readsState = [&](unsigned member) {
      return llvm::any_of(graph.ops[member]->getOperands(), [&](Value operand) {
        Operation *source = OpGraph::originOf(operand).op;
        return source && states[graph.numbers.at(source)] &&
               widthOf(source) >= sweep.width &&
               !isa<arith::ConstantOp>(source);
      });
    };
    if (sweep.members[recurrence.members[0]] ||
        (llvm::none_of(recurrence.members, readsState) &&
         !scalesSum(sweep, graph.ops[recurrence.members[0]])))
      continue;
    BitVector seeds = graph.setOf(recurrence);
    seeds |= sweep.members;
    BitVector hull = graph.downstreamOf(seeds);
    hull &= graph.upstreamOf(seeds);
    BitVector added = hull;
    added.reset(sweep.members);
    // A small recurrence of its own may join; a sweep that has grown may not.
    std::optional<Sweep> larger =
        added.anyCommon(taken) ? std::nullopt : describe(hull);
    if (!larger ||
        larger->mostSlices < std::min(sweep.mostSlices, enoughSlices))
      continue;
    sweep = *larger;
    states |= statesFor(sweep);
  }
}

void SweepFinder::grow(Sweep &sweep) {
  // A late reader may bring in a replayed state, which has earlier readers.
  for (size_t size = 0; size != sweep.members.count();) {
    size = sweep.members.count();
    takeReaders(sweep);
  }
  taken |= sweep.members;
  graph.tie(sweep.members);
}

/// Unconnected recurrences of one cell share their reads, and the cost of a
/// step.
bool SweepFinder::joinLast(Sweep &sweep) {
  const Sweep &last = sweeps.back();
  BitVector both = sweep.members;
  both |= last.members;
  auto cellOf = [&](const Sweep &one) {
    return graph.ops[one.members.find_first()]->getParentOp();
  };
  if (cellOf(sweep) != cellOf(last) || sweep.width != last.width ||
      graph.downstreamOf(last.members).anyCommon(sweep.members))
    return false;
  std::optional<Sweep> joined = describe(both);
  if (!joined || joined->mostSlices != sweep.mostSlices)
    return false;
  sweep = *joined;
  graph.tie(both);
  return true;
}

std::vector<Sweep> SweepFinder::find() {
  auto start = [&](const rnn::Recurrence &recurrence) -> std::optional<Sweep> {
    if (recurrence.directions[0] == 0 || taken[recurrence.members[0]])
      return std::nullopt;
    std::optional<Sweep> sweep = describe(graph.setOf(recurrence));
    return sweep && isWorthwhile(*sweep) ? sweep : std::nullopt;
  };
  // Those with blocks grow last, since the sweeps that they serve come first.
  for (const rnn::Recurrence &recurrence : graph.recurrences) {
    if (std::optional<Sweep> sweep = start(recurrence);
        sweep && sweep->period > 1) {
      if (!sweeps.empty() && joinLast(*sweep))
        sweeps.pop_back();
      taken |= sweep->members;
      sweeps.push_back(*sweep);
    }
  }
  for (unsigned member : taken.set_bits())
    passing[member] = graph.ops[member]->hasTrait<OpTrait::Elementwise>();
  for (Operation *op : graph.opsOf(taken))
    for (auto [source, shift] :
         llvm::map_range(op->getOperands(), OpGraph::originOf))
      if (source && shift)
        passing.reset(graph.numbers.at(source));
  size_t withBlocks = sweeps.size();
  for (const rnn::Recurrence &recurrence : graph.recurrences) {
    if (std::optional<Sweep> sweep = start(recurrence)) {
      grow(*sweep);
      sweeps.push_back(*sweep);
    }
  }
  for (size_t index = 0; index < withBlocks; ++index)
    grow(sweeps[index]);
  return sweeps;
}

std::vector<Sweep> rnnc::findSweeps(OpGraph &graph) {
  return SweepFinder(graph).find();
}

// Gives each sweep a cell. The work outside all recurrences is gathered in as
// few cells as the sweeps and shifts allow, so that it fuses into few kernels.

#include "Sweeps.h"
#include "mlir/IR/Matchers.h"
#include "rnnc/Passes.h"
#include "rnnc/Support/Cells.h"
#include <map>

namespace rnnc {
#define GEN_PASS_DEF_FORMSWEEPSPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

using namespace mlir;
using namespace rnnc;

namespace {
struct Piece {
  const Sweep *sweep = nullptr;
  /// The cell that it is named after.
  rnn::CellOp model;
  std::unique_ptr<Block> body = std::make_unique<Block>();
  IRMapping clones;
  llvm::MapVector<Value, Value> arguments;
  SmallVector<Value> results;
};

class Regrouping {
public:
  Regrouping(rnn::SystemOp system, const OpGraph &graph,
             ArrayRef<Sweep> sweeps);
  void apply(bool marksSweeps);

private:
  Value sequenceOf(Value value);
  Value read(Piece &piece, Value sequence);
  Value operandFor(Piece &piece, Value operand);
  Value compute(Piece &piece, Operation *op);

  rnn::SystemOp system;
  const OpGraph &graph;
  rnnc::Builder builder;
  /// By depth, then by sweep, or within another recurrence by cell.
  std::map<std::pair<int64_t, int64_t>, Piece> pieces;
  DenseMap<Operation *, Piece *> owners;
  /// For the values that pass between pieces.
  llvm::MapVector<Value, Value> placeholders;
  DenseMap<Value, Value> uniformInputs;
};
} // namespace

/// For each op, the most recurrences and shifts on a way to it. `cycles` has a
/// number for each sweep and other recurrence, and 0 for the ops outside them.
static std::vector<int64_t> findDepths(const OpGraph &graph,
                                       ArrayRef<int64_t> cycles) {
  std::vector<int64_t> depths(graph.ops.size());
  DenseMap<int64_t, int64_t> ofCycles;
  for (bool changed = true; std::exchange(changed, false);) {
    for (const rnn::Recurrence &recurrence : graph.recurrences) {
      for (unsigned reader : recurrence.members) {
        int64_t own = cycles[reader], depth = ofCycles.lookup(own);
        for (auto [source, shift] : llvm::map_range(
                 graph.ops[reader]->getOperands(), OpGraph::originOf)) {
          unsigned writer = source ? graph.numbers.at(source) : reader;
          if (source && (own == 0 || cycles[writer] != own))
            depth = std::max(depth,
                             depths[writer] + (shift || cycles[writer] != own));
        }
        if (own != 0)
          ofCycles[own] = depth;
        changed |= std::exchange(depths[reader], depth) != depth;
      }
    }
  }
  return depths;
}

Regrouping::Regrouping(rnn::SystemOp system, const OpGraph &graph,
                       ArrayRef<Sweep> sweeps)
    : system(system), graph(graph),
      builder(system.getLoc(), &system.getBody()->back()) {
  std::vector<int64_t> cycles(graph.ops.size());
  for (const rnn::Recurrence &recurrence : graph.recurrences)
    for (unsigned member : recurrence.members)
      cycles[member] =
          recurrence.directions[0] == 0 ? 0 : recurrence.members[0] + 1;
  for (auto [index, sweep] : llvm::enumerate(sweeps))
    for (unsigned member : sweep.members.set_bits())
      cycles[member] = -int64_t(index) - 1;
  std::vector<int64_t> depths = findDepths(graph, cycles);
  for (auto [op, cycle, depth] : llvm::zip(graph.ops, cycles, depths)) {
    Piece &piece =
        *(owners[op] = &pieces[{
              depth, cycle > 0 ? graph.numbers.at(&op->getBlock()->front()) + 1
                               : cycle}]);
    piece.sweep = cycle < 0 ? &sweeps[-cycle - 1] : nullptr;
    if (!piece.model ||
        (cycle < 0 && graph.recurrenceOf(op).directions[0] != 0))
      piece.model = cast<rnn::CellOp>(op->getParentOp());
  }
}

Value Regrouping::sequenceOf(Value value) {
  Value &placeholder = placeholders[value];
  if (!placeholder) {
    placeholder = buildPlaceholder(builder, rnn::widthOf(value));
    owners.at(value.getDefiningOp())->results.push_back(value);
  }
  return placeholder;
}

Value Regrouping::read(Piece &piece, Value sequence) {
  Value &argument = piece.arguments[sequence];
  if (!argument)
    argument = piece.body->addArgument(
        rnn::vectorType(builder.getContext(), rnn::widthOf(sequence)),
        sequence.getLoc());
  return argument;
}

Value Regrouping::operandFor(Piece &piece, Value operand) {
  auto [source, sequence] = OpGraph::originOf(operand);
  if (sequence)
    return read(piece, sequence);
  if (source) {
    bool isOwn = piece.sweep ? piece.sweep->computed[graph.numbers.at(source)]
                             : owners.at(source) == &piece || isFree(source);
    return isOwn ? compute(piece, source)
                 : read(piece, sequenceOf(source->getResult(0)));
  }
  if (!piece.sweep)
    return operand;
  if (SplatElementsAttr splat; matchPattern(operand, m_Constant(&splat)))
    return compute(piece, operand.getDefiningOp());
  Value &input = uniformInputs[operand];
  if (!input)
    input = buildUniformInput(builder, operand, 1);
  return read(piece, input);
}

Value Regrouping::compute(Piece &piece, Operation *op) {
  if (Value known = piece.clones.lookupOrNull(op->getResult(0)))
    return known;
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return operandFor(piece, operand);
  });
  Operation *clone = op->clone();
  piece.body->push_back(clone);
  clone->setOperands(operands);
  piece.clones.map(op->getResult(0), clone->getResult(0));
  return clone->getResult(0);
}

void Regrouping::apply(bool marksSweeps) {
  auto cells = llvm::to_vector(system.getOps<rnn::CellOp>());
  SmallVector<std::pair<OpOperand *, Value>> stores;
  for (rnn::CellOp cell : cells)
    for (OpOperand &use : cell->getUses())
      if (!isa<rnn::CellOp>(use.getOwner()))
        stores.emplace_back(&use, sequenceOf(OpGraph::yieldedFor(use.get())));
  for (size_t next = 0; next < placeholders.size(); ++next) {
    Operation *op = placeholders.begin()[next].first.getDefiningOp();
    compute(*owners.at(op), op);
  }
  for (auto [use, sequence] : stores)
    use->set(sequence);
  SmallVector<std::pair<Value, Value>> resolved;
  for (Piece &piece : llvm::make_second_range(pieces)) {
    if (piece.results.empty())
      continue;
    builder.setLoc(piece.model.getLoc());
    rnn::CellOp cell =
        buildCell(builder, piece.model.getName(),
                  llvm::to_vector(llvm::make_first_range(piece.arguments)),
                  std::move(piece.body),
                  llvm::map_to_vector(piece.results, [&](Value value) {
                    return piece.clones.lookup(value);
                  }));
    if (piece.sweep && marksSweeps) {
      cell.setSlices(1);
      cell.setSweeps(true);
    }
    for (auto [value, sequence] : llvm::zip(piece.results, cell.getResults()))
      resolved.emplace_back(placeholders[value], sequence);
  }
  for (auto [placeholder, sequence] : resolved)
    resolvePlaceholder(placeholder, sequence);
  for (rnn::CellOp cell : cells)
    cell->dropAllReferences();
  for (rnn::CellOp cell : cells)
    cell.erase();
}

namespace {
struct FormSweeps : rnnc::impl::FormSweepsPassBase<FormSweeps> {
  bool regroup(bool marksSweeps) {
    bool changed = false;
    getOperation().walk([&](rnn::SystemOp system) {
      if (system.getPlan() || system.getNumAxes() != 1 ||
          system.getBeams() != 1 || system.getStopCondition() ||
          (!isShaped(system) && system.getOps<rnn::RestartOp>().empty()))
        return;
      OpGraph graph(system);
      std::vector<Sweep> sweeps = findSweeps(graph);
      Regrouping(system, graph, sweeps).apply(marksSweeps);
      changed = true;
    });
    return changed;
  }

  void runOnOperation() override {
    auto findNest = [](rnn::CellOp cell) {
      return cell.getSlices() ? WalkResult::interrupt() : WalkResult::advance();
    };
    if (getOperation().walk(findNest).wasInterrupted() || !regroup(false))
      return;
    // Slices have now met the products that they come from.
    OpPassManager passes(ModuleOp::getOperationName());
    passes.addPass(createSimplifyCellsPass());
    if (failed(runPipeline(passes, getOperation())))
      return signalPassFailure();
    regroup(true);
  }
};
} // namespace

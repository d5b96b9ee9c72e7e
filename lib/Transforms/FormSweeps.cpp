// Gives each sweep a cell. What remains of the other cells is cut where a sweep
// comes between its ops.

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
  void apply();

private:
  Value sequenceOf(Value value);
  Value read(Piece &piece, Value sequence);
  Value operandFor(Piece &piece, Value operand);
  Value compute(Piece &piece, Operation *op);

  rnn::SystemOp system;
  const OpGraph &graph;
  rnnc::Builder builder;
  /// By the sweeps before it, then by the number of its cell's first op.
  std::map<std::pair<int64_t, int64_t>, Piece> pieces;
  DenseMap<Operation *, Piece *> owners;
  /// For the values that pass between pieces.
  llvm::MapVector<Value, Value> placeholders;
  DenseMap<Value, Value> uniformInputs;
};
} // namespace

Regrouping::Regrouping(rnn::SystemOp system, const OpGraph &graph,
                       ArrayRef<Sweep> sweeps)
    : system(system), graph(graph),
      builder(system.getLoc(), &system.getBody()->back()) {
  std::vector<int64_t> depths(graph.ops.size());
  for (const Sweep &sweep : sweeps)
    for (BitVector after = graph.downstreamOf(sweep.members);
         unsigned op : after.set_bits())
      ++depths[op];
  for (auto [index, op] : llvm::enumerate(graph.ops)) {
    const Sweep *sweep = llvm::find_if(
        sweeps, [&](const Sweep &one) { return one.members[index]; });
    int64_t key = sweep == sweeps.end()
                      ? graph.numbers.at(&op->getBlock()->front())
                      : sweeps.begin() - sweep - 1;
    Piece &piece = *(owners[op] = &pieces[{depths[index], key}]);
    piece.sweep = sweep == sweeps.end() ? nullptr : sweep;
    if (!piece.model ||
        (graph.recurrenceOf(op).directions[0] != 0 && piece.sweep))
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

void Regrouping::apply() {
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
    if (piece.sweep) {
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
  void runOnOperation() override {
    getOperation().walk([](rnn::SystemOp system) {
      if (system.getPlan() || system.getNumAxes() != 1 ||
          system.getBeams() != 1 || system.getStopCondition() ||
          (!isShaped(system) && system.getOps<rnn::RestartOp>().empty()) ||
          llvm::any_of(system.getOps<rnn::CellOp>(), [](rnn::CellOp cell) {
            return cell.getSlices().has_value();
          }))
        return;
      OpGraph graph(system);
      std::vector<Sweep> sweeps = findSweeps(graph);
      if (!sweeps.empty())
        Regrouping(system, graph, sweeps).apply();
    });
  }
};
} // namespace

// An If that is decided at run time computes both branches and selects, which
// keeps the function flat. That is safe unless a branch needs something of the
// sizes. Each branch then runs under a guard, and only if it is taken.

#include "Branches.h"

#include "Advice.h"
#include "Graph.h"
#include "LoopCell.h"
#include "ShapeArithmetic.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

namespace {
struct Branch {
  Tensor isTaken;
  Tensors results;
  /// The results in their own shapes, and the ops that compute them.
  SmallVector<Value> values;
  SmallVector<Operation *> ops;
  std::vector<Signature::Requirement> requirements;
  std::vector<SizeFound> found;
};

class RunTimeIf {
public:
  RunTimeIf(Node &node, const Tensor &condition);
  Tensors import(ArrayRef<const onnx::GraphProto *> graphs);

  Branch branches[2];

private:
  /// At least 0 where that side is taken.
  AffineExpr testFor(int side) const { return side ? -onSizes : onSizes - 1; }
  void importBranch(int side, const onnx::GraphProto &graph);
  Tensors importWithOwnSizes(Branch &branch, const onnx::GraphProto &graph,
                             Net::Mark &start);
  Shape shapeOfResult(size_t index);
  std::optional<Tensor> chooseExtents(size_t index);
  void requireIfTaken(int side);
  ValueRange guard(Branch &branch, ValueRange destinations);

  Node &node;
  Net &net;
  Tensor condition;
  /// A cell has no branches, and a stream needs every step to be computed.
  bool canGuard;
  /// The condition, if it follows from the sizes.
  AffineExpr onSizes;
};
} // namespace

RunTimeIf::RunTimeIf(Node &node, const Tensor &condition)
    : node(node), net(node.net), condition(condition),
      canGuard(!net.cell && !net.clamps.isForChunks) {
  if (std::optional<Shape> known = condition.toExtents())
    onSizes = known->front();
}

/// A branch may compile only once a size that it needs is a number, as a
/// product's depth must be. That binds only the calls which take the branch.
Tensors RunTimeIf::importWithOwnSizes(Branch &branch,
                                      const onnx::GraphProto &graph,
                                      Net::Mark &start) {
  DenseMap<AffineExpr, AffineExpr> fixed;
  while (true) {
    Graph body(node.graph, graph, {});
    body.fixedSizes = fixed;
    try {
      return body.import();
    } catch (const Refusal &) {
      net.undo(start);
      start = net.mark();
      for (const auto &[name, value, warning] : std::vector(branch.found)) {
        const int64_t *number = std::get_if<int64_t>(&value);
        if (!number)
          continue;
        AffineExpr size = getAffineSymbolExpr(
            llvm::find(net.signature.sizes, name) - net.signature.sizes.begin(),
            net.context());
        fixed.try_emplace(size, net.number(*number));
        net.requireEqual(size, net.number(*number), "the size '" + name + "'");
      }
      if (fixed.size() == body.fixedSizes.size())
        throw;
    }
  }
}

void RunTimeIf::importBranch(int side, const onnx::GraphProto &graph) {
  Branch &branch = branches[side];
  Tensor outer = net.branchTaken ? net.branchTaken : net.scalar(boolean, 1);
  branch.isTaken = map(net, boolean, {outer, condition}, [&](Point &p) {
    return both(p[0], side ? negate(p[1]) : p[1]);
  });
  llvm::SaveAndRestore taken(net.branchTaken, branch.isTaken);
  if (!canGuard) {
    branch.results = Graph(node.graph, graph, {}).import();
    return;
  }
  Net::Mark start = net.mark();
  Facts::Scope scope(net.facts);
  llvm::SaveAndRestore finding(net.foundInBranch, &branch.found);
  if (onSizes)
    net.facts.known.push_back(testFor(side));
  branch.results = importWithOwnSizes(branch, graph, start);
  for (const Tensor &result : branch.results)
    branch.values.push_back(materialize(net, result));
  for (Operation *op = start.lastOp->getNextNode(); op; op = op->getNextNode())
    branch.ops.push_back(op);
  net.clamps.settle(net.facts, start.numClamps);
  branch.requirements = net.takeRequirements(start);
}

Shape RunTimeIf::shapeOfResult(size_t index) {
  Shape shape;
  for (auto [then, otherwise] : llvm::zip(branches[0].results[index].shape,
                                          branches[1].results[index].shape)) {
    bool isChosen = !areEqual(then, otherwise);
    if (isChosen && !(onSizes && canGuard))
      refuse("its branches give different shapes");
    shape.push_back(isChosen ? net.facts.choose(testFor(0), then, otherwise)
                             : then);
    net.requireAtLeast(shape.back(), net.number(0), "an axis of its result");
  }
  return shape;
}

/// Sizes that the branches compute stay known.
std::optional<Tensor> RunTimeIf::chooseExtents(size_t index) {
  const Tensor &then = branches[0].results[index],
               &otherwise = branches[1].results[index];
  if (!onSizes || then.shape != otherwise.shape || !then.toExtents() ||
      !otherwise.toExtents())
    return std::nullopt;
  return foldOnExtents(net, "Where", then.type, {condition, then, otherwise});
}

void RunTimeIf::requireIfTaken(int side) {
  llvm::SaveAndRestore taken(net.branchTaken, branches[side].isTaken);
  for (const auto &[slack, message] : branches[side].requirements) {
    if (onSizes)
      net.require({net.facts.max(slack, -testFor(side) - 1), message});
    else
      requireAll(net,
                 Tensor::ofExtents(net.context(), boolean, {}, {slack + 1}),
                 message);
  }
}

/// A branch whose needs are not met has made the call fail, and does not run.
ValueRange RunTimeIf::guard(Branch &branch, ValueRange destinations) {
  rnnc::Builder &builder = net.builder;
  Value runs =
      tensor::ExtractOp::create(builder, materialize(net, branch.isTaken));
  for (const Signature::Requirement &requirement : branch.requirements)
    runs = arith::AndIOp::create(
        builder, runs,
        arith::CmpIOp::create(builder, arith::CmpIPredicate::sge,
                              net.valueOf(requirement.nonNegative),
                              net.valueOf(net.number(0))));
  auto guarded = scf::IfOp::create(builder, destinations.getTypes(), runs,
                                   /*withElseRegion=*/true);
  OpBuilder::InsertionGuard outside(builder);
  for (Operation *op : branch.ops)
    op->moveBefore(guarded.thenBlock(), guarded.thenBlock()->end());
  builder.setInsertionPointToEnd(guarded.thenBlock());
  SmallVector<Value> filled;
  for (auto [value, destination] : llvm::zip(branch.values, destinations))
    filled.push_back(bufferization::MaterializeInDestinationOp::create(
                         builder, value, destination)
                         .getResult());
  scf::YieldOp::create(builder, filled);
  builder.setInsertionPointToEnd(guarded.elseBlock());
  scf::YieldOp::create(builder, destinations);
  return guarded.getResults();
}

Tensors RunTimeIf::import(ArrayRef<const onnx::GraphProto *> graphs) {
  for (int side : {0, 1})
    importBranch(side, *graphs[side]);
  for (const Branch &branch : branches)
    if (llvm::any_of(branch.results,
                     [](const Tensor &result) { return result.sequence; }))
      refuse("a branch gives a sequence");
  for (const SizeFound &found : branches[0].found)
    if (llvm::is_contained(branches[1].found, found))
      net.report(found);
  if (!llvm::equal(branches[0].results, branches[1].results,
                   [](const Tensor &a, const Tensor &b) {
                     return a.type == b.type && a.rank() == b.rank();
                   }))
    refuse("its branches give different shapes");
  for (int side : {0, 1})
    requireIfTaken(side);

  bool isGuarded = canGuard && (onSizes || !branches[0].requirements.empty() ||
                                !branches[1].requirements.empty());
  Tensors results = branches[0].results;
  SmallVector<Shape> shapes;
  SmallVector<Value> values;
  for (auto [index, result] : llvm::enumerate(results)) {
    Shape shape = shapes.emplace_back(shapeOfResult(index));
    SmallVector<Value> open;
    for (AffineExpr extent : shape)
      if (!constantOf(extent))
        open.push_back(net.valueOf(extent));
    // Unlike tensor.empty, this stays one buffer that both branches fill.
    values.push_back(bufferization::AllocTensorOp::create(
        net.builder,
        RankedTensorType::get(typeShape(shape),
                              result.type->toMlir(net.context())),
        open));
  }
  if (isGuarded)
    for (Branch &branch : branches)
      values = guard(branch, values);
  for (auto [index, result] : llvm::enumerate(results)) {
    if (std::optional<Tensor> sizes = chooseExtents(index))
      result = *sizes;
    else if (isGuarded)
      result = Tensor::ofValue(result.type, values[index], shapes[index]);
    else
      result =
          map(net, result.type, {result, branches[1].results[index], condition},
              [](Point &p) { return select(p[2], p[0], p[1]); });
  }
  return results;
}

Tensors importer::importIf(Node &node) {
  Net &net = node.net;
  Tensor condition = node.scalar(0, boolean);
  const onnx::GraphProto *graphs[] = {&node.getGraph("then_branch"),
                                      &node.getGraph("else_branch")};
  if (std::optional<Shape> known = condition.toExtents())
    for (int side : {0, 1})
      if (net.facts.proves(side ? -known->front() : known->front() - 1))
        return Graph(node.graph, *graphs[side], {}).import();
  RunTimeIf choice(node, condition);
  try {
    return choice.import(graphs);
  } catch (const Refusal &refusal) {
    // With the size that one branch needs, the other may be ruled out.
    for (const Branch &branch : choice.branches) {
      if (branch.found.empty())
        continue;
      SizeFound found = branch.found.front();
      found.warning = llvm::formatv("{0}: {1}, so the library takes only the "
                                    "'{2}' that one of them needs; "
                                    "choose it with --shape",
                                    net.place, refusal.what(), found.size);
      throw found;
    }
    if (net.cell && net.cell->varies(condition))
      throw;
    refuse(
        "its condition depends on the inputs, and {0}; for the condition, {1}",
        refusal.what(), adviceToFix(net, condition));
  }
}

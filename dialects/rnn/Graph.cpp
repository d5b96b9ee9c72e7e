#include "rnn/Graph.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::rnn;

double
Graph::mostAlongEpsilons(function_ref<double(const GraphArc &)> measure) const {
  std::vector<double> most(states.size() + 1);
  for (size_t state = 0; state < states.size(); ++state)
    for (const GraphArc &arc : epsilonsOf(state))
      most[arc.target] = std::max(most[arc.target], most[state] + measure(arc));
  return *llvm::max_element(most);
}

static LogicalResult verifyArcs(DecodeOp op, const Graph &graph, size_t state) {
  int64_t labels = shapeOf(op.getScores())[2],
          numStates = std::ssize(graph.states);
  float cheapest = -INFINITY;
  for (const GraphArc &arc : graph.readingArcsOf(state)) {
    if (arc.input < 1 || arc.input > labels || arc.target < 0 ||
        arc.target >= numStates)
      return op.emitOpError(
          "has an arc that reads no channel, or leads to no state");
    if (!(arc.cost >= std::exchange(cheapest, arc.cost)))
      return op.emitOpError("needs each state's reading arcs sorted by cost");
  }
  for (const GraphArc &arc : graph.epsilonsOf(state))
    if (arc.target <= int64_t(state) || arc.target >= numStates)
      return op.emitOpError("has an epsilon arc that leads to no higher state");
  return success();
}

LogicalResult DecodeOp::verify() {
  auto isOpen = [](Type type, int64_t rank) {
    return cast<ShapedType>(type).getShape() ==
           ArrayRef(SmallVector(rank, ShapedType::kDynamic));
  };
  TypeRange path = getPath().getTypes();
  if (!isOpen(getScore().getType(), 1) ||
      (getSemiring() == Semiring::Max
           ? path.size() != 3 || !isOpen(path[0], 2) || !isOpen(path[1], 2) ||
                 !isOpen(path[2], 1)
           : !path.empty()))
    return emitOpError("gives a score and, with max, labels, steps and a "
                       "count, all of open sizes");
  if (!(getBeam().convertToFloat() >= 0) || int64_t(getActive()) < 1)
    return emitOpError("needs a beam from 0 up, and an active state");
  Graph graph(getStates(), getArcs());
  if (getStart() >= graph.states.size() || graph.states[0].firstArc != 0)
    return emitOpError(
        "must start at one of its states, which have all the arcs");
  for (auto [index, state] : llvm::enumerate(graph.states)) {
    if (state.firstArc < 0 || state.firstArc > state.firstEpsilon ||
        state.firstEpsilon > graph.endOf(index) ||
        graph.endOf(index) > std::ssize(graph.arcs))
      return emitOpError("has a state whose arcs are out of order");
    if (failed(verifyArcs(*this, graph, index)))
      return failure();
  }
  return success();
}

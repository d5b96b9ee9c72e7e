#include "Decode.h"
#include "Activities.h"
#include "Team.h"
#include "Tensors.h"
#include "rnn/Graph.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

static std::vector<char> encode(rnn::DecodeOp op, const rnn::Graph &graph) {
  auto numStates = int32_t(graph.states.size()),
       numArcs = int32_t(graph.arcs.size());
  GraphSearch header = {numStates,
                        numArcs,
                        int32_t(op.getStart()),
                        int32_t(rnn::shapeOf(op.getScores())[2]),
                        int32_t(std::min<uint64_t>(op.getActive(), numStates)),
                        op.getBeam().convertToFloat(),
                        float(graph.mostAlongEpsilons(
                            [](const GraphArc &arc) { return -arc.cost; }))};
  GraphState end = {numArcs, numArcs};
  std::vector<char> bytes;
  auto append = [&](auto items) {
    bytes.insert(bytes.end(), reinterpret_cast<const char *>(items.begin()),
                 reinterpret_cast<const char *>(items.end()));
  };
  append(ArrayRef(header));
  append(graph.arcs);
  append(graph.states);
  append(ArrayRef(end));
  return bytes;
}

/// A state gains at most one label in a step, and only survivors keep theirs.
static int64_t mostLinksOfAStep(rnn::DecodeOp op, const rnn::Graph &graph) {
  llvm::BitVector isLabelled(graph.states.size());
  for (const GraphArc &arc : graph.arcs)
    if (arc.output != 0)
      isLabelled.set(arc.target);
  int64_t survivors =
      int64_t(std::min<uint64_t>(op.getActive(), graph.states.size()));
  return std::min<int64_t>(isLabelled.count(),
                           survivors * (1 + graph.mostLabelsOnEpsilons()));
}

void cpu::lowerDecode(Lowering &lowering, rnn::DecodeOp op) {
  Emitter &e = lowering.e;
  rnn::Graph graph(op.getStates(), op.getArcs());
  ValueRange main = op->getParentOfType<func::FuncOp>().getArguments();
  Value stored =
      e.bytesAfter(main[WeightsArg], lowering.pool.add(encode(op, graph)));
  BoundTensor scores = bindTensor(e, op.getScores());
  Value lengths = bindTensor(e, op.getLengths()).data;
  Int steps = scores.shape[0], rows = scores.shape[1],
      room = e.toInt(op.getRoom());
  int64_t labels = rnn::shapeOf(op.getScores())[2];
  Emitter::Values buffers, results;
  for (Value result : op.getResults())
    results.push_back(e.pointerTo(buffers.emplace_back(bufferFor(
        e, result,
        ArrayRef<Int>({rows, room}).take_front(rnn::shapeOf(result).size())))));

  Int wanted = lowering.threads > 1
                   ? max(min(e.toInt(main[ThreadsArg]), rows), 1)
                   : e(1);
  Int links = (steps + 1) * mostLinksOfAStep(op, graph) + 1;
  Int share =
      divideUp(links * GraphSearch::bytesOfALink +
                   std::ssize(graph.states) * GraphSearch::bytesOfAState,
               cacheLine) *
      cacheLine;
  Value workspace = e.pointerTo(memref::AllocOp::create(
      e, MemRefType::get({ShapedType::kDynamic}, e.getI8Type()),
      e.toIndex(share * wanted)));
  emitForTeam(e, "decode", wanted, [&](Int thread, Int team) {
    markActivity(e, main[ContextArg], thread, "search", op.getLoc());
    Value message = e.string(describeSource(op.getLoc()) +
                             ": a score is NaN or plus infinity");
    e.forLoop(thread, rows, team, [&](Int row) {
      // A length out of range has already made the call fail.
      Int length =
          lengths ? min(e.toInt(e.load(e.getI32Type(), lengths, row)), steps)
                  : steps;
      Emitter::Values arguments = {main[ContextArg],
                                   message,
                                   stored,
                                   e.bytesAfter(workspace, thread * share),
                                   e.floatsAfter(scores.data, row * labels),
                                   rows * labels,
                                   length,
                                   e.floatsAfter(results[0], row)};
      if (results.size() > 1)
        arguments.append({e.floatsAfter(results[1], row * room),
                          e.floatsAfter(results[2], row * room),
                          e.floatsAfter(results[3], row), room});
      e.callExternal(results.size() > 1 ? "rnnc_best_path"
                                        : "rnnc_total_weight",
                     arguments);
    });
  });
  for (auto [result, buffer] : llvm::zip(op.getResults(), buffers))
    result.replaceAllUsesWith(tensorOf(e, buffer));
}

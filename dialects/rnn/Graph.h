#ifndef RNNC_DIALECTS_RNN_GRAPH_H
#define RNNC_DIALECTS_RNN_GRAPH_H

#include "rnn/RnnOps.h"
#include "rnnc/Runtime/Program.h"

namespace rnnc::rnn {

/// The arrays of an `rnn.decode`, as what they hold.
struct Graph {
  Graph(llvm::ArrayRef<int32_t> states, llvm::ArrayRef<int32_t> arcs)
      : states(reinterpret_cast<const GraphState *>(states.data()),
               states.size() * sizeof(int32_t) / sizeof(GraphState)),
        arcs(reinterpret_cast<const GraphArc *>(arcs.data()),
             arcs.size() * sizeof(int32_t) / sizeof(GraphArc)) {}

  int64_t endOf(size_t state) const {
    return state + 1 < states.size() ? states[state + 1].firstArc
                                     : std::ssize(arcs);
  }
  llvm::ArrayRef<GraphArc> readingArcsOf(size_t state) const {
    return arcs.take_front(states[state].firstEpsilon)
        .drop_front(states[state].firstArc);
  }
  llvm::ArrayRef<GraphArc> epsilonsOf(size_t state) const {
    return arcs.take_front(endOf(state)).drop_front(states[state].firstEpsilon);
  }
  /// The most that `measure` adds up to along a path that reads nothing.
  double
  mostAlongEpsilons(llvm::function_ref<double(const GraphArc &)> measure) const;
  int64_t mostLabelsOnEpsilons() const {
    return int64_t(
        mostAlongEpsilons([](const GraphArc &arc) { return arc.output != 0; }));
  }

  llvm::ArrayRef<GraphState> states;
  llvm::ArrayRef<GraphArc> arcs;
};

} // namespace rnnc::rnn

#endif

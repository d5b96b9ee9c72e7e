#include "rnn/Recurrence.h"

#include "llvm/ADT/SCCIterator.h"

using namespace mlir;
using namespace rnnc::rnn;

namespace {
struct GraphVertex {
  SmallVector<GraphVertex *> writers;
};
} // namespace

template <> struct llvm::GraphTraits<GraphVertex *> {
  using NodeRef = GraphVertex *;
  using ChildIteratorType = GraphVertex **;
  static GraphVertex *getEntryNode(GraphVertex *node) { return node; }
  // NOLINTBEGIN(readability-identifier-naming): GraphTraits names these.
  static GraphVertex **child_begin(GraphVertex *node) {
    return node->writers.begin();
  }
  static GraphVertex **child_end(GraphVertex *node) {
    return node->writers.end();
  }
  // NOLINTEND(readability-identifier-naming)
};

/// Longest paths by Bellman-Ford, on arcs between positions in `members`.
/// Returns a cycle that runs against `directions`, or nothing.
static SmallVector<Arc> findShifts(Recurrence &recurrence, ArrayRef<Arc> arcs) {
  size_t size = recurrence.members.size();
  recurrence.shifts.assign(size, {0, 0, 0});
  SmallVector<const Arc *> cause(size);
  unsigned last = 0;
  for (size_t round = 0; round <= size; ++round) {
    bool changed = false;
    for (const Arc &arc : arcs) {
      std::array<int64_t, 3> earliest = recurrence.shifts[arc.writer];
      for (int axis : {0, 1})
        earliest[axis] += recurrence.directions[axis] * arc.offsets[axis];
      ++earliest[2];
      if (earliest <= recurrence.shifts[arc.reader])
        continue;
      recurrence.shifts[arc.reader] = earliest;
      cause[last = arc.reader] = &arc;
      changed = true;
    }
    if (!changed)
      return {};
  }
  for (size_t i = 0; i < size; ++i)
    last = cause[last]->writer;
  SmallVector<Arc> cycle;
  unsigned node = last;
  do {
    const Arc &arc = *cause[node];
    cycle.push_back({recurrence.members[arc.writer],
                     recurrence.members[arc.reader], arc.offsets});
    node = arc.writer;
  } while (node != last);
  return cycle;
}

static void findOrder(Recurrence &recurrence, ArrayRef<Arc> arcs) {
  for (int minor : {1, -1}) {
    for (int major : {1, -1}) {
      recurrence.directions = {major, minor};
      SmallVector<Arc> cycle = findShifts(recurrence, arcs);
      if (cycle.empty()) {
        recurrence.conflicts.clear();
        return;
      }
      recurrence.conflicts.push_back(cycle);
    }
  }
}

std::vector<Recurrence> rnnc::rnn::findRecurrences(unsigned numNodes,
                                                   ArrayRef<Arc> arcs) {
  std::vector<GraphVertex> nodes(numNodes + 1);
  GraphVertex &root = nodes.back();
  for (unsigned i = 0; i < numNodes; ++i)
    root.writers.push_back(&nodes[i]);
  for (const Arc &arc : arcs)
    nodes[arc.reader].writers.push_back(&nodes[arc.writer]);

  std::vector<Recurrence> recurrences;
  SmallVector<unsigned> component(numNodes), position(numNodes);
  for (auto it = llvm::scc_begin(&root); it->front() != &root; ++it) {
    Recurrence &recurrence = recurrences.emplace_back();
    for (GraphVertex *node : *it)
      recurrence.members.push_back(node - nodes.data());
    llvm::sort(recurrence.members);
    recurrence.shifts.assign(it->size(), {0, 0, 0});
    for (auto [index, member] : llvm::enumerate(recurrence.members)) {
      component[member] = recurrences.size() - 1;
      position[member] = index;
    }
  }
  std::vector<SmallVector<Arc>> inner(recurrences.size());
  for (const Arc &arc : arcs)
    if (component[arc.writer] == component[arc.reader])
      inner[component[arc.writer]].push_back(
          {position[arc.writer], position[arc.reader], arc.offsets});
  for (auto [recurrence, own] : llvm::zip(recurrences, inner))
    if (!own.empty())
      findOrder(recurrence, own);
  return recurrences;
}

CellGraph::CellGraph(SystemOp system)
    : cells(system.getBody()->getOps<CellOp>()) {
  DenseMap<Operation *, unsigned> number;
  for (auto [index, cell] : llvm::enumerate(cells))
    number[cell] = index;
  SmallVector<Arc> arcs;
  for (CellOp cell : cells)
    for (Read read : cell.getReads())
      if (auto writer = read.source.getDefiningOp<CellOp>())
        arcs.push_back({number[writer], number[cell], read.offsets});
  recurrences = findRecurrences(cells.size(), arcs);
  for (auto [index, recurrence] : llvm::enumerate(recurrences))
    for (unsigned member : recurrence.members)
      recurrenceIndex[cells[member]] = index;
}

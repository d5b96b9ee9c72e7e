#include "Machine.h"
#include "rnn/Graph.h"
#include "rnnc/Support/Error.h"

#include <cmath>
#include <map>

using namespace mlir;
using namespace rnnc;
using namespace rnnc::interpreter;

namespace {
struct Path {
  double score = -INFINITY;
  /// Output labels, each with its step.
  std::vector<std::pair<int32_t, int64_t>> words;
};
/// By state, and so in the order that epsilons go in.
using Paths = std::map<int32_t, Path>;

struct Decoder {
  void combine(Path &path, const Path &other) const {
    double larger = std::max(path.score, other.score),
           smaller = std::min(path.score, other.score);
    if (other.score > path.score)
      path = other;
    if (op.getSemiring() == rnn::Semiring::LogSumExp && smaller > -INFINITY)
      path.score = larger + std::log1p(std::exp(smaller - larger));
  }
  void follow(Paths &paths, Path path, const GraphArc &arc, double score,
              int64_t step) const {
    path.score += score - arc.cost;
    if (arc.output != 0)
      path.words.emplace_back(arc.output, step);
    if (path.score > -INFINITY)
      combine(paths[arc.target], path);
  }
  /// Follows the epsilons, and gives the survivors from the best down.
  std::vector<std::pair<int32_t, Path>> settle(Paths paths, int64_t step) const;

  mutable rnn::DecodeOp op;
  rnn::Graph graph;
};
} // namespace

std::vector<std::pair<int32_t, Path>> Decoder::settle(Paths paths,
                                                      int64_t step) const {
  std::vector<std::pair<int32_t, Path>> kept;
  for (const auto &[state, path] : paths) {
    for (const GraphArc &arc : graph.epsilonsOf(state))
      follow(paths, path, arc, 0, step);
    if (!graph.readingArcsOf(state).empty() ||
        graph.states[state].finalCost < INFINITY)
      kept.emplace_back(state, path);
  }
  llvm::stable_sort(kept, [](const auto &a, const auto &b) {
    return a.second.score > b.second.score;
  });
  while (kept.size() > op.getActive() ||
         (!kept.empty() &&
          kept.back().second.score <
              kept[0].second.score - op.getBeam().convertToFloat()))
    kept.pop_back();
  return kept;
}

void interpreter::executeDecode(Machine &machine, rnn::DecodeOp op) {
  Decoder decoder = {op, {op.getStates(), op.getArcs()}};
  ExactTensor &scores = machine[op.getScores()];
  int64_t rows = scores.shape[1], room = machine.integers(op.getRoom())[0];
  ExactTensor totals(rows), labels({rows, room}), steps({rows, room}),
      counts(rows);
  for (int64_t row = 0; row < rows; ++row) {
    auto live = decoder.settle({{int32_t(op.getStart()), {0}}}, 0);
    int64_t length = op.getLengths() ? machine[op.getLengths()].at(row).integer
                                     : scores.shape[0];
    for (int64_t step = 0; step < length; ++step) {
      for (int64_t label = 0; label < scores.shape[2]; ++label)
        if (!(scores.at({step, row, label}).real < INFINITY))
          refuse("a score is NaN or plus infinity");
      Paths next;
      for (const auto &[state, path] : live)
        for (const GraphArc &arc : decoder.graph.readingArcsOf(state))
          decoder.follow(next, path, arc,
                         scores.at({step, row, arc.input - 1}).real, step);
      live = decoder.settle(next, step);
    }
    Path result = {-INFINITY,
                   live.empty() ? Path().words : live[0].second.words};
    for (const auto &[state, path] : live)
      decoder.combine(
          result,
          {path.score - decoder.graph.states[state].finalCost, path.words});
    totals.at(row).real = result.score;
    counts.at(row).integer = std::ssize(result.words);
    for (int64_t i = 0; i < std::min(room, std::ssize(result.words)); ++i) {
      labels.at({row, i}).integer = result.words[i].first;
      steps.at({row, i}).integer = result.words[i].second;
    }
  }
  std::array all = {totals, labels, steps, counts};
  for (auto [result, tensor] : llvm::zip(op.getResults(), all))
    machine[result] = tensor;
}

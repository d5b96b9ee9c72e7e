// Token passing through a transducer, for rnn.decode. A token is a state that
// some path has reached. Nothing here visits a state without one.

#include "System.h"
#include "rnnc/Runtime/Program.h"

using namespace rnnc;

namespace {
constexpr float infinity = __builtin_inff();

struct Token {
  int32_t state;
  float score;
  /// The labels before `label`: a link, or else ~i for those of this step's
  /// token i. Only the tokens that survive a step get links.
  int32_t history, label;
};

/// An output label of a path. Link 0 stands for none.
struct Link {
  int32_t label, step, previous;
};

static_assert(GraphSearch::bytesOfAState ==
                  2 * sizeof(Token) + 3 * sizeof(int32_t) &&
              GraphSearch::bytesOfALink == sizeof(Link));

float logAdd(float a, float b) {
  float larger = a > b ? a : b, smaller = a > b ? b : a;
  return smaller > -infinity
             ? larger + __builtin_log1pf(__builtin_expf(smaller - larger))
             : larger;
}

/// Reorders `values` so that the `rank` largest come first, and gives the least
/// of those.
float selectLargest(float *values, int64_t count, int64_t rank) {
  for (int64_t low = 0, high = count - 1; low < high;) {
    float pivot = values[(low + high) / 2];
    int64_t i = low, j = high;
    while (i <= j) {
      while (values[i] > pivot)
        ++i;
      while (values[j] < pivot)
        --j;
      if (i > j)
        break;
      float other = values[i];
      values[i++] = values[j];
      values[j--] = other;
    }
    low = rank - 1 > j ? i : low;
    high = rank - 1 < i ? j : high;
  }
  return values[rank - 1];
}

template <bool SumsPaths> class Search {
public:
  Search(const GraphSearch &graph, char *workspace)
      : graph(graph), arcs(reinterpret_cast<const GraphArc *>(&graph + 1)),
        states(reinterpret_cast<const GraphState *>(arcs + graph.numArcs)),
        tokens(reinterpret_cast<Token *>(workspace)),
        live(tokens + graph.numStates),
        places(reinterpret_cast<uint32_t *>(live + graph.numStates)),
        waiting(reinterpret_cast<int32_t *>(places + graph.numStates)),
        ranking(reinterpret_cast<float *>(waiting + graph.numStates)),
        links(reinterpret_cast<Link *>(ranking + graph.numStates)) {
    reach(graph.start, 0, 0, 0);
    endStep(0);
  }

  /// False if the links would outgrow their numbers.
  bool advance(const float *scores, float highest, int32_t step) {
    if (numLinks > INT32_MAX - graph.numStates)
      return false;
    for (int64_t i = 0; i < numLive; ++i) {
      Token from = live[i];
      const GraphArc *end = arcs + states[from.state].firstEpsilon;
      // The cheapest come first, so the rest cannot do better.
      for (const GraphArc *arc = arcs + states[from.state].firstArc;
           arc < end && from.score - arc->cost + highest >= cutoff; ++arc)
        reach(arc->target, from.score - arc->cost + scores[arc->input - 1],
              from.history, arc->output);
    }
    endStep(step);
    return true;
  }

  /// Gives the score, and the last link of the path.
  float finish(int32_t &history) const {
    float total = -infinity;
    history = numLive > 0 ? live[0].history : 0;
    for (int64_t i = 0; i < numLive; ++i) {
      float score = live[i].score - states[live[i].state].finalCost;
      history = score > total ? live[i].history : history;
      total = SumsPaths ? logAdd(total, score) : score > total ? score : total;
    }
    return static_cast<float>(total + offset);
  }

  int32_t writePath(int32_t last, int32_t *labels, int32_t *steps,
                    int64_t room) const {
    int32_t count = 0;
    for (int32_t link = last; link != 0; link = links[link].previous)
      ++count;
    for (int32_t link = last, i = count - 1; link != 0;
         link = links[link].previous, --i) {
      if (i < room) {
        labels[i] = links[link].label;
        steps[i] = links[link].step;
      }
    }
    return count;
  }

private:
  bool canRest(int32_t state) const {
    return states[state].firstArc < states[state].firstEpsilon ||
           states[state].finalCost < infinity;
  }

  /// `waiting` is a heap of the states whose epsilons are still to be followed.
  void push(int32_t state) {
    int64_t place = numWaiting++;
    for (; place > 0 && waiting[(place - 1) / 2] > state;
         place = (place - 1) / 2)
      waiting[place] = waiting[(place - 1) / 2];
    waiting[place] = state;
  }
  int32_t popLowest() {
    int32_t lowest = waiting[0], last = waiting[--numWaiting];
    int64_t place = 0;
    for (int64_t child = 1; child < numWaiting;
         place = child, child = 2 * child + 1) {
      child += child + 1 < numWaiting && waiting[child + 1] < waiting[child];
      if (waiting[child] > last)
        break;
      waiting[place] = waiting[child];
    }
    waiting[place] = last;
    return lowest;
  }

  [[gnu::always_inline]] void reach(int32_t state, float score, int32_t history,
                                    int32_t label) {
    if (!(score >= cutoff))
      return;
    // `places` is never cleared: an entry counts only if its token agrees.
    uint32_t place = places[state];
    if (place >= numTokens || tokens[place].state != state) {
      places[state] = numTokens;
      tokens[numTokens++] = {state, score, history, label};
      if (states[state].firstEpsilon < states[state + 1].firstArc)
        push(state);
    } else if (SumsPaths) {
      score = tokens[place].score = logAdd(tokens[place].score, score);
    } else if (score > tokens[place].score) {
      tokens[place] = {state, score, history, label};
    }
    if (score <= best || !canRest(state))
      return;
    best = score;
    // In a sum, many small terms may yet come within the beam.
    if (float least = best - graph.beam - graph.gain;
        !SumsPaths && least > cutoff)
      cutoff = least;
  }

  /// Makes links of the labels that token `index` has gained in this step.
  int32_t linkLabels(int32_t index, int32_t step) {
    int32_t first = 0, *into = &first, history = ~index;
    while (history < 0) {
      Token &token = tokens[~history];
      history = token.history;
      if (token.label == 0)
        continue;
      links[numLinks] = {token.label, step, 0};
      token.label = 0;
      token.history = *into = numLinks;
      into = &links[numLinks++].previous;
    }
    *into = history;
    return first;
  }

  void followEpsilons() {
    while (numWaiting > 0) {
      int32_t state = popLowest();
      Token from = tokens[places[state]];
      int32_t history =
          from.label != 0 ? ~int32_t(places[state]) : from.history;
      for (int32_t i = states[state].firstEpsilon;
           i < states[state + 1].firstArc; ++i)
        reach(arcs[i].target, from.score - arcs[i].cost, history,
              arcs[i].output);
    }
  }

  /// Scores are kept relative to the best, so that they stay exact.
  void endStep(int32_t step) {
    followEpsilons();
    // The heap is empty now, and lists the tokens within the beam.
    int32_t *within = waiting;
    int64_t count = 0;
    for (uint32_t i = 0; i < numTokens; ++i) {
      if (tokens[i].score >= best - graph.beam && canRest(tokens[i].state)) {
        within[count] = int32_t(i);
        ranking[count++] = tokens[i].score;
      }
    }
    float least = -infinity;
    int64_t ties = 0;
    if (count > graph.active) {
      least = selectLargest(ranking, count, graph.active);
      for (int64_t i = 0; i < graph.active; ++i)
        ties += ranking[i] == least;
    }
    numLive = 0;
    for (int64_t i = 0; i < count; ++i) {
      const Token &token = tokens[within[i]];
      if (token.score < least || (token.score == least && ties-- <= 0))
        continue;
      // The best goes first, and so sets the next step's cutoff early.
      Token kept = {token.state, token.score - best,
                    linkLabels(within[i], step), 0};
      live[numLive] = kept.score == 0 && numLive > 0 ? live[0] : kept;
      live[kept.score == 0 ? 0 : numLive] = kept;
      ++numLive;
    }
    offset += best;
    numTokens = 0;
    best = -infinity;
    cutoff = -__FLT_MAX__;
  }

  const GraphSearch &graph;
  const GraphArc *arcs;
  const GraphState *states;
  /// Those of this step, and the survivors of the last.
  Token *tokens, *live;
  uint32_t *places;
  int32_t *waiting;
  float *ranking;
  Link *links;
  uint32_t numTokens = 0;
  int32_t numLinks = 1;
  int64_t numLive = 0, numWaiting = 0;
  float best = -infinity, cutoff = -__FLT_MAX__;
  double offset = 0;
};

/// False if the call fails.
template <bool SumsPaths>
bool readSteps(Search<SumsPaths> &search, void *context, const char *message,
               const GraphSearch &graph, const float *scores, int64_t stride,
               int64_t length) {
  for (int32_t step = 0; step < length; ++step, scores += stride) {
    float highest = -infinity;
    bool areValid = true;
    for (int32_t label = 0; label < graph.labels; ++label) {
      highest = scores[label] > highest ? scores[label] : highest;
      areValid &= scores[label] < infinity;
    }
    if (!areValid) {
      rnnc_fail(context, RNNC_INVALID_DATA, message);
      return false;
    }
    if (!search.advance(scores, highest, step)) {
      rnnc_fail(context, RNNC_TOO_LARGE,
                "a search has met over 2^31 output labels; lower 'active'");
      return false;
    }
  }
  return true;
}
} // namespace

/// One row. `message` is for a score that is NaN or infinite.
extern "C" void rnnc_total_weight(void *context, const char *message,
                                  const GraphSearch *graph, char *workspace,
                                  const float *scores, int64_t stride,
                                  int64_t length, float *score) {
  Search<true> search(*graph, workspace);
  int32_t history = 0;
  if (readSteps(search, context, message, *graph, scores, stride, length))
    *score = search.finish(history);
}

extern "C" void rnnc_best_path(void *context, const char *message,
                               const GraphSearch *graph, char *workspace,
                               const float *scores, int64_t stride,
                               int64_t length, float *score, int32_t *labels,
                               int32_t *steps, int32_t *count, int64_t room) {
  Search<false> search(*graph, workspace);
  if (!readSteps(search, context, message, *graph, scores, stride, length))
    return;
  int32_t history = 0;
  *score = search.finish(history);
  for (int64_t i = 0; i < room; ++i)
    labels[i] = steps[i] = 0;
  *count = search.writePath(history, labels, steps, room);
}

// The free schedule of K chunks: each runs in the wave of the last one that it
// needs. isl solves for it by parametric integer programming. That two
// directions overlap, and that a merge starts in the middle, follows from that.

#include "Order.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::polyhedral;

namespace {
/// The wave of chunk k is perChunk * k + perCount * K + constant.
struct Line {
  bool operator==(const Line &) const = default;
  Line operator-() const { return {-perChunk, -perCount, -constant}; }
  int64_t perChunk = 0, perCount = 0, constant = 0;
};

/// The later of two lines, which give the lower and the upper chunks' waves.
struct Time {
  bool isStraight() const { return lower == upper; }
  Line lower, upper;
};

/// Chunk k comes no earlier than `line` does from k + first to k + last.
struct Bound {
  Line line;
  int64_t first, last;
};
} // namespace

/// The ends of the sequence cut small pieces off, so each half is sampled well
/// within it.
static Time sampleHalves(const isl::pw_multi_aff &wave) {
  Time time;
  for (auto [line, quarters] : {std::pair(&time.lower, 1), {&time.upper, 3}}) {
    isl::set sample(
        wave.ctx(),
        llvm::formatv("[K] -> {{ [k] : K = 2^32 and 4k = {0}K }", quarters));
    wave.foreach_piece([&](const isl::set &where, const isl::multi_aff &piece) {
      if (sample.is_subset(where))
        *line = {coefficientOf(piece.at(0), isl_dim_in, 0),
                 coefficientOf(piece.at(0), isl_dim_param, 0),
                 piece.at(0).constant_val().num_si()};
    });
  }
  return time;
}

/// With a `direction`, each chunk also follows the one before it by a wave.
static Time earliest(const Problem &problem, ArrayRef<Bound> bounds,
                     int direction = 0, int64_t overhang = 0) {
  // Without their common offset, all layers of a stack pose one problem.
  Line offset = bounds[0].line;
  std::string text;
  for (const auto &[line, first, last] : bounds)
    text += llvm::formatv(
        "[k] -> [w] : exists i, j : w = {0}j + {1}K + {2} + {3}k + {8}i and "
        "i + {4} <= j <= i + {5} and -{6} <= i < K + {6} and {7} and "
        "0 <= k < K and K >= 2^30; ",
        line.perChunk, line.perCount - offset.perCount,
        line.constant - offset.constant, direction, first, last, overhang,
        direction == 0  ? "i = k"
        : direction > 0 ? "i <= k"
                        : "i >= k",
        -direction);
  Time time = problem.once(std::tuple(text), [&] {
    isl::map waves(problem.ctx, "[K] -> { " + text + "}");
    return sampleHalves(waves.lexmax_pw_multi_aff());
  });
  for (Line *line : {&time.lower, &time.upper}) {
    line->perCount += offset.perCount;
    line->constant += offset.constant;
  }
  return time;
}

static std::vector<Time> earliestTimes(const Problem &problem, int64_t chunk) {
  std::vector<Time> times;
  for (const Group &group : problem.groups) {
    SmallVector<Bound> bounds;
    for (unsigned flow : group.incoming) {
      auto [first, last] = chunkReach(problem, problem.flows[flow], chunk);
      const Time &writer = times[problem.writerGroup(flow)];
      bounds.push_back({writer.lower, first, last});
      if (!writer.isStraight())
        bounds.push_back({writer.upper, first, last});
    }
    bounds.resize(std::max<size_t>(bounds.size(), 1));
    times.push_back(earliest(problem, bounds, group.directions[0],
                             chunkOverhang(problem, group, chunk)));
  }
  return times;
}

/// Moves a group to the waves of its first readers, if they run one way.
static void delay(const Problem &problem, int64_t chunk, unsigned group,
                  std::vector<Time> &times) {
  SmallVector<Bound> negated;
  for (unsigned flow : problem.groups[group].outgoing) {
    auto [first, last] = chunkReach(problem, problem.flows[flow], chunk);
    const Time &reader = times[problem.readerGroup(flow)];
    if (!reader.isStraight())
      return;
    negated.push_back({-reader.lower, -last, -first});
  }
  if (negated.empty())
    return;
  if (Time latest = earliest(problem, negated); latest.isStraight())
    times[group] = {-latest.lower, -latest.lower};
}

/// Each K waves become three phases: forward, backward, and from the middle.
/// A team that is too small for both directions then takes one at a time.
static bool setTime(Slot &slot, const Time &time) {
  const auto &[lower, upper] = time;
  slot.perChunk = upper.perChunk;
  slot.direction = upper.perChunk < 0 ? -1 : 1;
  slot.constant = upper.constant;
  slot.fromMiddle = !time.isStraight();
  slot.falling = lower.constant;
  slot.phase = 3 * upper.perCount + (slot.fromMiddle ? 3 : upper.perChunk);
  return slot.fromMiddle ? upper.perChunk == 1 && lower.perChunk == -1 &&
                               lower.perCount == upper.perCount + 1
                         : std::abs(upper.perChunk) == 1 || upper == Line();
}

std::optional<Order> polyhedral::orderFreely(const Problem &problem,
                                             int64_t chunk, bool liftsLate) {
  std::vector<Time> times = earliestTimes(problem, chunk);
  // What needs no recurrence is ready at once, and would be stored whole.
  for (unsigned group = times.size(); group-- > 0;)
    if (!problem.groups[group].isRecurrent() &&
        (liftsLate || times[group].upper.perChunk == 0))
      delay(problem, chunk, group, times);
  Order order = orderByPhase(problem, chunk);
  for (auto [position, slot, time] : llvm::enumerate(order.slots, times)) {
    slot.position = int64_t(position);
    if (!setTime(slot, time))
      return std::nullopt;
  }
  return order;
}

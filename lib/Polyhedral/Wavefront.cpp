// Wavefronts, derived by isl: W-Par's across layers and time chunks, and the
// one across a grid.

#include "Order.h"

#include <isl/schedule.h>

using namespace mlir;
using namespace rnnc;
using namespace rnnc::polyhedral;

namespace {
/// The chunks of the groups in node g are G<g>[k].
struct ChunkGraph {
  std::string domain = "start[]", edges;
  /// For each group, the last group of its node.
  SmallVector<unsigned> nodes;
};
} // namespace

/// A layer with a sweep has dozens of statements, too many to pose to isl one
/// by one. If time only runs forward, those behind as many sweeps form a node.
static SmallVector<unsigned> findNodes(const Problem &problem) {
  auto nodes = llvm::to_vector(llvm::seq<unsigned>(problem.groups.size()));
  if (llvm::none_of(problem.groups, std::mem_fn(&Group::sweepsSlices)) ||
      llvm::any_of(problem.flows,
                   [](const Flow &flow) { return flow.offsets[0] > 0; }) ||
      llvm::any_of(problem.statements,
                   [](const Statement &one) { return one.shifts[0] != 0; }))
    return nodes;
  SmallVector<unsigned> depths(nodes.size()), lastAt(nodes.size() + 1);
  for (auto [index, group] : llvm::enumerate(problem.groups)) {
    for (unsigned flow : group.incoming) {
      unsigned writer = problem.writerGroup(flow);
      depths[index] =
          std::max(depths[index],
                   depths[writer] + problem.groups[writer].sweepsSlices());
    }
    lastAt[depths[index]] = index;
  }
  for (auto [node, depth] : llvm::zip(nodes, depths))
    node = lastAt[depth];
  return nodes;
}

static ChunkGraph buildChunkGraph(const Problem &problem, const Order &layers) {
  ChunkGraph graph{.nodes = findNodes(problem)};
  for (auto [index, group] : llvm::zip(graph.nodes, problem.groups)) {
    graph.domain += llvm::formatv("; G{0}[k] : -{1} <= k < K + {1}", index,
                                  chunkOverhang(problem, group, layers.chunk));
    // A common start lines up independent chains. The edge along time keeps
    // isl from running all chunks of a lifted product in the first wave.
    graph.edges +=
        llvm::formatv("start[] -> G{0}[k]; G{0}[k] -> G{0}[k + {1}]; ", index,
                      layers.slots[index].direction);
    for (unsigned flow : group.incoming) {
      auto [first, last] =
          chunkReach(problem, problem.flows[flow], layers.chunk);
      if (unsigned writer = graph.nodes[problem.writerGroup(flow)];
          writer != index)
        graph.edges +=
            llvm::formatv("G{0}[j] -> G{1}[k] : k + {2} <= j <= k + {3}; ",
                          writer, index, first, last);
    }
  }
  return graph;
}

/// The outermost time of Feautrier's schedule, if it carries all `edges`.
static std::optional<isl::union_pw_aff> findWaves(const isl::union_set &domain,
                                                  const isl::set &context,
                                                  const isl::union_map &edges) {
  isl_ctx *ctx = domain.ctx().get();
  isl_options_set_schedule_algorithm(ctx, ISL_SCHEDULE_ALGORITHM_FEAUTRIER);
  isl_options_set_schedule_carry_self_first(ctx, 0);
  isl_options_set_schedule_split_scaled(ctx, 0);
  isl_options_set_schedule_treat_coalescing(ctx, 0);
  isl::schedule_node outer = isl::schedule_constraints::on_domain(domain)
                                 .set_context(context)
                                 .set_validity(edges)
                                 .compute_schedule()
                                 .root()
                                 .child(0);
  if (!outer.isa<isl::schedule_node_band>())
    return std::nullopt;
  isl::union_pw_aff wave =
      outer.as<isl::schedule_node_band>().partial_schedule().at(0);
  if (!edges.is_subset(call(isl_union_map_lex_lt_at_multi_union_pw_aff, edges,
                            isl::multi_union_pw_aff(wave))))
    return std::nullopt;
  return wave;
}

static isl::aff partFor(const isl::union_pw_aff &wave, const isl::set &points) {
  return isl::manage(
             isl_union_pw_aff_extract_pw_aff(
                 wave.get(), points.space().add_unnamed_tuple(1).release()))
      .as_aff();
}

static std::optional<std::vector<Slot>>
solve(isl::ctx ctx, const ChunkGraph &graph, std::vector<Slot> slots) {
  isl::union_set domain(ctx, "[K] -> { " + graph.domain + " }");
  isl::union_map edges = isl::union_map(ctx, "[K] -> { " + graph.edges + "}")
                             .intersect_domain(domain)
                             .intersect_range(domain);
  std::optional<isl::union_pw_aff> wave =
      findWaves(domain, isl::set(ctx, "[K] -> { : K > 0 }"), edges);
  if (!wave)
    return std::nullopt;

  std::vector<Slot> given = slots;
  bool hasWideNodes =
      !llvm::equal(graph.nodes, llvm::seq<unsigned>(slots.size()));
  for (auto [index, slot] : llvm::zip(graph.nodes, slots)) {
    isl::aff function = partFor(
        *wave, isl::set(ctx, llvm::formatv("[K] -> {{ G{0}[k] }", index)));
    slot.phase = 0;
    slot.perChunk = coefficientOf(function, isl_dim_in, 0);
    slot.perCount = coefficientOf(function, isl_dim_param, 0);
    slot.constant = function.constant_val().num_si();
    // Within a wave the deepest go first: they free buffers and other threads.
    int64_t count = std::ssize(slots);
    slot.position = count - 1 - given[index].position;
    if (hasWideNodes) {
      slot.position = slot.position * count + (&slot - slots.data());
      slot.layer = index;
    }
  }
  return slots;
}

std::optional<Order> Wavefronts::order(int64_t chunk) {
  Order layers = orderByPhase(problem, chunk);
  ChunkGraph graph = buildChunkGraph(problem, layers);
  auto [entry, isNew] = solved.try_emplace(graph.domain + graph.edges);
  std::optional<std::vector<Slot>> &slots = entry->second;
  if (isNew && !withinQuota(problem.ctx, 50'000'000, [&] {
        slots = solve(problem.ctx, graph, layers.slots);
      }))
    emitRemark(problem.plan->getLoc(),
               "isl gave up on the wavefront; other schedules remain");
  if (!slots)
    return std::nullopt;
  return Order{chunk, *slots};
}

static bool findDiagonal(const Problem &problem, const Group &group,
                         std::vector<Hyperplane> &planes) {
  std::string points, edges;
  for (unsigned member : group.members)
    points += llvm::formatv("S{0}[t, u]; ", member);
  for (const Flow &flow : problem.flows)
    if (llvm::is_contained(group.members, flow.writer) &&
        llvm::is_contained(group.members, flow.reader))
      edges +=
          llvm::formatv("S{0}[t, u] -> S{1}[t + {2}, u + {3}]; ", flow.writer,
                        flow.reader, -flow.offsets[0], -flow.offsets[1]);
  isl::union_set domain(problem.ctx, "{ " + points + "}");
  std::optional<isl::union_pw_aff> wave =
      findWaves(domain, isl::set(problem.ctx, "{ : }"),
                isl::union_map(problem.ctx, "{ " + edges + "}"));
  if (!wave)
    return false;
  for (unsigned member : group.members) {
    isl::aff time = partFor(
        *wave, isl::set(problem.ctx, llvm::formatv("{{ S{0}[t, u] }", member)));
    planes[member] = {coefficientOf(time, isl_dim_in, 0),
                      coefficientOf(time, isl_dim_in, 1),
                      time.constant_val().num_si()};
  }
  return true;
}

std::optional<std::vector<Hyperplane>>
polyhedral::findDiagonals(const Problem &problem) {
  std::vector<Hyperplane> planes(problem.statements.size());
  bool found = false;
  withinQuota(problem.ctx, 50'000'000, [&] {
    found = llvm::all_of(problem.groups, [&](const Group &group) {
      return !group.isRecurrent() || findDiagonal(problem, group, planes);
    });
  });
  return found ? std::optional(planes) : std::nullopt;
}

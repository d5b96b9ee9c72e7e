// The W-Par wavefront across layers and time chunks, derived by isl.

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
  if (llvm::none_of(problem.groups, std::mem_fn(&Group::sweeps)) ||
      llvm::any_of(problem.flows,
                   [](const Flow &flow) { return flow.offsets[0] > 0; }) ||
      llvm::any_of(problem.statements,
                   [](const Statement &one) { return one.shifts[0] != 0; }))
    return nodes;
  SmallVector<unsigned> depths(nodes.size()), lastAt(nodes.size() + 1);
  for (auto [index, group] : llvm::enumerate(problem.groups)) {
    for (unsigned flow : group.incoming) {
      unsigned writer = problem.writerGroup(flow);
      depths[index] = std::max(depths[index],
                               depths[writer] + problem.groups[writer].sweeps);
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
    int64_t shift = 0;
    for (unsigned member : group.members)
      shift = std::max(shift, problem.statements[member].shifts[0]);
    graph.domain += llvm::formatv("; G{0}[k] : -{1} <= k < K + {1}", index,
                                  llvm::divideCeil(shift, layers.chunk));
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

static std::optional<std::vector<Slot>>
solve(isl::ctx ctx, const ChunkGraph &graph, std::vector<Slot> slots) {
  isl::union_set domain(ctx, "[K] -> { " + graph.domain + " }");
  isl::union_map edges = isl::union_map(ctx, "[K] -> { " + graph.edges + "}")
                             .intersect_domain(domain)
                             .intersect_range(domain);
  isl_options_set_schedule_algorithm(ctx.get(),
                                     ISL_SCHEDULE_ALGORITHM_FEAUTRIER);
  isl_options_set_schedule_carry_self_first(ctx.get(), 0);
  isl_options_set_schedule_split_scaled(ctx.get(), 0);
  isl_options_set_schedule_treat_coalescing(ctx.get(), 0);
  isl::schedule_node outer =
      isl::schedule_constraints::on_domain(domain)
          .set_context(isl::set(ctx, "[K] -> { : K > 0 }"))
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

  std::vector<Slot> given = slots;
  bool hasWideNodes =
      !llvm::equal(graph.nodes, llvm::seq<unsigned>(slots.size()));
  for (auto [index, slot] : llvm::zip(graph.nodes, slots)) {
    isl::space space =
        isl::set(ctx, llvm::formatv("[K] -> {{ G{0}[k] }", index)).space();
    isl::aff function =
        isl::manage(isl_union_pw_aff_extract_pw_aff(
                        wave.get(), space.add_unnamed_tuple(1).release()))
            .as_aff();
    auto coefficient = [&](isl_dim_type type) {
      return isl::manage(isl_aff_get_coefficient_val(function.get(), type, 0))
          .num_si();
    };
    slot.phase = 0;
    slot.perChunk = coefficient(isl_dim_in);
    slot.perCount = coefficient(isl_dim_param);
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
  Order layers = orderByPhase(problem, chunk, Lifting::Late);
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

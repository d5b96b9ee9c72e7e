#include "AstEmitter.h"
#include "Waits.h"
#include "Waves.h"
#include "rnnc/Passes.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::polyhedral;

namespace rnnc {
#define GEN_PASS_DEF_GENERATELOOPSPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

namespace {
class LoopGenerator {
public:
  explicit LoopGenerator(Tiling &tiling)
      : tiling(tiling), ctx(tiling.problem.ctx), loc(tiling.schedule.getLoc()),
        builder(OpBuilder::atBlockEnd(tiling.schedule.getBody())),
        emitter(builder, loc),
        anySizes(parse<isl::set>(ctx, "{{ : T, U, N >= 0 and P > 0 }")) {}
  void generate();

private:
  /// The statements whose tiles form one series of tasks, a task to a wave.
  struct Chain {
    std::vector<unsigned> statements;
    /// From a wave to its time.
    isl::map time;
    /// For each other chain, from a wave to the waves that it needs.
    std::map<unsigned, isl::map> needs;
  };

  void startRegion(Region &region);
  void emitRun(unsigned statement, ValueRange tile);
  void emitOwnedTile(const Waits &waits, unsigned statement, ValueRange tile);
  int64_t emitWorkers();
  std::vector<Chain> findChains();
  void emitTask(const Chain &chain, unsigned index, Value wave);
  int64_t emitTasks();

  /// Token 0 is never written. A chain has one token that orders its tasks, and
  /// one for each of so many recent waves; sharing one only adds order.
  static constexpr int64_t wavesPerChain = 64;
  static int64_t tokenOf(size_t chain) {
    return 1 + chain * (wavesPerChain + 1);
  }

  Tiling &tiling;
  isl::ctx ctx;
  Location loc;
  OpBuilder builder;
  AstEmitter emitter;
  isl::set anySizes;
};
} // namespace

void LoopGenerator::startRegion(Region &region) {
  Block *block = builder.createBlock(&region);
  for (const char *name : {"T", "U", "N", "P"})
    emitter.bind(name, block->addArgument(builder.getI64Type(), loc));
}

void LoopGenerator::emitRun(unsigned statement, ValueRange tile) {
  sched::RunOp::create(builder, loc, tiling.problem.statements[statement].name,
                       tile);
}

void LoopGenerator::emitOwnedTile(const Waits &waits, unsigned statement,
                                  ValueRange tile) {
  // The tile's coordinates become parameters of the sets that it scans.
  isl::multi_id names(ctx,
                      tile.size() == 4 ? "{ [k, j, r, p] }" : "{ [k, r, p] }");
  for (auto [index, value] : llvm::enumerate(tile))
    emitter.bind(names.at(static_cast<int>(index)).name(), value);
  const TiledStatement &tiled = tiling.statements[statement];
  Memo &once = tiling.problem.once;
  auto build = [&] {
    return isl::ast_build::from_context(tiled.tiles.bind(names));
  };
  auto signal = [&]<typename Op>(Op, const Waits::Signals &signals) {
    isl::ast_node scan = once(std::tuple(tiled.tiles, signals.points), [&] {
      return build().node_from_schedule_map(
          signals.points.bind_domain(names).identity().set_domain_tuple("S0"));
    });
    emitter.emit(scan, [&](unsigned, ValueRange point) {
      Value first =
          arith::ConstantIntOp::create(builder, loc, signals.firstCounter, 64);
      Op::create(builder, loc,
                 builder.createOrFold<arith::AddIOp>(loc, point[0], first),
                 point.drop_front());
    });
  };

  OpBuilder::InsertionGuard guard(builder);
  if (tiling.schedule.getWorkers() > 1) {
    Value worker =
        emitter.emit(once(std::tuple(tiled.tiles, tiled.worker), [&] {
          return build().expr_from(
              tiled.worker.bind_domain(names).as_pw_multi_aff().at(0));
        }));
    Value owned = sched::OwnsOp::create(builder, loc, worker);
    builder.setInsertionPointToStart(
        scf::IfOp::create(builder, loc, owned).thenBlock());
  }
  for (const Waits::Signals &signals : waits.before[statement])
    signal(sched::WaitOp(), signals);
  emitRun(statement, tile);
  for (const Waits::Signals &signals : waits.after[statement])
    signal(sched::PostOp(), signals);
}

int64_t LoopGenerator::emitWorkers() {
  Waits waits(tiling);
  scanTiles(tiling, emitter, builder, [&](unsigned statement, ValueRange tile) {
    emitOwnedTile(waits, statement, tile);
  });
  return waits.numCounters;
}

std::vector<LoopGenerator::Chain> LoopGenerator::findChains() {
  std::vector<Chain> chains;
  std::map<std::pair<int64_t, int64_t>, unsigned> numbers;
  SmallVector<unsigned> chainOf;
  for (auto [statement, tiled] : llvm::enumerate(tiling.statements)) {
    isl::set times = tiled.time().range();
    if (times.tuple_dim() < 3 || !onlyValue(times, 0) || !onlyValue(times, 2))
      throw LocatedRefusal(tiled.op.getLoc(),
                           "tasks need a constant first and third time");
    auto [entry, isNew] = numbers.try_emplace(
        {*onlyValue(times, 0), *onlyValue(times, 2)}, chains.size());
    chainOf.push_back(entry->second);
    isl::map time =
        isl::map(ctx, llvm::formatv("{{ [w] -> [{0}, w, {1}] }",
                                    entry->first.first, entry->first.second))
            .intersect_domain(keepRange(tiled.time(), 1, 1).range());
    if (isNew)
      chains.push_back({{}, time});
    Chain &chain = chains[entry->second];
    chain.statements.push_back(statement);
    chain.time = chain.time.unite(time).coalesce();
  }
  for (const Constraint &constraint : tiling.constraints()) {
    if (chainOf[constraint.first] == chainOf[constraint.second])
      continue;
    isl::map waves =
        constraint.tiles.reverse()
            .apply_domain(
                keepRange(tiling.statements[constraint.second].time(), 1, 1))
            .apply_range(
                keepRange(tiling.statements[constraint.first].time(), 1, 1));
    isl::map &known =
        chains[chainOf[constraint.second]].needs[chainOf[constraint.first]];
    known = known.is_null() ? waves : known.unite(waves).coalesce();
  }
  return chains;
}

void LoopGenerator::emitTask(const Chain &chain, unsigned index, Value wave) {
  isl::multi_id name(ctx, "{ [wave] }");
  emitter.bind("wave", wave);
  isl::set waves = chain.time.domain(), context = waves.bind(name);
  auto token = [&](unsigned owner, const isl::map &latest) {
    isl::map tokens = latest.apply_range(
        isl::map(ctx, llvm::formatv("{{ [w] -> [{0} + (w mod {1})] }",
                                    tokenOf(owner) + 1, wavesPerChain)));
    tokens =
        tokens.unite(call(isl_map_subtract_domain,
                          isl::map(ctx, "{ [w] -> [0] }"), tokens.domain()));
    return emitter.evaluate(
        tokens.intersect_domain(waves).bind_domain(name).as_pw_multi_aff().at(
            0),
        context);
  };
  SmallVector<Value> reads;
  for (const auto &[source, needed] : chain.needs)
    reads.push_back(token(source, needed.lexmax()));
  SmallVector<Value> writes = {
      arith::ConstantIntOp::create(builder, loc, tokenOf(index), 64),
      token(index, waves.identity())};

  OpBuilder::InsertionGuard guard(builder);
  builder.createBlock(
      &sched::TaskOp::create(builder, loc, reads, writes).getRegion());
  SmallVector<std::pair<unsigned, isl::map>> times;
  isl::set thisWave(ctx, "[wave] -> { [wave] }");
  for (unsigned statement : chain.statements)
    times.emplace_back(
        statement, totalOrder(tiling, statement)
                       .intersect_domain(
                           keepRange(tiling.statements[statement].time(), 1, 1)
                               .intersect_range(thisWave)
                               .domain()));
  emitter.scan(times, context, [&](unsigned statement, ValueRange tile) {
    emitRun(statement, tile);
  });
}

int64_t LoopGenerator::emitTasks() {
  std::vector<Chain> chains = findChains();
  SmallVector<std::pair<unsigned, isl::map>> times;
  for (auto [index, chain] : llvm::enumerate(chains))
    times.emplace_back(index, chain.time);
  emitter.scan(times, anySizes, [&](unsigned index, ValueRange wave) {
    emitTask(chains[index], index, wave[0]);
  });
  return tokenOf(chains.size());
}

void LoopGenerator::generate() {
  auto loops = sched::LoopsOp::create(builder, loc, 0);
  startRegion(loops.getCondition());
  auto when = parseGiven<isl::set>(ctx, loc,
                                   tiling.schedule.getWhen().value_or("{ : }"));
  if (!isl_set_is_params(when.get()))
    throw LocatedRefusal(loc, "a condition is on T, U, N and P alone");
  sched::ChooseOp::create(builder, loc, emitter.test(when, anySizes));
  startRegion(loops.getLoops());
  loops.setCounters(tiling.schedule.getTasks() ? emitTasks() : emitWorkers());
}

namespace {
struct GenerateLoops : rnnc::impl::GenerateLoopsPassBase<GenerateLoops> {
  void runOnOperation() override {
    getOperation().walk([](sched::LoopsOp stale) { stale.erase(); });
    if (failed(forEachTiling(getOperation(), [](Tiling &tiling) {
          LoopGenerator(tiling).generate();
        })))
      signalPassFailure();
  }
};
} // namespace

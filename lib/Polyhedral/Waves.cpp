#include "Waves.h"
#include "Waits.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::polyhedral;

namespace {
enum Coordinate { Phase, Wave, Position };
/// The statements at each position.
using Positions = std::map<int64_t, SmallVector<unsigned>>;

class WaveScanner {
public:
  WaveScanner(const Tiling &tiling, AstEmitter &emitter, OpBuilder &builder,
              AstEmitter::Leaf leaf)
      : tiling(tiling), once(tiling.problem.once), emitter(emitter),
        loc(tiling.schedule->getLoc()), builder(builder), leaf(leaf),
        withSteps(parse<isl::set>(tiling.problem.ctx,
                                  "{{ : T, U, P > 0 and N >= 0 }")) {}
  void scan(const std::map<int64_t, Positions> &phases);

private:
  Value plus(Value value, int64_t number);
  std::pair<Value, Value> boundsOf(const Positions &positions);
  void scanPosition(ArrayRef<unsigned> members, Value wave);

  const Tiling &tiling;
  Memo &once;
  AstEmitter &emitter;
  Location loc;
  OpBuilder &builder;
  AstEmitter::Leaf leaf;
  isl::set withSteps;
};
} // namespace

Value WaveScanner::plus(Value value, int64_t number) {
  return builder.createOrFold<arith::AddIOp>(
      loc, value, arith::ConstantIntOp::create(builder, loc, number, 64));
}

/// The first wave, and the one after the last.
std::pair<Value, Value> WaveScanner::boundsOf(const Positions &positions) {
  struct Extremes {
    isl::map pattern;
    int64_t least = INT64_MAX, largest = INT64_MIN;
  };
  llvm::MapVector<const void *, Extremes> patterns;
  for (ArrayRef<unsigned> members : llvm::make_second_range(positions)) {
    for (unsigned member : members) {
      const TiledStatement &tiled = tiling.statements[member];
      Extremes &known = patterns[tiled.pattern.get()];
      known = {tiled.pattern, std::min(known.least, tiled.offsets[Wave]),
               std::max(known.largest, tiled.offsets[Wave])};
    }
  }
  Value begin, end;
  for (const Extremes &one : llvm::make_second_range(patterns)) {
    auto [lowest, highest] = once(std::tuple(one.pattern), [&] {
      auto build = isl::ast_build::from_context(withSteps);
      isl::set waves = keepRange(one.pattern, Wave, 1).range();
      return std::pair(build.expr_from(waves.lexmin_pw_multi_aff().at(0)),
                       build.expr_from(waves.lexmax_pw_multi_aff().at(0)));
    });
    Value first = plus(emitter.emit(lowest), one.least);
    Value last = plus(emitter.emit(highest), one.largest + 1);
    begin =
        begin ? builder.createOrFold<arith::MinSIOp>(loc, begin, first) : first;
    end = end ? builder.createOrFold<arith::MaxSIOp>(loc, end, last) : last;
  }
  return {begin, end};
}

void WaveScanner::scanPosition(ArrayRef<unsigned> members, Value wave) {
  const TiledStatement &first = tiling.statements[members[0]];
  SmallVector<isl::map> patterns;
  SmallVector<Offsets> offsets;
  for (unsigned member : members) {
    patterns.push_back(tiling.statements[member].pattern);
    offsets.push_back(tiling.statements[member].offsetsFrom(first));
  }
  isl::ast_node loops = once(std::tuple(patterns, offsets), [&] {
    isl::set thisWave(tiling.problem.ctx, "[wave] -> { [wave] }");
    SmallVector<std::pair<unsigned, isl::map>> times;
    for (auto [index, pattern, own] : llvm::enumerate(patterns, offsets)) {
      isl::map time = shifted(pattern, own);
      time = time.intersect_domain(
          keepRange(time, Wave, 1).intersect_range(thisWave).domain());
      // The first three coordinates are the same for all of these.
      time = keepRange(time, Position + 1, own.size() - Position - 1);
      times.emplace_back(index, breakTies(tiling.problem, time, index));
    }
    return AstEmitter::build(times, withSteps);
  });
  emitter.bind("wave", plus(wave, -first.offsets[Wave]));
  emitter.emit(loops, [&](unsigned index, ValueRange tile) {
    leaf(members[index], tile);
  });
}

void WaveScanner::scan(const std::map<int64_t, Positions> &phases) {
  OpBuilder::InsertionGuard guard(builder);
  auto anySizes =
      parse<isl::set>(tiling.problem.ctx, "{{ : N >= 0 and P > 0 }");
  builder.setInsertionPointToStart(
      scf::IfOp::create(builder, loc, emitter.test(withSteps, anySizes))
          .thenBlock());
  for (const Positions &positions : llvm::make_second_range(phases)) {
    auto [begin, end] = boundsOf(positions);
    auto loop =
        scf::ForOp::create(builder, loc, begin, end,
                           arith::ConstantIntOp::create(builder, loc, 1, 64));
    builder.setInsertionPointToStart(loop.getBody());
    for (ArrayRef<unsigned> members : llvm::make_second_range(positions))
      scanPosition(members, loop.getInductionVar());
    builder.setInsertionPointAfter(loop);
  }
}

static std::optional<int64_t> fixedValue(const TiledStatement &tiled,
                                         Coordinate coordinate) {
  if (tiled.offsets.size() <= Position)
    return std::nullopt;
  isl::val value = isl::manage(isl_map_plain_get_val_if_fixed(
      tiled.pattern.get(), isl_dim_out, coordinate));
  return value.is_int()
             ? std::optional(value.num_si() + tiled.offsets[coordinate])
             : std::nullopt;
}

/// A loop over all waves would idle through any wide gap.
static bool hasNoGaps(const Problem &problem, const TiledStatement &tiled) {
  constexpr int64_t widestGap = 1 << 16;
  return std::abs(tiled.offsets[Wave]) <= widestGap &&
         problem.once(std::tuple(tiled.pattern), [&] {
           isl::set waves = keepRange(tiled.pattern, Wave, 1).range();
           auto next = parse<isl::map>(problem.ctx, "{{ [w] -> [w + 1] }");
           auto nearZero = parse<isl::set>(
               problem.ctx, "{{ [w] : -{0} <= w <= {0} or T > 1 or U > 1 }",
               widestGap);
           return waves.is_subset(nearZero) &&
                  waves.subtract(waves.apply(next)).is_equal(waves.lexmin());
         });
}

void polyhedral::scanTiles(const Tiling &tiling, AstEmitter &emitter,
                           OpBuilder &builder, AstEmitter::Leaf leaf) {
  std::map<int64_t, Positions> phases;
  bool hasWaves = true;
  for (auto [index, tiled] : llvm::enumerate(tiling.statements)) {
    std::optional<int64_t> phase = fixedValue(tiled, Phase),
                           position = fixedValue(tiled, Position);
    hasWaves &= phase && position && hasNoGaps(tiling.problem, tiled);
    if (hasWaves)
      phases[*phase][*position].push_back(index);
  }
  if (hasWaves)
    return WaveScanner(tiling, emitter, builder, leaf).scan(phases);
  SmallVector<std::pair<unsigned, isl::map>> times;
  for (unsigned index = 0; index < tiling.statements.size(); ++index)
    times.emplace_back(index, totalOrder(tiling, index));
  emitter.scan(
      times,
      parse<isl::set>(tiling.problem.ctx, "{{ : T, U, N >= 0 and P > 0 }"),
      leaf);
}

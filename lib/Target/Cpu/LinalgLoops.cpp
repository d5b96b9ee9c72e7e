#include "LinalgLoops.h"
#include "LinalgBody.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

using Cell = LinalgBody::Cell;
using Output = LinalgNest::Output;

namespace {
/// A run of equal tiles along one loop.
struct Piece {
  Int begin, end;
  int64_t size;
};

class TiledNest {
public:
  TiledNest(Emitter &e, const LinalgNest &nest, const LinalgPlan &plan);
  void share(Int thread, Int team, int64_t mostThreads);
  void emitFrom(size_t loop);

private:
  SmallVector<Piece> piecesOf(size_t loop);
  SmallVector<Cell> cells() const;
  Emitter::Values accumulate(size_t loop, ValueRange known,
                             const Piece *ofVectors);
  Emitter::Values sumAcrossLanes(Emitter::Values totals);
  void emitTile();

  Emitter &e;
  const LinalgNest &nest;
  const LinalgPlan &plan;
  SmallVector<Output> sums;
  /// For each loop: this thread's range, and the place and size of the tile.
  SmallVector<Int> begins, ends, origin;
  SmallVector<int64_t> sizes;
};
} // namespace

TiledNest::TiledNest(Emitter &e, const LinalgNest &nest, const LinalgPlan &plan)
    : e(e), nest(nest), plan(plan), begins(nest.numLoops(), e(0)),
      ends(nest.extents), origin(begins), sizes(nest.numLoops(), 1) {
  llvm::copy_if(nest.outputs, std::back_inserter(sums),
                [](const Output &output) { return !output.isEpilogue; });
}

/// Splits the outermost loop that divides evenly enough, or else the longest.
void TiledNest::share(Int thread, Int team, int64_t mostThreads) {
  auto tilesOf = [&](size_t loop) {
    return divideUp(nest.extents[loop], plan.steps[loop]);
  };
  constexpr int64_t plenty = 6;
  Int chosen = e(-1), best = e(-1);
  for (size_t loop = 0; loop < nest.numLoops(); ++loop) {
    if (nest.reductions[loop])
      continue;
    Int tiles = tilesOf(loop), enough = e(plenty * mostThreads);
    Int merit =
        e.choose(equal(tiles % mostThreads, 0), enough, min(tiles, enough));
    chosen = e.choose(less(best, merit), int64_t(loop), chosen);
    best = max(best, merit);
    if (merit.constant() == enough.constant())
      break;
  }
  for (size_t loop = 0; loop < nest.numLoops(); ++loop) {
    if (nest.reductions[loop])
      continue;
    Value isSplit = equal(chosen, int64_t(loop));
    auto bound = [&](Int part) {
      return min(tilesOf(loop) * part / team * plan.steps[loop], ends[loop]);
    };
    begins[loop] = e.choose(isSplit, bound(thread), 0);
    ends[loop] = e.choose(isSplit, bound(thread + 1), ends[loop]);
  }
}

/// Whole tiles, then the rest: as one tile if its size is known.
SmallVector<Piece> TiledNest::piecesOf(size_t loop) {
  int64_t step = plan.steps[loop];
  SmallVector<Piece> pieces;
  Int begin = begins[loop], end = ends[loop];
  if (std::optional<int64_t> extent = nest.extents[loop].constant()) {
    int64_t whole = *extent / step * step;
    if (whole > 0)
      pieces.push_back({begin, min(end, whole), step});
    if (whole < *extent)
      pieces.push_back({max(begin, whole), end, *extent - whole});
    return pieces;
  }
  for (int64_t size : {step, plan.lanesOf(loop), int64_t(1)}) {
    if (!pieces.empty() && pieces.back().size == size)
      continue;
    Int stop = end - (end - begin) % size;
    pieces.push_back({std::exchange(begin, stop), stop, size});
  }
  return pieces;
}

SmallVector<Cell> TiledNest::cells() const {
  SmallVector<Cell> all = {{SmallVector<int64_t>(nest.numLoops())}};
  for (auto [loop, size] : llvm::enumerate(sizes)) {
    SmallVector<Cell> next;
    for (Cell cell : all) {
      for (int64_t offset = 0; offset < size; offset += plan.lanesOf(loop)) {
        cell.offsets[loop] = offset;
        if (loop == plan.vectorLoop)
          cell.lanes = std::min(plan.lanes, size - offset);
        next.push_back(cell);
      }
    }
    all = std::move(next);
  }
  return all;
}

/// Runs the reduction loops from `loop` on. `known` has each cell's sums.
Emitter::Values TiledNest::accumulate(size_t loop, ValueRange known,
                                      const Piece *ofVectors) {
  if (loop == nest.numLoops()) {
    LinalgBody body(e, nest, plan, origin, sizes);
    Emitter::Values next;
    for (auto [index, cell] : llvm::enumerate(cells())) {
      for (auto [which, sum] : llvm::enumerate(sums))
        body.set(sum.before, cell, known[index * sums.size() + which]);
      for (const Output &sum : sums)
        next.push_back(body.get(sum.after, cell));
    }
    return next;
  }
  if (!nest.reductions[loop])
    return accumulate(loop + 1, known, ofVectors);
  Piece piece =
      loop == plan.vectorLoop ? *ofVectors : Piece{e(0), nest.extents[loop], 1};
  // Such as a convolution's taps.
  constexpr int64_t fewSteps = 3;
  int64_t count = piece.end.constant().value_or(INT_MAX);
  return e.forLoop(
      piece.begin, piece.end, piece.size, known,
      [&](Int index, ValueRange carried) {
        llvm::SaveAndRestore place(origin[loop], index);
        return accumulate(loop + 1, carried, ofVectors);
      },
      /*unroll=*/count > 1 && count <= fewSteps ? int(count) : 1);
}

/// Where the vectors hold a sum's terms, each lane starts a sum of its own.
Emitter::Values TiledNest::sumAcrossLanes(Emitter::Values totals) {
  size_t loop = *plan.vectorLoop;
  Operation *step = nest.combiner();
  vector::CombiningKind kind = *linalg::getCombinerOpKind(step);
  Value neutral = arith::ConstantOp::create(e, *arith::getNeutralElement(step));
  auto combine = [&](Value a, Value b) {
    return vector::makeArithReduction(e, e.getLoc(), kind, a, b);
  };
  SmallVector<Cell> results = cells();
  for (const Piece &piece : piecesOf(loop)) {
    llvm::SaveAndRestore size(sizes[loop], piece.size);
    SmallVector<Cell> parts = cells();
    auto initial = llvm::map_to_vector(parts, [&](const Cell &cell) {
      return cell.lanes == 1
                 ? neutral
                 : e.createOrFold<vector::BroadcastOp>(
                       VectorType::get(cell.lanes, neutral.getType()), neutral);
    });
    Emitter::Values partial = accumulate(0, initial, &piece);
    for (auto [result, total] : llvm::zip(results, totals)) {
      std::map<int64_t, Value> byLanes;
      for (auto [part, sum] : llvm::zip(parts, partial)) {
        part.offsets[loop] = 0;
        if (part.offsets == result.offsets)
          byLanes[part.lanes] = byLanes.contains(part.lanes)
                                    ? combine(byLanes[part.lanes], sum)
                                    : sum;
      }
      for (auto [lanes, sum] : byLanes)
        total = combine(total, lanes == 1 ? sum
                                          : vector::ReductionOp::create(
                                                e, kind, sum,
                                                arith::FastMathFlags::reassoc));
    }
  }
  return totals;
}

void TiledNest::emitTile() {
  LinalgBody body(e, nest, plan, origin, sizes);
  SmallVector<Cell> all = cells();
  Emitter::Values totals;
  for (const Cell &cell : all)
    for (const Output &sum : sums)
      totals.push_back(sum.initial ? body.get(sum.initial, cell)
                                   : body.load(sum.before, cell));
  if (!sums.empty())
    totals = plan.vectorLoop && nest.reductions[*plan.vectorLoop]
                 ? sumAcrossLanes(totals)
                 : accumulate(0, totals, nullptr);
  // All is read before anything is written, which may be in the same place.
  Emitter::Values results;
  const Value *total = totals.begin();
  for (const Cell &cell : all) {
    for (const Output &sum : sums)
      body.set(sum.after, cell, *total++);
    for (const Output &output : nest.outputs)
      results.push_back(body.get(output.after, cell));
  }
  const Value *result = results.begin();
  for (const Cell &cell : all)
    for (const Output &output : nest.outputs)
      if (Value value = *result++;
          output.isEpilogue || !nest.op->hasAttr(scratchSumsAttr))
        body.store(output.before, cell, value);
}

void TiledNest::emitFrom(size_t loop) {
  if (loop == nest.numLoops())
    return emitTile();
  if (nest.reductions[loop])
    return emitFrom(loop + 1);
  for (const Piece &piece : piecesOf(loop)) {
    sizes[loop] = piece.size;
    e.forLoop(piece.begin, piece.end, piece.size, [&](Int index) {
      origin[loop] = index;
      emitFrom(loop + 1);
    });
  }
}

void cpu::emitLinalgLoops(Emitter &e, const LinalgNest &nest,
                          const LinalgPlan &plan, Int thread, Int team,
                          int64_t mostThreads) {
  TiledNest loops(e, nest, plan);
  if (mostThreads > 1)
    loops.share(thread, team, mostThreads);
  loops.emitFrom(0);
}

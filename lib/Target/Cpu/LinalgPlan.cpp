#include "LinalgPlan.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

/// What an open extent is taken for.
static constexpr int64_t typicalExtent = 60;
/// So many sums hide the latency of an addition.
static constexpr int64_t independentSums = 4;

namespace {
class Planner {
public:
  Planner(const LinalgNest &nest, const target::Description &cpu);
  LinalgPlan choose();

private:
  int64_t extentOf(size_t loop) const {
    return nest.extents[loop].constant().value_or(typicalExtent);
  }
  double costWith(std::optional<size_t> vectorLoop) const;
  SmallVector<size_t> rankForReuse() const;
  int64_t widen(size_t loop, int64_t most);
  void tileReduction();
  std::optional<size_t> turnedLoopOf(Value read, size_t vectorLoop) const;
  bool tileTranspose();

  const LinalgNest &nest;
  const target::Description &cpu;
  LinalgPlan plan;
  /// The operations in each iteration, and those in each epilogue.
  int64_t arithmetic = 0, epilogue = 0;
  double terms = 1;
};
} // namespace

Planner::Planner(const LinalgNest &nest, const target::Description &cpu)
    : nest(nest), cpu(cpu) {
  unsigned widestBits = 8;
  auto note = [&](Value value) {
    Type type = value.getType();
    widestBits = std::max(
        widestBits,
        type.isIndex() ? 32 : std::min(32U, type.getIntOrFloatBitWidth()));
  };
  llvm::for_each(nest.op.getBlock()->getArguments(), note);
  DenseSet<Value> sums, afterSums, boundsTests;
  for (const LinalgNest::Output &output : nest.outputs)
    if (!output.isEpilogue && nest.reductions.any())
      sums.insert(output.after);
  for (Operation &op : nest.op.getBlock()->without_terminator()) {
    Value result = op.getResult(0);
    note(result);
    if (nest.loopsOf(result).none() || result.getType().isIndex())
      continue;
    if (result.getType().isInteger(1) &&
        llvm::all_of(op.getOperands(), [&](Value operand) {
          return operand.getType().isIndex() || boundsTests.contains(operand);
        })) {
      boundsTests.insert(result);
      continue;
    }
    // It masks a load, and takes that load's place among the operations.
    if (isa<arith::SelectOp>(op) && boundsTests.contains(op.getOperand(0)) &&
        nest.memrefOf(op.getOperand(1)))
      continue;
    bool isLate = llvm::any_of(op.getOperands(), [&](Value operand) {
      return sums.contains(operand) || afterSums.contains(operand);
    });
    if (isLate)
      afterSums.insert(result);
    bool isCheap = isa<arith::ArithDialect>(op.getDialect()) ||
                   isa<math::AbsFOp, math::RoundEvenOp, math::FloorOp>(op) ||
                   nest.memrefOf(result);
    (isLate ? epilogue : arithmetic) += isa<arith::DivFOp>(op)
                                            ? cpu.work.division
                                        : isCheap ? 1
                                                  : cpu.work.transcendental;
  }
  plan.lanes = cpu.lanes() * 32 / widestBits;
  plan.steps.assign(nest.numLoops(), 1);
  for (size_t loop = 0; loop < nest.numLoops(); ++loop)
    if (nest.reductions[loop])
      terms *= double(std::max<int64_t>(extentOf(loop), 1));
}

/// The loop along which `read` can be loaded in squares, which are then turned.
std::optional<size_t> Planner::turnedLoopOf(Value read,
                                            size_t vectorLoop) const {
  if (nest.reductions.any() || nest.strideOf(read, vectorLoop) == 1 ||
      !nest.loopsOf(read)[vectorLoop] || !read.getType().isF32())
    return std::nullopt;
  for (size_t loop = 0; loop < nest.numLoops(); ++loop)
    if (nest.strideOf(read, loop) == 1 &&
        extentOf(loop) >= LinalgPlan::squareSide)
      return loop;
  return std::nullopt;
}

double Planner::costWith(std::optional<size_t> vectorLoop) const {
  int64_t extent = vectorLoop ? extentOf(*vectorLoop) : 1;
  double lanes =
      double(extent) / double(llvm::divideCeilSigned(extent, plan.lanes));
  auto costOf = [&](Value element) {
    std::optional<int64_t> stride =
        vectorLoop ? nest.strideOf(element, *vectorLoop) : 0;
    return stride == 0 || stride == 1 ? 1 : 2 * lanes;
  };
  double each = double(arithmetic), once = double(epilogue);
  for (Value read : nest.reads)
    ((nest.loopsOf(read) & nest.reductions).any() ? each : once) +=
        vectorLoop && turnedLoopOf(read, *vectorLoop) ? lanes / 2
                                                      : costOf(read);
  for (const LinalgNest::Output &output : nest.outputs)
    once += costOf(output.before);
  if (vectorLoop && nest.reductions[*vectorLoop])
    once = (once + 2 * std::log2(lanes)) * lanes;
  return (each + once / terms) / lanes;
}

/// The parallel loops, from the one along which most loads can be shared.
SmallVector<size_t> Planner::rankForReuse() const {
  auto reuseOf = [&](size_t loop) {
    int64_t reuse = 0;
    for (Value read : nest.reads) {
      LinalgNest::Loops loops = nest.loopsOf(read);
      if (!loops[loop] && (loops & nest.reductions).any())
        reuse += plan.vectorLoop && loops[*plan.vectorLoop] ? 2 : 1;
    }
    return reuse * std::min(extentOf(loop), independentSums);
  };
  SmallVector<size_t> loops;
  for (size_t loop = nest.numLoops(); loop-- > 0;)
    if (!nest.reductions[loop] && loop != plan.vectorLoop && extentOf(loop) > 1)
      loops.push_back(loop);
  llvm::stable_sort(
      loops, [&](size_t a, size_t b) { return reuseOf(a) > reuseOf(b); });
  return loops;
}

/// Gives the copies of the body along `loop`: fewer than `most`, if that spares
/// the code for a rest.
int64_t Planner::widen(size_t loop, int64_t most) {
  int64_t lanes = plan.lanesOf(loop),
          count = llvm::divideCeilSigned(extentOf(loop), lanes),
          copies = std::clamp<int64_t>(most, 1, count);
  for (int64_t fewer = copies; 3 * fewer >= 2 * copies; --fewer) {
    if (nest.extents[loop].constant() && count % fewer == 0) {
      copies = fewer;
      break;
    }
  }
  plan.steps[loop] = copies * lanes;
  return copies;
}

void Planner::tileReduction() {
  // The other registers hold operands, and a long body is not copied often.
  constexpr int64_t mostOperations = 64;
  int64_t room = std::min(cpu.registers() * 3 / 4,
                          mostOperations /
                              std::max<int64_t>({arithmetic, epilogue / 4, 1}));
  if (nest.reads.size() < 2)
    room = std::min(room, independentSums);
  SmallVector<size_t> rows = rankForReuse();
  if (plan.vectorLoop && !nest.reductions[*plan.vectorLoop]) {
    int64_t columns =
        widen(*plan.vectorLoop, std::min(room, cpu.registers() / 8));
    int64_t height =
        rows.empty() ? 1 : widen(rows[0], std::min<int64_t>(room / columns, 8));
    widen(*plan.vectorLoop, std::min<int64_t>(room / height, 8));
    return;
  }
  // The terms' order must not depend on how many rows there are.
  int64_t copies = 1;
  if (plan.vectorLoop)
    copies = widen(*plan.vectorLoop, nest.reads.size() < 2 ? room : 1);
  for (size_t loop : ArrayRef(rows).take_front(2))
    copies *= widen(loop, std::min(room / copies, independentSums));
  if (plan.vectorLoop && rows.empty())
    widen(*plan.vectorLoop, std::min(room, independentSums));
}

bool Planner::tileTranspose() {
  constexpr int64_t side = LinalgPlan::squareSide, shortBody = 4;
  for (Value read : nest.reads) {
    plan.turnedLoop = turnedLoopOf(read, *plan.vectorLoop);
    if (plan.turnedLoop) {
      plan.steps[*plan.turnedLoop] = arithmetic <= shortBody ? 2 * side : side;
      widen(*plan.vectorLoop, 1);
      return true;
    }
  }
  return false;
}

LinalgPlan Planner::choose() {
  plan.cost = costWith(std::nullopt);
  for (size_t loop = nest.numLoops(); loop-- > 0;) {
    if (extentOf(loop) < 2 || (nest.reductions[loop] && !nest.combiner()))
      continue;
    if (double cost = costWith(loop); cost < plan.cost) {
      plan.cost = cost;
      plan.vectorLoop = loop;
    }
  }
  constexpr int64_t shortBody = 4;
  if (nest.reductions.any())
    tileReduction();
  else if (plan.vectorLoop && !tileTranspose())
    widen(*plan.vectorLoop,
          plan.cost * double(plan.lanes) <= shortBody ? 2 : 1);
  return plan;
}

LinalgPlan LinalgPlan::choose(const LinalgNest &nest,
                              const target::Description &cpu) {
  return Planner(nest, cpu).choose();
}

#include "sched/SchedOps.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace rnnc::sched;

#include "sched/SchedDialect.cpp.inc"
#define GET_OP_CLASSES
#include "sched/SchedOps.cpp.inc"

void SchedDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "sched/SchedOps.cpp.inc"
      >();
}

std::string rnnc::sched::variableName(StringRef statement, unsigned result) {
  return (statement + "_v" + Twine(result)).str();
}

LogicalResult PlanOp::verifyRegions() {
  if (getSizes().size() < 2 || getSizes().size() > 3)
    return emitOpError("has sizes for one or two axes and for the rows");
  llvm::StringSet<> statements, variables;
  for (auto statement : getBody()->getOps<StatementOp>()) {
    if (!statements.insert(statement.getName()).second)
      return statement.emitOpError("repeats the name ") << statement.getName();
    if (statement.getSweeps() < -1 || statement.getSweeps() > 1 ||
        (statement.getSweeps() != 0 ? getNumAxes() != 1
                                    : statement.getPeriod() > 1))
      return statement.emitOpError(
          "sweeps by 1 or -1 on one axis, and only then has a period");
    for (StringRef name : statement.getWrites().getAsValueRange<StringAttr>())
      if (!variables.insert(name).second)
        return statement.emitOpError("is the second to write ") << name;
  }
  auto schedules = llvm::to_vector(getBody()->getOps<ScheduleOp>());
  if (!schedules.empty() && schedules.back().getWhen())
    return schedules.back().emitOpError("is the last, so it has no condition");
  return success();
}

LogicalResult ScheduleOp::verifyRegions() {
  auto plan = cast<PlanOp>((*this)->getParentOp());
  llvm::StringMap<StatementOp> untiled;
  // With the period of each one's writer.
  llvm::StringMap<uint64_t> ringless;
  for (auto statement : plan.getBody()->getOps<StatementOp>()) {
    untiled[statement.getName()] = statement;
    for (StringRef name : statement.getWrites().getAsValueRange<StringAttr>())
      ringless[name] = statement.getPeriod();
  }
  for (auto tile : getBody()->getOps<TileOp>()) {
    StatementOp statement = untiled.lookup(tile.getStatement());
    if (!untiled.erase(tile.getStatement()))
      return tile.emitOpError("names no statement that is still untiled");
    if (tile.getSteps().size() != plan.getNumAxes() ||
        llvm::any_of(tile.getSteps(),
                     [](int64_t size) { return size < 1 || size > 1 << 24; }))
      return tile.emitOpError("needs a positive number of steps on each axis");
    if (tile.getSteps()[0] % statement.getPeriod() != 0 ||
        (statement.getPeriod() > 1 && tile.getResidues() > 1))
      return tile.emitOpError("must hold whole blocks of ")
             << statement.getPeriod() << " steps";
    if (tile.getChannels() < statement.getWidth() &&
        tile.getChannels() % channelGrain != 0)
      return tile.emitOpError("splits channels in multiples of ")
             << channelGrain;
  }
  if (!untiled.empty())
    return emitOpError("does not tile ") << untiled.begin()->getKey();
  for (auto ring : getBody()->getOps<RingOp>()) {
    uint64_t period = ringless.lookup(ring.getVariable());
    if (!ringless.erase(ring.getVariable()))
      return ring.emitOpError("names no variable that still lacks a ring");
    if (ring.getSteps() % period != 0)
      return ring.emitOpError("must hold whole blocks of ")
             << period << " steps";
  }
  return success();
}

#include "Frame.h"
#include "Semiring.h"

#include "rnnc/Support/Signature.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::codegen;

bool Input::isContiguous(rnn::InputOp op) {
  return rnn::widthOf(op) == 1 ||
         hasAdjacentChannels(op.getMap(), op.getSource().getType().getShape());
}

Value Input::locate(Emitter &e, ArrayRef<Int> steps, Int row,
                    Value spare) const {
  auto element = [&](Int channel) {
    SmallVector<Int> dims(steps);
    dims.append({row, channel});
    Int offset = e(0);
    for (auto [index, extent] :
         llvm::zip(rnn::InputOp(op).getMap().getResults(), shape))
      offset = offset * extent + e.evaluate(index, dims, symbols);
    return e.floatsAfter(data, offset);
  };
  if (isContiguous(op))
    return element(e(0));
  e.forLoop(
      0, rnn::widthOf(rnn::InputOp(op)), 1, {},
      [&](Int channel, ValueRange) {
        e.store(e.load(e.getF32Type(), element(channel)), spare, channel);
        return Emitter::Values();
      },
      /*unroll=*/4);
  return spare;
}

static bool isReadByCells(Value result) {
  return llvm::any_of(result.getUsers(),
                      llvm::IsaPred<rnn::CellOp, rnn::ShiftOp>);
}

static bool travels(Value sequence, sched::TileOp writer,
                    const llvm::StringMap<sched::TileOp> &tiles) {
  bool isSplit = int64_t(writer.getChannels()) < rnn::widthOf(sequence);
  return llvm::any_of(sequence.getUses(), [&](OpOperand &use) {
    if (isa<rnn::ShiftOp>(use.getOwner()))
      return writer.getResidues() > 1 ||
             travels(use.getOwner()->getResult(0), writer, tiles);
    auto reader = dyn_cast<rnn::CellOp>(use.getOwner());
    if (!reader)
      return false;
    auto users =
        reader.getBody()->getArgument(use.getOperandNumber()).getUsers();
    return tiles.lookup(reader.getName()).getWorker() != writer.getWorker() ||
           (isSplit && llvm::any_of(users, [](Operation *user) {
              return mixesChannels(user) || isa<tensor::ExtractSliceOp>(user);
            }));
  });
}

static std::optional<Store> findCollect(rnn::SystemOp system, Value sequence) {
  for (auto [index, yielded] : llvm::enumerate(system.getYielded())) {
    auto collect = yielded.getDefiningOp<rnn::CollectOp>();
    if (!collect)
      continue;
    int64_t channel = 0;
    for (Value source : collect.getSources()) {
      if (source == sequence)
        return Store{collect, static_cast<unsigned>(index), channel};
      channel += rnn::widthOf(source);
    }
  }
  return std::nullopt;
}

Storage::Storage(rnn::SystemOp system, sched::ScheduleOp schedule) {
  llvm::StringMap<sched::TileOp> tiles;
  for (auto tile : schedule.getOps<sched::TileOp>())
    tiles[tile.getStatement()] = tile;
  llvm::StringMap<int64_t> rings;
  for (auto ring : schedule.getOps<sched::RingOp>())
    rings[ring.getVariable()] = ring.getSteps();
  for (auto cell : system.getOps<rnn::CellOp>()) {
    for (OpResult result :
         llvm::make_filter_range(cell.getResults(), isReadByCells)) {
      int64_t stride = llvm::alignTo(rnn::widthOf(result), sched::channelGrain);
      // Rows a multiple of 1 KiB apart would crowd into a few cache sets.
      if (stride % 256 == 0)
        stride += sched::channelGrain;
      int64_t steps = rings.lookup(
          sched::variableName(cell.getName(), result.getResultNumber()));
      variables[result] = {steps, stride, ringFloats, wholeFloats,
                           travels(result, tiles[cell.getName()], tiles)};
      if (steps == 0)
        variables[result].home = findCollect(system, result);
      if (variables[result].home)
        continue;
      (steps ? ringFloats : wholeFloats) +=
          std::max<int64_t>(steps, 1) * stride * int64_t(system.getBeams());
    }
  }
}

Value codegen::bufferOf(Emitter &e, Value tensor) {
  auto type = cast<RankedTensorType>(tensor.getType());
  return bufferization::ToBufferOp::create(
      e, MemRefType::get(type.getShape(), type.getElementType()), tensor,
      /*read_only=*/true);
}

Value codegen::tensorOf(Emitter &e, Value buffer) {
  return bufferization::ToTensorOp::create(
      e, memref::getTensorTypeFromMemRefType(buffer.getType()), buffer,
      /*restrict=*/true, /*writable=*/false);
}

Value codegen::bufferFor(Emitter &e, Value result, ArrayRef<Int> extents) {
  for (Operation *user : result.getUsers()) {
    if (auto output = dyn_cast<bufferization::MaterializeInDestinationOp>(user);
        output && isa<MemRefType>(output.getDest().getType())) {
      Value buffer = output.getDest();
      output.erase();
      return buffer;
    }
  }
  auto type = cast<RankedTensorType>(result.getType());
  Emitter::Values open;
  for (auto [size, extent] :
       llvm::zip(type.getShape(), extents.take_back(type.getRank() - 1)))
    if (ShapedType::isDynamic(size))
      open.push_back(e.toIndex(extent));
  return memref::AllocOp::create(
      e, MemRefType::get(type.getShape(), e.getF32Type()), open);
}

void Frame::bindTensors(Emitter &e) {
  for (auto op : system.getOps<rnn::InputOp>()) {
    Value buffer = bufferOf(e, op.getSource());
    Input &input = inputs[op] = {op, e.pointerTo(buffer)};
    for (int64_t axis = 0; axis < op.getSource().getType().getRank(); ++axis)
      input.shape.push_back(
          e.toInt(e.createOrFold<memref::DimOp>(buffer, axis)));
    for (Value symbol : op.getSymbols())
      input.symbols.push_back(e.toInt(symbol));
  }
  for (Value tensor : system.getLengths())
    givenLengths.push_back(e.pointerTo(bufferOf(e, tensor)));
  if (givenLengths.empty() && system.getStopCondition())
    givenLengths.push_back(e.null());
  SmallVector<Int> extents = steps;
  extents.push_back(rows);
  for (Value result : system.getResults()) {
    resultBuffers.push_back(bufferFor(e, result, extents));
    results.push_back(e.pointerTo(resultBuffers.back()));
  }
}

static void findStores(Statement &statement, rnn::SystemOp system) {
  Kernel &kernel = statement.kernel;
  auto add = [&](Value source, Store store) {
    if (source.getDefiningOp() != kernel.cell)
      return;
    kernel.destinations.push_back(cast<OpResult>(source).getResultNumber());
    statement.stores.push_back(store);
  };
  for (Value result :
       llvm::make_filter_range(kernel.cell.getResults(), isReadByCells))
    add(result, {});
  for (auto stop : system.getOps<rnn::StopOp>())
    add(stop.getCondition(), {stop});
  for (auto [index, yielded] : llvm::enumerate(system.getYielded())) {
    Operation *op = yielded.getDefiningOp();
    int64_t channel = 0;
    for (Value source : op->getOperands().take_front(
             isa<rnn::FinalOp>(op) ? 1 : op->getNumOperands())) {
      add(source, {op, static_cast<unsigned>(index), channel});
      channel += rnn::widthOf(source);
    }
  }
}

/// The most rows that any schedule's tile of `name` has, up to one block.
static int64_t mostRows(const Frame &frame, StringRef name, int64_t widest) {
  // A block's operands should stay in the core's own cache.
  int64_t block = std::clamp<int64_t>((48 << 10) / widest, 48, 192), most = 1;
  for (sched::ScheduleOp schedule : frame.schedules) {
    for (auto tile : schedule.getOps<sched::TileOp>()) {
      if (tile.getStatement() != name)
        continue;
      int64_t rows = std::min(frame.rows.constant().value_or(block), block);
      for (auto [size, extent] : llvm::zip(tile.getSteps(), frame.steps))
        rows = std::min(
            block, rows * std::min(size, extent.constant().value_or(size)));
      most = std::max(most, rows);
    }
  }
  // A row's hypotheses stay together.
  return std::clamp<int64_t>(block / frame.beams, 1, most) * frame.beams;
}

static void layOutScratch(Statement &statement) {
  Kernel &kernel = statement.kernel;
  int64_t bytes = 0;
  auto take = [&](int64_t size) {
    return std::exchange(bytes, bytes + llvm::alignTo(size, cacheLine));
  };
  statement.sink = take(4 * rnn::widthOf(kernel.cell.getResult(0)));
  statement.table = take(8 * kernel.maxRows * kernel.tableStride());
  statement.sums = take(4 * kernel.maxRows * kernel.sumsPerRow());
  for (rnn::Read read : kernel.cell.getReads()) {
    bool gathers =
        llvm::any_of(ArrayRef{read.source, read.init}, [](Value value) {
          auto input = value ? value.getDefiningOp<rnn::InputOp>() : nullptr;
          return input && !Input::isContiguous(input);
        });
    statement.spares.push_back(
        take(gathers ? 4 * kernel.maxRows * rnn::widthOf(read.source) : 0));
  }
  statement.scratchBytes = bytes;
}

int64_t Frame::planStatements(const LowerSystemsPassOptions &target,
                              WeightPool &pool) {
  int64_t packedBytes = 0;
  for (auto cell : system.getOps<rnn::CellOp>()) {
    if (cell.getNumResults() == 0)
      continue;
    Statement &statement = statements[cell.getName()];
    statement.kernel.cell = cell;
    statement.kernel.target = target;
    statement.kernel.groups = mergeGates(cell);
    int64_t depth = 1;
    for (GateGroup &group : statement.kernel.groups) {
      std::optional<int64_t> offset = pool.pack(group);
      statement.weights.emplace_back(offset.has_value(),
                                     offset.value_or(packedBytes));
      packedBytes += offset ? 0 : group.packedBytes();
      depth = std::max(depth, group.depth());
    }
    statement.kernel.maxRows = mostRows(*this, cell.getName(), depth);
    findStores(statement, system);
    layOutScratch(statement);
    scratchBytes =
        std::max(scratchBytes, statement.scratchBytes + counterStride);
  }
  return packedBytes;
}

void Frame::bindTables(Emitter &e, WeightPool &pool) {
  for (Statement &statement : llvm::make_second_range(statements)) {
    Kernel &kernel = statement.kernel;
    for (Operation &op : *kernel.cell.getBody())
      llvm::TypeSwitch<Operation *>(&op)
          .Case([&](rnn::LookupOp lookup) {
            kernel.tables[&op] = e.pointerTo(bufferOf(e, lookup.getTable()));
          })
          .Case<rnn::SemiringProductOp, rnn::SparseProductOp>(
              [&](auto product) {
                kernel.tables[&op] = packMatrix(e, product, pool, weights);
              })
          .Case<rnn::AttendOp, rnn::QueryGradientOp>([&](auto attend) {
            kernel.memories.try_emplace(&op, e, attend.getKeys(),
                                        attend.getValues(),
                                        attend.getLengths());
          });
  }
}

void Frame::layOutWorkspace(Emitter &e, int64_t packedBytes, Int threads) {
  Int variableFloats = e(0);
  bool isParallel = false;
  for (auto [schedule, storage] : llvm::zip(schedules, storages)) {
    variableFloats = max(variableFloats,
                         storage.ringFloats + storage.wholeFloats * steps[0]);
    int64_t numCounters =
        (*schedule.getOps<sched::LoopsOp>().begin()).getCounters();
    counterBytes = std::max(
        counterBytes, numCounters * (schedule.getTasks() ? 1 : counterStride));
    isParallel |= schedule.getWorkers() > 1 || schedule.getTasks();
  }

  SmallVector<std::pair<Value *, Int>> parts;
  Int bytes = e(0);
  auto add = [&](Value &part, Int size) {
    parts.emplace_back(&part, bytes);
    bytes = bytes + divideUp(size, counterStride) * counterStride;
  };
  add(counters, e(counterBytes));
  add(packed, e(packedBytes));
  add(scratch, (isParallel ? threads : e(1)) * scratchBytes);
  lengths.resize(givenLengths.size());
  if (!lengths.empty()) {
    add(longest, e(8));
    add(order, rows * 4);
  }
  if (system.getStopCondition())
    add(stopFlags, rows * (4 * beams));
  for (Value &part : lengths)
    add(part, rows * 4);
  add(variables,
      variableFloats * 4 * rows * (steps.size() == 2 ? steps[1] : e(1)));
  Value workspace = e.pointerTo(memref::AllocOp::create(
      e, MemRefType::get({ShapedType::kDynamic}, e.getI8Type()),
      e.toIndex(bytes)));
  for (auto [part, offset] : parts)
    *part = e.bytesAfter(workspace, offset);
}

Frame::Frame(Emitter &e, rnn::SystemOp system, sched::PlanOp plan,
             const LowerSystemsPassOptions &target, WeightPool &pool)
    : system(system), schedules(plan.getOps<sched::ScheduleOp>()),
      beams(int64_t(system.getBeams())) {
  ValueRange main = system->getParentOfType<func::FuncOp>().getArguments();
  context = main[ContextArg];
  weights = main[WeightsArg];
  for (Value extent : system.getSteps())
    steps.push_back(e.toInt(extent));
  rows = e.toInt(system.getRows());
  for (sched::ScheduleOp schedule : schedules)
    storages.emplace_back(system, schedule);
  int64_t widest = 1;
  for (auto shift : system.getOps<rnn::ShiftOp>())
    widest = std::max(widest, rnn::widthOf(shift));
  zeros = e.bytesAfter(weights, pool.zeros(widest));
  bindTensors(e);
  int64_t packedBytes = planStatements(target, pool);
  bindTables(e, pool);
  layOutWorkspace(e, packedBytes, e.toInt(main[ThreadsArg]));
}

Int Frame::lengthOf(Emitter &e, unsigned axis, Int row) const {
  if (stopFlags)
    return e.toInt(e.callExternal("rnnc_current_length", {lengths[0], row},
                                  e.getI32Type()));
  return lengths.empty() ? steps[axis]
                         : e.toInt(e.load(e.getI32Type(), lengths[axis], row));
}

Int Frame::positionOf(ArrayRef<Int> step, Int row) const {
  return (step.size() == 2 ? step[0] * steps[1] + step[1] : step[0]) * rows +
         row;
}

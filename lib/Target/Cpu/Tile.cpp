// A tile lists its steps and rows that exist, finds each one's operands, and
// hands them to the kernel in blocks. Padding is never touched.

#include "Tile.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

namespace {
/// `count` coordinates from `first`, `stride` apart.
struct Progression {
  Int first, count;
  int64_t stride;
};

class TileEmitter {
public:
  TileEmitter(Lowering &lowering, const Frame &frame, size_t schedule,
              sched::TileOp tile, Value scratch);
  void emit(ArrayRef<Int> coordinates, Int thread);

private:
  void findSpans(ArrayRef<Int> coordinates);
  Value locate(Value buffer, ArrayRef<Int> step, Value spare);
  Value locateCollected(OpResult part, ArrayRef<Int> step);
  Value locateRead(kern::ShiftedBuffer read, Value spare);
  std::pair<Value, Value> locateFinal(kern::FinalOp final);
  kern::FinalOp heirOf(Value buffer);
  Value locateWrite(Value buffer);
  Emitter::Values locateOperands(Int line);
  Value enter(ArrayRef<Int> point);
  Int rowAt(Int rank);
  Int vectorAt(ArrayRef<Int> step);
  Int addCandidate(Int candidate, Int filled);
  void callInBlocks();
  void runInline(SmallVector<Int> point);
  void stopRows();

  Emitter &e;
  KernelFunctions &kernels;
  const Frame &frame;
  const VariableLayout &layout;
  sched::TileOp tile;
  const BoundStatement &statement;
  kern::StatementOp op;
  Value scratch;
  DenseMap<Value, Value> bases;
  DenseSet<int64_t> prefetched;
  KernelCall call;

  /// The steps on each axis, the rows, then the hypotheses.
  SmallVector<Progression> spans;
  /// Of the candidate being listed.
  SmallVector<Int> step, lengths;
  Int row, hypothesis;
};
} // namespace

// Addresses are found outside the tile's function, so that layers share it.
TileEmitter::TileEmitter(Lowering &lowering, const Frame &frame,
                         size_t schedule, sched::TileOp tile, Value scratch)
    : e(lowering.e), kernels(lowering.kernels), frame(frame),
      layout(frame.layouts[schedule]), tile(tile),
      statement(frame.statements.at(tile.getStatement())), op(statement.op),
      scratch(scratch) {
  for (kern::ShiftedBuffer operand : op.getOperands())
    if (auto buffer = operand.source.getDefiningOp<kern::BufferOp>();
        buffer && !layout.homeOf(buffer) && !bases.contains(buffer))
      bases[buffer] = e.floatsAfter(
          frame.variables,
          layout.floatsBefore(buffer, frame.steps[0]) * frame.rowsPerStep());
  for (auto [argument, shared] :
       llvm::zip(kern::KernelOp(statement.kernel.op).getSharedArguments(),
                 op.getShared()))
    call.shared[argument] = isa<kern::WeightsType>(shared.getType())
                                ? BoundTensor{frame.forKernel(e, shared)}
                                : frame.tensors.at(shared);
  if (ArrayAttr lists = op.getPrefetchAttr(); lists && schedule < lists.size())
    for (auto number :
         cast<ArrayAttr>(lists[schedule]).getAsRange<IntegerAttr>())
      prefetched.insert(number.getInt());
}

void TileEmitter::findSpans(ArrayRef<Int> coordinates) {
  int64_t rowParts = tile.getRows(), residues = tile.getResidues();
  Int part = coordinates[frame.steps.size()];
  for (auto [axis, size] : llvm::enumerate(tile.getSteps())) {
    Int first = coordinates[axis] * size;
    if (size == 1 || frame.steps[axis].constant() == 1) {
      spans.push_back({first, e(1), 1});
      continue;
    }
    Int end = min(first + size, frame.steps[axis]);
    int64_t stride = axis == 0 ? residues : 1;
    if (stride > 1)
      first = first + (part / rowParts - first % stride + stride) % stride;
    spans.push_back({first, divideUp(max(end - first, 0), stride), stride});
  }
  Int firstRow = rowParts == 1 ? e(0) : part % rowParts;
  spans.push_back(
      {firstRow, divideUp(frame.rows - firstRow, rowParts), rowParts});
  spans.push_back({e(0), e(frame.beams), 1});
  if (Progression &steps = spans[0]; statement.sweeps < 0)
    steps = {steps.first + (steps.count - 1) * steps.stride, steps.count,
             -steps.stride};
}

Int TileEmitter::rowAt(Int rank) {
  return frame.lengths.empty()
             ? rank
             : e.toInt(e.load(e.getI32Type(), frame.order, rank));
}

Int TileEmitter::vectorAt(ArrayRef<Int> at) {
  return (at.empty() ? row : frame.positionOf(at, row)) * frame.beams +
         hypothesis;
}

Value TileEmitter::locateCollected(OpResult part, ArrayRef<Int> at) {
  auto collect = cast<kern::CollectOp>(part.getOwner());
  int64_t first = llvm::sum_of(
      llvm::map_range(collect.getParts().take_front(part.getResultNumber() - 1),
                      kern::elementsOf));
  int64_t width = rnn::shapeOf(collect.getTensor()).back() / frame.beams;
  Int vector =
      collect.getByToken() ? frame.tokenOf(e, at[0], row) : vectorAt(at);
  return e.floatsAfter(frame.tensors.at(collect.getTensor()).data,
                       vector * width + first);
}

Value TileEmitter::locate(Value buffer, ArrayRef<Int> at, Value spare) {
  if (auto view = frame.views.find(buffer); view != frame.views.end())
    return buffer.getDefiningOp<kern::ViewOp>().getByToken()
               ? view->second.locate(e, e(0), frame.tokenOf(e, at[0], row),
                                     spare)
               : view->second.locate(e, at, row, spare);
  auto variable = buffer.getDefiningOp<kern::BufferOp>();
  if (Value part = variable ? layout.homeOf(variable) : buffer)
    return locateCollected(cast<OpResult>(part), at);
  SmallVector<Int> slot(at);
  if (int64_t ring = layout.ringSteps(variable))
    slot[0] = e.toInt(e.createOrFold<arith::RemUIOp>(slot[0], e(ring)));
  return e.floatsAfter(bases[buffer],
                       vectorAt(slot) * VariableLayout::strideOf(variable));
}

Value TileEmitter::locateRead(kern::ShiftedBuffer read, Value spare) {
  SmallVector<Int> source;
  Value inside = e.boolean(true);
  for (auto [index, offset, length] : llvm::zip(step, read.offsets, lengths)) {
    source.push_back(index + offset);
    if (offset != 0)
      inside = e.both(inside, offset < 0 ? atMost(0, source.back())
                                         : less(source.back(), length));
  }
  auto locateInside = [&] {
    if (!read.restart)
      return locate(read.source, source, spare);
    return e.ifElse(
        equal(step[0] % read.period, read.offsets[0] < 0 ? 0 : read.period - 1),
        [&] { return locate(read.restart, step, spare); },
        [&] { return locate(read.source, source, spare); });
  };
  return e.ifElse(inside, locateInside, [&] {
    return read.init ? locate(read.init, step, spare) : frame.zeros;
  });
}

/// Whether this step goes to `final`, and where.
std::pair<Value, Value> TileEmitter::locateFinal(kern::FinalOp final) {
  bool isLast = final.getEnd() == rnn::End::Last;
  Value atEnd = e.boolean(true);
  for (auto [index, length] : llvm::zip(step, lengths))
    atEnd = e.both(atEnd, equal(index, isLast ? length - 1 : e(0)));
  SmallVector<Int> block;
  if (int64_t every = int64_t(final.getEvery().value_or(0))) {
    atEnd = arith::OrIOp::create(
        e, atEnd, equal(step[0] % every, isLast ? every - 1 : 0));
    block.push_back(step[0] / every);
  }
  return {atEnd,
          e.floatsAfter(frame.tensors.at(final.getTensor()).data,
                        vectorAt(block) * kern::elementsOf(final.getBuffer()))};
}

/// A final that takes the last step of a state which nothing else reads. That
/// step goes straight there.
kern::FinalOp TileEmitter::heirOf(Value buffer) {
  auto variable = buffer.getDefiningOp<kern::BufferOp>();
  auto isOwn = [&](Operation *user) {
    auto shift = dyn_cast<kern::ShiftOp>(user);
    return user == op ? !llvm::is_contained(op.getReads(), buffer)
                      : shift && llvm::all_of(shift->getUsers(),
                                              [&](Operation *reader) {
                                                return reader == op;
                                              });
  };
  if (!statement.sweeps || !statement.kernel.nest || !variable ||
      layout.homeOf(variable) || !llvm::all_of(buffer.getUsers(), isOwn))
    return nullptr;
  int64_t result =
      op.getFrom()[llvm::find(op.getWrites(), buffer) - op.getWrites().begin()];
  for (auto [write, from] : llvm::zip(op.getWrites(), op.getFrom()))
    if (auto final = write.getDefiningOp<kern::FinalOp>();
        final && from == result && !final.getEvery() &&
        final.getEnd() ==
            (statement.sweeps > 0 ? rnn::End::Last : rnn::End::First))
      return final;
  return nullptr;
}

Value TileEmitter::locateWrite(Value buffer) {
  if (buffer.getDefiningOp<kern::StopOp>())
    return e.floatsAfter(frame.stopFlags, vectorAt({}));
  auto final = buffer.getDefiningOp<kern::FinalOp>();
  if (!final) {
    Value place = locate(buffer, step, nullptr);
    kern::FinalOp heir = heirOf(buffer);
    if (!heir)
      return place;
    auto [atEnd, result] = locateFinal(heir);
    return e.select(atEnd, result, place);
  }
  if (llvm::any_of(op.getWrites(),
                   [&](Value write) { return heirOf(write) == final; }))
    return e.null();
  auto [atEnd, result] = locateFinal(final);
  // Other steps store too, to keep branches out of the kernel.
  return e.select(atEnd, result,
                  statement.kernel.nest
                      ? e.null()
                      : e.bytesAfter(scratch, statement.scratch.sink));
}

/// The reads, then the writes.
Emitter::Values TileEmitter::locateOperands(Int line) {
  Emitter::Values vectors;
  for (auto [read, spare] :
       llvm::zip(op.getReads(), statement.scratch.spares)) {
    int64_t width = kern::elementsOf(read);
    Value vector =
        locateRead(read, e.bytesAfter(scratch, spare + line * (4 * width)));
    if (prefetched.contains(std::ssize(vectors)))
      e.prefetchFloats(vector, width, /*forWriting=*/false);
    vectors.push_back(vector);
  }
  for (Value write : op.getWrites()) {
    Value vector = locateWrite(write);
    if (prefetched.contains(std::ssize(vectors)) && !statement.kernel.nest)
      e.prefetchFloats(e.floatsAfter(vector, call.firstChannel),
                       call.endChannel - call.firstChannel,
                       /*forWriting=*/true);
    vectors.push_back(vector);
  }
  return vectors;
}

/// Makes a point of the spans the candidate, and says whether it exists.
Value TileEmitter::enter(ArrayRef<Int> point) {
  step.assign(point.begin(), point.end());
  hypothesis = step.pop_back_val();
  row = rowAt(step.pop_back_val());
  Value inside = e.boolean(true);
  for (auto [axis, index] : llvm::enumerate(step)) {
    lengths.push_back(frame.lengthOf(e, axis, row));
    if (!frame.lengths.empty())
      inside = e.both(inside, less(index, lengths.back()));
  }
  return inside;
}

/// Loops over the spans that `point` lacks, with no table and no call.
void TileEmitter::runInline(SmallVector<Int> point) {
  if (point.size() == spans.size())
    return e.ifThen(enter(point), [&] {
      kernels.emitInline({e, statement.kernel, call, locateOperands(e(0))});
    });
  const Progression &span = spans[point.size()];
  e.forLoop(0, span.count, 1, [&](Int index) {
    point.push_back(span.first + index * span.stride);
    runInline(point);
  });
}

/// Adds a line to the table if the candidate exists. Returns the lines filled.
Int TileEmitter::addCandidate(Int candidate, Int filled) {
  SmallVector<Int> point(spans.size());
  for (size_t i = spans.size(); i-- > 0;) {
    Int index = candidate;
    bool isOutermost = llvm::all_of(
        ArrayRef(spans).take_front(i),
        [](const Progression &span) { return span.count.constant() == 1; });
    candidate = isOutermost ? e(0) : candidate / spans[i].count;
    point[i] = spans[i].first;
    if (spans[i].count.constant() != 1)
      point[i] =
          point[i] + (index - candidate * spans[i].count) * spans[i].stride;
  }
  Value inside = enter(point);
  e.ifThen(inside, [&] {
    Emitter::Values line = locateOperands(filled);
    if (statement.kernel.needsRow)
      line.push_back(row);
    for (auto [slot, value] : llvm::enumerate(line))
      e.store(value, call.table,
              filled * statement.kernel.tableStride() + int64_t(slot));
  });
  return filled + e.choose(inside, 1, 0);
}

/// The statement depends on itself, so its tile is one step.
void TileEmitter::stopRows() {
  const Progression &ranks = spans[1];
  e.forLoop(ranks.first, frame.rows, ranks.stride, [&](Int rank) {
    e.callExternal("rnnc_stop_row",
                   {frame.lengths[0], frame.stopFlags, rowAt(rank),
                    e(frame.beams), spans[0].first});
  });
}

void TileEmitter::callInBlocks() {
  Int total = e(1);
  for (const Progression &span : spans)
    total = total * span.count;
  // Blocks of even size, so that no short one is left over.
  int64_t most = statement.kernel.maxRows;
  Int limit = e.toInt(e.ifElse(
      atMost(total, most), [&] { return e(most); },
      [&] {
        return divideUp(total, divideUp(total, most) * frame.beams) *
               frame.beams;
      }));
  auto remains = [&](Value candidate) {
    return less(e.toInt(candidate), total);
  };
  e.whileLoop(
      e(0).value, [&](ValueRange next) { return remains(next[0]); },
      [&](ValueRange next) -> Emitter::Values {
        Emitter::Values listed = e.whileLoop(
            {next[0], e(0)},
            [&](ValueRange state) {
              return e.both(remains(state[0]), less(e.toInt(state[1]), limit));
            },
            [&](ValueRange state) -> Emitter::Values {
              Int candidate = e.toInt(state[0]);
              return {candidate + 1,
                      addCandidate(candidate, e.toInt(state[1]))};
            });
        Int rows = e.toInt(listed[1]);
        e.ifThen(less(0, rows), [&] {
          call.rows = most == 1 ? e(1) : rows;
          kernels.call(e, statement.kernel, call);
        });
        return {listed[0]};
      });
}

void TileEmitter::emit(ArrayRef<Int> coordinates, Int thread) {
  call.thread = thread;
  Emitter::Values arguments(coordinates.begin(), coordinates.end());
  e.outline("tile", arguments, [&](ValueRange given) {
    auto own =
        llvm::map_to_vector(given, [&](Value value) { return e.toInt(value); });
    findSpans(own);
    int64_t width = statement.kernel.width, channels = tile.getChannels();
    call.firstChannel = channels < width ? own.back() * channels : e(0);
    call.endChannel = min(call.firstChannel + channels, width);
    call.backwards = equal(own[frame.steps.size() - 1] % 2, 1);
    call.table = e.bytesAfter(scratch, statement.scratch.table);
    call.sums = e.bytesAfter(scratch, statement.scratch.sums);
    call.context = frame.context;
    call.pool = frame.pool;

    if (statement.kernel.isInline) {
      runInline({});
    } else if (!statement.sweeps) {
      callInBlocks();
    } else if (!statement.kernel.nest) {
      // Its products take a call's lines together, so each has one step.
      Progression steps = spans[0];
      e.forLoop(0, steps.count, 1, [&](Int index) {
        spans[0] = {steps.first + index * steps.stride, e(1), 1};
        callInBlocks();
      });
    } else {
      // A sweep stays with one row's state.
      e.forLoop(spans[1].first, frame.rows, spans[1].stride, [&](Int rank) {
        spans[1] = {rank, e(1), 1};
        callInBlocks();
      });
    }
    if (llvm::any_of(op.getWrites(), [](Value write) {
          return write.getDefiningOp<kern::StopOp>();
        }))
      stopRows();
  });
}

void cpu::emitTile(Lowering &lowering, const Frame &frame, size_t schedule,
                   sched::TileOp tile, ArrayRef<Int> coordinates, Int thread,
                   Value scratch) {
  TileEmitter(lowering, frame, schedule, tile, scratch)
      .emit(coordinates, thread);
}

// A tile lists its steps and rows that exist, finds each one's operands, and
// hands them to the kernel in blocks. Padding is never touched.

#include "Frame.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::codegen;

namespace {
/// `count` coordinates from `first`, `stride` apart.
struct Span {
  Int first, count;
  int64_t stride;
};

class TileEmitter {
public:
  TileEmitter(Emitter &e, const Frame &frame, const Storage &storage,
              sched::TileOp tile, Value scratch);
  void emit(ArrayRef<Int> coordinates);

private:
  void findSpans(ArrayRef<Int> coordinates);
  Value locate(Value sequence, ArrayRef<Int> step, Value spare);
  Value locateCollected(const Store &store, ArrayRef<Int> step);
  Value locateRead(rnn::Read read, Value spare);
  Value locateStore(unsigned destination);
  Int rowAt(Int rank);
  Int vectorAt(ArrayRef<Int> step);
  Int addCandidate(Int candidate, Int filled);
  void stopRows();

  Emitter &e;
  const Frame &frame;
  const Storage &storage;
  sched::TileOp tile;
  const Statement &statement;
  rnn::CellOp cell;
  Value scratch;
  DenseMap<Value, Value> bases;
  Emitter::Values weights;

  /// The steps on each axis, the rows, then the hypotheses.
  SmallVector<Span> spans;
  Int firstChannel, endChannel;
  /// Of the candidate being listed.
  SmallVector<Int> step, lengths;
  Int row, hypothesis;
};
} // namespace

// Addresses are found outside the tile's function, so that layers share it.
TileEmitter::TileEmitter(Emitter &e, const Frame &frame, const Storage &storage,
                         sched::TileOp tile, Value scratch)
    : e(e), frame(frame), storage(storage), tile(tile),
      statement(frame.statements.find(tile.getStatement())->second),
      cell(statement.kernel.cell), scratch(scratch) {
  auto findBase = [&](Value sequence) {
    auto found = storage.variables.find(sequence);
    if (found == storage.variables.end() || found->second.home ||
        bases.contains(sequence))
      return;
    Int before =
        found->second.ringsBefore + found->second.wholeBefore * frame.steps[0];
    bases[sequence] = e.floatsAfter(
        frame.variables, before * frame.rows *
                             (frame.steps.size() == 2 ? frame.steps[1] : e(1)));
  };
  for (rnn::Read read : cell.getReads())
    findBase(read.source);
  llvm::for_each(cell.getResults(), findBase);
  for (auto [isConstant, offset] : statement.weights)
    weights.push_back(
        e.bytesAfter(isConstant ? frame.weights : frame.packed, offset));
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

Value TileEmitter::locateCollected(const Store &store, ArrayRef<Int> at) {
  int64_t width = cast<rnn::CollectOp>(store.op).getType().getShape().back();
  return e.floatsAfter(frame.results[store.resultIndex],
                       vectorAt(at) * (width / frame.beams) + store.channel);
}

Value TileEmitter::locate(Value sequence, ArrayRef<Int> at, Value spare) {
  if (auto input = frame.inputs.find(sequence); input != frame.inputs.end())
    return input->second.locate(e, at, row, spare);
  const Storage::Variable &variable = storage.variables.at(sequence);
  if (variable.home)
    return locateCollected(*variable.home, at);
  SmallVector<Int> slot(at);
  if (variable.ringSteps > 0)
    slot[0] =
        e.toInt(e.createOrFold<arith::RemUIOp>(slot[0], e(variable.ringSteps)));
  return e.floatsAfter(bases[sequence], vectorAt(slot) * variable.rowStride);
}

Value TileEmitter::locateRead(rnn::Read read, Value spare) {
  SmallVector<Int> source;
  Value inside = e.boolean(true);
  for (auto [index, offset, length] : llvm::zip(step, read.offsets, lengths)) {
    source.push_back(index + offset);
    if (offset != 0)
      inside = e.both(inside, offset < 0 ? atMost(0, source.back())
                                         : less(source.back(), length));
  }
  return e.ifElse(
      inside, [&] { return locate(read.source, source, spare); },
      [&] { return read.init ? locate(read.init, step, spare) : frame.zeros; });
}

Value TileEmitter::locateStore(unsigned destination) {
  const Store &store = statement.stores[destination];
  if (!store.op)
    return locate(cell.getResult(statement.kernel.destinations[destination]),
                  step, nullptr);
  if (isa<rnn::StopOp>(store.op))
    return e.floatsAfter(frame.stopFlags, vectorAt({}));
  auto final = dyn_cast<rnn::FinalOp>(store.op);
  if (!final)
    return locateCollected(store, step);
  int64_t width = rnn::widthOf(final.getSource());
  Value result = frame.results[store.resultIndex];
  Value atEnd = e.boolean(true);
  for (auto [index, length] : llvm::zip(step, lengths))
    atEnd =
        e.both(atEnd, equal(index, final.getEnd() == rnn::End::Last ? length - 1
                                                                    : e(0)));
  // Other steps store too, to keep branches out of the kernel.
  return e.select(atEnd, e.floatsAfter(result, vectorAt({}) * width),
                  e.bytesAfter(scratch, statement.sink));
}

/// Adds a line to the table if the candidate exists. Returns the lines filled.
Int TileEmitter::addCandidate(Int candidate, Int filled) {
  SmallVector<Int> point(spans.size());
  for (size_t i = spans.size(); i-- > 0;) {
    Int index = candidate;
    bool isOutermost =
        llvm::all_of(ArrayRef(spans).take_front(i), [](const Span &span) {
          return span.count.constant() == 1;
        });
    candidate = isOutermost ? e(0) : candidate / spans[i].count;
    point[i] = spans[i].first;
    if (spans[i].count.constant() != 1)
      point[i] =
          point[i] + (index - candidate * spans[i].count) * spans[i].stride;
  }
  hypothesis = point.pop_back_val();
  row = rowAt(point.pop_back_val());
  step = point;
  Value inside = e.boolean(true);
  for (auto [axis, index] : llvm::enumerate(step)) {
    lengths.push_back(frame.lengthOf(e, axis, row));
    if (!frame.lengths.empty())
      inside = e.both(inside, less(index, lengths.back()));
  }
  e.ifThen(inside, [&] {
    Value table = e.bytesAfter(scratch, statement.table);
    Int slot = filled * statement.kernel.tableStride();
    for (auto [read, spare] : llvm::zip(cell.getReads(), statement.spares)) {
      Value own =
          e.bytesAfter(scratch, spare + filled * (4 * rnn::widthOf(read)));
      Value vector = locateRead(read, own);
      e.store(vector, table, std::exchange(slot, slot + 1));
      // A kernel would meet another core's lines one by one, and wait for each.
      if (storage.variables.lookup(rnn::Read(read).source).travels)
        e.prefetchFloats(vector, rnn::widthOf(read), /*forWriting=*/false);
    }
    for (auto [destination, result] :
         llvm::enumerate(statement.kernel.destinations)) {
      Value vector = locateStore(destination);
      e.store(vector, table, std::exchange(slot, slot + 1));
      Operation *store = statement.stores[destination].op;
      if (store ? isa<rnn::CollectOp>(store) && tile.getSteps()[0] == 1 &&
                      frame.steps[0].constant() != 1
                : storage.variables.at(cell.getResult(result)).travels)
        e.prefetchFloats(e.floatsAfter(vector, firstChannel),
                         endChannel - firstChannel, /*forWriting=*/true);
    }
    if (statement.kernel.needsRow())
      e.store(row, table, slot);
  });
  return filled + e.choose(inside, 1, 0);
}

/// The statement depends on itself, so its tile is one step.
void TileEmitter::stopRows() {
  const Span &ranks = spans[1];
  e.forLoop(ranks.first, frame.rows, ranks.stride, [&](Int rank) {
    e.callExternal("rnnc_stop_row",
                   {frame.lengths[0], frame.stopFlags, rowAt(rank),
                    e(frame.beams), spans[0].first});
  });
}

void TileEmitter::emit(ArrayRef<Int> coordinates) {
  Emitter::Values arguments(coordinates.begin(), coordinates.end());
  e.outline("tile", arguments, [&](ValueRange given) {
    auto own =
        llvm::map_to_vector(given, [&](Value value) { return e.toInt(value); });
    findSpans(own);
    Int total = e(1);
    for (const Span &span : spans)
      total = total * span.count;
    int64_t width = rnn::widthOf(cell.getResult(0)),
            channels = tile.getChannels();
    firstChannel = channels < width ? own.back() * channels : e(0);
    endChannel = min(firstChannel + channels, width);
    Kernel::Call call{{},
                      firstChannel,
                      endChannel,
                      equal(own[frame.steps.size() - 1] % 2, 1),
                      e.bytesAfter(scratch, statement.table),
                      e.bytesAfter(scratch, statement.sums),
                      frame.context,
                      weights};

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
                return e.both(remains(state[0]),
                              less(e.toInt(state[1]), limit));
              },
              [&](ValueRange state) -> Emitter::Values {
                Int candidate = e.toInt(state[0]);
                return {candidate + 1,
                        addCandidate(candidate, e.toInt(state[1]))};
              });
          Int rows = e.toInt(listed[1]);
          e.ifThen(less(0, rows), [&] {
            call.rows = most == 1 ? e(1) : rows;
            statement.kernel.emit(e, call);
          });
          return {listed[0]};
        });
    if (llvm::any_of(cell->getUsers(), llvm::IsaPred<rnn::StopOp>))
      stopRows();
  });
}

void codegen::emitTile(Emitter &e, const Frame &frame, const Storage &storage,
                       sched::TileOp tile, ArrayRef<Int> coordinates,
                       Value scratch) {
  TileEmitter(e, frame, storage, tile, scratch).emit(coordinates);
}

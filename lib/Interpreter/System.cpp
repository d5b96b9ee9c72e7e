// Evaluates a system on demand: a step is computed when something needs it, so
// no schedule is involved.

#include "Machine.h"
#include "rnnc/Support/Error.h"
#include "rnnc/Support/Signature.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::interpreter;

namespace {
using Step = std::array<int64_t, 2>;

class Row {
public:
  Row(Machine &machine, rnn::SystemOp system, int64_t row);
  void store(rnn::CollectOp collect, ExactTensor &result);
  void store(rnn::FinalOp final, ExactTensor &result);

private:
  bool contains(Step step) const {
    return step[0] >= 0 && step[0] < lengths[0] && step[1] >= 0 &&
           step[1] < lengths[1];
  }
  void storeBlocks(rnn::FinalOp final, int64_t period, ExactTensor &result);
  Beam &slot(Value result, Step step);
  void compute(rnn::CellOp cell, Step step);
  Beam valueAt(Value sequence, Step step);
  Beam initial(Value init, Step step, int64_t width) {
    return init ? valueAt(init, step) : Beam(beams, ExactTensor({width}));
  }
  SmallVector<int64_t> indexOf(Step step, int64_t channel) const;

  Machine &machine;
  int64_t row;
  unsigned numAxes;
  size_t beams;
  Step lengths = {1, 1};
  DenseMap<Value, std::vector<Beam>> computed;
};
} // namespace

Row::Row(Machine &machine, rnn::SystemOp system, int64_t row)
    : machine(machine), row(row), numAxes(system.getNumAxes()),
      beams(system.getBeams()) {
  llvm::copy(machine.integers(system.getSteps()), lengths.begin());
  for (auto [length, given] : llvm::zip(lengths, system.getLengths())) {
    int64_t own = machine[given].at({row}).integer;
    if (own < 0 || own > length)
      refuse("row {0} has length {1}, outside 0..{2}", row, own, length);
    length = own;
  }
  Value condition = system.getStopCondition();
  for (int64_t step = 0; condition && step < lengths[0]; ++step)
    if (llvm::all_of(
            valueAt(condition, {step, 0}),
            [](const ExactTensor &flag) { return flag.elements[0].real != 0; }))
      lengths[0] = step + 1;
}

SmallVector<int64_t> Row::indexOf(Step step, int64_t channel) const {
  SmallVector<int64_t> index(step.begin(), step.begin() + numAxes);
  index.append({row, channel});
  return index;
}

Beam &Row::slot(Value result, Step step) {
  std::vector<Beam> &steps = computed[result];
  steps.resize(lengths[0] * lengths[1]);
  return steps[step[0] * lengths[1] + step[1]];
}

static Step shifted(Step step, const rnn::Read &read) {
  return {step[0] + read.offsets[0], step[1] + read.offsets[1]};
}

static bool restarts(Step step, const rnn::Read &read) {
  return read.restart &&
         step[0] / read.period != shifted(step, read)[0] / read.period;
}

// With a stack of its own, since a step may need a million earlier ones.
void Row::compute(rnn::CellOp wanted, Step wantedStep) {
  SmallVector<std::pair<rnn::CellOp, Step>> stack = {{wanted, wantedStep}};
  while (!stack.empty()) {
    auto [cell, step] = stack.back();
    size_t depth = stack.size();
    for (rnn::Read read : cell.getReads()) {
      auto writer = read.source.getDefiningOp<rnn::CellOp>();
      Step source = shifted(step, read);
      if (writer && contains(source) && !restarts(step, read) &&
          slot(read.source, source).empty())
        stack.emplace_back(writer, source);
    }
    if (stack.size() > depth)
      continue;
    stack.pop_back();
    if (!slot(cell.getResult(0), step).empty())
      continue;
    std::vector<Beam> arguments;
    for (rnn::Read read : cell.getReads())
      arguments.push_back(
          !contains(shifted(step, read))
              ? initial(read.init, step, rnn::widthOf(read.source))
          : restarts(step, read) ? valueAt(read.restart, step)
                                 : valueAt(read.source, shifted(step, read)));
    for (auto [result, beam] :
         llvm::zip(cell.getResults(),
                   executeCell(machine, cell, row, std::move(arguments))))
      slot(result, step) = std::move(beam);
  }
}

Beam Row::valueAt(Value sequence, Step step) {
  if (auto cell = sequence.getDefiningOp<rnn::CellOp>()) {
    if (slot(sequence, step).empty())
      compute(cell, step);
    return slot(sequence, step);
  }
  auto input = sequence.getDefiningOp<rnn::InputOp>();
  SmallVector<int64_t> symbols = machine.integers(input.getSymbols());
  ExactTensor vector({rnn::widthOf(sequence)});
  for (auto [channel, element] : llvm::enumerate(vector.elements)) {
    SmallVector<int64_t> index = indexOf(step, channel);
    element = machine[input.getSource()].at(
        llvm::map_to_vector(input.getMap().getResults(), [&](AffineExpr expr) {
          return evaluate(expr, index, symbols);
        }));
  }
  return Beam(beams, vector);
}

void Row::store(rnn::CollectOp collect, ExactTensor &result) {
  if (!contains({0, 0}))
    return;
  Step step = {0, 0};
  do {
    int64_t channel = 0;
    for (size_t hypothesis = 0; hypothesis < beams; ++hypothesis) {
      for (Value source : collect.getSources()) {
        Beam beam = valueAt(source, step);
        for (Scalar element : beam[hypothesis].elements)
          result.at(indexOf(step, channel++)) = element;
      }
    }
  } while (rnnc::advance(step, lengths));
}

void Row::storeBlocks(rnn::FinalOp final, int64_t period, ExactTensor &result) {
  for (int64_t first = 0; first < lengths[0]; first += period) {
    int64_t last = std::min(first + period, lengths[0]) - 1;
    Scalar *next = &result.at({first / period, row, 0});
    for (const ExactTensor &vector :
         valueAt(final.getSource(),
                 {final.getEnd() == rnn::End::Last ? last : first, 0}))
      next = llvm::copy(vector.elements, next);
  }
}

void Row::store(rnn::FinalOp final, ExactTensor &result) {
  if (final.getEvery())
    return storeBlocks(final, int64_t(*final.getEvery()), result);
  Step step = {0, 0};
  if (final.getEnd() == rnn::End::Last)
    step = {lengths[0] - 1, lengths[1] - 1};
  Scalar *next = &result.at({row, 0});
  for (const ExactTensor &vector :
       contains(step) ? valueAt(final.getSource(), step)
                      : initial(final.getFallback(), {0, 0},
                                rnn::widthOf(final.getSource())))
    next = llvm::copy(vector.elements, next);
}

void interpreter::executeSystem(Machine &machine, rnn::SystemOp system) {
  int64_t rows = machine.integers(system.getRows())[0];
  for (auto [result, store] :
       llvm::zip(system.getResults(), system.getYielded())) {
    SmallVector<int64_t> shape;
    auto final = store.getDefiningOp<rnn::FinalOp>();
    if (!final || final.getEvery())
      shape = machine.integers(system.getSteps());
    if (final && final.getEvery())
      shape[0] = llvm::divideCeilSigned(shape[0], int64_t(*final.getEvery()));
    shape.append({rows, cast<ShapedType>(result.getType()).getShape().back()});
    machine[result] = ExactTensor(shape);
  }
  for (int64_t index = 0; index < rows; ++index) {
    Row row(machine, system, index);
    for (auto [result, store] :
         llvm::zip(system.getResults(), system.getYielded())) {
      if (auto collect = store.getDefiningOp<rnn::CollectOp>())
        row.store(collect, machine[result]);
      else
        row.store(store.getDefiningOp<rnn::FinalOp>(), machine[result]);
    }
  }
}

void interpreter::executeOuterSum(Machine &machine, rnn::OuterSumOp op) {
  ExactTensor &result = machine[op] = ExactTensor(op.getType().getShape());
  ArrayRef<int64_t> extents =
      ArrayRef(machine[op.getLeft()[0]].shape).drop_back();
  SmallVector<int64_t> place(extents.size());
  for (int64_t k = 0; k < *countElements(extents);
       ++k, rnnc::advance(place, extents)) {
    bool exists = true;
    for (auto [step, lengths] : llvm::zip(place, op.getLengths()))
      exists &= step < machine[lengths].at(place.back()).integer;
    if (!exists)
      continue;
    auto vectorOf = [&](ValueRange side) {
      SmallVector<Scalar> vector;
      for (Value part : side) {
        int64_t width = machine[part].shape.back();
        llvm::append_range(
            vector, ArrayRef(machine[part].elements).slice(k * width, width));
      }
      return vector;
    };
    Scalar *sum = result.elements.data();
    SmallVector<Scalar> right = vectorOf(op.getRight());
    for (Scalar factor : vectorOf(op.getLeft()))
      for (Scalar other : right)
        (sum++)->real += factor.real * other.real;
  }
}

// The meaning of the ops on vectors.

#include "Machine.h"
#include "rnn/Loops.h"
#include "rnnc/Support/Cells.h"
#include "rnnc/Support/Error.h"
#include "llvm/ADT/TypeSwitch.h"
#include <cmath>
#include <numeric>

using namespace mlir;
using namespace rnnc;
using namespace rnnc::interpreter;

using Vector = std::vector<double>;

static Vector slice(const ExactTensor &tensor, int64_t first, int64_t count) {
  Vector vector;
  for (Scalar element : ArrayRef(tensor.elements).slice(first, count))
    vector.push_back(element.real);
  return vector;
}

static Vector toVector(const ExactTensor &tensor) {
  return slice(tensor, 0, std::ssize(tensor.elements));
}

/// Of a matrix, or of [steps, rows, channels] with its first axes as one.
static Vector rowOf(const ExactTensor &tensor, int64_t index) {
  return slice(tensor, index * tensor.shape.back(), tensor.shape.back());
}

static double dot(const Vector &a, const Vector &b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

static int64_t toIndex(double index, int64_t count) {
  if (!(index >= 0 && index < static_cast<double>(count)) ||
      index != std::floor(index))
    refuse("the index {0} is no whole number from 0 to {1}", index, count - 1);
  return static_cast<int64_t>(index);
}

/// From the largest down, NaN first, and ties in their order.
static std::vector<size_t> ranking(const Vector &scores) {
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  llvm::stable_sort(order, [&](size_t a, size_t b) {
    return !std::isnan(scores[b]) && !(scores[a] <= scores[b]);
  });
  return order;
}

static double largest(const Vector &terms) {
  double result = -std::numeric_limits<double>::infinity();
  for (double term : terms)
    result = std::isnan(term) ? term : std::max(result, term);
  return result;
}

static double pivot(const Vector &terms) {
  return std::max<double>(largest(terms), -std::numeric_limits<float>::max());
}

static double excess(const Vector &terms) {
  double shift = pivot(terms), sum = 0;
  for (double term : terms)
    sum += std::exp(term - shift);
  return std::log(sum);
}

static double logSumExp(const Vector &terms) {
  double shift = largest(terms);
  return std::isfinite(shift) ? pivot(terms) + excess(terms) : shift;
}

static double reduce(rnn::Reduction kind, Vector terms) {
  switch (kind) {
  case rnn::Reduction::Sum:
    return std::accumulate(terms.begin(), terms.end(), 0.0);
  case rnn::Reduction::Max:
    return largest(terms);
  case rnn::Reduction::Min:
    llvm::transform(terms, terms.begin(), std::negate());
    return -largest(terms);
  case rnn::Reduction::LogSumExp:
    return logSumExp(terms);
  case rnn::Reduction::Pivot:
    return pivot(terms);
  case rnn::Reduction::Excess:
    return excess(terms);
  default:
    return static_cast<double>(ranking(terms)[0]);
  }
}

static Vector combine(rnn::Semiring semiring, ArrayRef<Vector> terms) {
  Vector result;
  for (const Vector &row : terms)
    result.push_back(semiring == rnn::Semiring::Max ? largest(row)
                                                    : logSumExp(row));
  return result;
}

static int64_t lengthOf(Machine &machine, Value lengths, Value tensor,
                        int64_t row) {
  return lengths ? machine[lengths].at(row).integer : machine[tensor].shape[0];
}

/// Calls `visit(place, weight, slope)` for each of a row's keys. The slope is
/// the score's gradient, if the result's is `gradient`.
template <typename Op, typename Visit>
static void forEachKey(Machine &machine, Op op, int64_t row,
                       const Vector &query, const Vector &gradient,
                       Visit visit) {
  ExactTensor &keys = machine[op.getKeys()], &values = machine[op.getValues()];
  Vector weights, slopes;
  for (int64_t step = 0;
       step < lengthOf(machine, op.getLengths(), op.getKeys(), row); ++step) {
    keys.at({step, row, 0});
    weights.push_back(dot(query, rowOf(keys, step * keys.shape[1] + row)));
    slopes.push_back(dot(gradient, rowOf(values, step * keys.shape[1] + row)));
  }
  double shift = pivot(weights), rest = excess(weights);
  for (double &weight : weights)
    weight = std::exp(weight - shift - rest);
  double mean = dot(weights, slopes);
  for (auto [step, weight] : llvm::enumerate(weights))
    visit(static_cast<int64_t>(step) * keys.shape[1] + row, weight,
          weight * (slopes[step] - mean));
}

namespace {
/// Runs a cell's ops in turn, each for all hypotheses.
struct Execution {
  const ExactTensor &tensorOf(Value value, size_t hypothesis) {
    auto found = beams.find(value);
    return found == beams.end() ? machine[value] : found->second[hypothesis];
  }
  Vector vectorOf(Value value) { return toVector(tensorOf(value, own)); }
  Vector multiply(rnn::MatvecOp op);
  Vector multiply(rnn::SemiringProductOp op);
  Vector multiply(rnn::SparseProductOp op);
  Vector runLoops(Operation *op, rnn::Reduction kind);
  Vector rank(rnn::RankOp op);
  Vector apply(Operation *op);
  ExactTensor execute(Operation *op);

  Machine &machine;
  int64_t row;
  size_t numHypotheses, own = 0;
  DenseMap<Value, Beam> beams = DenseMap<Value, Beam>();
};
} // namespace

Vector Execution::multiply(rnn::MatvecOp op) {
  auto [down, across] = op.getStrides();
  Vector vector = vectorOf(op.getVector()), result(rnn::widthOf(op));
  bool isWhole = op.getMatrix().getType().getElementType().isInteger();
  const Scalar *window =
      &machine[op.getMatrix()]
           .elements[op.getRow() * down + op.getColumn() * across];
  for (auto [i, element] : llvm::enumerate(result)) {
    double sum = 0;
    for (size_t k = 0; k < vector.size(); ++k) {
      Scalar weight = window[i * down + k * across];
      sum += (isWhole ? double(weight.integer) : weight.real) * vector[k];
    }
    element = sum;
  }
  return result;
}

Vector Execution::multiply(rnn::SemiringProductOp op) {
  std::vector<Vector> terms(rnn::widthOf(op), vectorOf(op.getVector()));
  ExactTensor &matrix = machine[op.getMatrix()];
  for (int64_t i = 0; i < std::ssize(terms); ++i)
    for (int64_t k = 0; k < std::ssize(terms[i]); ++k)
      terms[i][k] +=
          (op.getTransposed() ? matrix.at({k, i}) : matrix.at({i, k})).real;
  return combine(op.getSemiring(), terms);
}

Vector Execution::multiply(rnn::SparseProductOp op) {
  std::vector<Vector> terms(rnn::widthOf(op));
  Vector vector = vectorOf(op.getVector());
  for (auto [i, k, weight] :
       llvm::zip(op.getRows(), op.getColumns(), op.getWeights()))
    if (weight != -INFINITY)
      terms[i].push_back(weight + vector[k]);
  return combine(op.getSemiring(), terms);
}

Vector Execution::runLoops(Operation *op, rnn::Reduction kind) {
  rnn::Loops loops = *rnn::Loops::of(op);
  auto operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return vectorOf(operand); });
  Vector result(rnn::widthOf(op->getResult(0)), reduce(kind, {}));
  SmallVector<int64_t> index(loops.extents.size());
  auto placeIn = [&](const rnn::Layout &layout) {
    return std::inner_product(index.begin(), index.end(),
                              layout.strides.begin(), layout.offset);
  };
  do {
    double term = 1, &total = result[placeIn(loops.result())];
    for (auto [operand, layout] : llvm::zip(operands, loops.layouts))
      term *= operand[placeIn(layout)];
    total = isa<rnn::ViewOp>(op)          ? term
            : kind == rnn::Reduction::Sum ? total + term
                                          : reduce(kind, {total, term});
  } while (rnnc::advance(index, loops.extents));
  return result;
}

Vector Execution::rank(rnn::RankOp op) {
  Vector scores, offerers, labels;
  for (size_t other = 0; other < numHypotheses; ++other) {
    llvm::append_range(scores, toVector(tensorOf(op.getScores(), other)));
    llvm::append_range(labels, toVector(tensorOf(op.getLabels(), other)));
    offerers.resize(scores.size(), static_cast<double>(other));
  }
  size_t chosen = ranking(scores)[own];
  return {scores[chosen], offerers[chosen], labels[chosen]};
}

Vector Execution::apply(Operation *op) {
  Vector result(rnn::widthOf(op->getResult(0)));
  auto operand = [&](unsigned index) {
    return vectorOf(op->getOperand(index));
  };
  auto addRow = [&](double factor, Value tensor, int64_t place) {
    for (auto [sum, x] : llvm::zip(result, rowOf(machine[tensor], place)))
      sum += factor * x;
  };
  llvm::TypeSwitch<Operation *>(op)
      .Case<rnn::MatvecOp, rnn::SemiringProductOp, rnn::SparseProductOp>(
          [&](auto product) { result = multiply(product); })
      .Case([&](rnn::ReduceOp all) {
        result[0] = reduce(all.getKind(), operand(0));
      })
      .Case([&](rnn::BroadcastOp) { llvm::fill(result, operand(0)[0]); })
      .Case([&](rnn::ViewOp) { result = runLoops(op, rnn::Reduction::Sum); })
      .Case([&](rnn::FoldOp fold) { result = runLoops(op, fold.getKind()); })
      .Case([&](rnn::WithGradientOp) { result = operand(0); })
      .Case([&](rnn::LookupOp lookup) {
        ExactTensor &table = machine[lookup.getTable()];
        result = rowOf(table, toIndex(operand(1)[0], table.shape[0]));
      })
      .Case([&](rnn::TakeOp) {
        Vector source = operand(0);
        for (auto [element, index] : llvm::zip(result, operand(1)))
          element = source[toIndex(index, std::ssize(source))];
      })
      .Case([&](rnn::ScatterOp) {
        for (auto [value, index] : llvm::zip(operand(0), operand(1)))
          result[toIndex(index, std::ssize(result))] += value;
      })
      .Case([&](rnn::TopKOp) {
        Vector logits = operand(0);
        std::vector<size_t> order = ranking(logits);
        for (size_t i = 0, k = result.size() / 2; i < k; ++i) {
          result[i] = logits[order[i]] - pivot(logits) - excess(logits);
          result[k + i] = static_cast<double>(order[i]);
        }
      })
      .Case([&](rnn::HypothesisOp) { result[0] = static_cast<double>(own); })
      .Case([&](rnn::FollowOp follow) {
        result = toVector(tensorOf(
            follow.getSource(),
            toIndex(operand(1)[0], static_cast<int64_t>(numHypotheses))));
      })
      .Case([&](rnn::RankOp candidates) { result = rank(candidates); })
      .Case([&](rnn::AttendOp attend) {
        forEachKey(machine, attend, row, operand(0), {},
                   [&](int64_t place, double weight, double) {
                     addRow(weight, attend.getValues(), place);
                   });
      })
      .Case([&](rnn::QueryGradientOp attend) {
        forEachKey(machine, attend, row, operand(0), operand(1),
                   [&](int64_t place, double, double slope) {
                     addRow(slope, attend.getKeys(), place);
                   });
      });
  return result;
}

ExactTensor Execution::execute(Operation *op) {
  if (rnn::mixesChannels(op) && !isa<tensor::ConcatOp>(op)) {
    ExactTensor result({rnn::widthOf(op->getResult(0))});
    for (auto [element, real] : llvm::zip(result.elements, apply(op)))
      element.real = real;
    return result;
  }
  for (Value operand : op->getOperands())
    if (beams.contains(operand))
      machine[operand] = tensorOf(operand, own);
  machine.execute(op);
  return machine[op->getResult(0)];
}

/// All but those that only a given gradient needs.
static DenseSet<Operation *> forwardOpsOf(rnn::CellOp cell) {
  DenseSet<Operation *> needed;
  for (Operation &op : llvm::reverse(*cell.getBody())) {
    if (!needed.contains(&op) && !op.use_empty())
      continue;
    needed.insert(&op);
    for (Value operand : op.getOperands().take_front(
             isa<rnn::WithGradientOp>(op) ? 1 : op.getNumOperands()))
      needed.insert(operand.getDefiningOp());
  }
  return needed;
}

std::vector<Beam> interpreter::executeCell(Machine &machine, rnn::CellOp cell,
                                           int64_t row,
                                           std::vector<Beam> arguments) {
  size_t count = cast<rnn::SystemOp>(cell->getParentOp()).getBeams();
  Execution execution{machine, row, count};
  for (auto [argument, beam] :
       llvm::zip(cell.getBody()->getArguments(), arguments))
    execution.beams[argument] = std::move(beam);
  DenseSet<Operation *> forward = forwardOpsOf(cell);
  for (Operation &op : cell.getBody()->without_terminator()) {
    if (!forward.contains(&op))
      continue;
    Beam beam;
    for (execution.own = 0; execution.own < count; ++execution.own)
      beam.push_back(execution.execute(&op));
    execution.beams[op.getResult(0)] = std::move(beam);
  }
  std::vector<Beam> results(cell.getNumResults());
  for (auto [beam, value] : llvm::zip(results, cell.getYielded()))
    for (size_t hypothesis = 0; hypothesis < count; ++hypothesis)
      beam.push_back(execution.tensorOf(value, hypothesis));
  return results;
}

void interpreter::executeMemoryGradients(Machine &machine,
                                         rnn::MemoryGradientsOp op) {
  ExactTensor keys(machine[op.getKeys()].shape),
      values(machine[op.getValues()].shape);
  auto add = [](ExactTensor &sums, int64_t place, double factor,
                const Vector &x) {
    for (auto [i, element] : llvm::enumerate(x))
      sums.elements[place * x.size() + i].real += factor * element;
  };
  int64_t rows = keys.shape[1];
  for (int64_t row = 0; row < rows; ++row) {
    int64_t steps =
        lengthOf(machine, op.getQueryLengths(), op.getQueries(), row);
    for (int64_t step = 0; step < steps; ++step) {
      Vector query = rowOf(machine[op.getQueries()], step * rows + row);
      Vector gradient = rowOf(machine[op.getGradients()], step * rows + row);
      forEachKey(machine, op, row, query, gradient,
                 [&](int64_t place, double weight, double slope) {
                   add(keys, place, slope, query);
                   add(values, place, weight, gradient);
                 });
    }
  }
  machine[op.getKeyGradients()] = std::move(keys);
  machine[op.getValueGradients()] = std::move(values);
}

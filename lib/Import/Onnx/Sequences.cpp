#include "Sequences.h"
#include "Floats.h"
#include "Limits.h"
#include "ModelFile.h"
#include "Node.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

Tensor Sequence::toTensor(Net &net, const ElementType *type) const {
  Budget::current().spendBytes(std::ssize(runs) * int64_t(sizeof(Tensor)));
  Tensor tensor = net.scalar(type, 0);
  tensor.sequence = std::make_shared<Sequence>(*this);
  return tensor;
}

static const Sequence &sequenceOf(const Node &node, bool mayBeTail = false) {
  if (!node[0].sequence)
    refuse("its input is no sequence");
  if (node[0].sequence->isTail && !mayBeTail)
    refuse("a loop can only append to a sequence that it carries");
  return *node[0].sequence;
}

static AffineExpr lengthOf(Net &net, const Sequence &sequence) {
  AffineExpr length = net.number(0);
  for (const Tensor &run : sequence.runs)
    length = length + run.shape[0];
  return simplify(length);
}

/// Input 1 or 2, counted from the start. It may lie `beyond` the last element.
static AffineExpr readPosition(Node &node, size_t input, int64_t beyond) {
  Net &net = node.net;
  AffineExpr position = node.extent(input),
             length = lengthOf(net, sequenceOf(node));
  checkMagnitude(position);
  if (!net.facts.proves(position))
    net.requireAtLeast(position, -length, "the position");
  if (!net.facts.disproves(position))
    net.requireAtLeast(length + beyond, position + 1, "the sequence's length");
  return net.facts.choose(position, position, simplify(position + length));
}

/// Splits a run if need be, and gives the index of the one at `position`.
static size_t startRunAt(Net &net, Tensors &runs, AffineExpr position) {
  size_t index = 0;
  for (; index < runs.size() && position != 0; ++index) {
    Tensor run = runs[index];
    AffineExpr beyond = simplify(position - run.shape[0]);
    bool isLast = index + 1 == runs.size();
    if (net.facts.proves(beyond) ||
        !(isLast || net.facts.disproves(beyond) ||
          net.requireStatic(beyond, "the position") < 0)) {
      position = beyond;
      continue;
    }
    runs[index] = run.slice(0, net.number(0), position);
    runs.insert(runs.begin() + index + 1, run.slice(0, position, -beyond));
    return index + 1;
  }
  return index;
}

static Tensors importSequenceEmpty(Node &node) {
  return {Sequence().toTensor(
      node.net, computedType(supportedType(node.getInt("dtype", float32->code),
                                           "the sequence")))};
}

static Tensors importSequenceConstruct(Node &node) {
  Sequence sequence;
  for (size_t input = 0; input < node.inputs.size(); ++input)
    sequence.runs.push_back(node.typed(input, node[0].type).insertAxis(0));
  return {sequence.toTensor(node.net, node[0].type)};
}

static Tensors importSequenceInsert(Node &node) {
  Sequence sequence = sequenceOf(node, /*mayBeTail=*/true);
  size_t index = node.has(2) ? startRunAt(node.net, sequence.runs,
                                          readPosition(node, 2, 1))
                             : sequence.runs.size();
  // PyTorch declares every empty list as float32.
  const Tensor &element =
      sequence.runs.empty() ? node[1] : node.typed(1, node[0].type);
  sequence.runs.insert(sequence.runs.begin() + index, element.insertAxis(0));
  return {sequence.toTensor(node.net, element.type)};
}

static Tensors importSequenceAt(Node &node) {
  Tensors runs = sequenceOf(node).runs;
  AffineExpr position = readPosition(node, 1, 0);
  if (runs.size() == 1)
    return {runs[0].at(0, position)};
  size_t index = startRunAt(node.net, runs, position);
  if (index == runs.size())
    refuse("the position is outside the sequence");
  return {runs[index].at(0, node.net.number(0))};
}

static Tensors importSequenceErase(Node &node) {
  Net &net = node.net;
  Sequence sequence = sequenceOf(node);
  AffineExpr length = lengthOf(net, sequence);
  net.requireAtLeast(length, net.number(1), "the sequence's length");
  size_t index =
      startRunAt(net, sequence.runs,
                 node.has(1) ? readPosition(node, 1, 0) : simplify(length - 1));
  if (index == sequence.runs.size())
    refuse("the position is outside the sequence");
  Tensor &run = sequence.runs[index];
  run = run.slice(0, net.number(1), simplify(run.shape[0] - 1));
  if (run.shape[0] == 0)
    sequence.runs.erase(&run);
  return {sequence.toTensor(net, node[0].type)};
}

static Tensors importSequenceLength(Node &node) {
  return {Tensor::ofExtents(node.net.context(), int64, {},
                            {lengthOf(node.net, sequenceOf(node))})};
}

static Tensors importSplitToSequence(Node &node) {
  Net &net = node.net;
  const Tensor &x = node[0];
  int64_t axis = normalizeAxis(node.getInt("axis", 0), x.rank());
  bool keepsAxis = node.getFlag("keepdims", true) || node.has(1);
  Sequence sequence;
  AffineExpr total = x.shape[axis], done = net.number(0);
  if (node.has(1) && node[1].rank() > 0) {
    for (AffineExpr size : node.shape(1)) {
      sequence.runs.push_back(x.slice(axis, done, size).insertAxis(0));
      done = simplify(done + size);
    }
    net.requireEqual(done, total, "the sum of the parts' sizes");
    return {sequence.toTensor(net, x.type)};
  }
  int64_t size =
      node.has(1) ? net.requireStatic(node.shape(1)[0], "'split'") : 1;
  if (size < 1)
    refuse("'split' is {0}, and must be positive", size);
  int64_t rest =
      net.requireStatic(simplify(total % size), "the last part's size");
  Shape shape = x.shape;
  shape[axis] = net.number(size);
  shape.insert(shape.begin() + axis, simplify(total.floorDiv(size)));
  done = simplify(total - rest);
  Tensor run =
      x.slice(axis, net.number(0), done).reshape(shape).moveAxis(axis, 0);
  if (run.shape[0] != 0)
    sequence.runs.push_back(keepsAxis ? run : run.at(axis + 1, net.number(0)));
  if (rest > 0)
    sequence.runs.push_back(
        x.slice(axis, done, net.number(rest)).insertAxis(0));
  return {sequence.toTensor(net, x.type)};
}

static Tensors importConcatFromSequence(Node &node) {
  Tensors parts = sequenceOf(node).runs;
  if (parts.empty())
    refuse("the sequence is empty");
  bool stacks = node.getFlag("new_axis");
  int64_t rank = parts[0].rank(),
          axis = normalizeAxis(node.getInt("axis"), rank - !stacks);
  for (Tensor &part : parts) {
    requireRank(part.at(0, part.number(0)), rank - 1, rank - 1, "an element");
    part = part.moveAxis(0, axis);
    if (stacks)
      continue;
    Shape shape = part.shape;
    shape[axis + 1] = shape[axis] * shape[axis + 1];
    shape.erase(shape.begin() + axis);
    part = part.reshape(shape);
  }
  return {concatenate(node.net, parts, axis)};
}

Family importer::sequenceFamily() {
  static constexpr Operator operators[] = {
      {"ConcatFromSequence", 1, importConcatFromSequence, 1},
      {"SequenceAt", 2, importSequenceAt, 1},
      {"SequenceConstruct", Operator::any, importSequenceConstruct},
      {"SequenceEmpty", 0, importSequenceEmpty},
      {"SequenceErase", 2, importSequenceErase, 1},
      {"SequenceInsert", 3, importSequenceInsert, 1},
      {"SequenceLength", 1, importSequenceLength, 1},
      {"SplitToSequence", 2, importSplitToSequence}};
  return {"Sequences", operators};
}

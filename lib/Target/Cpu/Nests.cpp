#include "Nests.h"
#include "Vectors.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/Support/SaveAndRestore.h"
#include <map>

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;
using rnn::Extents;
using Kind = vector::CombiningKind;

namespace {

/// One slice of one step.
struct Slice {
  /// Where a stored value's part starts.
  Value homeOf(Value value) const {
    auto write = plan.homeWrites.find(value);
    return write == plan.homeWrites.end()
               ? row.e.floatsAfter(row.call.sums, plan.homeOffsets.at(value))
               : row.e.floatsAfter(row.destination(write->second),
                                   index * plan.partOf(value));
  }
  /// Where the part starts that this slice takes of an operand.
  Value sourceOf(Value operand, int64_t sliceStride) const {
    rnn::Window window(operand);
    return isa<BlockArgument>(window.base)
               ? row.e.floatsAfter(row[operand], index * sliceStride)
               : row.e.floatsAfter(homeOf(window.base), window.offset);
  }

  const NestPlan &plan;
  const TableLine &row;
  Int index;
};

/// Memory, with a stride for each axis of a loop nest.
struct Access {
  Value pointer;
  Extents strides;
};

/// The indices that one vector covers, from where the loops stand.
struct Point {
  Extents offsets;
  int64_t lanes;
};

struct Fold {
  Operation *op;
  Kind kind;
  Access target;
  /// The loops outside its accumulators.
  size_t depth = 0;
  /// Whether it meets each element once. Otherwise it adds to memory.
  bool isDoneAtOnce = false;
  /// Whether `target` has a vector for each element, to be summed at the end.
  bool hasPartials = false;
  /// By their offsets from `target`.
  std::map<int64_t, Value> accumulators;
};

class LoopNestEmitter {
public:
  LoopNestEmitter(const target::Description &cpu, const Slice &slice,
                  size_t nest, bool fuses);
  void emit();

private:
  Access accessOf(Value pointer, const rnn::Loops &loops,
                  const rnn::Layout &layout) const;
  void findAccesses();
  void chooseVectorAxis();
  void chooseLoops();
  void prepare(Fold &fold);

  SmallVector<Point> points() const;
  Value addressOf(const Access &access, int64_t offset);
  Value load(const Access &access, const Point &point);
  void store(Value vector, const Access &access, int64_t offset);
  Value operandAt(OpOperand &use, const Point &point);
  Value compute(Value value, const Point &point);
  Value combine(Kind kind, Value a, Value b);
  void accumulate(Fold &fold, const Point &point);
  void flush(Fold &fold);
  void emitPoints();
  void emitLoop(size_t depth);
  void emitFrom(size_t depth);
  void sumPartials(const Fold &fold);

  Emitter &e;
  const target::Description &cpu;
  const Slice &slice;
  const NestPlan &plan;
  size_t nest;
  bool fuses;

  Extents extents, denseStrides;
  llvm::MapVector<OpOperand *, Access> loads;
  SmallVector<std::pair<Value, Access>> stores;
  std::vector<Fold> folds;

  /// The axis along the vectors, and their lanes.
  size_t vectorAxis = 0;
  int64_t lanes = 1;
  /// For each axis, the indices that one iteration covers.
  Extents blocks;
  /// The axes that need a loop, outermost first.
  SmallVector<size_t> loops;

  /// Where each axis stands.
  SmallVector<Int> indices;
  std::map<std::tuple<const Access *, int64_t, int64_t>, Value> loaded;
  /// At the point being emitted.
  DenseMap<Value, Value> computed;
};

} // namespace

static int64_t offsetOf(const Access &access, const Point &point) {
  return linearize(point.offsets, access.strides);
}

static double identityOf(Kind kind) {
  return kind == Kind::ADD ? 0 : kind == Kind::MAXIMUMF ? -INFINITY : INFINITY;
}

/// The loop nest's axes are parts of the op's own.
Access LoopNestEmitter::accessOf(Value pointer, const rnn::Loops &own,
                                 const rnn::Layout &layout) const {
  Access access{e.floatsAfter(pointer, layout.offset), Extents(extents.size())};
  Extents ends = rnn::Layout::rowMajor(own.extents).strides;
  for (auto [stride, dense] : llvm::zip(access.strides, denseStrides))
    for (auto [end, extent, given] :
         llvm::zip(ends, own.extents, layout.strides))
      if (end <= dense && dense < end * extent)
        stride = given * (dense / end);
  return access;
}

void LoopNestEmitter::findAccesses() {
  plan.forEachLoad(nest, [&](OpOperand &use) {
    Value operand = use.get();
    if (!rnn::Loops::of(use.getOwner())) {
      loads[&use] = {slice.sourceOf(operand, plan.partOf(operand)),
                     denseStrides};
      return;
    }
    SlicedLoops own = plan.loopsOf(use.getOwner());
    unsigned index = use.getOperandNumber();
    loads[&use] = accessOf(slice.sourceOf(operand, own.sliceStrides[index]),
                           own, own.layouts[index]);
  });
  for (Value root : plan.nests[nest].roots) {
    Operation *op = root.getDefiningOp();
    if (!op || !rnn::reduces(op)) {
      stores.push_back({root, {slice.homeOf(root), denseStrides}});
      continue;
    }
    rnn::Reduction kind = isa<rnn::FoldOp>(op)
                              ? cast<rnn::FoldOp>(op).getKind()
                              : cast<rnn::ReduceOp>(op).getKind();
    SlicedLoops own = plan.loopsOf(op);
    folds.push_back({op,
                     kind == rnn::Reduction::Sum   ? Kind::ADD
                     : kind == rnn::Reduction::Max ? Kind::MAXIMUMF
                                                   : Kind::MINIMUMF,
                     accessOf(slice.homeOf(root), own, own.result())});
  }
}

void LoopNestEmitter::chooseVectorAxis() {
  double least = INFINITY;
  for (auto [axis, extent] : llvm::enumerate(extents)) {
    int64_t width = std::min(extent, cpu.lanes()), work = 1;
    // Elements that are not adjacent are moved one by one.
    auto add = [&](const Access &access) {
      work += access.strides[axis] == 0 || access.strides[axis] == 1
                  ? 1
                  : 2 * width;
    };
    llvm::for_each(llvm::make_second_range(loads), add);
    llvm::for_each(llvm::make_second_range(stores), add);
    for (const Fold &fold : folds) {
      add(fold.target);
      work += fold.target.strides[axis] == 0;
    }
    double cost =
        double(work * llvm::divideCeilSigned(extent, width)) / double(extent);
    if (cost <= least)
      std::tie(least, vectorAxis, lanes) = std::tuple(cost, axis, width);
  }
}

void LoopNestEmitter::chooseLoops() {
  constexpr int64_t mostVectors = 4;
  blocks.assign(extents.size(), 1);
  blocks[vectorAxis] = std::min(extents[vectorAxis], mostVectors * lanes);
  auto isSummed = [&](size_t axis) {
    return !folds.empty() && folds[0].target.strides[axis] == 0;
  };
  auto needsLoop = [&](size_t axis) { return extents[axis] > blocks[axis]; };
  auto axes = llvm::to_vector(llvm::seq(extents.size()));
  llvm::stable_sort(axes, [&](size_t a, size_t b) {
    return std::pair(isSummed(a), a == vectorAxis) <
           std::pair(isSummed(b), b == vectorAxis);
  });

  // A product keeps a tile of sums in registers, so that each load serves many.
  if (stores.empty() && llvm::any_of(axes, [&](size_t axis) {
        return isSummed(axis) && needsLoop(axis);
      })) {
    int64_t vectors = isSummed(vectorAxis)
                          ? 2
                          : llvm::divideCeilSigned(blocks[vectorAxis], lanes);
    int64_t room = cpu.registers() / 2 / (vectors * std::ssize(folds));
    for (size_t axis : llvm::reverse(axes)) {
      if (axis == vectorAxis || isSummed(axis) ||
          llvm::none_of(llvm::make_second_range(loads),
                        [&](const Access &access) {
                          return access.strides[axis] == 0 &&
                                 access.strides[vectorAxis] != 0;
                        }))
        continue;
      for (int64_t count = 2; count <= room; ++count)
        if (extents[axis] % count == 0)
          blocks[axis] = count;
      room /= blocks[axis];
    }
  }
  loops = llvm::filter_to_vector(axes, needsLoop);
}

LoopNestEmitter::LoopNestEmitter(const target::Description &cpu,
                                 const Slice &slice, size_t nest, bool fuses)
    : e(slice.row.e), cpu(cpu), slice(slice), plan(slice.plan), nest(nest),
      fuses(fuses) {
  const Cuts &cuts = plan.nests[nest].cuts;
  for (auto [inner, outer] : llvm::zip(cuts, llvm::drop_begin(cuts)))
    extents.insert(extents.begin(), outer / inner);
  extents.resize(std::max<size_t>(extents.size(), 1), 1);
  denseStrides = rnn::Layout::rowMajor(extents).strides;
  indices.assign(extents.size(), e(0));
  findAccesses();
  chooseVectorAxis();
  chooseLoops();
}

SmallVector<Point> LoopNestEmitter::points() const {
  SmallVector<Point> all = {{Extents(extents.size()), 1}};
  for (auto [axis, block] : llvm::enumerate(blocks)) {
    SmallVector<Point> finer;
    for (Point point : all) {
      for (int64_t offset = 0; offset < block;
           offset += axis == vectorAxis ? lanes : 1) {
        point.offsets[axis] = offset;
        if (axis == vectorAxis)
          point.lanes = std::min(lanes, block - offset);
        finer.push_back(point);
      }
    }
    all = finer;
  }
  return all;
}

Value LoopNestEmitter::addressOf(const Access &access, int64_t offset) {
  Int first = e(0);
  for (auto [index, stride] : llvm::zip(indices, access.strides))
    if (stride != 0)
      first = first + index * stride;
  return e.floatsAfter(e.floatsAfter(access.pointer, first), offset);
}

Value LoopNestEmitter::load(const Access &access, const Point &point) {
  int64_t offset = offsetOf(access, point);
  Value &vector = loaded[{&access, offset, point.lanes}];
  if (!vector)
    vector = loadStrided(e, addressOf(access, offset),
                         access.strides[vectorAxis], point.lanes);
  return vector;
}

void LoopNestEmitter::store(Value vector, const Access &access,
                            int64_t offset) {
  Value address = addressOf(access, offset);
  int64_t stride = access.strides[vectorAxis],
          count = cast<VectorType>(vector.getType()).getNumElements();
  if (stride == 1 || count == 1)
    return e.store(vector, address);
  for (int64_t lane = 0; lane < count; ++lane)
    e.store(vector::ExtractOp::create(e, vector, lane), address, lane * stride);
}

Value LoopNestEmitter::operandAt(OpOperand &use, const Point &point) {
  auto *access = loads.find(&use);
  return access == loads.end() ? compute(use.get(), point)
                               : load(access->second, point);
}

Value LoopNestEmitter::compute(Value value, const Point &point) {
  if (Value known = computed.lookup(value))
    return known;
  if (plan.isLoaded(value, nest))
    return loadStrided(
        e,
        addressOf({slice.sourceOf(value, plan.partOf(value)), denseStrides},
                  linearize(point.offsets, denseStrides)),
        denseStrides[vectorAxis], point.lanes);
  Operation *op = value.getDefiningOp();
  VectorType type = VectorType::get(point.lanes, getElementTypeOrSelf(value));
  Value vector;
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    vector = arith::ConstantOp::create(
        e, DenseElementsAttr::get(type,
                                  cast<SplatElementsAttr>(constant.getValue())
                                      .getSplatValue<Attribute>()));
  } else if (rnn::Loops::of(op)) {
    vector = operandAt(op->getOpOperand(0), point);
  } else {
    auto operands =
        llvm::map_to_vector(op->getOpOperands(), [&](OpOperand &use) {
          return operandAt(use, point);
        });
    Operation *wide = e.clone(*op);
    wide->setOperands(operands);
    vector = wide->getResult(0);
    vector.setType(type);
    // A state's decay may take one for each element at each step.
    if (auto power = dyn_cast<math::ExpOp>(wide); power && fuses)
      power.setFastmath(arith::FastMathFlags::afn);
    if (fuses && isa<arith::AddFOp, arith::SubFOp, arith::MulFOp>(op))
      wide->setAttr("fastmath",
                    arith::FastMathFlagsAttr::get(
                        e.getContext(), arith::FastMathFlags::contract));
  }
  return computed[value] = vector;
}

Value LoopNestEmitter::combine(Kind kind, Value a, Value b) {
  return vector::makeArithReduction(
      e, e.getLoc(), kind, a, b,
      arith::FastMathFlagsAttr::get(e.getContext(),
                                    fuses ? arith::FastMathFlags::contract
                                          : arith::FastMathFlags::none));
}

void LoopNestEmitter::accumulate(Fold &fold, const Point &point) {
  Value &sum = fold.accumulators.at(offsetOf(fold.target, point));
  auto factors =
      llvm::map_to_vector(fold.op->getOpOperands(), [&](OpOperand &use) {
        return operandAt(use, point);
      });
  if (factors.size() == 2 && factors[0].getType() == sum.getType()) {
    sum = LLVM::FMulAddOp::create(e, factors[0], factors[1], sum);
    return;
  }
  Value term = factors.size() == 1
                   ? factors[0]
                   : arith::MulFOp::create(e, factors[0], factors[1]);
  if (term.getType() != sum.getType())
    term = vector::InsertStridedSliceOp::create(
        e, term, number(e, sum.getType(), identityOf(fold.kind)),
        ArrayRef<int64_t>{0}, ArrayRef<int64_t>{1});
  sum = combine(fold.kind, term, sum);
}

void LoopNestEmitter::flush(Fold &fold) {
  int64_t stride = fold.target.strides[vectorAxis];
  for (auto [offset, sum] : std::exchange(fold.accumulators, {})) {
    if (stride == 0 && !fold.hasPartials)
      sum = splat(e, floatVector(e, 1),
                  vector::ReductionOp::create(e, fold.kind, sum,
                                              arith::FastMathFlags::reassoc));
    Value address = addressOf(fold.target, offset);
    if (!fold.isDoneAtOnce)
      sum = combine(
          fold.kind, sum,
          loadStrided(e, address, stride ? stride : 1,
                      cast<VectorType>(sum.getType()).getNumElements()));
    if (stride == 0)
      e.store(sum, address);
    else
      store(sum, fold.target, offset);
  }
}

void LoopNestEmitter::emitPoints() {
  for (const Point &point : points()) {
    computed.clear();
    for (Fold &fold : folds)
      accumulate(fold, point);
    // A state may be stored over its own old value.
    auto vectors =
        llvm::map_to_vector(llvm::make_first_range(stores),
                            [&](Value root) { return compute(root, point); });
    for (auto [vector, root] : llvm::zip(vectors, stores))
      store(vector, root.second, offsetOf(root.second, point));
  }
}

void LoopNestEmitter::emitLoop(size_t depth) {
  size_t axis = loops[depth];
  // LLVM cannot tell that the stores leave these as they are.
  if (depth + 1 == loops.size() && axis != vectorAxis)
    for (const Point &point : points())
      for (const Access &access : llvm::make_second_range(loads))
        if (access.strides[axis] == 0 &&
            std::ssize(loaded) < cpu.registers() / 2)
          load(access, point);
  SmallVector<Value *> sums;
  for (Fold &fold : folds)
    for (Value &sum : llvm::make_second_range(fold.accumulators))
      sums.push_back(&sum);
  auto current = [&] {
    return Emitter::Values(llvm::make_pointee_range(sums));
  };
  auto adopt = [&](ValueRange values) {
    for (auto [sum, value] : llvm::zip(sums, values))
      *sum = value;
  };
  auto emitBlock = [&](Int index, int64_t block) {
    llvm::SaveAndRestore standing(indices[axis], index);
    llvm::SaveAndRestore covering(blocks[axis], block);
    llvm::SaveAndRestore known(loaded);
    emitFrom(depth + 1);
  };
  int64_t block = blocks[axis], count = extents[axis] / block;
  constexpr int64_t mostUnrolled = 4;
  adopt(e.forLoop(
      0, count * block, block, current(),
      [&](Int index, ValueRange carried) {
        adopt(carried);
        emitBlock(index, block);
        return current();
      },
      depth + 1 == loops.size() && count <= mostUnrolled ? int(count) : 1));
  if (extents[axis] > count * block)
    emitBlock(e(count * block), extents[axis] - count * block);
}

void LoopNestEmitter::emitFrom(size_t depth) {
  for (Fold &fold : folds)
    if (fold.depth == depth)
      for (const Point &point : points())
        fold.accumulators.try_emplace(
            offsetOf(fold.target, point),
            number(e,
                   floatVector(e, fold.target.strides[vectorAxis] ? point.lanes
                                                                  : lanes),
                   identityOf(fold.kind)));
  if (depth == loops.size())
    emitPoints();
  else
    emitLoop(depth);
  for (Fold &fold : folds)
    if (fold.depth == depth)
      flush(fold);
}

void LoopNestEmitter::prepare(Fold &fold) {
  Value result = fold.op->getResult(0);
  Extents &strides = fold.target.strides;
  for (auto [depth, axis] : llvm::enumerate(loops))
    if (strides[axis] != 0)
      fold.depth = depth + 1;
  int64_t elements = plan.partOf(result),
          first = plan.loopsOf(fold.op).result().offset;
  fold.isDoneAtOnce =
      rnn::Loops{extents}.denseOrder({strides, first}, elements) &&
      llvm::all_of(ArrayRef(loops).take_front(fold.depth),
                   [&](size_t axis) { return strides[axis] != 0; });
  Value start = slice.homeOf(result);
  fold.hasPartials = strides[vectorAxis] == 0 && lanes > 1 &&
                     llvm::isPowerOf2_64(lanes) &&
                     plan.partialOffsets.contains(result);
  if (fold.hasPartials) {
    start = e.floatsAfter(slice.row.call.sums, plan.partialOffsets.at(result));
    fold.target.pointer = e.floatsAfter(start, first * lanes);
    for (int64_t &stride : strides)
      stride *= lanes;
    elements *= lanes;
  }
  if (!fold.isDoneAtOnce)
    fillFloats(e, start, elements, identityOf(fold.kind));
}

/// Halves the lanes of two elements at once, until each has one.
void LoopNestEmitter::sumPartials(const Fold &fold) {
  Value result = fold.op->getResult(0), home = slice.homeOf(result);
  Value partials =
      e.floatsAfter(slice.row.call.sums, plan.partialOffsets.at(result));
  auto sumFrom = [&](Int first, int64_t count) {
    Emitter::Values vectors;
    for (int64_t element = 0; element < count; ++element)
      vectors.push_back(
          e.load(floatVector(e, lanes), partials, (first + element) * lanes));
    for (int64_t each = lanes; each > 1; each /= 2) {
      Emitter::Values halved;
      for (size_t next = 0; next < vectors.size(); next += 2) {
        Value other = vectors[std::min(next + 1, vectors.size() - 1)];
        auto pick = [&](int64_t parity) {
          return vector::ShuffleOp::create(
              e, vectors[next], other,
              llvm::map_to_vector(llvm::seq(lanes), [&](int64_t lane) {
                return 2 * lane + parity;
              }));
        };
        Value even = pick(0), odd = pick(1);
        halved.push_back(combine(fold.kind, even, odd));
      }
      vectors = halved;
    }
    e.store(vector::ShuffleOp::create(e, vectors[0], vectors[0],
                                      llvm::to_vector(llvm::seq(count))),
            home, first);
  };
  int64_t elements = plan.partOf(result), whole = elements / lanes * lanes;
  if (whole > 0)
    e.forLoop(0, whole, lanes, [&](Int first) { sumFrom(first, lanes); });
  if (whole < elements)
    sumFrom(e(whole), elements - whole);
}

void LoopNestEmitter::emit() {
  for (Fold &fold : folds)
    prepare(fold);
  emitFrom(0);
  for (const Fold &fold : folds)
    if (fold.hasPartials)
      sumPartials(fold);
}

/// A value that is computed twice and compared must round alike both times.
static bool mayFuseProducts(kern::KernelOp kernel) {
  return llvm::none_of(*kernel.getBody(), [](Operation &op) {
    auto compare = dyn_cast<arith::CmpFOp>(op);
    auto fold = dyn_cast<rnn::FoldOp>(op);
    auto reduce = dyn_cast<rnn::ReduceOp>(op);
    return (compare && !compare.getRhs().getDefiningOp<arith::ConstantOp>()) ||
           (fold && fold.getKind() != rnn::Reduction::Sum) ||
           (reduce && reduce.getKind() != rnn::Reduction::Sum);
  });
}

/// One slice's parts of successive steps lie too far apart for the CPU to
/// guess.
static void prefetchAhead(const TableLine &row, Int slice) {
  constexpr int64_t linesInFlight = 32;
  const NestPlan &plan = *row.kernel.nest;
  if (plan.streams.empty())
    return;
  int64_t floats = llvm::sum_of(llvm::make_second_range(plan.streams));
  int64_t distance =
      llvm::divideCeilSigned(linesInFlight * cacheLine / 4, floats);
  TableLine later(row.e, row.kernel, row.call,
                  min(row.line + distance, row.call.rows - 1));
  for (auto [operand, part] : plan.streams)
    row.e.prefetchFloats(
        row.e.floatsAfter(later.pointers[operand], slice * part), part,
        /*forWriting=*/int64_t(operand) >= row.kernel.reads);
}

void cpu::emitNestKernel(Emitter &e, const target::Description &cpu,
                         const KernelLayout &kernel, const KernelCall &call) {
  const NestPlan &plan = *kernel.nest;
  kern::KernelOp op = kernel.op;
  bool fuses = mayFuseProducts(op);
  e.forLoop(call.firstChannel / sched::channelGrain,
            call.endChannel / sched::channelGrain, 1, [&](Int index) {
              e.forLoop(0, call.rows, 1, [&](Int line) {
                TableLine row(e, kernel, call, line);
                prefetchAhead(row, index);
                Slice slice{plan, row, index};
                for (size_t nest = 0; nest < plan.nests.size(); ++nest)
                  LoopNestEmitter(cpu, slice, nest, fuses).emit();
                for (auto [write, result] : llvm::enumerate(kernel.from)) {
                  Value value = op.getYielded()[result],
                        destination = row.destination(write);
                  if (plan.homeWrites.contains(value) &&
                      plan.homeWrites.at(value) == write)
                    continue;
                  e.ifThen(LLVM::ICmpOp::create(e, LLVM::ICmpPredicate::ne,
                                                destination, e.null()),
                           [&] {
                             int64_t part = plan.partOf(value);
                             e.copyFloats(
                                 e.floatsAfter(destination, index * part),
                                 slice.homeOf(value), part);
                           });
                }
              });
            });
}

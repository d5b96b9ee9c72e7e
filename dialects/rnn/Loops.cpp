#include "rnn/Loops.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include <numeric>

using namespace mlir;
using namespace rnnc;
using namespace rnnc::rnn;

Layout Layout::rowMajor(ArrayRef<int64_t> extents) {
  return {Extents(computeSuffixProduct(extents))};
}

static Layout layoutOf(StridedLayoutAttr layout) {
  return {Extents(layout.getStrides()), layout.getOffset()};
}

std::optional<Loops> Loops::of(Operation *op) {
  if (auto view = dyn_cast<ViewOp>(op))
    return Loops{
        Extents(view.getExtents()),
        {layoutOf(view.getLayout()), Layout::rowMajor(view.getExtents())}};
  if (auto fold = dyn_cast<FoldOp>(op)) {
    Loops loops{Extents(fold.getExtents())};
    for (auto layout : fold.getLayouts().getAsRange<StridedLayoutAttr>())
      loops.layouts.push_back(layoutOf(layout));
    loops.layouts.push_back(layoutOf(fold.getTarget()));
    return loops;
  }
  if (auto broadcast = dyn_cast<BroadcastOp>(op))
    return Loops{{widthOf(broadcast)}, {Layout{{0}}, Layout{{1}}}};
  if (auto reduce = dyn_cast<ReduceOp>(op);
      reduce && reduce.getKind() <= Reduction::Min)
    return Loops{{widthOf(reduce.getSource())}, {Layout{{1}}, Layout{{0}}}};
  return std::nullopt;
}

std::optional<Extents> Loops::denseOrder(const Layout &layout,
                                         int64_t width) const {
  Extents order;
  for (auto [loop, stride] : llvm::enumerate(layout.strides))
    if (stride != 0 && extents[loop] > 1)
      order.push_back(int64_t(loop));
  llvm::stable_sort(order, [&](int64_t a, int64_t b) {
    return layout.strides[a] > layout.strides[b];
  });
  int64_t covered = 1;
  for (int64_t loop : llvm::reverse(order))
    if (layout.strides[loop] != std::exchange(covered, covered * extents[loop]))
      return std::nullopt;
  return layout.offset == 0 && covered == width ? std::optional(order)
                                                : std::nullopt;
}

bool Loops::isDense(const Layout &layout, int64_t width) const {
  std::optional<Extents> order = denseOrder(layout, width);
  return width == size() && order && llvm::is_sorted(*order);
}

/// The lowest and the highest element that the loops reach.
static std::pair<int64_t, int64_t> reachOf(ArrayRef<int64_t> extents,
                                           const Layout &layout) {
  int64_t lowest = layout.offset, highest = layout.offset;
  for (auto [extent, stride] : llvm::zip(extents, layout.strides))
    (stride < 0 ? lowest : highest) += (extent - 1) * stride;
  return {lowest, highest};
}

bool Loops::partitions(size_t loop, const Layout &layout, int64_t width) const {
  Extents others = extents;
  others[loop] = 1;
  auto [lowest, highest] = reachOf(others, layout);
  return layout.strides[loop] * extents[loop] == width && lowest >= 0 &&
         highest < layout.strides[loop];
}

std::optional<size_t> Loops::slicedLoop(int64_t resultWidth) const {
  for (size_t loop = 0; loop < extents.size(); ++loop)
    if (extents[loop] > 1 && partitions(loop, result(), resultWidth))
      return loop;
  return std::nullopt;
}

void Loops::reorder(ArrayRef<int64_t> order) {
  auto pick = [&](ArrayRef<int64_t> all) {
    return Extents(
        llvm::map_range(order, [&](int64_t loop) { return all[loop]; }));
  };
  extents = pick(extents);
  for (Layout &layout : layouts)
    layout.strides = pick(layout.strides);
}

void Loops::simplify() {
  Extents kept;
  for (int64_t loop = 0; loop < std::ssize(extents); ++loop) {
    if (extents[loop] == 1)
      continue;
    if (!kept.empty() && llvm::all_of(layouts, [&](const Layout &layout) {
          return layout.strides[kept.back()] ==
                 layout.strides[loop] * extents[loop];
        }))
      extents[loop] *= extents[kept.pop_back_val()];
    kept.push_back(loop);
  }
  reorder(kept);
}

static LogicalResult verifyLoops(Operation *op, ArrayRef<int64_t> extents) {
  double iterations = 1;
  for (int64_t extent : extents)
    iterations *= extent < 1 || extent > maxWidth ? INFINITY : double(extent);
  if (std::ssize(extents) > maxLoops || iterations > double(maxIterations))
    return op->emitOpError("needs at most 24 positive extents, and 2^36 "
                           "iterations");
  Loops loops = *Loops::of(op);
  SmallVector<Value> vectors(op->getOperands());
  vectors.push_back(op->getResult(0));
  auto isSmall = [](int64_t number) {
    return number >= -maxWidth && number <= maxWidth;
  };
  if (!llvm::equal(loops.layouts, vectors,
                   [&](const Layout &layout, Value vector) {
                     if (layout.strides.size() != extents.size() ||
                         !llvm::all_of(layout.strides, isSmall) ||
                         !isSmall(layout.offset))
                       return false;
                     auto [lowest, highest] = reachOf(extents, layout);
                     return lowest >= 0 && highest < widthOf(vector);
                   }))
    return op->emitOpError("needs a layout within each vector, with a stride "
                           "for each extent");
  return success();
}

LogicalResult ViewOp::verify() {
  if (failed(verifyLoops(*this, getExtents())))
    return failure();
  if (llvm::product_of(getExtents()) != widthOf(*this))
    return emitOpError("gives one channel for each index");
  return success();
}

LogicalResult FoldOp::verify() {
  size_t most = getKind() == Reduction::Sum ? 2 : getKind() <= Reduction::Min;
  if (getSources().empty() || getSources().size() > most)
    return emitOpError("is the sum, max or min of one operand, or the sum of "
                       "the products of two");
  return verifyLoops(*this, getExtents());
}

bool rnn::takesInOrder(OpOperand &use) {
  Operation *op = use.getOwner();
  std::optional<Loops> loops = reduces(op) ? Loops::of(op) : std::nullopt;
  return loops ? loops->isDense(loops->layouts[use.getOperandNumber()],
                                widthOf(use.get()))
               : op->hasTrait<OpTrait::Elementwise>();
}

bool rnn::fitsNest(Operation *op) {
  return Loops::of(op) || (belongsInCell(op) && !mixesChannels(op));
}

int64_t rnn::mostSlices(ArrayRef<Operation *> ops,
                        function_ref<bool(Value)> isOwn) {
  int64_t most = 0;
  for (Operation *op : ops) {
    if (isa<arith::ConstantOp, tensor::ExtractSliceOp>(op)) {
      most = llvm::any_of(op->getOperands(), isOwn) ? 1 : most;
      continue;
    }
    int64_t width = widthOf(op->getResult(0));
    std::optional<Loops> loops = Loops::of(op);
    if (!loops) {
      most = std::gcd(most, width);
      continue;
    }
    std::optional<size_t> loop = loops->slicedLoop(width);
    if (!loop)
      return 1;
    most = std::gcd(most, loops->extents[*loop]);
    for (auto [operand, layout] : llvm::zip(op->getOperands(), loops->layouts))
      if (isOwn(operand) && !loops->partitions(*loop, layout, widthOf(operand)))
        return 1;
  }
  return most;
}

int64_t rnn::mostSlices(Block &body, ValueRange carried) {
  SmallVector<Operation *> ops(
      llvm::make_pointer_range(body.without_terminator()));
  int64_t most = mostSlices(ops, [&](Value value) {
    Value base = Window(value).base;
    return !isa<BlockArgument>(base) || llvm::is_contained(carried, base);
  });
  for (Value result : body.back().getOperands())
    most = std::gcd(most, widthOf(result));
  return most;
}

LogicalResult rnn::verifyNest(Operation *nest, int64_t slices,
                              ValueRange carried) {
  Block &body = nest->getRegion(0).front();
  for (Operation &op : body)
    if ((&op != &body.back() && !fitsNest(&op)) ||
        !llvm::all_of(op.getOperands(), [&](Value operand) {
          return operand.getParentBlock() == &body && isVector(operand);
        }))
      return op.emitOpError("cannot stand in a nest");
  if (mostSlices(body, carried) % slices != 0)
    return nest->emitOpError("does not fall into ") << slices << " slices";
  return success();
}

#include "Lanes.h"
#include "InlineProduct.h"
#include "Vectors.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

Lanes::Lanes(const target::Description &cpu, const TableLine &row,
             SparseTables &tables, Int channel, int64_t count)
    : e(row.e), cpu(cpu), row(row), tables(tables), channel(channel),
      type(floatVector(e, count)) {}

Value Lanes::reduce(rnn::ReduceOp op) {
  Value source = row[op.getSource()];
  int64_t width = rnn::widthOf(op.getSource());
  auto fold = [&](vector::CombiningKind kind) {
    return foldChannels(e, kind, width, [&](Int first, VectorType part) {
      return e.load(part, source, first);
    });
  };
  switch (op.getKind()) {
  case rnn::Reduction::Sum:
    return fold(vector::CombiningKind::ADD);
  case rnn::Reduction::Max:
    return fold(vector::CombiningKind::MAXIMUMF);
  case rnn::Reduction::Min:
    return fold(vector::CombiningKind::MINIMUMF);
  case rnn::Reduction::LogSumExp:
    return emitLogSumExp(e, source, width).total(e);
  case rnn::Reduction::Pivot:
    return emitPivot(e, source, width);
  case rnn::Reduction::Excess:
    return math::LogOp::create(e, emitLogSumExp(e, source, width).sum);
  default:
    return emitArgMax(e, source, width);
  }
}

Value Lanes::view(rnn::ViewOp op) {
  rnn::Loops loops = *rnn::Loops::of(op);
  const rnn::Layout &layout = loops.layouts[0];
  auto locate = [&](Value index) {
    auto constant = [&](int64_t value) {
      return splat(e, index.getType(),
                   arith::ConstantIntOp::create(e, value, 32));
    };
    Value place = constant(layout.offset);
    for (auto [extent, stride] :
         llvm::reverse(llvm::zip(loops.extents, layout.strides))) {
      Value own = arith::RemUIOp::create(e, index, constant(extent));
      place = arith::AddIOp::create(
          e, place, arith::MulIOp::create(e, own, constant(stride)));
      index = arith::DivUIOp::create(e, index, constant(extent));
    }
    return place;
  };
  Value first = arith::TruncIOp::create(e, e.getI32Type(), channel),
        source = row[op.getSource()];
  int32_t count = int32_t(type.getNumElements());
  if (!loops.extents.empty() && loops.extents.back() % panelWidth == 0)
    return loadStrided(e, e.floatsAfter(source, e.toInt(locate(first))),
                       layout.strides.back(), count);
  Value lanes = arith::ConstantOp::create(
      e, e.getI32VectorAttr(llvm::to_vector(llvm::seq(count))));
  return emitGather(
      e, source,
      locate(arith::AddIOp::create(e, splat(e, type, first), lanes)));
}

Value Lanes::mixChannels(Operation *op) {
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](rnn::BroadcastOp broadcast) {
        return splat(e, type,
                     e.load(e.getF32Type(), row[broadcast.getSource()]));
      })
      .Case([&](rnn::ReduceOp all) { return splat(e, type, reduce(all)); })
      .Case([&](rnn::ViewOp shaped) { return view(shaped); })
      .Case([&](rnn::LookupOp lookup) {
        ArrayRef<int64_t> shape = rnn::shapeOf(lookup.getTable());
        return e.load(type, row.call.shared.at(lookup.getTable()).data,
                      row.indexIn(lookup.getIndex(), shape[0], op) * shape[1] +
                          channel);
      })
      .Case([&](rnn::TakeOp take) {
        Value indices = emitCheckedIndex(
            e, e.load(type, row[take.getIndices()], channel),
            rnn::widthOf(take.getSource()), row.call.context, op->getLoc());
        return emitGather(e, row[take.getSource()], indices);
      })
      .Case([&](kern::ContractOp product) {
        return emitProduct(e, product,
                           row.call.shared.at(product.getWeights()).data,
                           row[product.getInputs()[0]], channel, type);
      })
      .Case([&](rnn::SparseProductOp product) {
        return emitProduct(
            e, product, e.bytesAfter(row.call.pool, tables.offsetOf(product)),
            row[product.getVector()], channel, type);
      })
      .Case([&](rnn::HypothesisOp) {
        return splat(
            e, type,
            arith::SIToFPOp::create(e, e.getF32Type(), row.hypothesis()));
      })
      .Case([&](rnn::FollowOp follow) {
        Int other = row.indexIn(follow.getHypothesis(), row.kernel.beams, op);
        return e.load(type, row.sibling(other)[follow.getSource()], channel);
      })
      .Default([&](Operation *) {
        return e.load(type, row.stagedResult(op), channel);
      });
}

/// Each function's operands are ready as early as they can be. A processor
/// looks only so far ahead, and would otherwise not overlap one gate with the
/// next.
static SmallVector<Operation *> inOrderOfDepth(kern::MapOp map) {
  DenseMap<Operation *, int> depths;
  SmallVector<Operation *> ops;
  for (Operation &op : map.getBody()->without_terminator()) {
    int depth = 0;
    for (Value operand : op.getOperands())
      if (Operation *source = operand.getDefiningOp())
        depth = std::max(depth,
                         depths.lookup(source) +
                             !isa<arith::ArithDialect>(source->getDialect()));
    depths[ops.emplace_back(&op)] = depth;
  }
  llvm::stable_sort(ops, [&](Operation *a, Operation *b) {
    return depths.at(a) < depths.at(b);
  });
  return ops;
}

void Lanes::applyMap(kern::MapOp map) {
  IRMapping vectors;
  // An operand is loaded at its first use, so that it holds a register briefly.
  auto vectorOf = [&](Value scalar) {
    if (auto argument = dyn_cast<BlockArgument>(scalar))
      vectors.map(scalar, compute(map.getOperand(argument.getArgNumber())));
    return vectors.lookup(scalar);
  };
  SmallVector<Operation *> ordered = inOrderOfDepth(map);
  for (Operation &op : llvm::make_pointee_range(ordered)) {
    llvm::for_each(op.getOperands(), vectorOf);
    VectorType wide = type.clone(op.getResult(0).getType());
    if (auto constant = dyn_cast<arith::ConstantOp>(op))
      vectors.map(op.getResult(0),
                  arith::ConstantOp::create(
                      e, DenseElementsAttr::get(wide, constant.getValue()))
                      .getResult());
    else
      e.clone(op, vectors)->getResult(0).setType(wide);
  }
  for (auto [result, scalar] :
       llvm::zip(map.getResults(), map.getBody()->back().getOperands())) {
    Value vector = vectorOf(scalar);
    computed[result] = vector;
  }
}

Value Lanes::compute(Value value) {
  if (Value known = computed.lookup(value))
    return known;
  Operation *op = value.getDefiningOp();
  if (auto map = dyn_cast_if_present<kern::MapOp>(op)) {
    applyMap(map);
    return computed.at(value);
  }
  if (auto product = dyn_cast_if_present<kern::ContractOp>(op);
      product && product.getWeights().getType().isInline()) {
    for (auto [sum, vector] : llvm::zip(
             product.getSums(), emitInlineProduct(cpu, row, product, channel,
                                                  type.getNumElements())))
      computed[sum] = vector;
    return computed.at(value);
  }
  Value vector = sums.contains(value) ? e.load(type, sums.at(value))
                 : op && rnn::mixesChannels(op)
                     ? mixChannels(op)
                     : e.load(type, row[value], channel);
  return computed[value] = vector;
}

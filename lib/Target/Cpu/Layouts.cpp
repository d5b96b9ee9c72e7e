// Bufferization leaves two things to trust: that a strided buffer which is cast
// to a dense type is dense, and that a reshape has one open size in each group.

#include "Emitter.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

namespace rnnc {
#define GEN_PASS_DEF_EXPLICITLAYOUTSPASS
#define GEN_PASS_DEF_VERIFYLAYOUTSPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

static bool isKnownDense(Value buffer) {
  while (auto cast = buffer.getDefiningOp<memref::CastOp>())
    buffer = cast.getSource();
  auto type = dyn_cast<MemRefType>(buffer.getType());
  return type && (type.getLayout().isIdentity() ||
                  (type.getStridesAndOffset().second == 0 &&
                   type.areTrailingDimsContiguous(type.getRank())));
}

static bool claimsToBeDense(memref::CastOp cast) {
  auto type = dyn_cast<MemRefType>(cast.getType());
  return type && type.getLayout().isIdentity() &&
         !isKnownDense(cast.getSource());
}

/// From the op that made the buffer, so that the arena can be planned.
static Value sizeOf(Emitter &e, Value buffer, int64_t axis) {
  while (auto cast = buffer.getDefiningOp<memref::CastOp>())
    buffer = cast.getSource();
  if (auto view = buffer.getDefiningOp<memref::ReinterpretCastOp>())
    return getValueOrCreateConstantIndexOp(e, e.getLoc(),
                                           view.getMixedSizes()[axis]);
  return e.createOrFold<memref::DimOp>(buffer, axis);
}

static SmallVector<Int> sizesOf(Emitter &e, Value buffer) {
  SmallVector<Int> sizes;
  for (int64_t axis : llvm::seq(cast<MemRefType>(buffer.getType()).getRank()))
    sizes.push_back(e.toInt(sizeOf(e, buffer, axis)));
  return sizes;
}

/// Only read-only uses come from such a cast, so a copy serves them.
static Value copyDensely(Emitter &e, memref::CastOp cast) {
  auto type = llvm::cast<MemRefType>(cast.getType());
  Emitter::Values open;
  for (auto [axis, size] : llvm::enumerate(sizesOf(e, cast.getSource())))
    if (type.isDynamicDim(axis))
      open.push_back(e.toIndex(size));
  Value dense = memref::AllocOp::create(e, type, open);
  memref::CopyOp::create(e, cast.getSource(), dense);
  return dense;
}

namespace {
struct Strides {
  Int offset;
  SmallVector<Int> sizes, strides;
};
} // namespace

/// The strides of `sizes` in row-major order, of which the last is `innermost`.
static SmallVector<Int> stridesFor(ArrayRef<Int> sizes, Int innermost) {
  SmallVector<Int> strides(sizes.size(), innermost);
  for (int64_t axis = std::ssize(sizes) - 1; axis > 0; --axis)
    strides[axis - 1] = strides[axis] * sizes[axis];
  return strides;
}

static Strides layoutOf(Emitter &e, Value buffer) {
  Strides layout{e(0), sizesOf(e, buffer)};
  layout.strides = stridesFor(layout.sizes, e(1));
  if (isKnownDense(buffer))
    return layout;
  auto given = memref::ExtractStridedMetadataOp::create(e, buffer);
  layout.offset = e.toInt(given.getOffset());
  for (auto [stride, value] : llvm::zip(layout.strides, given.getStrides()))
    stride = e.toInt(value);
  return layout;
}

static Strides layoutAfter(Emitter &e, memref::ExpandShapeOp expand) {
  Strides source = layoutOf(e, expand.getSrc()), result{source.offset};
  for (OpFoldResult size : expand.getMixedOutputShape())
    result.sizes.push_back(isa<Value>(size) ? e.toInt(cast<Value>(size))
                                            : e(*getConstantIntValue(size)));
  for (auto [group, stride] :
       llvm::zip(expand.getReassociationIndices(), source.strides))
    result.strides.append(stridesFor(
        ArrayRef(result.sizes).slice(group.front(), group.size()), stride));
  result.strides.resize(result.sizes.size(), e(1));
  return result;
}

static Strides layoutAfter(Emitter &e, memref::CollapseShapeOp collapse) {
  Strides source = layoutOf(e, collapse.getSrc()), result{source.offset};
  for (ArrayRef<int64_t> group : collapse.getReassociationIndices()) {
    Int size = e(1), stride = source.strides[group.back()];
    for (int64_t axis : group) {
      size = size * source.sizes[axis];
      if (source.sizes[axis].constant() != 1)
        stride = source.strides[axis];
    }
    result.sizes.push_back(size);
    result.strides.push_back(stride);
  }
  return result;
}

template <typename Reshape> static Value reinterpret(Emitter &e, Reshape op) {
  Strides layout = layoutAfter(e, op);
  MemRefType type = op.getResultType();
  auto mixed = [&](ArrayRef<int64_t> known, ArrayRef<Int> computed) {
    SmallVector<OpFoldResult> values;
    for (auto [number, value] : llvm::zip(known, computed))
      values.push_back(ShapedType::isDynamic(number)
                           ? OpFoldResult(e.toIndex(value))
                           : e.getIndexAttr(number));
    return values;
  };
  auto [strides, offset] = type.getStridesAndOffset();
  return memref::ReinterpretCastOp::create(
      e, type, op.getSrc(), mixed(offset, layout.offset)[0],
      mixed(type.getShape(), layout.sizes), mixed(strides, layout.strides));
}

static bool hasTwoOpenSizesInAGroup(memref::ExpandShapeOp expand) {
  return llvm::any_of(
      expand.getReassociationIndices(), [&](ArrayRef<int64_t> group) {
        return llvm::count_if(group, [&](int64_t axis) {
                 return expand.getResultType().isDynamicDim(axis);
               }) > 1;
      });
}

namespace {
struct ExplicitLayouts : rnnc::impl::ExplicitLayoutsPassBase<ExplicitLayouts> {
  void runOnOperation() override {
    Emitter e(getOperation());
    getOperation().walk([&](Operation *op) {
      e.setInsertionPoint(op);
      e.setLoc(op->getLoc());
      Value replacement =
          llvm::TypeSwitch<Operation *, Value>(op)
              .Case<memref::ExpandShapeOp, memref::CollapseShapeOp>(
                  [&](auto reshape) { return reinterpret(e, reshape); })
              .Case([&](memref::CastOp cast) {
                return claimsToBeDense(cast) ? copyDensely(e, cast) : nullptr;
              })
              .Case([&](memref::DimOp dim) {
                std::optional<int64_t> axis = dim.getConstantIndex();
                return axis ? sizeOf(e, dim.getSource(), *axis) : nullptr;
              })
              .Default(nullptr);
      if (replacement) {
        op->getResult(0).replaceAllUsesWith(replacement);
        op->erase();
      }
    });
  }
};

struct VerifyLayouts : rnnc::impl::VerifyLayoutsPassBase<VerifyLayouts> {
  void runOnOperation() override {
    getOperation().walk([&](Operation *op) {
      StringRef fault = llvm::TypeSwitch<Operation *, StringRef>(op)
                            .Case([](memref::CastOp cast) {
                              return claimsToBeDense(cast)
                                         ? "takes a strided buffer as dense"
                                         : "";
                            })
                            .Case([](memref::ExpandShapeOp expand) {
                              return hasTwoOpenSizesInAGroup(expand)
                                         ? "has two open sizes in one group"
                                         : "";
                            })
                            .Default(StringRef());
      if (fault.empty())
        return;
      op->emitOpError(fault) << "; run rnn-explicit-layouts first";
      signalPassFailure();
    });
  }
};
} // namespace

#include "Emitter.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

namespace rnnc {
#define GEN_PASS_DEF_PLANARENAPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

namespace {
struct Buffer {
  memref::AllocOp alloc;
  /// The first and last ops of the function that touch its memory.
  int64_t first = INT64_MAX, last = -1;
  size_t slot = 0;
};
} // namespace

static void findLifetime(Buffer &buffer, Block &body,
                         const DenseMap<Operation *, int64_t> &positions) {
  SetVector<Operation *> users;
  users.insert(buffer.alloc);
  for (size_t i = 0; i < users.size(); ++i) {
    if (i > 0 && !isMemoryEffectFree(users[i])) {
      int64_t position = positions.at(body.findAncestorOpInBlock(*users[i]));
      buffer.first = std::min(buffer.first, position);
      buffer.last = std::max(buffer.last, position);
    }
    Operation *giver =
        isa<scf::YieldOp>(users[i]) ? users[i]->getParentOp() : users[i];
    users.insert_range(giver->getUsers());
  }
}

/// A buffer takes the slot that was freed last, which is likeliest in cache.
static size_t assignSlots(MutableArrayRef<Buffer> buffers) {
  llvm::stable_sort(buffers, [](const Buffer &a, const Buffer &b) {
    return a.first < b.first;
  });
  SmallVector<int64_t> busyUntil;
  for (Buffer &buffer : buffers) {
    buffer.slot = busyUntil.size();
    for (auto [slot, until] : llvm::enumerate(busyUntil))
      if (until < buffer.first &&
          (buffer.slot == busyUntil.size() || until > busyUntil[buffer.slot]))
        buffer.slot = slot;
    if (buffer.slot == busyUntil.size())
      busyUntil.emplace_back();
    busyUntil[buffer.slot] = std::max(buffer.last, buffer.first);
  }
  return busyUntil.size();
}

/// Repeats here the arithmetic that leads from the sizes to `value`.
static Value recompute(Emitter &e, Value value, IRMapping &mapping) {
  if (mapping.contains(value))
    return mapping.lookup(value);
  Operation *op = value.getDefiningOp();
  if (!op || op->getNumRegions() > 0 || isa<ShapedType>(value.getType()))
    return nullptr;
  for (Value operand : op->getOperands())
    if (!recompute(e, operand, mapping))
      return nullptr;
  e.clone(*op, mapping);
  return mapping.lookup(value);
}

/// The offset of each slot, then the total; nothing if a size needs data.
static SmallVector<Int> emitOffsets(Emitter &e, ArrayRef<Buffer> buffers,
                                    size_t numSlots, func::FuncOp main,
                                    Value sizes, Value threads) {
  IRMapping mapping;
  mapping.map(main.getArgument(SizesArg), sizes);
  mapping.map(main.getArgument(ThreadsArg), threads);
  SmallVector<Int> slotBytes(numSlots, e(0));
  for (Buffer buffer : buffers) {
    MemRefType type = buffer.alloc.getType();
    Int bytes = e(llvm::divideCeilSigned(type.getElementTypeBitWidth(), 8));
    for (int64_t extent : type.getShape())
      bytes = bytes * (ShapedType::isDynamic(extent) ? 1 : extent);
    for (Value extent : buffer.alloc.getDynamicSizes()) {
      Value own = recompute(e, extent, mapping);
      if (!own) {
        buffer.alloc.emitError(
            "this buffer's size does not follow from the model's sizes");
        return {};
      }
      bytes = e.toInt(e.callExternal("rnnc_capped_product",
                                     {bytes, e.toInt(own)}, e.getI64Type()));
    }
    slotBytes[buffer.slot] = max(slotBytes[buffer.slot], bytes);
  }
  SmallVector<Int> offsets = {e(0)};
  for (Int bytes : slotBytes)
    offsets.push_back(offsets.back() +
                      divideUp(bytes, 2 * cacheLine) * (2 * cacheLine));
  return offsets;
}

namespace {
struct PlanArena : rnnc::impl::PlanArenaPassBase<PlanArena> {
  void runOnOperation() override {
    Emitter e(getOperation());
    auto main = e.symbols.lookup<func::FuncOp>(mainName);
    if (!main)
      return;
    DenseMap<Operation *, int64_t> positions;
    for (Operation &op : main.front())
      positions.try_emplace(&op, positions.size());
    SmallVector<Buffer> buffers;
    main.walk([&](memref::AllocOp alloc) {
      findLifetime(buffers.emplace_back(Buffer{alloc}), main.front(),
                   positions);
    });
    size_t numSlots = assignSlots(buffers);

    e.setInsertionPointToStart(&main.front());
    SmallVector<Int> offsets =
        emitOffsets(e, buffers, numSlots, main, main.getArgument(SizesArg),
                    main.getArgument(ThreadsArg));
    if (offsets.empty())
      return signalPassFailure();
    e.define("rnnc_arena_bytes", {e.pointerType(), e.getI64Type()},
             [&](ValueRange given) {
               return emitOffsets(e, buffers, numSlots, main, given[0],
                                  given[1])
                   .back();
             });
    for (Buffer &buffer : buffers) {
      e.setInsertionPoint(buffer.alloc);
      buffer.alloc.replaceAllUsesWith(e.memrefAt(
          e.bytesAfter(main.getArgument(ArenaArg), offsets[buffer.slot]),
          buffer.alloc.getType(), buffer.alloc.getDynamicSizes()));
      buffer.alloc.erase();
    }
  }
};
} // namespace

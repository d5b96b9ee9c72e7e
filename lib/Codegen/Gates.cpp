#include "Gates.h"
#include "Int8.h"
#include "Product.h"
#include "llvm/Support/Endian.h"

#include "rnnc/Runtime/Program.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/AsmState.h"
#include "mlir/IR/BuiltinOps.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::codegen;

int64_t GateGroup::depth() const {
  int64_t sum = 0;
  for (const Window &operand : operands)
    sum += operand.width;
  return sum;
}

int64_t GateGroup::panelBytes() const {
  int64_t sum = 0;
  for (const Window &operand : operands)
    sum += segmentBytes(operand.width, weightBytes);
  return sum;
}

int64_t GateGroup::packedBytes() const {
  return llvm::divideCeilSigned(width(), panelWidth) * std::ssize(gates) *
         panelBytes();
}

static bool isPartOfLargerSum(Value value) {
  return value.hasOneUse() && isa<arith::AddFOp>(*value.user_begin());
}

static void addTerms(Gate &gate, Value value) {
  bool isOwn = value == gate.sum || isPartOfLargerSum(value);
  if (auto add = value.getDefiningOp<arith::AddFOp>(); add && isOwn) {
    addTerms(gate, add.getLhs());
    addTerms(gate, add.getRhs());
  } else if (auto matvec = value.getDefiningOp<rnn::MatvecOp>();
             matvec && isOwn) {
    gate.products.push_back(matvec);
  } else {
    gate.otherTerms.push_back(value);
  }
}

static auto keyOf(const Window &window) {
  return std::tuple(cast<BlockArgument>(window.base).getArgNumber(),
                    window.offset, window.width);
}

SmallVector<GateGroup> codegen::mergeGates(rnn::CellOp cell) {
  SmallVector<GateGroup> groups;
  for (Operation &op : *cell.getBody()) {
    if (!isa<arith::AddFOp, rnn::MatvecOp>(op) ||
        isPartOfLargerSum(op.getResult(0)))
      continue;
    Gate gate{op.getResult(0)};
    addTerms(gate, gate.sum);
    if (gate.products.empty())
      continue;
    llvm::stable_sort(gate.products, [](rnn::MatvecOp a, rnn::MatvecOp b) {
      return keyOf(Window(a.getVector())) < keyOf(Window(b.getVector()));
    });
    auto operands =
        llvm::map_to_vector(gate.products, [](rnn::MatvecOp matvec) {
          return Window(matvec.getVector());
        });
    GateGroup *group = llvm::find_if(groups, [&](const GateGroup &known) {
      return llvm::equal(known.operands, operands,
                         [](const Window &a, const Window &b) {
                           return keyOf(a) == keyOf(b);
                         });
    });
    if (group == groups.end())
      group = &groups.emplace_back(GateGroup{operands});
    group->gates.push_back(gate);
  }
  return groups;
}

SmallVector<PackJob> codegen::packJobs(const GateGroup &group, bool forOneDnn) {
  int64_t panelSize = group.depth() * panelWidth;
  int64_t panelStride = panelSize * std::ssize(group.gates);
  int64_t laneStride = forOneDnn ? group.depth() : 1;
  int64_t depthStride = forOneDnn ? 1 : panelWidth;
  SmallVector<PackJob> jobs;
  for (auto [index, gate] : llvm::enumerate(group.gates)) {
    int64_t offset = static_cast<int64_t>(index) * panelSize;
    for (rnn::MatvecOp matvec : gate.products) {
      auto [rowStride, columnStride] = matvec.getStrides();
      int64_t depth = rnn::widthOf(matvec.getVector());
      jobs.push_back({matvec.getMatrix(),
                      offset,
                      int64_t(matvec.getRow() * rowStride +
                              matvec.getColumn() * columnStride),
                      {group.width(), depth, rowStride, columnStride,
                       panelStride, laneStride, depthStride}});
      offset += depth * depthStride;
    }
  }
  return jobs;
}

int64_t WeightPool::allocate(int64_t size) {
  int64_t offset = std::ssize(bytes);
  bytes.resize(offset + llvm::alignTo(size, 64));
  return offset;
}

void WeightPool::narrow(ArrayRef<float> segment, char *to) {
  if (target.weightBytes == 1) {
    hasLost |= !quantizeWeights(segment, to);
    return;
  }
  for (auto [i, weight] : llvm::enumerate(segment)) {
    APFloat half(weight);
    bool rounded = false;
    half.convert(APFloat::IEEEhalf(), APFloat::rmNearestTiesToEven, &rounded);
    hasLost |= !half.isFinite();
    llvm::support::endian::write16le(to + 2 * i,
                                     half.bitcastToAPInt().getZExtValue());
  }
}

std::optional<int64_t> WeightPool::pack(GateGroup &group) {
  SmallVector<PackJob> jobs = packJobs(group, target.oneDnn);
  std::vector<intptr_t> key;
  for (const PackJob &job : jobs) {
    if (!matrices.contains(job.matrix))
      matrices[job.matrix] = readConstant(job.matrix);
    if (!matrices[job.matrix])
      return std::nullopt;
    key.insert(key.end(),
               {reinterpret_cast<intptr_t>(job.matrix.getAsOpaquePointer()),
                job.packedOffset, job.windowOffset, job.packing.rows,
                job.packing.depth, job.packing.rowStride,
                job.packing.panelStride});
  }
  size_t numFloats = group.packedBytes() / sizeof(float);
  if (target.weightBytes != 1 || group.depth() <= deepestInt8)
    group.weightBytes = target.weightBytes;
  auto [entry, isNew] = packed.try_emplace(key);
  if (!isNew)
    return entry->second;
  std::vector<float> floats(numFloats);
  for (const PackJob &job : jobs)
    packPanels(
        &floats[job.packedOffset],
        reinterpret_cast<const float *>(matrices[job.matrix]->data.data()) +
            job.windowOffset,
        job.packing);
  entry->second = allocate(group.packedBytes());
  char *to = &bytes[entry->second];
  if (group.weightBytes == 4) {
    std::memcpy(to, floats.data(), group.packedBytes());
    return entry->second;
  }
  for (ArrayRef<float> rest = floats; !rest.empty();) {
    for (const Window &operand : group.operands) {
      narrow(rest.take_front(operand.width * panelWidth), to);
      rest = rest.drop_front(operand.width * panelWidth);
      to += segmentBytes(operand.width, group.weightBytes);
    }
  }
  return entry->second;
}

int64_t WeightPool::append(const void *data, int64_t size) {
  int64_t offset = allocate(size);
  std::copy_n(static_cast<const char *>(data), size, bytes.begin() + offset);
  return offset;
}

int64_t WeightPool::zeros(int64_t count) {
  if (count > numZeros) {
    numZeros = count;
    zeroOffset = allocate(4 * count);
  }
  return zeroOffset;
}

void WeightPool::emit(ModuleOp module) {
  zeros(1);
  auto builder = OpBuilder::atBlockEnd(module.getBody());
  auto contents = DenseResourceElementsAttr::get(
      RankedTensorType::get(std::ssize(bytes), builder.getI8Type()), "weights",
      HeapAsmResourceBlob::allocateAndCopyWithAlign(bytes, 8));
  LLVM::GlobalOp::create(
      builder, module.getLoc(),
      LLVM::LLVMArrayType::get(builder.getI8Type(), bytes.size()),
      /*isConstant=*/true, LLVM::Linkage::External, "rnnc_weights", contents,
      /*alignment=*/64);
}

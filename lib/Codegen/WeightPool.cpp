#include "WeightPool.h"
#include "Int8.h"
#include "Product.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/AsmState.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/Endian.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::codegen;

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

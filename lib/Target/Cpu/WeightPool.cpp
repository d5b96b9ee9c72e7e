#include "WeightPool.h"
#include "Int8.h"
#include "mlir/IR/AsmState.h"
#include "rnnc/Support/Signature.h"
#include "llvm/Support/Endian.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

int64_t WeightPool::allocate(int64_t bytes) {
  return std::exchange(size, size + llvm::alignTo(bytes, cacheLine));
}

/// Its place among the prepared weights, or null if it is none of them.
static IntegerAttr preparedIndexOf(Value matrix) {
  Operation *op = matrix.getDefiningOp();
  while (isa_and_present<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op))
    op = op->getOperand(0).getDefiningOp();
  return op ? op->getAttrOfType<IntegerAttr>(Signature::weightAttr) : nullptr;
}

bool WeightPool::takes(kern::PackOp pack) {
  return pack.isConstant() || llvm::all_of(pack.getMatrices(), preparedIndexOf);
}

int64_t WeightPool::addPrepared(kern::PackOp pack) {
  SmallVector<Attribute> key = {TypeAttr::get(pack.getType()),
                                pack.getWindows()};
  for (Value matrix : pack.getMatrices())
    key.append({preparedIndexOf(matrix), TypeAttr::get(matrix.getType())});
  auto [entry, isNew] =
      preparedOffsets.try_emplace(ArrayAttr::get(pack.getContext(), key));
  if (!isNew)
    return entry->second;
  front -= int64_t(llvm::alignTo(packedBytes(pack.getType()), cacheLine));
  for (const PackJob &job : packJobs(pack))
    packings.push_back({preparedIndexOf(job.matrix).getInt(), job.windowOffset,
                        front + 4 * job.packedOffset, job.packing});
  return entry->second = front;
}

int64_t WeightPool::add(kern::PackOp pack) {
  if (!pack.isConstant())
    return addPrepared(pack);
  SmallVector<Attribute> key = {TypeAttr::get(pack.getType()),
                                pack.getWindows()};
  for (Value matrix : pack.getMatrices())
    matchPattern(matrix, m_Constant(&key.emplace_back()));
  auto [entry, isNew] =
      packs.try_emplace(ArrayAttr::get(pack.getContext(), key));
  if (isNew)
    entry->second = {pack.getType(), packJobs(pack),
                     allocate(packedBytes(pack.getType()))};
  return entry->second.offset;
}

int64_t WeightPool::add(std::vector<char> bytes) {
  int64_t offset = allocate(std::ssize(bytes));
  pieces.emplace_back(offset, std::move(bytes));
  return offset;
}

int64_t WeightPool::add(const OneDnnProduct &product) {
  oneDnnProducts.push_back(product);
  return std::ssize(oneDnnProducts) - 1;
}

int64_t WeightPool::zeros(int64_t count) {
  if (count > numZeros) {
    numZeros = count;
    zeroOffset = allocate(4 * count);
  }
  return zeroOffset;
}

/// False if a weight has no finite value in 16 bits.
static bool narrowToHalves(kern::WeightsType type, ArrayRef<float> segment,
                           char *to) {
  bool isFinite = true;
  for (auto [i, weight] : llvm::enumerate(segment)) {
    APFloat half(weight);
    bool rounded = false;
    half.convert(cast<FloatType>(type.getElementType()).getFloatSemantics(),
                 APFloat::rmNearestTiesToEven, &rounded);
    isFinite &= half.isFinite();
    llvm::support::endian::write16le(
        to + 2 * (type.hasPairs() ? placeInPairs(i) : i),
        half.bitcastToAPInt().getZExtValue());
  }
  return isFinite;
}

/// One panel of an i16 matrix, from element `first` on, as [depth][16] floats.
static void packWhole(MutableArrayRef<float> segment, ArrayRef<char> matrix,
                      int64_t first, const Packing &panel) {
  const auto *weights =
      reinterpret_cast<const int16_t *>(matrix.data()) + first;
  llvm::fill(segment, 0);
  for (int64_t row = 0; row < panel.rows; ++row)
    for (int64_t k = 0; k < panel.depth; ++k)
      segment[k * panelWidth + row] =
          weights[row * panel.rowStride + k * panel.columnStride];
}

static LogicalResult writeMatrix(kern::WeightsType type, const PackJob &job,
                                 int64_t gate, int64_t bytesBefore, char *to) {
  std::optional<ConstantBytes> matrix = viewConstant(job.matrix);
  if (!matrix)
    return emitError(job.matrix.getLoc(), "this matrix has no data");
  const float *window =
      reinterpret_cast<const float *>(matrix->bytes.data()) + job.windowOffset;
  if (type.getElementType().isF32()) {
    packPanels(reinterpret_cast<float *>(to) + job.packedOffset, window,
               job.packing);
    return success();
  }
  Packing panel = job.packing;
  std::vector<float> segment(panel.depth * panelWidth);
  for (int64_t first = 0; first < type.getWidth(); first += panelWidth) {
    panel.rows = std::min(panelWidth, type.getWidth() - first);
    if (type.isWhole())
      packWhole(segment, matrix->bytes,
                job.windowOffset + first * panel.rowStride, panel);
    else
      packPanels(segment.data(), window + first * panel.rowStride, panel);
    char *place =
        to + bytesBefore +
        (first / panelWidth * type.getGates() + gate) * type.getPanelBytes();
    if (type.isWhole() && !offsetWeights(segment, place))
      return emitError(job.matrix.getLoc(),
                       "whole weights lie from -255 to 255, and those of one "
                       "output differ by at most 255");
    if (!type.isWhole() &&
        !(type.isInteger() ? quantizeWeights(segment, place)
                           : narrowToHalves(type, segment, place)))
      return emitError(
          job.matrix.getDefiningOp()->getParentOfType<ModuleOp>().getLoc(),
          "a weight is infinite, NaN, or too large for this --precision");
  }
  return success();
}

/// Of structs that hold only 64-bit integers.
template <typename Row>
static void defineTable(OpBuilder &builder, Location loc, StringRef name,
                        const std::vector<Row> &rows) {
  ArrayRef fields(reinterpret_cast<const int64_t *>(rows.data()),
                  rows.size() * sizeof(Row) / sizeof(int64_t));
  if (!fields.empty())
    LLVM::GlobalOp::create(
        builder, loc,
        LLVM::LLVMArrayType::get(builder.getI64Type(), fields.size()),
        /*isConstant=*/true, LLVM::Linkage::External, name,
        builder.getI64TensorAttr(fields));
}

LogicalResult WeightPool::emit(ModuleOp module) {
  zeros(1);
  AsmResourceBlob blob = HeapAsmResourceBlob::allocate(size, alignof(float));
  MutableArrayRef<char> bytes = blob.getMutableData();
  llvm::fill(bytes, 0);
  for (const auto &[offset, piece] : pieces)
    llvm::copy(piece, bytes.begin() + offset);
  for (const auto &[type, jobs, offset] : llvm::make_second_range(packs)) {
    ArrayRef<int64_t> depths = type.getDepths();
    int64_t bytesBefore = 0;
    for (auto [index, job] : llvm::enumerate(jobs)) {
      if (failed(writeMatrix(type, job, int64_t(index / depths.size()),
                             bytesBefore, &bytes[offset])))
        return failure();
      bytesBefore += type.getSegmentBytes(depths[index % depths.size()]);
      if ((index + 1) % depths.size() == 0)
        bytesBefore = 0;
    }
  }
  auto builder = OpBuilder::atBlockEnd(module.getBody());
  LLVM::GlobalOp::create(builder, module.getLoc(),
                         LLVM::LLVMArrayType::get(builder.getI8Type(), size),
                         /*isConstant=*/true, LLVM::Linkage::External,
                         "rnnc_weights",
                         DenseResourceElementsAttr::get(
                             RankedTensorType::get(size, builder.getI8Type()),
                             "weights", std::move(blob)),
                         /*alignment=*/cacheLine);
  defineTable(builder, module.getLoc(), "rnnc_onednn_products", oneDnnProducts);
  defineTable(builder, module.getLoc(), "rnnc_packings", packings);
  return success();
}

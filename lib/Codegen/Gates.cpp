#include "Gates.h"
#include "Int8.h"
#include "Product.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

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

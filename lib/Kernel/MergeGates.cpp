// A gate is a sum whose products accumulate in the same registers. Gates on the
// same operands become one contraction, whose panels interleave, so that all
// gates of a channel are finished together.

#include "Statements.h"
#include "rnnc/Support/Cells.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::kernel;

namespace rnnc {
#define GEN_PASS_DEF_MERGEGATESPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

namespace {
struct Gate {
  Value sum;
  SmallVector<rnn::MatvecOp> products;
  SmallVector<Value> otherTerms;
};
} // namespace

static bool isPartOfLargerSum(Value value) {
  return value.hasOneUse() && isa<arith::AddFOp>(*value.user_begin());
}

static bool isWhole(Value matrix) {
  return getElementTypeOrSelf(matrix).isInteger();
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

static auto operandOf(rnn::MatvecOp product) {
  rnn::Window window(product.getVector());
  return std::tuple(cast<BlockArgument>(window.base).getArgNumber(),
                    window.offset, window.width, isWhole(product.getMatrix()));
}

static std::vector<SmallVector<Gate>> groupGates(kern::KernelOp kernel) {
  std::vector<SmallVector<Gate>> groups;
  for (Operation &op : *kernel.getBody()) {
    if (!isa<arith::AddFOp, rnn::MatvecOp>(op) ||
        isPartOfLargerSum(op.getResult(0)))
      continue;
    Gate gate{op.getResult(0)};
    addTerms(gate, gate.sum);
    if (gate.products.empty())
      continue;
    llvm::stable_sort(gate.products, [](rnn::MatvecOp a, rnn::MatvecOp b) {
      return operandOf(a) < operandOf(b);
    });
    auto group = llvm::find_if(groups, [&](ArrayRef<Gate> known) {
      return llvm::equal(llvm::map_range(known[0].products, operandOf),
                         llvm::map_range(gate.products, operandOf));
    });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(gate);
  }
  return groups;
}

namespace {
/// Gives a kernel contractions, and its statements the packs for them.
class Contractions {
public:
  explicit Contractions(const AppliedKernel &kernel)
      : kernel(kernel), body(kern::KernelOp(kernel.op).getBody()),
        builder(kernel.op->getLoc(), body, body->begin()) {}
  void addMatrix(Value matrix, int64_t row, int64_t column, bool isTransposed);
  /// Of the matrices that were added since the last one.
  kern::ContractOp build(Type sum, ArrayRef<Value> vectors);

private:
  const AppliedKernel &kernel;
  Block *body;
  rnnc::Builder builder;
  SmallVector<SmallVector<Value>> matrices;
  SmallVector<Attribute> windows;
};
} // namespace

void Contractions::addMatrix(Value matrix, int64_t row, int64_t column,
                             bool isTransposed) {
  matrices.resize(kernel.statements.size());
  for (auto [list, operand] : llvm::zip(matrices, kernel.operandsFor(matrix)))
    list.push_back(operand);
  windows.push_back(builder.getI64ArrayAttr({row, column, isTransposed}));
}

kern::ContractOp Contractions::build(Type sum, ArrayRef<Value> vectors) {
  size_t gates = windows.size() / vectors.size();
  auto type = builder.getType<kern::WeightsType>(
      gates, cast<ShapedType>(sum).getNumElements(),
      llvm::map_to_vector(vectors, rnn::widthOf),
      isWhole(matrices[0][0]) ? builder.getIntegerType(8, /*isSigned=*/false)
                              : Type(builder.getF32Type()),
      kern::Provider::Native);
  for (auto [user, list] : llvm::zip(kernel.statements, matrices)) {
    kern::StatementOp statement = user;
    OpBuilder before(statement);
    statement.getSharedMutable().append(
        kern::PackOp::create(before, statement.getLoc(), type, list,
                             builder.getArrayAttr(windows))
            .getResult());
  }
  matrices.clear();
  windows.clear();
  auto inputs = llvm::map_to_vector(vectors, [&](rnn::Window window) {
    return buildSlice(builder, window.base, window.offset, window.width);
  });
  return kern::ContractOp::create(builder, SmallVector<Type>(gates, sum),
                                  body->addArgument(type, builder.getLoc()),
                                  inputs, nullptr, nullptr, /*prefetch=*/false);
}

static void mergeGates(Contractions &contractions, kern::KernelOp kernel) {
  // One gate may be a term of another, so none is replaced until all are built.
  SmallVector<std::pair<Value, Value>> replacements;
  for (ArrayRef<Gate> group : groupGates(kernel)) {
    for (const Gate &gate : group)
      for (rnn::MatvecOp product : gate.products)
        contractions.addMatrix(product.getMatrix(), int64_t(product.getRow()),
                               int64_t(product.getColumn()),
                               product.getTransposed());
    kern::ContractOp contract = contractions.build(
        group[0].sum.getType(),
        llvm::map_to_vector(group[0].products, [](rnn::MatvecOp one) -> Value {
          return one.getVector();
        }));
    for (auto [gate, products] : llvm::zip(group, contract.getSums())) {
      rnnc::Builder builder(gate.sum.getLoc(), gate.sum.getDefiningOp());
      Value sum = products;
      for (Value term : gate.otherTerms)
        sum = arith::AddFOp::create(builder, sum, term);
      replacements.emplace_back(gate.sum, sum);
    }
  }
  for (auto [before, after] : replacements)
    before.replaceAllUsesWith(after);
}

static void packSemirings(Contractions &contractions, kern::KernelOp kernel) {
  for (auto product : kernel.getOps<rnn::SemiringProductOp>()) {
    contractions.addMatrix(product.getMatrix(), 0, 0, product.getTransposed());
    kern::ContractOp contract =
        contractions.build(product.getType(), {product.getVector()});
    contract.setSemiring(product.getSemiring());
    product->replaceAllUsesWith(contract);
  }
}

static void dropUnused(AppliedKernel kernel) {
  Block *body = kernel.op.getBody();
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*body)))
    if (isOpTriviallyDead(&op))
      op.erase();
  for (size_t index = kernel.op.getSharedArguments().size(); index-- > 0;) {
    if (!kernel.op.getSharedArguments()[index].use_empty())
      continue;
    body->eraseArgument(kernel.op.getReads() + index);
    for (kern::StatementOp statement : kernel.statements) {
      auto pack = statement.getShared()[index].getDefiningOp<kern::PackOp>();
      statement.getSharedMutable().erase(index);
      if (pack)
        pack.erase();
    }
  }
}

namespace {
struct MergeGates : rnnc::impl::MergeGatesPassBase<MergeGates> {
  void runOnOperation() override {
    for (const AppliedKernel &kernel : findKernels(getOperation())) {
      Contractions contractions(kernel);
      mergeGates(contractions, kernel.op);
      packSemirings(contractions, kernel.op);
      dropUnused(kernel);
    }
  }
};
} // namespace

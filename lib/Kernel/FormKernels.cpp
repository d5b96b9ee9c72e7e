// Separates what a cell computes from where its values lie. It decides nothing.

#include "rnnc/Passes.h"

#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace rnnc;

namespace rnnc {
#define GEN_PASS_DEF_FORMKERNELSPASS
#include "rnnc/Passes.h.inc"
} // namespace rnnc

static kern::BufferType bufferTypeOf(Value sequence) {
  MLIRContext *context = sequence.getContext();
  return kern::BufferType::get(
      context, rnn::vectorType(context, rnn::widthOf(sequence)));
}

namespace {
class SystemConversion {
public:
  SystemConversion(SymbolTable &symbols, rnn::SystemOp system)
      : symbols(symbols), system(system), rewriter(system) {}
  void convert();

private:
  void addViews();
  Value addResult(Operation *store);
  void addBuffers();
  void addStatement(rnn::CellOp cell);

  SymbolTable &symbols;
  rnn::SystemOp system;
  IRRewriter rewriter;
  /// Where each sequence is read, and where it is written.
  IRMapping sources;
  DenseMap<Value, SmallVector<Value>> destinations;
};
} // namespace

void SystemConversion::addViews() {
  for (auto input : system.getOps<rnn::InputOp>())
    sources.map(input.getResult(),
                kern::ViewOp::create(rewriter, input.getLoc(),
                                     bufferTypeOf(input), input.getSource(),
                                     input.getSymbols(), input.getMap(),
                                     /*by_token=*/false)
                    .getResult());
  for (auto restart : system.getOps<rnn::RestartOp>())
    sources.map(
        restart.getResult(),
        kern::RestartOp::create(rewriter, restart.getLoc(), restart.getEvery(),
                                sources.lookup(Value(restart.getFrom())),
                                sources.lookup(Value(restart.getInit())))
            .getResult());
}

Value SystemConversion::addResult(Operation *store) {
  if (auto final = dyn_cast<rnn::FinalOp>(store)) {
    auto result = kern::FinalOp::create(
        rewriter, final.getLoc(), final.getType(),
        bufferTypeOf(final.getSource()), final.getEnd(),
        sources.lookupOrNull(Value(final.getFallback())), final.getEveryAttr());
    destinations[final.getSource()].push_back(result.getBuffer());
    return result.getTensor();
  }
  auto collect = cast<rnn::CollectOp>(store);
  SmallVector<Type> parts(llvm::map_range(collect.getSources(), bufferTypeOf));
  auto result =
      kern::CollectOp::create(rewriter, collect.getLoc(), collect.getType(),
                              parts, collect.getUnpadded(), /*by_token=*/false);
  for (auto [source, part] : llvm::zip(collect.getSources(), result.getParts()))
    destinations[source].push_back(part);
  return result.getTensor();
}

void SystemConversion::addBuffers() {
  for (auto cell : system.getOps<rnn::CellOp>()) {
    for (OpResult result : cell.getResults()) {
      if (llvm::none_of(result.getUsers(),
                        llvm::IsaPred<rnn::CellOp, rnn::ShiftOp>))
        continue;
      Value buffer = kern::BufferOp::create(
          rewriter, cell.getLoc(), bufferTypeOf(result),
          sched::variableName(cell.getName(), result.getResultNumber()),
          IntegerAttr(), Value());
      sources.map(result, buffer);
      destinations[result].insert(destinations[result].begin(), buffer);
    }
  }
  for (auto shift : system.getOps<rnn::ShiftOp>())
    sources.map(
        shift.getResult(),
        kern::ShiftOp::create(
            rewriter, shift.getLoc(), sources.lookup(Value(shift.getSource())),
            shift.getOffsets(), sources.lookupOrNull(Value(shift.getInit())))
            .getResult());
  for (auto stop : system.getOps<rnn::StopOp>())
    destinations[stop.getCondition()].push_back(kern::StopOp::create(
        rewriter, stop.getLoc(), bufferTypeOf(stop.getCondition())));
}

static bool isSplatVector(Operation *op) {
  SplatElementsAttr splat;
  return matchPattern(op, m_Constant(&splat)) &&
         rnn::isVector(op->getResult(0));
}

void SystemConversion::addStatement(rnn::CellOp cell) {
  IRRewriter inside(cell.getContext());
  SmallVector<Value> shared =
      makeRegionIsolatedFromAbove(inside, cell.getRegion(), isSplatVector);
  OpBuilder detached(cell.getContext());
  // The suffix keeps a user's names apart from those of the runtime.
  auto kernel = kern::KernelOp::create(
      detached, cell.getLoc(), (cell.getName() + "_kernel").str(),
      cell.getNumOperands(), system.getBeams(), nullptr, nullptr, nullptr,
      nullptr, cell.getSlicesAttr());
  kernel.getRegion().takeBody(cell.getRegion());
  Operation *yield = kernel.getBody()->getTerminator();
  inside.setInsertionPoint(yield);
  inside.replaceOpWithNewOp<kern::YieldOp>(yield, yield->getOperands());
  symbols.insert(kernel, Block::iterator(symbols.lookup(*system.getPlan())));

  SmallVector<Value> writes;
  SmallVector<int64_t> from;
  for (OpResult result : cell.getResults()) {
    writes.append(destinations.lookup(result));
    from.resize(writes.size(), result.getResultNumber());
  }
  auto reads = llvm::map_to_vector(
      cell.getReads(), [&](Value read) { return sources.lookup(read); });
  kern::StatementOp::create(rewriter, cell.getLoc(), cell.getName(),
                            kernel.getSymName(), reads, shared, writes, from,
                            ArrayAttr());
}

void SystemConversion::convert() {
  auto converted = kern::SystemOp::create(
      rewriter, system.getLoc(), system.getResultTypes(), system.getSteps(),
      system.getRows(), system.getLengths(), *system.getPlan(),
      system.getBeams());
  rewriter.createBlock(&converted.getRegion());
  addViews();
  auto results = llvm::map_to_vector(system.getYielded(), [&](Value stored) {
    return addResult(stored.getDefiningOp());
  });
  addBuffers();
  for (auto cell : system.getOps<rnn::CellOp>())
    if (cell.getNumResults() > 0)
      addStatement(cell);
  kern::YieldOp::create(rewriter, system.getLoc(), results);
  system->replaceAllUsesWith(converted);
  system.erase();
}

namespace {
struct FormKernels : rnnc::impl::FormKernelsPassBase<FormKernels> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    IRRewriter rewriter(&getContext());
    SmallVector<rnn::SystemOp> systems;
    getOperation().walk([&](Operation *op) {
      if (auto system = dyn_cast<rnn::SystemOp>(op)) {
        systems.push_back(system);
      } else if (auto sum = dyn_cast<rnn::OuterSumOp>(op)) {
        rewriter.setInsertionPoint(sum);
        rewriter.replaceOpWithNewOp<kern::OuterSumOp>(
            sum, sum.getType(), sum.getLeft(), sum.getRight(), sum.getLengths(),
            kern::Provider::Native, nullptr, nullptr, nullptr, nullptr);
      }
    });
    for (rnn::SystemOp system : systems) {
      if (!symbols.lookup<sched::PlanOp>(system.getPlan().value_or(""))) {
        system.emitOpError("has no plan; run the sched passes first");
        return signalPassFailure();
      }
      SystemConversion(symbols, system).convert();
    }
  }
};
} // namespace

#include "NestPlan.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

SlicedLoops NestPlan::loopsOf(Operation *op) const {
  SlicedLoops loops{*rnn::Loops::of(op)};
  loops.sliceStrides.resize(loops.layouts.size());
  if (slices == 1)
    return loops;
  size_t loop = *loops.slicedLoop(rnn::widthOf(op->getResult(0)));
  loops.extents[loop] /= slices;
  for (auto [stride, layout] : llvm::zip(loops.sliceStrides, loops.layouts))
    stride = layout.strides[loop] * loops.extents[loop];
  return loops;
}

static bool isWindow(Value value) {
  return isa<BlockArgument>(value) ||
         value.getDefiningOp<tensor::ExtractSliceOp>();
}

bool NestPlan::isInMemory(Value value) const {
  return isWindow(value) || rnn::reduces(value.getDefiningOp()) ||
         isolated.contains(value);
}

bool NestPlan::isLoaded(Value value, size_t nest) const {
  return isWindow(value) || (nestOf.contains(value) && nestOf.at(value) < nest);
}

static bool merge(Cuts &cuts, const Cuts &more) {
  Cuts all = cuts;
  all.insert(more.begin(), more.end());
  if (!llvm::equal(llvm::drop_end(all), llvm::drop_begin(all),
                   [](int64_t a, int64_t b) { return b % a == 0; }))
    return false;
  cuts = all;
  return true;
}

/// Fails if it had to isolate some views first.
bool NestPlan::findLevels() {
  stored.clear();
  for (Value argument : body->getArguments())
    cuts[argument] = {1, std::max<int64_t>(partOf(argument), 1)};
  for (Operation &op : body->without_terminator()) {
    Value result = op.getResult(0);
    Cuts own = {1};
    int level = 0;
    if (!rnn::Loops::of(&op))
      own.insert(std::max<int64_t>(partOf(result), 1));
    else
      for (SlicedLoops loops = loopsOf(&op);
           int64_t extent : llvm::reverse(loops.extents))
        own.insert(*own.rbegin() * extent);
    for (OpOperand &use : op.getOpOperands()) {
      Value operand = use.get();
      if (isInMemory(operand) || !rnn::takesInOrder(use)) {
        Value base = rnn::Window(operand).base;
        if (base.getDefiningOp()) {
          stored.insert(base);
          level = std::max(level, levels[base] + 1);
        }
      } else if (merge(own, cuts[operand])) {
        level = std::max(level, levels[operand]);
      } else {
        for (SmallVector<Value> pending = {operand}; !pending.empty();) {
          Value value = pending.pop_back_val();
          if (isInMemory(value))
            continue;
          if (rnn::Loops::of(value.getDefiningOp()))
            isolated.insert(value);
          else
            llvm::append_range(pending, value.getDefiningOp()->getOperands());
        }
        return false;
      }
    }
    cuts[result] = own;
    levels[result] = level;
  }
  stored.insert_range(body->back().getOperands());
  return true;
}

static bool isDear(Operation &op) {
  return getElementTypeOrSelf(op.getResult(0)).isF32() &&
         (isa<arith::DivFOp, rnn::SigmoidOp>(op) ||
          (isa<math::MathDialect>(op.getDialect()) && !isa<math::AbsFOp>(op)));
}

/// Cheap values are computed again by each level that needs them.
void NestPlan::storeDearValues() {
  DenseMap<Value, std::set<int>> needs;
  for (Operation &op : llvm::reverse(body->without_terminator())) {
    Value result = op.getResult(0);
    std::set<int> own = needs[result];
    if (isDear(op) && own.size() > 1 && stored.insert(result))
      levels[result] = *own.begin();
    if (stored.contains(result))
      own = {levels[result]};
    for (OpOperand &use : op.getOpOperands())
      if (rnn::takesInOrder(use))
        needs[use.get()].insert(own.begin(), own.end());
  }
}

void NestPlan::groupRoots() {
  SmallVector<Value> roots(stored.getArrayRef());
  llvm::stable_sort(roots,
                    [&](Value a, Value b) { return levels[a] < levels[b]; });
  for (Value root : roots) {
    auto nest = llvm::find_if(nests, [&](LoopNest &known) {
      return levels[known.roots[0]] == levels[root] &&
             *known.cuts.rbegin() == *cuts[root].rbegin() &&
             merge(known.cuts, cuts[root]);
    });
    nestOf[root] = nest - nests.begin();
    (nest == nests.end() ? nests.emplace_back(cuts[root]) : *nest)
        .roots.push_back(root);
  }
}

void NestPlan::forEachLoad(size_t nest,
                           function_ref<void(OpOperand &)> visit) const {
  SetVector<Value> computed(llvm::from_range, nests[nest].roots);
  for (size_t next = 0; next < computed.size(); ++next) {
    if (isWindow(computed[next]))
      continue;
    for (OpOperand &use : computed[next].getDefiningOp()->getOpOperands()) {
      if (isLoaded(use.get(), nest))
        visit(use);
      else
        computed.insert(use.get());
    }
  }
}

/// Whether storing `root` over `read` would spoil a use of that.
bool NestPlan::overwritesTooSoon(Value root, Value read) const {
  bool spoils = false;
  size_t own = nestOf.at(root);
  bool storesInOrder = isWindow(root) || !rnn::reduces(root.getDefiningOp());
  for (size_t nest = own; nest < nests.size(); ++nest) {
    auto check = [&](Value loaded, bool isInOrder) {
      spoils |= rnn::Window(loaded).base == read &&
                !(nest == own && storesInOrder && isInOrder && loaded == read);
    };
    forEachLoad(nest, [&](OpOperand &use) {
      check(use.get(), rnn::takesInOrder(use));
    });
    for (Value other : nests[nest].roots)
      check(other, true);
  }
  return spoils;
}

void NestPlan::findHomes(kern::StatementOp statement) {
  for (auto [index, write] : llvm::enumerate(statement.getWrites())) {
    Value root = body->back().getOperand(statement.getFrom()[index]);
    // A final takes only some steps. A ring of one step is updated in place.
    if (!write.getDefiningOp<kern::FinalOp>() &&
        llvm::all_of_zip(statement.getReads(), body->getArguments(),
                         [&](kern::ShiftedBuffer read, Value argument) {
                           return read.source != write ||
                                  !overwritesTooSoon(root, argument);
                         }))
      homeWrites.try_emplace(root, index);
  }
  auto take = [&](int64_t floats) {
    return std::exchange(scratchFloats,
                         scratchFloats +
                             llvm::alignTo(floats, sched::channelGrain));
  };
  constexpr int64_t fewestPartials = 4, mostPartials = 1024;
  for (Value root : stored) {
    if (!homeWrites.contains(root))
      homeOffsets[root] = take(partOf(root));
    if (root.getDefiningOp<rnn::FoldOp>() && partOf(root) >= fewestPartials &&
        partOf(root) <= mostPartials)
      partialOffsets[root] = take(partOf(root) * sched::channelGrain);
  }
}

NestPlan::NestPlan(kern::StatementOp statement, kern::KernelOp kernel)
    : slices(int64_t(*kernel.getSlices())), body(kernel.getBody()) {
  while (!findLevels())
    ;
  storeDearValues();
  groupRoots();
  findHomes(statement);
  constexpr int64_t longestPrefetch = 128;
  for (auto [index, operand] : llvm::enumerate(statement.getOperands())) {
    auto view = operand.getDefiningOp<kern::ViewOp>();
    int64_t elements = kern::elementsOf(operand);
    if (((view && view.getMap().isFunctionOfDim(0)) ||
         operand.getDefiningOp<kern::CollectOp>()) &&
        elements % slices == 0 && elements / slices <= longestPrefetch)
      streams.emplace_back(index, elements / slices);
  }
}

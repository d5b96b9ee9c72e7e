#include "Gradients.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::autodiff;

RankedTensorType autodiff::collectedType(rnn::SystemOp system, int64_t width) {
  auto shape = llvm::map_to_vector(
      system.getOperands().take_front(system.getNumAxes() + 1),
      [](Value extent) {
        return getConstantIntValue(extent).value_or(ShapedType::kDynamic);
      });
  shape.push_back(width);
  return RankedTensorType::get(shape, Float32Type::get(system.getContext()));
}

/// The type of a tensor of [rows, `width`].
static RankedTensorType finalType(rnn::SystemOp system, int64_t width) {
  RankedTensorType whole = collectedType(system, width);
  return whole.clone(whole.getShape().take_back(2));
}

static int64_t channelsOf(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getShape().back();
}

Gradients::Later Gradients::store(Operation *op) {
  size_t index = llvm::find_if(yielded,
                               [&](Value known) {
                                 return OperationEquivalence::isEquivalentTo(
                                     known.getDefiningOp(), op,
                                     OperationEquivalence::IgnoreLocations);
                               }) -
                 yielded.begin();
  if (index == yielded.size())
    yielded.push_back(op->getResult(0));
  else
    op->erase();
  return [this, index] { return system.getResult(index); };
}

Gradients::Later Gradients::collect(ValueRange sequences, bool needsPadding) {
  auto input = sequences.size() == 1
                   ? sequences[0].getDefiningOp<rnn::InputOp>()
                   : nullptr;
  if (input && input.getMap().isIdentity() && !needsPadding &&
      channelsOf(input.getSource()) == rnn::widthOf(input))
    return [tensor = Value(input.getSource())] { return tensor; };
  int64_t width = 0;
  for (Value sequence : sequences)
    width += rnn::widthOf(sequence);
  return store(rnn::CollectOp::create(inside, collectedType(forward, width),
                                      sequences, !needsPadding));
}

Gradients::Later Gradients::final(rnn::End end, Value sequence,
                                  Value fallback) {
  RankedTensorType type = finalType(forward, rnn::widthOf(sequence));
  return store(
      rnn::FinalOp::create(inside, type, end, sequence, fallback, nullptr));
}

/// Open axes are those of the system, counted from its rows.
Value Gradients::zerosLike(Value tensor, unsigned dropped) {
  auto type = cast<RankedTensorType>(tensor.getType());
  type = type.clone(type.getShape().drop_front(dropped));
  SmallVector<Value> open;
  for (auto [size, extent] :
       llvm::zip(type.getShape(), extents().take_back(type.getRank() - 1)))
    if (ShapedType::isDynamic(size))
      open.push_back(extent);
  return buildZeros(builder, type, open);
}

Value autodiff::buildZeros(rnnc::Builder &builder, RankedTensorType type,
                           ValueRange extents) {
  Value empty = tensor::EmptyOp::create(builder, type, extents);
  return linalg::FillOp::create(
             builder, buildNumber(builder, type.getElementType(), 0), empty)
      .getResult(0);
}

Value autodiff::buildZerosLike(rnnc::Builder &builder, Value tensor) {
  return buildZeros(
      builder, cast<RankedTensorType>(tensor.getType()),
      tensor::createDynamicDimValues(builder, builder.getLoc(), tensor));
}

Value autodiff::accumulate(rnnc::Builder &builder, Value source, Value sums) {
  int64_t rank = cast<ShapedType>(source.getType()).getRank(),
          kept = cast<ShapedType>(sums.getType()).getRank();
  SmallVector<utils::IteratorType> iterators(rank - kept,
                                             utils::IteratorType::reduction);
  iterators.append(kept, utils::IteratorType::parallel);
  return linalg::GenericOp::create(
             builder, sums.getType(), source, sums,
             ArrayRef{builder.getMultiDimIdentityMap(rank),
                      AffineMap::getMinorIdentityMap(rank, kept,
                                                     builder.getContext())},
             iterators,
             [](OpBuilder &body, Location loc, ValueRange x) {
               linalg::YieldOp::create(
                   body, loc,
                   arith::AddFOp::create(body, loc, x[1], x[0]).getResult());
             })
      .getResult(0);
}

Value Gradients::sumLeading(Value tensor, unsigned count) {
  return accumulate(builder, tensor, zerosLike(tensor, count));
}

Gradients::Later Gradients::sumOverSteps(Value sequence) {
  return [this, all = collect(sequence, true)] {
    return sumLeading(all(), forward.getNumAxes());
  };
}

namespace {
/// Neighbouring windows of a parameter with the same operand, such as a layer's
/// gates, which become one large product.
struct Run {
  ParameterTerm first;
  SmallVector<Value> sequences;
};
} // namespace

static std::vector<Run> findRuns(SmallVector<ParameterTerm> terms) {
  llvm::stable_sort(terms, [](const ParameterTerm &a, const ParameterTerm &b) {
    return std::pair(a.row, a.column) > std::pair(b.row, b.column);
  });
  std::vector<Run> runs;
  while (!terms.empty()) {
    ParameterTerm first = terms.pop_back_val();
    bool isMatrix = bool(first.left);
    SmallVector<Value> run = {isMatrix ? first.left : first.right};
    int64_t end = (isMatrix ? first.row : first.column) + rnn::widthOf(run[0]);
    auto continues = [&](const ParameterTerm &term) {
      return term.parameter == first.parameter &&
             (isMatrix ? term.row == end && term.column == first.column &&
                             term.right == first.right
                       : term.column == end);
    };
    for (auto *next = llvm::find_if(terms, continues); next != terms.end();
         next = llvm::find_if(terms, continues)) {
      end +=
          rnn::widthOf(run.emplace_back(isMatrix ? next->left : next->right));
      terms.erase(next);
    }
    runs.push_back({first, run});
  }
  return runs;
}

/// Two sequences share a tensor only if no run has one without the other, so
/// that none is stored twice.
static bool alwaysAdjoin(ArrayRef<Run> runs, Value before, Value after) {
  return llvm::all_of(runs, [&](const Run &run) {
    ArrayRef<Value> all = run.sequences;
    return all.front() != after && all.back() != before &&
           llvm::equal(
               all.drop_back(), all.drop_front(),
               [&](Value a, Value b) { return (a == before) == (b == after); });
  });
}

void Gradients::addParameterTerms() {
  std::vector<Run> runs = findRuns(backward->parameterTerms);
  for (const auto &[first, sequences] : runs) {
    std::vector<Later> parts;
    int64_t width = 0;
    for (ArrayRef<Value> rest = sequences; !rest.empty();) {
      size_t count = 1;
      while (count < rest.size() &&
             alwaysAdjoin(runs, rest[count - 1], rest[count]))
        ++count;
      parts.push_back(collect(rest.take_front(count), false));
      rest = rest.drop_front(count);
    }
    for (Value sequence : sequences)
      width += rnn::widthOf(sequence);
    bool isMatrix = bool(first.left);
    Later operand =
        collect(isMatrix ? first.right : backward->uniform(1, 1), false);
    auto sum = [=, this, loc = sequences[0].getLoc()]() -> Value {
      auto left = llvm::map_to_vector(parts, [](auto &part) { return part(); });
      decltype(left) right = {operand()};
      SmallVector<int64_t> shape = {width, channelsOf(operand())};
      if (!isMatrix) {
        std::swap(left, right);
        std::swap(shape[0], shape[1]);
      }
      Value product = rnn::OuterSumOp::create(
          builder, loc, RankedTensorType::get(shape, builder.getF32Type()),
          left, right, system.getLengths());
      SmallVector<ReassociationIndices> both = {{0, 1}};
      return isMatrix ? product
                      : tensor::CollapseShapeOp::create(builder, product, both)
                            .getResult();
    };
    pieces[first.parameter].push_back(
        {sum, isMatrix ? SmallVector<int64_t>{first.row, first.column}
                       : SmallVector<int64_t>{first.column}});
  }
}

std::function<void()> Gradients::addTensorTerm(const TensorTerm &term) {
  if (auto lookup = dyn_cast<rnn::LookupOp>(term.op)) {
    // Padding is zero, so rows count from 1 until they are stored.
    CellDraft draft(inside);
    Value index = draft.read(term.operand);
    Value next = buildSum(draft.builder, index,
                          buildNumber(draft.builder, index.getType(), 1));
    return [=, this, rows = collect(draft.finish("row", next), true),
            values = collect(term.adjoint, true)]() mutable {
      auto type = RankedTensorType::get(rnn::shapeOf(rows()).drop_back(),
                                        builder.getI32Type());
      sparse.push_back({lookup.getTable(),
                        buildConversion(builder, rows(), type, extents(), -1),
                        values()});
    };
  }
  return [this, attend = cast<rnn::AttendOp>(term.op),
          queries = collect(term.operand, false),
          gradients = collect(term.adjoint, false)]() mutable {
    auto sums = rnn::MemoryGradientsOp::create(
        builder, attend.getLoc(), attend.getKeys().getType(),
        attend.getValues().getType(), queries(), gradients(),
        tensors.outside.lookup(Value(attend.getKeys())),
        tensors.outside.lookup(Value(attend.getValues())),
        tensors.outside.lookupOrNull(Value(attend.getLengths())),
        system.getLengths().empty() ? nullptr : system.getLengths()[0]);
    for (auto [tensor, sum] :
         llvm::zip(attend.getOperands().drop_front(), sums.getResults()))
      pieces[tensor].push_back({[known = Value(sum)] { return known; }});
  };
}

/// The sum of tensors of [rows, channels], each after its product's transpose.
Value Gradients::applyPerRow(ArrayRef<std::pair<Later, rnn::MatvecOp>> terms) {
  auto block = std::make_unique<Block>();
  rnnc::Builder own = builder;
  own.setInsertionPointToEnd(block.get());
  CellDraft draft(own);
  Value sum;
  for (auto [later, product] : terms) {
    Value tensor = later();
    Value vector = draft.read(rnn::InputOp::create(
        own, own.getType<rnn::SequenceType>(channelsOf(tensor)), tensor,
        ValueRange(), AffineMap::getMinorIdentityMap(3, 2, own.getContext())));
    sum = buildSum(
        draft.builder, sum,
        product ? buildTransposed(draft.builder, product,
                                  tensors.outside.lookup(product.getMatrix()),
                                  vector)
                : vector);
  }
  Value sequence = draft.finish("d_start", sum)[0];
  Value result =
      rnn::FinalOp::create(own, finalType(forward, rnn::widthOf(sum)),
                           rnn::End::Last, sequence, nullptr, nullptr);
  return buildSystem(builder,
                     arith::ConstantIndexOp::create(builder, 1).getResult(),
                     system.getRows(), {}, std::move(block), result)
      .getResult(0);
}

void Gradients::addInput(rnn::InputOp input) {
  Value reads = backward->gradientOfReads(input);
  int64_t rank = input.getSource().getType().getRank(),
          width = rnn::widthOf(input);
  std::vector<Piece> &own = pieces[input.getSource()];
  if (rank > 2) {
    if (reads)
      own.push_back({collect(reads, true), SmallVector<int64_t>(rank)});
    return;
  }
  std::vector<std::pair<Later, rnn::MatvecOp>> terms;
  if (reads)
    terms.emplace_back(sumOverSteps(reads), nullptr);
  for (const Backward::InitTerm &term : backward->termsOfInit(input)) {
    bool isOneStep = term.offsets.size() == 1 && std::abs(term.offsets[0]) == 1;
    terms.emplace_back(
        isOneStep
            ? final(term.offsets[0] < 0 ? rnn::End::First : rnn::End::Last,
                    term.sequence, nullptr)
            : sumOverSteps(backward->keepOutside(term.sequence, term.offsets)),
        term.product);
  }
  // A row without steps hands its init straight to a final value.
  for (auto [store, gradient] :
       llvm::zip(forward.getYielded(), tensors.resultGradients))
    if (auto end = store.getDefiningOp<rnn::FinalOp>();
        end && gradient && end.getFallback() == input)
      terms.emplace_back(final(rnn::End::Last, backward->uniform(width, 0),
                               backward->readTensor(gradient, 0, width)),
                         nullptr);
  if (!terms.empty())
    own.push_back({[=, this] {
                     return rank == 2 ? applyPerRow(terms)
                                      : sumLeading(applyPerRow(terms), 1);
                   },
                   SmallVector<int64_t>(rank)});
}

Gradients::Gradients(rnnc::Builder &builder, rnn::SystemOp forward,
                     const Activity &active, Backward::Tensors tensors)
    : builder(builder), forward(forward), tensors(tensors), inside(builder) {
  inside.setInsertionPointToEnd(body.get());
  backward.emplace(inside, forward, active, tensors);
  addParameterTerms();
  for (const RunningTerm &term : backward->runningTerms)
    pieces[term.parameter].push_back(
        {[this, rows = final(term.end, term.sums, nullptr)] {
           return sumLeading(rows(), 1);
         },
         {term.offset}});
  std::vector<std::function<void()>> remaining;
  for (const TensorTerm &term : backward->tensorTerms)
    remaining.push_back(addTensorTerm(term));
  for (auto input : forward.getOps<rnn::InputOp>())
    if (active.contains(input))
      addInput(input);
  backward->resolveReplays();
  auto mapped = [&](ValueRange values) {
    return llvm::map_to_vector(
        values, [&](Value value) { return tensors.outside.lookup(value); });
  };
  system = buildSystem(builder, mapped(forward.getSteps()),
                       tensors.outside.lookup(forward.getRows()),
                       mapped(forward.getLengths()), std::move(body), yielded);
  for (const auto &finish : remaining)
    finish();
}

Value Gradients::addTo(Value total, Value tensor) {
  for (const Piece &piece : pieces[tensor]) {
    Value value = piece.value();
    if (rnn::shapeOf(value).size() < rnn::shapeOf(tensor).size())
      value =
          tensor::ExpandShapeOp::create(builder, tensor.getType(), value,
                                        ArrayRef<ReassociationIndices>{{0, 1}});
    if (value.getType() == tensor.getType()) {
      total = total ? accumulate(builder, value, total) : value;
      continue;
    }
    total = total ? total : zerosLike(tensor);
    auto offsets = getAsIndexOpFoldResult(builder.getContext(), piece.offsets);
    auto sizes = getAsIndexOpFoldResult(
        builder.getContext(), cast<ShapedType>(value.getType()).getShape());
    SmallVector<OpFoldResult> strides(sizes.size(), builder.getIndexAttr(1));
    Value window =
        tensor::ExtractSliceOp::create(builder, total, offsets, sizes, strides);
    total = tensor::InsertSliceOp::create(builder,
                                          accumulate(builder, value, window),
                                          total, offsets, sizes, strides);
  }
  return total;
}

#ifndef RNN_OPS_TD
#define RNN_OPS_TD

include "rnn/RnnBase.td"
include "mlir/IR/RegionKindInterface.td"

def Rnn_Dialect : Dialect {
  let name = "rnn";
  let cppNamespace = "::rnnc::rnn";
  let summary = "Recurrent networks as systems of recurrence equations";
  let useDefaultTypePrinterParser = 1;
}

def Rnn_Count : ConfinedAttr<I64Attr, [IntPositive, IntMaxValue<65536>]>;

def Rnn_Layout : Attr<CPred<"::llvm::isa<::mlir::StridedLayoutAttr>($_self)">,
                      "strides and an offset"> {
  let storageType = "::mlir::StridedLayoutAttr";
  let returnType = "::mlir::StridedLayoutAttr";
  let convertFromStorage = "$_self";
}

def Rnn_Sequence : TypeDef<Rnn_Dialect, "Sequence"> {
  let mnemonic = "seq";
  let summary = "one vector of f32 at each step of each row";
  let parameters = (ins "int64_t":$width);
  let assemblyFormat = "`<` $width `>`";
  let genVerifyDecl = 1;
}

class Rnn_Op<string mnemonic, list<Trait> traits = []>
    : Op<Rnn_Dialect, mnemonic, traits>;
class Rnn_SystemMember<string mnemonic, list<Trait> traits = []>
    : Rnn_Op<mnemonic, traits # [Pure, HasParent<"SystemOp">]> {
  let hasVerifier = 1;
}
class Rnn_CellMember<string mnemonic>
    : Rnn_Op<mnemonic, [Pure, Rnn_CellMemberTrait]>;

def Rnn_SystemOp : Rnn_Op<"system",
    [Pure, AttrSizedOperandSegments, RegionKindInterface, HasOnlyGraphRegion,
     SingleBlock]> {
  let summary = "A system of recurrence equations";
  let description = [{
    Defines sequences over one or two axes of `steps` and over `rows`
    independent rows. The body is a graph: a cell may use any sequence, its own
    included, so long as no step depends on itself. `lengths` gives each row's
    extent along each axis; steps past it do not exist.

    `plan` names the `sched.plan` that orders the cells.

    With `beams`, each row has so many hypotheses. They share its inputs, its
    length and its thread, and lie side by side in its results.
  }];
  let arguments = (ins Variadic<Index>:$steps, Index:$rows,
                       Variadic<1DTensorOf<[I32]>>:$lengths,
                       OptionalAttr<FlatSymbolRefAttr>:$plan,
                       DefaultValuedAttr<I64Attr, "1">:$beams);
  let results = (outs Variadic<RankedTensorOf<[F32]>>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    `steps` `(` $steps `)` `rows` `(` $rows `)`
    (`lengths` `(` $lengths^ `:` type($lengths) `)`)? (`plan` $plan^)?
    attr-dict-with-keyword (`->` type($results)^)? $region
  }];
  let extraClassDeclaration = [{
    unsigned getNumAxes() { return getSteps().size(); }
    /// The `rnn.collect` and `rnn.final` values, one for each result.
    ::mlir::OperandRange getYielded();
    /// The sequence that its `rnn.stop` reads, if it has one.
    ::mlir::Value getStopCondition();
    static ::mlir::RegionKind getRegionKind(unsigned) {
      return ::mlir::RegionKind::Graph;
    }
  }];
  let hasRegionVerifier = 1;
}

def Rnn_InputOp : Rnn_SystemMember<"input"> {
  let summary = "Reads a tensor as a sequence";
  let description = [{
    `map` takes (steps..., row, channel) and the `symbols` to an element of
    `source`. Transposes, reshapes and slices fold into it.
  }];
  let arguments = (ins RankedTensorOf<[F32]>:$source, Variadic<Index>:$symbols,
                       AffineMapAttr:$map);
  let results = (outs Rnn_Sequence:$result);
  let assemblyFormat = [{
    $source (`[` $symbols^ `]`)? `at` $map attr-dict `:` type($source) `->`
    qualified(type($result))
  }];
}

def Rnn_ShiftOp : Rnn_SystemMember<"shift",
    [AllTypesMatch<["source", "result"]>,
     OptionalTypesMatchWith<"init has the source's type", "source", "init",
                            "$_self">]> {
  let summary = "Reads a sequence at a constant offset";
  let description = [{
    The result at step t is `source` at t + `offsets`. Outside the row's length
    it is the input `init` at step t, or else zero.
    These reads are the system's dependences, and set each cell's direction.
  }];
  let arguments = (ins Rnn_Sequence:$source, DenseI64ArrayAttr:$offsets,
                       Optional<Rnn_Sequence>:$init);
  let results = (outs Rnn_Sequence:$result);
  let assemblyFormat = [{
    $source `by` $offsets (`init` $init^)? attr-dict `:`
    qualified(type($source))
  }];
}

def Rnn_RestartOp : Rnn_SystemMember<"restart",
    [AllTypesMatch<["from", "init", "result"]>]> {
  let summary = "An init that also cuts a shift's steps into independent blocks";
  let description = [{
    The steps fall into blocks of `every`. A shift with this init reads the
    input `from` in place of its source wherever it would reach into another
    block. Outside the row it reads the input `init`.
  }];
  let arguments = (ins Rnn_Count:$every, Rnn_Sequence:$from, Rnn_Sequence:$init);
  let results = (outs Rnn_Sequence:$result);
  let assemblyFormat = [{
    `every` $every `from` $from `init` $init attr-dict `:`
    qualified(type($result))
  }];
}

def Rnn_CellOp : Rnn_SystemMember<"cell", [SingleBlock, Rnn_CellLike]> {
  let summary = "Applies a function of vectors at every step of every row";
  let description = [{
    The body holds elementwise `arith` and `math` ops, `tensor.extract_slice`,
    `tensor.concat` and the vector ops of this dialect. The tensors that it captures from outside the system are its parameters. Its reads and
    results are f32; between them it may compute in bool, integers and f64.

    A cell with `slices` is a *nest*: one statement of views, folds and
    elementwise ops of any widths. Each of its values falls into so many equal
    parts, which can be computed apart. A nest that `sweeps` reads its own
    results of the step before, slice by slice, so it can take many steps of one
    slice in a row.
  }];
  let arguments = (ins StrAttr:$name, Variadic<Rnn_Sequence>:$reads,
                       OptionalAttr<Rnn_Count>:$slices, UnitAttr:$sweeps);
  let results = (outs Variadic<Rnn_Sequence>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $name `(` $reads `)` attr-dict `:` functional-type($reads, $results) $region
  }];
  let extraClassDeclaration = [{
    ::mlir::OperandRange getYielded();
  }];
  let hasVerifier = 0;
  let hasRegionVerifier = 1;
}

def Rnn_CollectOp : Rnn_SystemMember<"collect"> {
  let summary = "Stores whole sequences as a tensor";
  let description = [{
    The result is [steps..., rows, channels], with the sources side by side
    along the channels. Past each row's length it is zero, or with `unpadded`
    anything at all.
  }];
  let arguments = (ins Variadic<Rnn_Sequence>:$sources, UnitAttr:$unpadded);
  let results = (outs RankedTensorOf<[F32]>:$result);
  let assemblyFormat = [{
    $sources (`unpadded` $unpadded^)? attr-dict `:` type($sources) `->`
    type($result)
  }];
}

def Rnn_FinalOp : Rnn_SystemMember<"final",
    [OptionalTypesMatchWith<"the fallback has the source's type", "source",
                            "fallback", "$_self">]> {
  let summary = "Stores each row's first or last step as a tensor";
  let description = [{
    The result is [rows, channels]. A row without steps gives `fallback`, an
    input that does not vary with the step, or else zero.

    With `every`, the result is [blocks, rows, channels]: that end of each block
    of so many steps, or zero for a block past the row's length.
  }];
  let arguments = (ins Rnn_EndAttr:$end, Rnn_Sequence:$source,
                       Optional<Rnn_Sequence>:$fallback,
                       OptionalAttr<Rnn_Count>:$every);
  let results = (outs RankedTensorOf<[F32]>:$result);
  let assemblyFormat = [{
    $end $source (`every` $every^)? (`else` $fallback^)? attr-dict `:`
    qualified(type($source)) `->` type($result)
  }];
}

def Rnn_StopOp : Rnn_Op<"stop", [HasParent<"SystemOp">]> {
  let summary = "Ends each row at the first step that meets a condition";
  let description = [{
    A row's last step is the first at which `condition` is not zero for any of
    its hypotheses. The system has one axis, whose extent is the limit, and
    reads no later step.
  }];
  let arguments = (ins Rnn_Sequence:$condition);
  let assemblyFormat = "$condition attr-dict `:` qualified(type($condition))";
  let hasVerifier = 1;
}

def Rnn_YieldOp : Rnn_Op<"yield",
    [Pure, Terminator, ParentOneOf<["SystemOp", "CellOp"]>]> {
  let summary = "Gives the results of a system or a cell";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def Rnn_MatvecOp : Rnn_CellMember<"matvec"> {
  let summary = "Multiplies a window of a parameter matrix by a vector";
  let description = [{
    result[i] = sum over k of matrix[row + i, column + k] * vector[k]. The
    window lets passes take gates apart without copying weights. With
    `transposed`, all this is said of the matrix's transpose.

    A matrix of i16 holds quantised weights. It is a constant from -255 to 255,
    and those of one output differ by at most 255. The product then runs in
    integers, with the vector rounded to 8 bits or more below its largest
    element. Whole numbers up to 255 are not rounded.
  }];
  let arguments = (ins Rnn_Weights:$matrix, I64Attr:$row, I64Attr:$column,
                       Rnn_Vector:$vector, UnitAttr:$transposed);
  let results = (outs Rnn_Vector:$result);
  let assemblyFormat = [{
    (`transposed` $transposed^)? $matrix `[` $row `,` $column `]` `,` $vector
    attr-dict `:` type($matrix) `,` type($vector) `->` type($result)
  }];
  let extraClassDeclaration = [{
    /// How far apart the window's rows lie in the matrix, and its columns.
    std::pair<int64_t, int64_t> getStrides() {
      int64_t width = getMatrix().getType().getDimSize(1);
      return {getTransposed() ? 1 : width, getTransposed() ? width : 1};
    }
  }];
  let hasVerifier = 1;
}

def Rnn_ReduceOp : Rnn_CellMember<"reduce"> {
  let summary = "Combines a vector's channels into one";
  let description = [{
    `argmax` gives the number of the first channel that is largest, or NaN.

    `pivot` and `excess` are the two parts of `logsumexp`, for a softmax, which
    their rounded sum would spoil. `pivot` is the largest channel, but never
    minus infinity, and `excess` is the rest. The sum's whole gradient is that
    of `excess`.
  }];
  let arguments = (ins Rnn_ReductionAttr:$kind, Rnn_Vector:$source);
  let results = (outs Rnn_Vector:$result);
  let assemblyFormat =
      "$kind $source attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

def Rnn_BroadcastOp : Rnn_CellMember<"broadcast"> {
  let summary = "Repeats a vector of one channel";
  let arguments = (ins Rnn_Vector:$source);
  let results = (outs Rnn_Vector:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

// A tensor within a step is a vector of its elements in row-major order. Only
// these two ops know of shapes.
def Rnn_ViewOp : Rnn_CellMember<"view"> {
  let summary = "Broadcasts, transposes or slices the tensor that a vector holds";
  let description = [{
    The result has an element for each index of a tensor of `extents`, in
    row-major order: the element of `source` that `layout` gives that index.
  }];
  let arguments = (ins Rnn_Vector:$source, DenseI64ArrayAttr:$extents,
                       Rnn_Layout:$layout);
  let results = (outs Rnn_Vector:$result);
  let assemblyFormat = [{
    $source `over` $extents `at` $layout attr-dict `:` type($source) `->`
    type($result)
  }];
  let hasVerifier = 1;
}

def Rnn_FoldOp : Rnn_CellMember<"fold"> {
  let summary = "Reduces along axes, contracts two tensors, convolves or pads";
  let description = [{
    For each index within `extents`, the product of the operands' elements at
    their `layouts` is combined into the result's element at `target`. `kind` is
    `sum`, or with one operand also `max` or `min`. An element that no index
    reaches is 0, minus infinity or infinity. The sum is the transpose of
    `rnn.view`, so the two ops give each other's gradients.
  }];
  let arguments = (ins Rnn_ReductionAttr:$kind, Variadic<Rnn_Vector>:$sources,
                       DenseI64ArrayAttr:$extents,
                       TypedArrayAttrBase<Rnn_Layout, "layouts">:$layouts,
                       Rnn_Layout:$target);
  let results = (outs Rnn_Vector:$result);
  let assemblyFormat = [{
    $kind $sources `over` $extents `at` $layouts `to` $target attr-dict `:`
    type($sources) `->` type($result)
  }];
  let hasVerifier = 1;
}

// An index is a whole number in f32. One out of range makes the call fail.
class Rnn_VectorOp<string mnemonic> : Rnn_CellMember<mnemonic> {
  let results = (outs Rnn_Vector:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Rnn_LookupOp : Rnn_VectorOp<"lookup"> {
  let summary = "Gives the row of a matrix that an index names";
  let arguments = (ins Rnn_Matrix:$table, Rnn_Vector:$index);
}

def Rnn_TakeOp : Rnn_VectorOp<"take"> {
  let summary = "result[i] = source[indices[i]]";
  let arguments = (ins Rnn_Vector:$source, Rnn_Vector:$indices);
}

def Rnn_ScatterOp : Rnn_VectorOp<"scatter"> {
  let summary = "Adds each values[i] to result[indices[i]], starting from zero";
  let arguments = (ins Rnn_Vector:$values, Rnn_Vector:$indices);
}

def Rnn_SemiringProductOp : Rnn_VectorOp<"semiring_product"> {
  let summary = "A max-plus or log-sum-exp product with a dense matrix";
  let description = [{
    result[i] combines matrix[i, k] + vector[k] over all k.
  }];
  let arguments = (ins Rnn_SemiringAttr:$semiring, Rnn_Matrix:$matrix,
                       Rnn_Vector:$vector, UnitAttr:$transposed);
  let assemblyFormat = [{
    $semiring (`transposed` $transposed^)? $matrix `,` $vector attr-dict `:`
    functional-type(operands, results)
  }];
}

def Rnn_SparseProductOp : Rnn_VectorOp<"sparse_product"> {
  let summary = "A max-plus or log-sum-exp product with a list of entries";
  let description = [{
    result[i] combines weights[e] + vector[columns[e]] over the entries e whose
    row is i. Without any, it is minus infinity.
  }];
  let arguments = (ins Rnn_SemiringAttr:$semiring, Rnn_Vector:$vector,
                       DenseI32ArrayAttr:$rows, DenseI32ArrayAttr:$columns,
                       DenseF32ArrayAttr:$weights);
  let assemblyFormat = [{
    $semiring $vector attr-dict `:` functional-type(operands, results)
  }];
}

def Rnn_TopKOp : Rnn_VectorOp<"top_k"> {
  let summary = "The likeliest channels under a softmax, in one pass";
  let description = [{
    Gives k log-probabilities in descending order, then their k channels. At a
    tie the lower channel comes first.
  }];
  let arguments = (ins Rnn_Vector:$logits);
}

def Rnn_HypothesisOp : Rnn_VectorOp<"hypothesis"> {
  let summary = "The number of this hypothesis within its row";
  let assemblyFormat = "attr-dict `:` type($result)";
}

def Rnn_FollowOp : Rnn_VectorOp<"follow"> {
  let summary = "A vector as another hypothesis of the same row has it";
  let arguments = (ins Rnn_Vector:$source, Rnn_Vector:$hypothesis);
}

def Rnn_RankOp : Rnn_VectorOp<"rank"> {
  let summary = "Deals a row's best candidates out to its hypotheses";
  let description = [{
    Each hypothesis offers `scores` with their `labels`. Hypothesis b receives
    the candidate of rank b, as [score, the hypothesis that offered it, label].
    At a tie the earlier offer ranks first.
  }];
  let arguments = (ins Rnn_Vector:$scores, Rnn_Vector:$labels);
}

def Rnn_WithGradientOp : Rnn_Op<"with_gradient",
    [Pure, Rnn_CellMemberTrait, SameVariadicOperandSize,
     AllTypesMatch<["value", "result"]>]> {
  let summary = "Gives a vector, and says where its gradient goes";
  let description = [{
    No gradient flows into `value`. Each of `targets` receives its own of
    `gradients` instead, which are computed from `rnn.gradient` and from any
    forward values. Without targets, the op stops the gradient.
  }];
  let arguments = (ins Rnn_Vector:$value, Variadic<Rnn_Vector>:$targets,
                       Variadic<Rnn_Vector>:$gradients);
  let results = (outs Rnn_Vector:$result);
  let assemblyFormat = [{
    $value `to` `(` ($targets^ `:` type($targets))? `)`
    `with` `(` ($gradients^ `:` type($gradients))? `)` attr-dict `:`
    type($result)
  }];
  let hasVerifier = 1;
}

def Rnn_GradientOp : Rnn_VectorOp<"gradient"> {
  let summary = "The gradient that reaches an `rnn.with_gradient`";
  let description = [{
    It may lead only to the `gradients` of such ops, and stands in each for
    that op's own.
  }];
  let assemblyFormat = "attr-dict `:` type($result)";
}

def Rnn_Steps : 3DTensorOf<[F32]>;
def Rnn_Lengths : 1DTensorOf<[I32]>;

def Rnn_AttendOp : Rnn_VectorOp<"attend"> {
  let summary = "Dot-product attention over a whole axis";
  let description = [{
    `keys` and `values` are [steps, rows, channels]. The result is the sum of
    this row's values within its length, weighted by the softmax of each key's
    dot product with `query`. Without steps it is zero.
  }];
  let arguments = (ins Rnn_Vector:$query, Rnn_Steps:$keys, Rnn_Steps:$values,
                       Optional<Rnn_Lengths>:$lengths);
}

def Rnn_QueryGradientOp : Rnn_VectorOp<"query_gradient"> {
  let summary = "Takes the gradient of an `rnn.attend` to that of its query";
  let arguments = (ins Rnn_Vector:$query, Rnn_Vector:$gradient, Rnn_Steps:$keys,
                       Rnn_Steps:$values, Optional<Rnn_Lengths>:$lengths);
}

def Rnn_MemoryGradientsOp : Rnn_Op<"memory_gradients",
    [Pure, AttrSizedOperandSegments,
     AllTypesMatch<["keys", "keyGradients"]>,
     AllTypesMatch<["values", "valueGradients"]>]> {
  let summary = "The gradients of an `rnn.attend`'s keys and values";
  let description = [{
    Sums, in order, over the steps of `queries` and `gradients` that lie within
    `queryLengths`.
  }];
  let arguments = (ins Rnn_Steps:$queries, Rnn_Steps:$gradients, Rnn_Steps:$keys,
                       Rnn_Steps:$values, Optional<Rnn_Lengths>:$lengths,
                       Optional<Rnn_Lengths>:$queryLengths);
  let results = (outs Rnn_Steps:$keyGradients, Rnn_Steps:$valueGradients);
  let assemblyFormat = [{
    $queries `,` $gradients `over` $keys `,` $values (`lengths` $lengths^)?
    (`query_lengths` $queryLengths^)? attr-dict `:`
    functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Rnn_DecodeOp : Rnn_Op<"decode", [Pure]> {
  let summary = "A pruned search through a weighted transducer";
  let description = [{
    `scores` is [steps, rows, labels]. A path leads from `start` to a final
    state, and reads one input label at each step within the row's length. Its
    score is the sum of channel `label - 1` at those steps, less its costs.

    `states` has three numbers for each state: its first arc, its first arc that
    reads nothing, and the bits of its final cost. `arcs` has four for each arc:
    its input and output labels, the bits of its cost, and its target. A state's
    reading arcs are sorted by cost, and its others lead to higher states.

    After each step, and before the first, the search keeps the states that are
    final or can read. Of those it keeps the `active` best, within `beam` of the
    best one.

    With `logsumexp`, `score` is the total of the paths. With `max` it is the
    best path's, and `path` has that path's output labels and their steps, as
    [rows, `room`] with zeros after them, and their number. If no path ends in a
    final state, the score is minus infinity, and the path the best unfinished.
  }];
  let arguments = (ins Rnn_Steps:$scores, Index:$room, Optional<Rnn_Lengths>:$lengths,
                       Rnn_SemiringAttr:$semiring, DenseI32ArrayAttr:$states,
                       DenseI32ArrayAttr:$arcs, I64Attr:$start, F32Attr:$beam,
                       I64Attr:$active);
  let results = (outs 1DTensorOf<[F32]>:$score, Variadic<RankedTensorOf<[I32]>>:$path);
  let assemblyFormat = [{
    $semiring $scores `room` $room (`lengths` $lengths^)? attr-dict `:`
    functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Rnn_SigmoidOp : Rnn_Op<"sigmoid",
    [Pure, SameOperandsAndResultType] # ElementwiseMappable.traits> {
  let summary = "1 / (1 + exp(-x)), on scalars or elementwise";
  let arguments = (ins FloatLike:$operand);
  let results = (outs FloatLike:$result);
  let assemblyFormat = "$operand attr-dict `:` type($result)";
}

def Rnn_OuterSumOp : Rnn_Op<"outer_sum", [Pure, AttrSizedOperandSegments]> {
  let summary = "Sums outer products over all steps that exist";
  let description = [{
    Each side is tensors of [steps..., rows, channels], side by side along the
    channels, and result[i, j] is the sum of
    left[..., i] * right[..., j] within each row's `lengths`. This is a weight
    matrix's gradient.
  }];
  let arguments = (ins Variadic<RankedTensorOf<[F32]>>:$left,
                       Variadic<RankedTensorOf<[F32]>>:$right,
                       Variadic<1DTensorOf<[I32]>>:$lengths);
  let results = (outs Rnn_Matrix:$result);
  let assemblyFormat = [{
    $left `by` $right (`lengths` `(` $lengths^ `:` type($lengths) `)`)?
    attr-dict `:` type($left) `by` type($right) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Rnn_RequireOp : Rnn_Op<"require"> {
  let summary = "Makes the call fail with `message` unless `condition` holds";
  let description = [{
    Execution goes on, so whatever the condition guards must also be harmless
    when it is false.
  }];
  let arguments = (ins 0DTensorOf<[I1]>:$condition, StrAttr:$message);
  let assemblyFormat = "$condition `,` $message attr-dict `:` type($condition)";
}

def Rnn_FindSizeOp : Rnn_Op<"find_size"> {
  let summary = "Says that one of the model's sizes follows from data";
  let description = [{
    The size with this index equals `value`. To every other op it is an argument
    of `@model` like any size. A call starts with a guess of it. If that was
    wrong, the call ends here, and starts again with `value`.

    Such sizes are the last of the model's, and `value` may depend only on the
    sizes before its own.
  }];
  let arguments = (ins I64Attr:$index, 0DTensorOf<[I64]>:$value);
  let assemblyFormat = "$index `,` $value attr-dict `:` type($value)";
}

#endif

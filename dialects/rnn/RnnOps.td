#ifndef RNN_OPS_TD
#define RNN_OPS_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/RegionKindInterface.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Rnn_Dialect : Dialect {
  let name = "rnn";
  let cppNamespace = "::rnnc::rnn";
  let summary = "Recurrent networks as systems of recurrence equations";
  let useDefaultTypePrinterParser = 1;
}

def Rnn_Sequence : TypeDef<Rnn_Dialect, "Sequence"> {
  let mnemonic = "seq";
  let summary = "one vector of f32 at each step of each row";
  let parameters = (ins "int64_t":$width);
  let assemblyFormat = "`<` $width `>`";
  let genVerifyDecl = 1;
}

def Rnn_EndAttr : I32EnumAttr<"End", "an end of a row",
    [I32EnumAttrCase<"First", 0, "first">, I32EnumAttrCase<"Last", 1, "last">]> {
  let cppNamespace = "::rnnc::rnn";
}

def Rnn_ReductionAttr : I32EnumAttr<"Reduction", "a way to combine channels",
    [I32EnumAttrCase<"Sum", 0, "sum">, I32EnumAttrCase<"Max", 1, "max">,
     I32EnumAttrCase<"Min", 2, "min">]> {
  let cppNamespace = "::rnnc::rnn";
}

def Rnn_Vector : ConfinedType<1DTensorOf<[F32]>, [HasStaticShapePred],
    "vector (a static 1-D tensor of f32)", "::mlir::RankedTensorType">;
def Rnn_Matrix : ConfinedType<2DTensorOf<[F32]>, [HasStaticShapePred],
    "matrix (a static 2-D tensor of f32)", "::mlir::RankedTensorType">;

class Rnn_Op<string mnemonic, list<Trait> traits = []>
    : Op<Rnn_Dialect, mnemonic, traits>;
class Rnn_SystemMember<string mnemonic, list<Trait> traits = []>
    : Rnn_Op<mnemonic, traits # [Pure, HasParent<"SystemOp">]> {
  let hasVerifier = 1;
}
class Rnn_CellMember<string mnemonic>
    : Rnn_Op<mnemonic, [Pure, HasParent<"CellOp">]>;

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
  }];
  let arguments = (ins Variadic<Index>:$steps, Index:$rows,
                       Variadic<1DTensorOf<[I32]>>:$lengths,
                       OptionalAttr<FlatSymbolRefAttr>:$plan);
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

def Rnn_CellOp : Rnn_SystemMember<"cell", [SingleBlock]> {
  let summary = "Applies a function of vectors at every step of every row";
  let description = [{
    The body holds elementwise `arith` and `math` ops, `tensor.extract_slice`,
    `tensor.concat` and the vector ops of this dialect. The tensors that it
    captures from outside the system are its parameters.
  }];
  let arguments = (ins StrAttr:$name, Variadic<Rnn_Sequence>:$reads);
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
  }];
  let arguments = (ins Rnn_EndAttr:$end, Rnn_Sequence:$source,
                       Optional<Rnn_Sequence>:$fallback);
  let results = (outs 2DTensorOf<[F32]>:$result);
  let assemblyFormat = [{
    $end $source (`else` $fallback^)? attr-dict `:` qualified(type($source))
    `->` type($result)
  }];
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
  }];
  let arguments = (ins Rnn_Matrix:$matrix, I64Attr:$row, I64Attr:$column,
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

#endif

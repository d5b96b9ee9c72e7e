#ifndef KERN_OPS_TD
#define KERN_OPS_TD

include "kern/KernEnums.td"
include "rnn/RnnBase.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/IR/SymbolInterfaces.td"

def Kern_Dialect : Dialect {
  let name = "kern";
  let cppNamespace = "::rnnc::kern";
  let summary = "What each tile computes and where its values live, without addresses";
  let useDefaultTypePrinterParser = 1;
}

def Kern_Buffer : TypeDef<Kern_Dialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "room for one tensor of static shape at each step of each row";
  let parameters = (ins "::mlir::RankedTensorType":$step);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def Kern_Weights : TypeDef<Kern_Dialect, "Weights"> {
  let mnemonic = "weights";
  let summary = "matrices packed for one contraction";
  let description = [{
    The provider says whose code multiplies them. `native` is a function of
    register tiles. `inline` is straight code for one row, whose sums go from
    their registers into the map. `bfdot` is `native` with the CPU's dot
    product of bf16 pairs, which rounds the operands to bf16 too. `onednn` is a
    matmul primitive of that library.
  }];
  let parameters = (ins "int64_t":$gates, "int64_t":$width,
                        ArrayRefParameter<"int64_t">:$depths,
                        "::mlir::Type":$elementType,
                        EnumParameter<Kern_ProviderAttr>:$provider);
  let assemblyFormat = [{
    `<` $gates `of` $width `by` `[` $depths `]` `,` $elementType `,` $provider
    `>`
  }];
  let extraClassDeclaration = [{
    int64_t getDepth() const { return llvm::sum_of(getDepths()); }
    int64_t getElementBytes() const {
      return getElementType().getIntOrFloatBitWidth() / 8;
    }
    /// The bytes of one panel: for one operand of `depth`, and for all.
    int64_t getSegmentBytes(int64_t depth) const;
    int64_t getPanelBytes() const;
    bool isInteger() const { return getElementType().isInteger(); }
    /// Whether it holds a quantised model's own integers.
    bool isWhole() const { return getElementType().isUnsignedInteger(); }
    bool isForOneDnn() const { return getProvider() == Provider::OneDnn; }
    bool isInline() const { return getProvider() == Provider::Inline; }
    /// Whether the weights of two successive inputs lie side by side.
    bool hasPairs() const { return isInteger() || getElementType().isBF16(); }
    /// Whether its operands are rounded to 16 bits first.
    bool roundsOperands() const {
      return isInteger() || getProvider() == Provider::BfloatDot;
    }
  }];
  let genVerifyDecl = 1;
}

def Kern_Count : ConfinedAttr<I64Attr, [IntPositive, IntMaxValue<16777216>]>;
def Kern_Lists : TypedArrayAttrBase<I64ArrayAttr, "lists of numbers">;

class Kern_Op<string mnemonic, list<Trait> traits = []>
    : Op<Kern_Dialect, mnemonic, traits> {
  let hasVerifier = 1;
}
class Kern_SystemMember<string mnemonic, list<Trait> traits = []>
    : Kern_Op<mnemonic, traits # [HasParent<"SystemOp">]>;

def Kern_KernelOp : Kern_Op<"kernel",
    [Symbol, IsolatedFromAbove, SingleBlock, Rnn_CellLike]> {
  let summary = "The function that a statement applies at each step of each row";
  let description = [{
    The first `reads` arguments differ from step to step. The others, such as
    weights and tables, are the same for all. Whatever takes its operands whole
    takes reads or slices of reads, so that any channels can be computed alone.

    The remaining attributes say how it is called. A call takes at most `rows`
    steps and rows at once, and a number of channels that `grain` divides, once
    rounded up to whole panels of 16. It forms the products of `few_rows` channels
    before their arithmetic runs, or of `many_rows` channels if its rows do not
    fit one register tile. These three are multiples of 16, and `beams` divides
    `rows`. A schedule may split the channels only in multiples of `grain`, and
    with inline or oneDNN products also only in multiples of `many_rows`.

    With `slices` it is a nest, as `rnn.cell` describes. Its ops stay as they
    are, and take any values. Each slice counts as 16 channels.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name,
                       ConfinedAttr<I64Attr, [IntNonNegative]>:$reads,
                       DefaultValuedAttr<Kern_Count, "1">:$beams,
                       OptionalAttr<Kern_Count>:$rows,
                       OptionalAttr<Kern_Count>:$grain,
                       OptionalAttr<Kern_Count>:$few_rows,
                       OptionalAttr<Kern_Count>:$many_rows,
                       OptionalAttr<Kern_Count>:$slices);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$sym_name `reads` $reads attr-dict-with-keyword $region";
  let extraClassDeclaration = [{
    ::mlir::OperandRange getYielded();
    ::mlir::Block::BlockArgListType getSharedArguments() {
      return getBody()->getArguments().drop_front(getReads());
    }
    /// The channels that a schedule deals out: those of each result, or 16 for
    /// each slice.
    int64_t getWidth();
  }];
  let hasRegionVerifier = 1;
}

def Kern_ContractOp : Kern_Op<"contract",
    [Pure, HasParent<"KernelOp">, Rnn_CellMemberTrait]> {
  let summary = "Multiplies packed matrices by vectors, giving a sum for each gate";
  let description = [{
    Result g is the sum over the operands s of matrix (g, s) times operand s.
    With a `semiring` there is one of each, and the sum is that semiring's.

    `registers` gives the register tiles: entry r - 1 is the number of panels
    whose sums stay in registers while r rows pass. There are at most 32
    entries, each from 1 to 32. With `prefetch`, the tall ones ask for their
    weights a few cache lines ahead.
  }];
  let arguments = (ins Kern_Weights:$weights,
                       Variadic<AnyStaticShapeTensor>:$inputs,
                       OptionalAttr<Rnn_SemiringAttr>:$semiring,
                       OptionalAttr<DenseI64ArrayAttr>:$registers,
                       UnitAttr:$prefetch);
  let results = (outs Variadic<AnyStaticShapeTensor>:$sums);
  let assemblyFormat = [{
    ($semiring^)? $weights `(` $inputs `)` (`registers` $registers^)?
    (`prefetch` $prefetch^)? attr-dict `:` functional-type(operands, results)
  }];
}

def Kern_MapOp : Kern_Op<"map",
    [Pure, HasParent<"KernelOp">, IsolatedFromAbove, SingleBlock]> {
  let summary = "Applies a function of scalars to each element";
  let description = [{
    All operands and results have one shape, and any element types. The body
    holds constants and elementwise ops. It runs on sums that are still in the
    cache, so it is the epilogue of all of a kernel's contractions.
  }];
  let arguments = (ins Variadic<AnyStaticShapeTensor>:$inputs);
  let results = (outs Variadic<AnyStaticShapeTensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    `(` $inputs `)` attr-dict `:` functional-type($inputs, $results) $region
  }];
  let hasVerifier = 0;
  let hasRegionVerifier = 1;
}

def Kern_YieldOp : Kern_Op<"yield",
    [Pure, Terminator, ParentOneOf<["KernelOp", "MapOp", "SystemOp"]>]> {
  let summary = "Gives the results of a kernel, a map or a system";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
  let hasVerifier = 0;
}

def Kern_SystemOp : Kern_Op<"system",
    [Pure, AttrSizedOperandSegments, SingleBlock,
     DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "The buffers and statements of one `rnn.system`";
  let description = [{
    The operands and `beams` are those of `rnn.system`. `plan` has a statement
    of the same name for each one here, and says when and where its tiles run.
  }];
  let arguments = (ins Variadic<Index>:$steps, Index:$rows,
                       Variadic<1DTensorOf<[I32]>>:$lengths,
                       FlatSymbolRefAttr:$plan,
                       DefaultValuedAttr<Kern_Count, "1">:$beams);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    `steps` `(` $steps `)` `rows` `(` $rows `)`
    (`lengths` `(` $lengths^ `:` type($lengths) `)`)? `plan` $plan
    attr-dict-with-keyword (`->` type($results)^)? $region
  }];
  let extraClassDeclaration = [{
    unsigned getNumAxes() { return getSteps().size(); }
    /// The tensors of `kern.collect` and `kern.final`, one for each result.
    ::mlir::OperandRange getYielded();
  }];
  let hasVerifier = 0;
  let hasRegionVerifier = 1;
}

def Kern_ViewOp : Kern_SystemMember<"view"> {
  let summary = "A tensor from outside the system, as a buffer to read";
  let description = [{
    `map` takes (steps..., row, indices within a step...) and the `symbols` to
    an element of `source`. `by_token` is as in `kern.collect`.
  }];
  let arguments = (ins AnyRankedTensor:$source, Variadic<Index>:$symbols,
                       AffineMapAttr:$map, UnitAttr:$by_token);
  let results = (outs Kern_Buffer:$result);
  let assemblyFormat = [{
    $source (`[` $symbols^ `]`)? `at` $map (`by_token` $by_token^)? attr-dict
    `:` type($source) `->` qualified(type($result))
  }];
}

def Kern_BufferOp : Kern_SystemMember<"buffer",
    [DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmResultNames"]>,
     OptionalTypesMatchWith<"the home has the buffer's type", "result", "home",
                            "$_self">]> {
  let summary = "Holds a variable that statements pass to each other";
  let description = [{
    Its vectors lie `stride` elements apart, or else densely. Under a schedule
    with a `sched.ring` of its `name`, it holds only that many steps. Under any
    other it holds all, in `home` if it has one: a part of a `kern.collect`.
  }];
  let arguments = (ins StrAttr:$name, OptionalAttr<Kern_Count>:$stride,
                       Optional<Kern_Buffer>:$home);
  let results = (outs Kern_Buffer:$result);
  let assemblyFormat = [{
    $name (`stride` $stride^)? (`home` $home^)? attr-dict `:`
    qualified(type($result))
  }];
}

def Kern_ShiftOp : Kern_SystemMember<"shift",
    [AllTypesMatch<["source", "result"]>,
     OptionalTypesMatchWith<"init has the source's type", "source", "init",
                            "$_self">]> {
  let summary = "A buffer or a view, read at a constant offset";
  let description = [{
    Outside a row's length it reads the view `init`, or else zero.
  }];
  let arguments = (ins Kern_Buffer:$source, DenseI64ArrayAttr:$offsets,
                       Optional<Kern_Buffer>:$init);
  let results = (outs Kern_Buffer:$result);
  let assemblyFormat = [{
    $source `by` $offsets (`init` $init^)? attr-dict `:`
    qualified(type($source))
  }];
}

def Kern_RestartOp : Kern_SystemMember<"restart",
    [AllTypesMatch<["from", "init", "result"]>]> {
  let summary = "An `rnn.restart` of two views";
  let arguments = (ins Kern_Count:$every, Kern_Buffer:$from, Kern_Buffer:$init);
  let results = (outs Kern_Buffer:$result);
  let assemblyFormat = [{
    `every` $every `from` $from `init` $init attr-dict `:`
    qualified(type($result))
  }];
}

def Kern_CollectOp : Kern_SystemMember<"collect"> {
  let summary = "A result with all steps, as buffers to write";
  let description = [{
    The `parts` lie side by side in `tensor`, as in `rnn.collect`.

    With `by_token`, only the steps that exist are stored: all of the first row,
    then all of the second, and so on. The rest of the tensor is never touched.
  }];
  let arguments = (ins UnitAttr:$unpadded, UnitAttr:$by_token);
  let results = (outs AnyRankedTensor:$tensor, Variadic<Kern_Buffer>:$parts);
  let assemblyFormat = [{
    (`unpadded` $unpadded^)? (`by_token` $by_token^)? attr-dict `:`
    type($tensor) `from` type($parts)
  }];
}

def Kern_FinalOp : Kern_SystemMember<"final",
    [OptionalTypesMatchWith<"the fallback has the buffer's type", "buffer",
                            "fallback", "$_self">]> {
  let summary = "A result with each row's first or last step, as a buffer to write";
  let description = [{
    A row without steps gives the view `fallback`, or else zero. `every` is as
    in `rnn.final`.
  }];
  let arguments = (ins Rnn_EndAttr:$end, Optional<Kern_Buffer>:$fallback,
                       OptionalAttr<Kern_Count>:$every);
  let results = (outs AnyRankedTensor:$tensor, Kern_Buffer:$buffer);
  let assemblyFormat = [{
    $end (`every` $every^)? (`else` $fallback^)? attr-dict `:` type($tensor)
    `from` qualified(type($buffer))
  }];
}

def Kern_StopOp : Kern_SystemMember<"stop"> {
  let summary = "A buffer to write, whose first step that is not zero ends a row";
  let results = (outs Kern_Buffer:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def Kern_PackOp : Kern_SystemMember<"pack"> {
  let summary = "Lays out windows of matrices for a contraction";
  let description = [{
    There is a matrix for each gate and, within it, for each depth. Its entry
    of `windows` is [first row, first column, 1 if it is transposed]. Constant
    matrices are packed when the model is compiled, and others in each call.
    Only constants can be narrower than f32. Matrices of i16, and only those,
    become ui8: each weight's distance from the least one of its output.
  }];
  let arguments = (ins Variadic<Rnn_Weights>:$matrices, Kern_Lists:$windows);
  let results = (outs Kern_Weights:$result);
  let assemblyFormat = [{
    $matrices `at` $windows attr-dict `:` type($matrices) `->`
    qualified(type($result))
  }];
  let extraClassDeclaration = [{
    struct Corner {
      int64_t row, column;
      bool isTransposed;
    };
    Corner getCorner(size_t index);
    bool isConstant();
  }];
}

def Kern_StatementOp : Kern_SystemMember<"statement",
    [AttrSizedOperandSegments,
     DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Applies a kernel at every step of every row";
  let description = [{
    `reads` and `shared` are the kernel's arguments. Each of `writes` receives
    the result that its entry of `from` names.

    `prefetch` has a list for each schedule: the reads and writes, numbered
    together, whose cache lines a tile asks for before its kernel starts.
  }];
  let arguments = (ins StrAttr:$name, FlatSymbolRefAttr:$kernel,
                       Variadic<Kern_Buffer>:$reads, Variadic<AnyType>:$shared,
                       Variadic<Kern_Buffer>:$writes, DenseI64ArrayAttr:$from,
                       OptionalAttr<Kern_Lists>:$prefetch);
  let assemblyFormat = [{
    $name $kernel `(` $reads `)` (`with` `(` $shared^ `)`)? `to` `(` $writes `)`
    `from` $from (`prefetch` $prefetch^)? attr-dict `:`
    custom<Types>(type($reads)) custom<Types>(type($shared))
    custom<Types>(type($writes))
  }];
}

def Kern_OuterSumOp : Kern_Op<"outer_sum", [Pure, AttrSizedOperandSegments]> {
  let summary = "An `rnn.outer_sum`, with its provider and its blocks";
  let description = [{
    A thread's unit of work is a piece of the result of at most `piece` rows and
    columns. It adds `steps` outer products at a time. `registers` is as in
    `kern.contract`. `by_token` lists the operands that are stored so, as in
    `kern.collect`.
  }];
  let arguments = (ins Variadic<RankedTensorOf<[F32]>>:$left,
                       Variadic<RankedTensorOf<[F32]>>:$right,
                       Variadic<1DTensorOf<[I32]>>:$lengths,
                       Kern_ProviderAttr:$provider,
                       OptionalAttr<Kern_Count>:$piece,
                       OptionalAttr<Kern_Count>:$steps,
                       OptionalAttr<DenseI64ArrayAttr>:$registers,
                       OptionalAttr<DenseI64ArrayAttr>:$by_token);
  let results = (outs Rnn_Matrix:$result);
  let assemblyFormat = [{
    $provider $left `by` $right
    (`lengths` `(` $lengths^ `:` type($lengths) `)`)? attr-dict `:` type($left)
    `by` type($right) `->` type($result)
  }];
}

#endif

// What the rnn and kern dialects share.

#ifndef RNN_BASE_TD
#define RNN_BASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Rnn_Trait<string name> : NativeOpTrait<name> {
  let cppNamespace = "::rnnc::rnn";
}
def Rnn_CellLike : Rnn_Trait<"CellLike">;
def Rnn_CellMemberTrait : Rnn_Trait<"CellMember">;

def Rnn_EndAttr : I32EnumAttr<"End", "an end of a row",
    [I32EnumAttrCase<"First", 0, "first">, I32EnumAttrCase<"Last", 1, "last">]> {
  let cppNamespace = "::rnnc::rnn";
}

def Rnn_ReductionAttr : I32EnumAttr<"Reduction", "a way to combine channels",
    [I32EnumAttrCase<"Sum", 0, "sum">, I32EnumAttrCase<"Max", 1, "max">,
     I32EnumAttrCase<"Min", 2, "min">,
     I32EnumAttrCase<"LogSumExp", 3, "logsumexp">,
     I32EnumAttrCase<"ArgMax", 4, "argmax">,
     I32EnumAttrCase<"Pivot", 5, "pivot">,
     I32EnumAttrCase<"Excess", 6, "excess">]> {
  let cppNamespace = "::rnnc::rnn";
}

def Rnn_SemiringAttr : I32EnumAttr<"Semiring", "how sums of scores combine",
    [I32EnumAttrCase<"Max", 0, "max">,
     I32EnumAttrCase<"LogSumExp", 1, "logsumexp">]> {
  let cppNamespace = "::rnnc::rnn";
}

def Rnn_Vector : ConfinedType<1DTensorOf<[F32]>, [HasStaticShapePred],
    "vector (a static 1-D tensor of f32)", "::mlir::RankedTensorType">;
def Rnn_Matrix : ConfinedType<2DTensorOf<[F32]>, [HasStaticShapePred],
    "matrix (a static 2-D tensor of f32)", "::mlir::RankedTensorType">;
def Rnn_Weights : ConfinedType<2DTensorOf<[F32, I16]>, [HasStaticShapePred],
    "matrix (a static 2-D tensor of f32 or i16)", "::mlir::RankedTensorType">;

#endif

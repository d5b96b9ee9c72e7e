#ifndef KERN_ENUMS_TD
#define KERN_ENUMS_TD

include "mlir/IR/EnumAttr.td"

def Kern_ProviderAttr : I32EnumAttr<"Provider", "whose code runs a product",
    [I32EnumAttrCase<"Native", 0, "native">,
     I32EnumAttrCase<"OneDnn", 1, "onednn">,
     I32EnumAttrCase<"Inline", 2, "inline">,
     I32EnumAttrCase<"BfloatDot", 3, "bfdot">]> {
  let cppNamespace = "::rnnc::kern";
}

#endif

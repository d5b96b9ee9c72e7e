#include "Advice.h"

#include "rnnc/Support/Names.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

/// With a ? for each axis that has to be fixed. Nothing if it has none.
static std::optional<std::string>
shapeFlag(Net &net, const Signature::Tensor &input, ArrayRef<Value> arguments) {
  SmallVector<std::string> axes;
  for (AffineExpr extent : input.shape) {
    std::string name = describeExtent(extent, net.signature.sizes);
    if (!constantOf(extent)) {
      // A name keeps an axis open, and must not read as a number.
      name = toIdentifier(name);
      if (name.empty() || llvm::isDigit(name[0]))
        name.insert(0, "_");
      if (llvm::is_contained(arguments, net.sizeValuesOf(extent)[0]))
        name = "?";
    }
    axes.push_back(name);
  }
  if (!llvm::is_contained(axes, "?"))
    return std::nullopt;
  bool hasX =
      llvm::any_of(axes, [](StringRef name) { return name.contains('x'); });
  return "--shape " + input.name + "=" + llvm::join(axes, hasX ? "," : "x");
}

std::string importer::adviceToFix(Net &net, ArrayRef<Value> open) {
  SmallVector<Value> arguments = net.traceFoundSizes(open).takeVector();
  SmallVector<std::string> flags;
  bool hasShapes = false;
  for (auto [input, argument] :
       llvm::zip(net.signature.inputs, net.inputValues())) {
    bool needsValue = llvm::is_contained(arguments, argument);
    if (needsValue && net.states.contains(argument))
      return "it follows from the state '" + input.name +
             "', which no flag can fix";
    if (needsValue)
      flags.push_back("--const " + input.name + "=VALUE");
    if (std::optional<std::string> flag = shapeFlag(net, input, arguments)) {
      flags.push_back(*flag);
      hasShapes = true;
    }
  }
  if (flags.empty())
    return "it is too large to compute when compiling";
  return "pass " + llvm::join(flags, " and ") +
         (hasShapes ? " with a number for each ?" : "");
}

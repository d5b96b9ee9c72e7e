#include "Advice.h"

#include "rnnc/Support/Names.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

/// With a ? for each axis that has to be fixed. Nothing if it has none.
static std::optional<std::string> shapeFlag(Net &net,
                                            const Signature::Tensor &input,
                                            ArrayRef<Value> arguments,
                                            Need &need) {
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
  for (StringRef axis : axes)
    need.shapes[input.name].push_back(axis == "?");
  bool hasX =
      llvm::any_of(axes, [](StringRef name) { return name.contains('x'); });
  return "--shape " + input.name + "=" + llvm::join(axes, hasX ? "," : "x");
}

std::string importer::adviceToFix(Net &net, ArrayRef<Value> open) {
  SmallVector<Value> arguments = net.traceFoundSizes(open).takeVector();
  SmallVector<std::string> flags;
  Need need;
  for (auto [input, argument] :
       llvm::zip(net.signature.inputs, net.inputValues())) {
    bool needsValue = llvm::is_contained(arguments, argument);
    if (needsValue && net.states.contains(argument))
      return "it follows from the state '" + input.name +
             "', which no flag can fix";
    if (needsValue && input.isWeight)
      return "it follows from '" + input.name +
             "', which --runtime-weights leaves open";
    if (needsValue) {
      flags.push_back("--const " + input.name + "=VALUE");
      constexpr int64_t mostGuessed = 64;
      int64_t &count = need.values[input.name] = 1;
      for (AffineExpr extent : input.shape)
        count = std::min(count * constantOf(extent).value_or(1), mostGuessed);
    }
    if (std::optional<std::string> flag =
            shapeFlag(net, input, arguments, need))
      flags.push_back(*flag);
  }
  if (flags.empty())
    return "it is too large to compute when compiling";
  net.needs->push_back(need);
  return "pass " + llvm::join(flags, " and ") +
         (need.shapes.empty() ? "" : " with a number for each ?");
}

// The operator rnnc.Equations, which holds the text of a .rnn model. It is how
// rnnc.torch.export puts a user's cell among the other layers of a module.

#include "Graph.h"
#include "LoopNests.h"
#include "rnnc/Import/Import.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

static OwningOpRef<ModuleOp> parseEquations(MLIRContext *context,
                                            llvm::MemoryBufferRef text) {
  std::string cause;
  ScopedDiagnosticHandler handler(context, [&](Diagnostic &diagnostic) {
    cause = diagnostic.str();
    return success();
  });
  OwningOpRef<ModuleOp> module =
      importLanguage(context, text, {.areInputs = true});
  if (!module)
    refuse("in its equations: {0}", cause);
  return module;
}

/// The node's inputs in the order of the signature, and the sizes that they
/// show.
static std::pair<Tensors, Shape> bindInputs(Node &node,
                                            const Signature &signature) {
  std::vector<std::string> names = node.getStrings("inputs");
  Tensors inputs;
  Shape sizes(signature.sizes.size());
  for (const Signature::Tensor &input : signature.inputs) {
    auto name = llvm::find(names, input.name);
    if (name == names.end())
      refuse("it lacks the input '{0}'", input.name);
    inputs.push_back(node.typed(name - names.begin(), input.type, input.name));
    for (auto [extent, given] : llvm::zip(input.shape, inputs.back().shape))
      if (auto size = dyn_cast<AffineSymbolExpr>(extent);
          size && !sizes[size.getPosition()])
        sizes[size.getPosition()] = given;
  }
  for (auto [size, name] : llvm::zip(sizes, signature.sizes))
    if (!size)
      refuse("no input shows the size '{0}'", name);
  return {inputs, sizes};
}

static Tensors importEquations(Node &node) {
  Net &net = node.net;
  if (net.cell || net.branchTaken)
    refuse("it cannot stand in a body or a branch");
  std::string text = node.getString("source");
  OwningOpRef<ModuleOp> module =
      parseEquations(net.context(), {text, node.graph.file.path});
  Signature signature = *Signature::read(*module);
  auto [inputs, sizes] = bindInputs(node, signature);
  auto resolve = [&](ArrayRef<AffineExpr> shape) {
    Shape resolved;
    for (AffineExpr extent : shape)
      resolved.push_back(extent.replaceSymbols(sizes));
    return resolved;
  };
  // The equations keep their own types, in which all sizes are open.
  auto cast = [&](Type type, Value value) {
    return net.builder.createOrFold<tensor::CastOp>(type, value);
  };
  Block &body = Signature::findFunction(*module).front();
  IRMapping copies;
  for (auto [argument, size] : llvm::zip(body.getArguments(), sizes))
    copies.map(argument, net.valueOf(size));
  for (auto [argument, input, given] :
       llvm::zip(body.getArguments().drop_front(sizes.size()), signature.inputs,
                 inputs)) {
    net.requireShape(given, resolve(input.shape), "input '" + input.name + "'");
    copies.map(argument, cast(argument.getType(), materialize(net, given)));
  }
  for (Operation &op : body.without_terminator())
    net.builder.clone(op, copies)->walk([&](Operation *copy) {
      copy->setLoc(net.builder.getLoc());
    });
  Tensors results;
  for (const std::string &name : node.getStrings("results")) {
    auto output = llvm::find_if(
        signature.outputs, [&](const auto &one) { return one.name == name; });
    if (output == signature.outputs.end())
      refuse("its equations have no output '{0}'", name);
    Signature::Tensor result = {name, output->type, resolve(output->shape)};
    Value value = copies.lookup(
        body.back().getOperand(output - signature.outputs.begin()));
    results.push_back(Tensor::ofValue(
        result.type, cast(result.toMlir(net.context()), value), result.shape));
  }
  return results;
}

const Operator &importer::equationsOperator() {
  static constexpr Operator op = {"Equations", Operator::any, importEquations};
  return op;
}

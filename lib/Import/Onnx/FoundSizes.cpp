#include "FoundSizes.h"
#include "LoopNests.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

void importer::declareFoundSizes(Net &net, ArrayRef<SizeNeeded> needed) {
  std::vector<std::string> &sizes = net.signature.sizes;
  for (const SizeNeeded &size : needed) {
    net.foundSizes[size.name] = sizes.size();
    net.builder.getBlock()->insertArgument(
        sizes.size(), net.builder.getIndexType(), net.builder.getLoc());
    std::string name = size.name;
    while (llvm::is_contained(sizes, name))
      name += "_";
    sizes.push_back(name);
  }
  net.signature.numFoundSizes = needed.size();
}

AffineExpr importer::findSize(Net &net, StringRef name, const Tensor &number) {
  auto found = net.foundSizes.find(name);
  if (found == net.foundSizes.end())
    return nullptr;
  rnn::FindSizeOp::create(
      net.builder, found->second,
      materialize(net, cast(net, number.reshape({}), int64)));
  return getAffineSymbolExpr(found->second, net.context());
}

#include "Api.h"

using namespace llvm;
using namespace rnnc;
using namespace rnnc::backend;

StreamLayout::StreamLayout(const Signature &signature) {
  auto states = make_filter_range(signature.inputs, [](const auto &input) {
    return input.carriedFrom.has_value();
  });
  if (states.empty())
    refusal = "the model carries no state; compile it with --state or --stream";
  mlir::AffineExpr rows;
  for (const Signature::Tensor &state : states)
    for (mlir::AffineExpr extent : state.shape)
      if (auto size = dyn_cast<mlir::AffineSymbolExpr>(extent); size && !rows) {
        rows = size;
        streamsSize = size.getPosition();
      }

  int64_t bytes = sizeof(StateHeader);
  for (const Signature::Tensor &state : states) {
    CarriedTensor tensor = {1, state.type->bytes, state.isInPlace};
    int numOpen = 0;
    for (mlir::AffineExpr extent : reverse(state.shape)) {
      if (std::optional<int64_t> number = constantOf(extent))
        (numOpen > 0 ? tensor.pieces : tensor.pieceBytes) *= *number;
      else
        ++numOpen;
    }
    carried.push_back(tensor);
    bytes += tensor.pieces * tensor.pieceBytes;
    if (!refusal.empty() ||
        (rows ? numOpen == 1 && is_contained(state.shape, rows) : numOpen == 0))
      continue;
    auto shape = map_to_vector(state.shape, [&](mlir::AffineExpr extent) {
      return describeExtent(extent, signature.sizes);
    });
    refusal = formatv("the state '{0}' has the shape [{1}], which does not "
                      "divide among streams; its one open axis must be the "
                      "batch, or --shape must fix all of them",
                      state.name, join(shape, ", "));
  }
  if (refusal.empty())
    stateBytes = bytes;
}

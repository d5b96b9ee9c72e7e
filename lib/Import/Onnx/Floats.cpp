#include "Floats.h"
#include "Limits.h"
#include "LoopCell.h"
#include "ModelFile.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

Tensor importer::withFloat32(Net &net, Tensor tensor) {
  if (!tensor || tensor.asFloat || computedType(tensor.type) == tensor.type)
    return tensor;
  const Array *constant = tensor.storage->constant.get();
  if (!constant) {
    tensor.asFloat = std::make_shared<Tensor>(cast(net, tensor, float32));
    return tensor;
  }
  // Weights are too many for the interpreter.
  Budget::current().spendBytes(constant->size() * float32->bytes);
  Array array(float32, *staticShape(tensor.storage->shape));
  for (int64_t i = 0; i < array.size(); ++i)
    array.setFloat(i, constant->getFloat(i));
  tensor.asFloat =
      std::make_shared<Tensor>(Tensor::ofArray(net.context(), std::move(array))
                                   .view(tensor.shape, tensor.index));
  return tensor;
}

Tensor importer::asComputed(Net &net, const Tensor &tensor) {
  if (tensor.type == float64 && net.firstNarrowing.empty())
    net.firstNarrowing = net.place;
  return cast(net, tensor, computedType(tensor.type));
}

Tensor importer::castToCode(Net &net, const Tensor &tensor, int64_t code) {
  const ElementType *type = supportedType(code, "the result");
  if (net.cell && net.cell->varies(tensor)) {
    if (type == float64 && net.firstNarrowing.empty())
      net.firstNarrowing = net.place;
    return cast(net, tensor, computedType(type));
  }
  if (code == onnx::TensorProto::BFLOAT16)
    return map(net, float32, cast(net, tensor, float32), [&](Point &p) {
      Value rounded = arith::TruncFOp::create(
          net.builder, net.builder.getBF16Type(), p[0].value);
      return Scalar{
          &net.builder,
          arith::ExtFOp::create(net.builder, p[0].value.getType(), rounded),
          float32};
    });
  // CPUs convert a float16 only to and from float32.
  bool isHalf = (type == float16) != (tensor.type == float16);
  return cast(net, isHalf ? cast(net, tensor, float32) : tensor, type);
}

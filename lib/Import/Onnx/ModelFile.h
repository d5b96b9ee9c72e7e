#ifndef RNNC_IMPORT_ONNX_MODELFILE_H
#define RNNC_IMPORT_ONNX_MODELFILE_H

#include "Functions.h"
#include "rnnc/Formats/Arrays.h"

namespace rnnc::importer {

/// A parsed .onnx file and its tensors' data.
class ModelFile {
public:
  explicit ModelFile(llvm::MemoryBufferRef file);
  std::shared_ptr<const Array> read(const onnx::TensorProto &tensor) const;

  std::string path;
  onnx::ModelProto model;
  int64_t opset = 0;
  Functions functions;

private:
  Array decode(const onnx::TensorProto &tensor) const;
  Array
  readExternal(const onnx::TensorProto &tensor, size_t bytes,
               llvm::function_ref<Array(llvm::StringRef)> fromBytes) const;

  /// These take the place of the data in `model`.
  mutable llvm::DenseMap<const onnx::TensorProto *,
                         std::shared_ptr<const Array>>
      decoded;
};

/// Refuses a type that compiled code cannot hold. bfloat16 is held as float32.
const ElementType *supportedType(int64_t code, const llvm::Twine &owner);

} // namespace rnnc::importer

#endif

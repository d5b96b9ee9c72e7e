#ifndef RNNC_IMPORT_ONNX_MODELFILE_H
#define RNNC_IMPORT_ONNX_MODELFILE_H

#include "rnnc/Support/Files.h"

#include <onnx/onnx_pb.h>

namespace rnnc::importer {

/// A parsed .onnx file and its tensors' data.
class ModelFile {
public:
  explicit ModelFile(llvm::MemoryBufferRef file);
  Array read(const onnx::TensorProto &tensor) const;

  onnx::ModelProto model;
  int64_t opset = 0;

private:
  std::string readExternal(const onnx::TensorProto &tensor, size_t bytes) const;

  std::string path;
};

/// Refuses a type that compiled code cannot hold.
const ElementType *supportedType(int64_t code, const llvm::Twine &owner);

} // namespace rnnc::importer

#endif

#include "Targets.h"

#include "rnn/RnnOps.h"
#include "rnnc/Formats/Arrays.h"
#include "rnnc/Graphs/Fst.h"
#include "rnnc/Import/Import.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace rnnc;

/// Nothing lies beside this name, so no input can make a target read a file.
static constexpr StringLiteral fileName = "/dev/null/input";

template <auto Decode> static std::string readData(StringRef contents) {
  return llvm::toString(
      Decode(llvm::MemoryBufferRef(contents, fileName)).takeError());
}

/// A context never frees its constants, so each input has its own.
template <auto Import, typename... Options>
static std::string readModel(StringRef contents, const Options &...options) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  context
      .loadDialect<bufferization::BufferizationDialect, rnn::RnnDialect,
                   func::FuncDialect, linalg::LinalgDialect, math::MathDialect,
                   scf::SCFDialect, tensor::TensorDialect>();
  std::string refusal;
  context.getDiagEngine().registerHandler([&](Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() == DiagnosticSeverity::Error)
      refusal += diagnostic.str();
  });
  bool isImported(
      Import(&context,
             *llvm::MemoryBuffer::getMemBuffer(
                 contents, fileName, /*RequiresNullTerminator=*/false),
             options...));
  if (isImported != refusal.empty())
    llvm::report_fatal_error("an importer gives either a model or a message");
  return refusal;
}

/// Small ones go on through all that works on a graph.
static std::string readGraph(StringRef contents) try {
  Fst fst = readFst({contents, fileName});
  if (fst.numStates() + fst.arcs.size() <= 200) {
    std::string bytes;
    llvm::raw_string_ostream out(bytes);
    writeFst(compose(fst, fst), out);
    readFst({bytes, fileName});
    for (bool sumsPaths : {false, true})
      orderEpsilons(fst, sumsPaths);
  }
  return "";
} catch (const Refusal &refusal) {
  return refusal.what();
}

/// A symbol table, a form feed, and text that uses it.
static std::string readNames(StringRef contents) try {
  auto [table, text] = contents.split('\f');
  Symbols symbols = readSymbols({table, fileName});
  readTextFst({text, fileName}, symbols, symbols);
  return "";
} catch (const Refusal &refusal) {
  return refusal.what();
}

static std::string readLanguage(StringRef contents) {
  return readModel<importLanguage>(contents, WeightSource{.seed = 0});
}

static std::string readOnnx(StringRef contents) {
  return readModel<importOnnx>(contents, InputChoices(), WeightSource(),
                               nullptr);
}

fuzz::Target fuzz::findTarget(StringRef name) {
  Target target = llvm::StringSwitch<Target>(name)
                      .Case("fst", readGraph)
                      .Case("symbols", readNames)
                      .Case("npy", readData<decodeNpy>)
                      .Case("onnx", readOnnx)
                      .Case("rnn", readLanguage)
                      .Case("safetensors", readData<decodeSafetensors>)
                      .Default(nullptr);
  if (!target)
    llvm::reportFatalUsageError("there is no target '" + name + "'");
  return target;
}

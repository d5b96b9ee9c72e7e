// Takes a session's parts through the stages.

#include "Session.h"

#include "mlir/IR/Verifier.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::driver;

const Session::Part *Session::find(Role role) const {
  auto part =
      llvm::find_if(parts, [&](const Part &one) { return one.role == role; });
  return part == parts.end() ? nullptr : &*part;
}

void Session::run(void (*addStage)(OpPassManager &, const PipelineOptions &)) {
  for (Part &part : parts) {
    PassManager passes(&context);
    // Once a stage is enough here. rnnc-opt verifies after each pass.
    passes.enableVerifier(false);
    addStage(passes, part.pipeline);
    if (failed(passes.run(*part.module)) || failed(verify(*part.module)))
      throw Reported();
  }
}

std::string Session::print() {
  for (Part &part :
       llvm::drop_end(parts, parts.size() - parts.size() / processors.size()))
    if (part.role == Gradients || part.role == Weights)
      module().push_back(part.module.release());
  std::string text;
  llvm::raw_string_ostream stream(text);
  OpPrintingFlags flags;
  if (isForTerminal)
    flags.elideLargeResourceString(0);
  module().print(stream, flags);
  return text;
}

std::vector<std::pair<size_t, std::vector<Candidate>>>
Session::listCandidates(ArrayRef<int64_t> sizes) {
  run(addPlanStage);
  std::vector<std::pair<size_t, std::vector<Candidate>>> all;
  for (auto [index, part] : llvm::enumerate(parts)) {
    if (part.role == Weights)
      continue;
    auto lists = rnnc::listCandidates(*part.module,
                                      part.pipeline.forScheduling(), sizes);
    if (failed(lists))
      throw Reported();
    for (std::vector<Candidate> &list : *lists)
      all.emplace_back(index, std::move(list));
  }
  return all;
}

/// The one pass that has to see the model and its gradients together.
void Session::storeByToken() {
  for (auto [model, next] : llvm::zip(parts, llvm::drop_begin(parts))) {
    if (next.role != Gradients)
      continue;
    PassManager passes(&context);
    passes.addPass(createStoreByTokenPass());
    model.module->push_back(*next.module);
    LogicalResult result = passes.run(*model.module);
    next.module.get()->remove();
    if (failed(result))
      throw Reported();
  }
}

static void checkWeightTypes(ModuleOp module, const PipelineOptions &pipeline,
                             const backend::Processor &processor) {
  bool hasHalves = pipeline.weightBytes == 2 && !pipeline.isBfloat;
  module.walk([&](kern::PackOp pack) {
    if (pack.getType().getProvider() == kern::Provider::BfloatDot &&
        !pipeline.hasBfloatDot)
      refuse("bfdot products need instructions that '{0}' lacks",
             processor.cpu);
    hasHalves |= pack.getType().getElementType().isF16();
  });
  if (hasHalves && !processor.widensHalves())
    refuse("--precision f16 needs x86-64-v3 or later, not '{0}'",
           processor.cpu);
  auto isHalf = [](Value value) { return value.getType().isF16(); };
  module.walk([&](Operation *op) {
    if (!processor.widensHalves() && isa<arith::ExtFOp, arith::TruncFOp>(op) &&
        (isHalf(op->getOperand(0)) || isHalf(op->getResult(0))))
      refuse("float16 inputs, outputs and casts need x86-64-v3 or later, not "
             "'{0}'",
             processor.cpu);
  });
}

Session::Resources Session::findResources() const {
  Resources resources;
  for (const Part &part : parts)
    part.module.get().walk([&](Operation *op) {
      if (isa<arith::ConstantOp, memref::GlobalOp, LLVM::GlobalOp>(op))
        op->getAttrDictionary().walk([&](DenseResourceElementsAttr attr) {
          resources.insert(attr.getRawHandle().getResource());
        });
    });
  return resources;
}

/// A context would keep them until its end, even those of a failed attempt at
/// an import.
void Session::releaseAllBut(const Resources &kept) {
  if (keepsWeights)
    return;
  auto &manager = DenseResourceElementsHandle::getManagerInterface(&context)
                      .getBlobManager();
  std::vector<std::string> keys;
  manager.getBlobMap([&](const auto &entries) {
    for (const auto &entry : entries)
      keys.push_back(entry.getKey().str());
  });
  for (const std::string &key : keys)
    if (DialectResourceBlobManager::BlobEntry *entry = manager.lookup(key);
        !kept.contains(entry))
      entry->setBlob({});
}

static void addAnalyses(OpPassManager &passes, const PipelineOptions &) {
  passes.addPass(createDependencesPass());
  passes.addPass(createSlicesPass());
}

std::string Session::lowerTo(Form form, StringRef fileName) {
  if (form < Form::Kernels && kern::hasKernels(module()))
    refuse("'{0}' is at the kernel level, which is past what --emit asks for",
           file->getBufferIdentifier());
  if (form > Form::Rnn && form < Form::Llvm && processors.size() > 1)
    refuse("--emit shows this form for one CPU; name just one in --cpu");
  if (form == Form::Rnn)
    return print();
  run(addPlanStage);
  for (const auto &[part, pin] : pins)
    pin.applyTo(*parts[part].module);
  if (form == Form::Sched)
    run(addAnalyses);
  run(addScheduleStage);
  if (form == Form::Sched)
    return print();
  run(addKernelStage);
  storeByToken();
  for (const Part &part : parts)
    checkWeightTypes(*part.module, part.pipeline, *part.processor);
  if (form == Form::Kernels)
    return print();
  run(addLoopStage);
  releaseAllBut(findResources());
  if (form == Form::Loops)
    return print();
  for (Part &part : parts)
    if (auto list = part.module.get()->getAttrOfType<ArrayAttr>(activitiesAttr))
      for (auto item : list.getAsRange<ArrayAttr>())
        part.interface.activities.emplace_back(cast<StringAttr>(item[0]).str(),
                                               cast<StringAttr>(item[1]).str());
  run(addLlvmStage);
  return compileLlvm(form, fileName);
}

// The end of a session: from the LLVM dialect to files.

#include "Session.h"
#include "rnnc/Support/Names.h"

#include "llvm/Linker/Linker.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/ScopedPrinter.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::backend;
using namespace rnnc::driver;

static void leaveOutWeights(llvm::Module &code) {
  constexpr uint64_t mostBytesShown = 256;
  for (llvm::GlobalVariable &global : code.globals()) {
    if (!global.isConstant() || !global.hasInitializer() ||
        global.getInitializer()->needsRelocation() ||
        code.getDataLayout().getTypeAllocSize(global.getValueType()) <=
            mostBytesShown)
      continue;
    global.setInitializer(nullptr);
    global.setLinkage(llvm::GlobalValue::ExternalLinkage);
  }
}

std::unique_ptr<llvm::Module>
Session::linkParts(llvm::LLVMContext &llvmContext) {
  std::map<Role, SmallVector<Variant>> roles;
  for (const Part &part : parts)
    roles[part.role].push_back({*part.module, &part.interface, part.processor});
  std::unique_ptr<llvm::Module> code;
  for (const auto &[role, variants] : roles) {
    auto own = buildLlvmModule(variants, llvmContext);
    if (!code)
      code = std::move(own);
    else if (llvm::Linker::linkModules(*code, std::move(own)))
      refuse("internal error: the library's parts do not link");
  }
  if (const Part *part = find(Weights))
    code->getFunction(part->interface.name + "_descriptor")
        ->setLinkage(llvm::GlobalValue::InternalLinkage);
  return code;
}

std::string Session::compileLlvm(Form form, StringRef fileName) {
  // From here on only its architecture counts; each function names its CPU.
  const Processor &processor = processors[0];
  ScratchFolder folder;
  std::string result = folder / "result";
  std::vector<std::string> objects;
  {
    llvm::LLVMContext llvmContext;
    std::unique_ptr<llvm::Module> code = linkParts(llvmContext);
    releaseAllBut({});
    if (form == Form::Lib)
      objects = compileInParts(*code, processor, folder);
    else
      optimize(*code, processor);
    if (isForTerminal)
      leaveOutWeights(*code);
    if (form == Form::Llvm)
      return llvm::to_string(*code);
    if (form != Form::Lib)
      generateCode(*code, processor,
                   form == Form::Asm ? llvm::CodeGenFileType::AssemblyFile
                                     : llvm::CodeGenFileType::ObjectFile,
                   result);
  }
  if (form == Form::Lib)
    linkLibrary(objects, fileName, processor, result);
  return orRefuse(mapFile(result))->getBuffer().str();
}

std::vector<OutputFile> Session::emit(Form form, const std::string &output) {
  StringRef fileName = llvm::sys::path::filename(output);
  StringRef stem = fileName.contains(".so.") ? fileName.split(".so.").first
                                             : llvm::sys::path::stem(fileName);
  if (form == Form::Lib && stem.size() > 3)
    stem.consume_front("lib");
  std::string name = toIdentifier(stem);
  if (name.empty() || llvm::isDigit(name[0]))
    name = toIdentifier("model_" + name);
  isForTerminal = output == "-" && llvm::sys::Process::StandardOutIsDisplayed();
  std::string declarations;
  static constexpr StringLiteral endings[] = {"_forward", "_backward",
                                              "_evaluation", ".weights"};
  for (Part &part : parts) {
    Interface &interface = part.interface;
    interface.name =
        name +
        (isTraining || part.role == Weights ? endings[part.role].str() : "");
    if (!interface.weights.empty())
      interface.preparation = name + endings[Weights].str();
    if (part.role != Weights && part.processor == processors.data())
      declarations += generateHeader(interface);
  }

  std::vector<OutputFile> files;
  files.push_back({output, lowerTo(form, fileName)});
  if (form >= Form::Obj && output != "/dev/null") {
    SmallString<128> header(llvm::sys::path::parent_path(output));
    llvm::sys::path::append(header, stem + ".h");
    if (header == output)
      refuse("'{0}' is the name that the header needs", output);
    files.push_back({header.str().str(), declarations});
  }
  return files;
}

// Links with lld, in process. The libraries that the result needs are only
// named, through stubs, so none of them has to be on this machine.

#include "rnnc/Backend/Backend.h"

#include "rnnc/Support/Files.h"

#include "lld/Common/Driver.h"
#include "llvm/BinaryFormat/ELF.h"
#include "llvm/InterfaceStub/ELFObjHandler.h"
#include "llvm/InterfaceStub/IFSStub.h"
#include "llvm/Object/ObjectFile.h"
#include "llvm/Support/FileSystem.h"

LLD_HAS_DRIVER(elf)

using namespace llvm;
using namespace rnnc;
using namespace rnnc::backend;

static StringRef libraryOf(StringRef symbol) {
  if (symbol.starts_with("__kmpc_"))
    return "libomp.so.5";
  if (symbol.starts_with("GOMP_") || symbol.starts_with("omp_"))
    return "libgomp.so.1";
  if (symbol.starts_with("dnnl_"))
    return RNNC_LIBDNNL;
  static constexpr StringLiteral inLibc =
      "calloc clock_gettime dlclose dlopen dlsym fclose fgets fopen free "
      "getauxval getenv getpid madvise memcpy memmove memset mmap munmap "
      "pthread_getcpuclockid pthread_self sched_getaffinity sched_getcpu "
      "sched_setaffinity sched_yield snprintf sscanf strcasecmp strchr strrchr "
      "strstr strtol syscall sysconf";
  static constexpr StringLiteral inLibm =
      "acosf acoshf asinf asinhf atanf atanhf ceilf cos cosf coshf exp10 "
      "exp10f "
      "exp2 exp2f expf floorf fmaf fmodf ldexp ldexpf log log1pf pow powf "
      "roundevenf "
      "sin sincos sincosf sinf sinhf tanf";
  if (is_contained(split(inLibc, ' '), symbol))
    return "libc.so.6";
  if (is_contained(split(inLibm, ' '), symbol))
    return "libm.so.6";
  refuse("internal error: the generated code calls '{0}'", symbol);
}

static std::map<StringRef, ifs::IFSStub>
buildStubs(ArrayRef<std::string> objects) {
  std::map<std::string, bool> isDefined;
  for (const std::string &path : objects) {
    auto file = orRefuse(object::ObjectFile::createObjectFile(path));
    for (const object::SymbolRef &symbol : file.getBinary()->symbols())
      if (uint32_t flags = orRefuse(symbol.getFlags());
          flags & object::SymbolRef::SF_Global)
        isDefined[orRefuse(symbol.getName()).str()] |=
            !(flags & object::SymbolRef::SF_Undefined);
  }
  std::map<StringRef, ifs::IFSStub> stubs;
  for (const auto &[name, isOwn] : isDefined) {
    if (isOwn || name == "__ehdr_start")
      continue;
    ifs::IFSSymbol &entry = stubs[libraryOf(name)].Symbols.emplace_back(name);
    entry.Type = ifs::IFSSymbolType::Func;
    entry.Undefined = entry.Weak = false;
  }
  return stubs;
}

void backend::linkLibrary(ArrayRef<std::string> objects, StringRef soName,
                          const Processor &processor, const std::string &path) {
  ScratchFolder folder;
  std::vector<std::string> arguments = {
      "ld.lld",          "--shared",
      "--no-undefined",  "--gc-sections",
      "--eh-frame-hdr",  "--threads=1",
      "-znow",           "--soname=" + soName.str(),
      "--rpath=$ORIGIN", "--output=" + path};
  append_range(arguments, objects);
  for (auto &[name, stub] : buildStubs(objects)) {
    stub.SoName = name;
    stub.Target.Arch = processor.isX86() ? ELF::EM_X86_64 : ELF::EM_AARCH64;
    stub.Target.BitWidth = ifs::IFSBitWidthType::IFS64;
    stub.Target.Endianness = ifs::IFSEndiannessType::Little;
    // libomp goes first, so that it also serves oneDNN's calls.
    arguments.insert(name.starts_with("libomp") ? arguments.begin() + 1
                                                : arguments.end(),
                     folder / name);
    orRefuse(ifs::writeBinaryStub(folder / name, stub));
  }
  std::string log;
  raw_string_ostream stream(log);
  if (lld::lldMain(map_to_vector(arguments, std::mem_fn(&std::string::c_str)),
                   stream, stream, {{lld::Gnu, &lld::elf::link}})
          .retCode != 0)
    refuse("linking failed: {0}", log);
}

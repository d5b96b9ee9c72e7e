#include "Diagnostics.h"
#include "rnnc/Support/Files.h"

using namespace mlir;
using namespace rnnc;

void driver::report(const Diagnostic &diagnostic, llvm::MemoryBufferRef file) {
  StringRef severity =
      diagnostic.getSeverity() == DiagnosticSeverity::Error     ? "error"
      : diagnostic.getSeverity() == DiagnosticSeverity::Warning ? "warning"
                                                                : "remark";
  StringRef name = file.getBufferIdentifier();
  auto place = diagnostic.getLocation()->findInstanceOf<FileLineColLoc>();
  if (!place || place.getFilename() != name || place.getLine() == 0) {
    llvm::errs() << llvm::formatv("{0}: {1}: {2}\n", name, severity,
                                  diagnostic.str());
    return;
  }
  StringRef line = textOf(file);
  for (unsigned skipped = 1; skipped < place.getLine(); ++skipped)
    line = line.split('\n').second;
  line =
      line.take_until([](char c) { return c == '\n' || c == '\r' || c == 0; });
  std::string indent;
  for (char byte : line.take_front(place.getColumn() - 1))
    if ((byte & 0xC0) != 0x80)
      indent += byte == '\t' ? '\t' : ' ';
  llvm::errs() << llvm::formatv("{0}:{1}:{2}: {3}: {4}\n", name,
                                place.getLine(), indent.size() + 1, severity,
                                diagnostic.str());
  constexpr size_t longestQuoted = 1000;
  if (line.size() <= longestQuoted)
    llvm::errs() << line << "\n" << indent << "^\n";
}

static std::string quoteForShell(StringRef word) {
  if (!word.empty() && llvm::all_of(word, [](char letter) {
        return llvm::isAlnum(letter) || StringRef("+,-./:=_").contains(letter);
      }))
    return word.str();
  return "'" + llvm::join(llvm::split(word, '\''), "'\\''") + "'";
}

void driver::suggestCommand(ArrayRef<char *> arguments,
                            ArrayRef<std::string> flags) {
  SmallVector<StringRef> words = {"rnnc", arguments[1]};
  llvm::append_range(words, flags);
  for (size_t i = 2; i < arguments.size(); ++i) {
    StringRef word = arguments[i];
    StringRef name = word.ltrim('-').split('=').first;
    if (!word.starts_with("-") || (name != "shape" && name != "const"))
      words.push_back(word);
    else if (!word.contains('='))
      ++i;
  }
  llvm::errs() << "rnnc: note: this command works; replace its numbers with "
                  "the ones that you need:\n  "
               << llvm::join(llvm::map_range(words, quoteForShell), " ")
               << "\n";
}

// rnnc's commands. They throw Refusal, LibraryError or Reported.

#ifndef RNNC_DRIVER_COMMANDS_H
#define RNNC_DRIVER_COMMANDS_H

#include "Call.h"
#include "Session.h"

#include "llvm/ADT/StringSet.h"

namespace rnnc::driver {

struct Request {
  /// The model or the library.
  std::string path;
  std::string output;
  Form form = Form::Lib;
  CompileOptions compile;
  CallOptions call;
  /// 0 for as many as a library was compiled for.
  int threads = 0;
  bool profile = false, tunes = false, isExplaining = false;
  /// The names of the flags that were given, and not as their defaults.
  llvm::StringSet<> changedFlags;
};

void compileModel(const Request &request);
void runLibrary(const Request &request);
void checkModel(const Request &request);
void benchLibrary(const Request &request);
void explainModel(const Request &request);

/// Whether the request's other flags accept the model with these choices.
bool wouldStart(const Request &request, const InputChoices &inputs);

} // namespace rnnc::driver

#endif

// The functions that know of axes, and so take integers and keywords too.

#ifndef RNNC_IMPORT_LANGUAGE_SHAPES_H
#define RNNC_IMPORT_LANGUAGE_SHAPES_H

#include "Terms.h"

namespace rnnc::language {

struct ShapeCall {
  llvm::StringRef name;
  std::optional<llvm::StringRef> text;
  Terms arguments;
  /// Those that follow the first argument.
  rnn::Extents integers;
  std::map<llvm::StringRef, rnn::Extents> keywords;
};

struct ShapeFunction {
  static const ShapeFunction *find(llvm::StringRef name);

  llvm::StringRef name;
  bool takesIntegers;
  /// Separated by spaces.
  llvm::StringRef keywords;
  Terms (*apply)(Algebra &, const ShapeCall &);
};

} // namespace rnnc::language

#endif

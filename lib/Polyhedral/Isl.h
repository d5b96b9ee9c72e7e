// What isl's C++ interface lacks. It throws, so only this folder includes it,
// and `withIsl` catches at the edge.

#ifndef RNNC_POLYHEDRAL_ISL_H
#define RNNC_POLYHEDRAL_ISL_H

#include "rnnc/Support/Error.h"

#include "mlir/IR/Location.h"
#include "mlir/Support/LLVM.h"

#include <isl/cpp.h>

#include <sstream>

namespace rnnc::polyhedral {

/// A refusal with the place in the IR that it is about.
struct LocatedRefusal : Refusal {
  LocatedRefusal(mlir::Location loc, const llvm::Twine &message)
      : Refusal(message.str()), loc(loc) {}
  mlir::Location loc;
};

/// Runs `body` with a fresh context, and reports what it throws.
mlir::LogicalResult withIsl(mlir::Location loc,
                            llvm::function_ref<void(isl::ctx)> body);

/// Runs an analysis that may be given up. False if it used up `operations`.
bool withinQuota(isl::ctx ctx, unsigned long operations,
                 llvm::function_ref<void()> body);

template <typename T> auto copyOf(const T &argument) {
  if constexpr (requires { argument.copy(); })
    return argument.copy();
  else
    return argument;
}

/// Calls a C function that takes its objects and gives one.
template <typename Function, typename... Arguments>
auto call(Function *function, const Arguments &...arguments) {
  isl::ctx ctx = std::get<0>(std::tie(arguments...)).ctx();
  auto *result = function(copyOf(arguments)...);
  if (!result)
    isl::exception::throw_last_error(ctx);
  return isl::manage(result);
}

template <typename T> std::string print(const T &object) {
  std::ostringstream stream;
  stream << object;
  return stream.str();
}

/// Parses `format`, in which T, U, N and P are parameters.
template <typename T, typename... Arguments>
T parse(isl::ctx ctx, const char *format, Arguments &&...arguments) {
  return T(
      ctx,
      "[T, U, N, P] -> " +
          llvm::formatv(format, std::forward<Arguments>(arguments)...).str());
}

/// Parses what a person may have written; its own parameters are optional.
template <typename T>
T parseGiven(isl::ctx ctx, mlir::Location loc, llvm::StringRef text) {
  try {
    return parse<T>(ctx, "{0}",
                    text.drop_until([](char c) { return c == '{'; }));
  } catch (const isl::exception &) {
    throw LocatedRefusal(loc, "isl cannot parse \"" + text + "\"");
  }
}

/// The part of `map`'s range from dimension `first` on, `count` long.
isl::map keepRange(const isl::map &map, unsigned first, unsigned count);
isl::map keepDomain(const isl::map &map, unsigned first, unsigned count);
isl::map dropParameter(const isl::map &map, const char *name);
int64_t coefficientOf(const isl::aff &function, isl_dim_type type,
                      int position);
/// Nothing if it is unbounded, or the set is empty.
std::optional<int64_t> largest(const isl::set &set, unsigned dimension);
std::optional<int64_t> onlyValue(const isl::set &set, unsigned dimension);

} // namespace rnnc::polyhedral

#endif

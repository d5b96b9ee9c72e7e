// Built into each instrumented program, so that no environment can lose them.
// A report aborts, since the usual status of 1 would pass for a refusal.

/// LLVM, MLIR and protobuf are not instrumented: what their inline allocators
/// poison here, they would not unpoison there. The compiler is a short-lived
/// process, and leaves memory to its exit.
extern "C" const char *__asan_default_options() {
  return "abort_on_error=1:allow_user_poisoning=0:detect_container_overflow=0:"
         "detect_leaks=0";
}

extern "C" const char *__ubsan_default_options() {
  return "abort_on_error=1:print_stacktrace=1";
}

#include "System.h"
#include "rnnc/Runtime/Program.h"

extern "C" const rnnc::Program rnnc_program;

/// Whether this process came from `fork`, and has not called `exec`.
[[gnu::cold]] static bool isForked() {
  constexpr unsigned forkedWithoutExec = 0x40;
  unsigned flags = 0;
  rnnc::forEachLine("/proc/self/stat", [&](const char *line) {
    if (const char *nameEnd = strrchr(line, ')'))
      // NOLINTNEXTLINE(bugprone-unchecked-*): the kernel writes this number.
      sscanf(nameEnd, ") %*c %*d %*d %*d %*d %*d %u", &flags);
    return true;
  });
  return flags & forkedWithoutExec;
}

// libgomp would wait for the parent's threads. So would libomp with this
// variable, which importing scikit-learn sets.
[[gnu::cold]] bool rnnc::survivesFork() {
  return strcasecmp(rnnc_program.openMpLibrary, "libomp.so.5") == 0 &&
         !getenv("KMP_INIT_AT_FORK");
}

bool rnnc::isForkedChild() {
  // Twice the process that last asked, plus its answer.
  static int known;
  int process = getpid(), answer = __atomic_load_n(&known, __ATOMIC_RELAXED);
  if (answer / 2 != process) {
    answer = 2 * process + isForked();
    __atomic_store_n(&known, answer, __ATOMIC_RELAXED);
  }
  return answer % 2;
}

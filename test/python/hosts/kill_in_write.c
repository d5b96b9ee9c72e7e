// Preloaded, it kills the process halfway through its Nth write to a file in
// FOLDER, where N is $FATAL_WRITE.

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int liesInFolder(int descriptor) {
  char link[32], path[PATH_MAX] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
  return readlink(link, path, sizeof path - 1) > 0 &&
         !strncmp(path, FOLDER, strlen(FOLDER));
}

ssize_t write(int descriptor, const void *bytes, size_t count) {
  static int writes;
  if (liesInFolder(descriptor) &&
      ++writes == strtol(getenv("FATAL_WRITE"), NULL, 10)) {
    syscall(SYS_write, descriptor, bytes, count / 2);
    raise(SIGKILL);
  }
  return syscall(SYS_write, descriptor, bytes, count);
}

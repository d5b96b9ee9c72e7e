// Preloaded, it shows the files under the working folder in place of those that
// describe the process's cgroups.

#define _GNU_SOURCE

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

FILE *fopen(const char *filename, const char *modes) {
  FILE *(*open)(const char *, const char *) = dlsym(RTLD_NEXT, "fopen");
  return open(filename + (strstr(filename, "/cgroup") != NULL), modes);
}
